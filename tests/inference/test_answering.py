"""Answer spans against a search of every span of transformers' logits."""

import pytest
import torch

from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import InputError, ModelError
from glassformer.inference.answering import answer_question
from tests.checkpoints.peers import ENCODERS, ENGLISH, GERMAN, write_peer

QUESTION, LONG = "Who keeps goats?", " ".join(ENGLISH + GERMAN)


def every_span(peer, tokenizer, context, **windows):
    """The sum of the logits, the characters and the score of each span of up to 6 tokens."""
    encoded = tokenizer(
        QUESTION, context, return_offsets_mapping=True, return_overflowing_tokens=True, **windows
    )
    for row, offsets in enumerate(encoded.offset_mapping):
        keys = {"input_ids", "token_type_ids"} & encoded.keys()
        output = peer(**{key: torch.tensor([encoded[key][row]]) for key in keys})
        starts, ends = output.start_logits[0], output.end_logits[0]
        inner = [at for at, text in enumerate(encoded.sequence_ids(row)) if text == 1]
        p_start, p_end = (one[[0, *inner]].softmax(0)[1:].tolist() for one in (starts, ends))
        for i, first in enumerate(inner):
            for j, last in enumerate(inner[i : i + 6], i):
                text = context[offsets[first][0] : offsets[last][1]].lstrip()
                yield float(starts[first] + ends[last]), text, p_start[i] * p_end[j]


@pytest.mark.parametrize("family", ENCODERS)
@torch.no_grad()
def test_the_best_span_of_any_window(family, tmp_path):
    peer, tokenizer = write_peer(family, tmp_path, "QuestionAnswering", max_position_embeddings=66)
    checkpoint = load_checkpoint(tmp_path)
    length = checkpoint.config.max_length
    room = length - len(tokenizer(QUESTION).input_ids) - (2 if "roberta" in family else 1)
    windows = {"truncation": "only_second", "max_length": length, "stride": room // 2}
    assert len(tokenizer(LONG).input_ids) > 3 * length
    for context in ("My sister does.", LONG, LONG[150:], LONG[:300]):
        _, text, score = max(every_span(peer, tokenizer, context, **windows))
        ours = answer_question(checkpoint, QUESTION, context, max_tokens=6)
        assert ours.text == text == context[ours.start : ours.end]
        assert ours.score == pytest.approx(score, rel=1e-4)


def test_bad_input(tmp_path):
    write_peer("bert", tmp_path, "QuestionAnswering", max_position_embeddings=32)
    checkpoint = load_checkpoint(tmp_path)
    for question, context, message in [
        (" ", LONG, "The question must"),
        (QUESTION, "", "The context must"),
        (QUESTION, "\x07", "nothing that the model can read"),
        (LONG, LONG, "Shorten it"),
    ]:
        with pytest.raises(InputError, match=message):
            answer_question(checkpoint, question, context)
    write_peer("bert", tmp_path, "TokenClassification")
    with pytest.raises(ModelError, match="Cannot answer questions"):
        answer_question(load_checkpoint(tmp_path), QUESTION, LONG)
