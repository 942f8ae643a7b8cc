"""What the views share: rollout, the times of words, routing and a question's answer."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import torch
from transformers.models.whisper.generation_whisper import _dynamic_time_warping

from glassformer.checkpoints.loading import load_checkpoint
from glassformer.inference.answering import answer_question
from glassformer.text.vocabulary import CharacterTokenizer
from glassformer.tracing.answer import traced_answer
from glassformer.tracing.attention import heard_words, monotonic_starts, rollout
from glassformer.tracing.recorder import record
from glassformer.tracing.routing import routings
from glassformer.tracing.text import record_text
from tests.checkpoints.peers import write_peer
from tests.helpers import random_media_config, random_transformer
from tests.tracing.recordings import NEW_KINDS, inputs_for, recorded


def test_rollout_is_the_product_of_the_layers():
    config = random_media_config(0, "image", encoder_layers=3)
    recording = recorded(config)
    layers = [recording.values[f"encoder.{n}.self_attention.weights"].numpy() for n in (2, 1, 0)]
    true = reduce(np.matmul, [(one.mean(0) + np.eye(one.shape[1])) / 2 for one in layers])
    assert rollout(recording)[2].numpy() == pytest.approx(true, abs=1e-6)
    assert len(rollout(recorded(config, steps=["encoder.[02].*"]))) == 1


@pytest.mark.parametrize("shape", [(1, 5), (6, 1), (7, 30), (12, 9)])
def test_the_path_is_that_of_transformers(shape):
    scores = np.random.default_rng(0).normal(size=shape)
    rows, columns = _dynamic_time_warping(-scores)
    assert monotonic_starts(torch.tensor(scores)) == [
        columns[rows == row][0] for row in range(shape[0])
    ]


def test_words_are_heard_where_their_rows_attend():
    text, tokenizer = "ab c猫犬", CharacterTokenizer(list("abc 猫犬"), sentences=True)
    ids = tokenizer.encode(text)
    sizes = {"audio_frames": 120, "vocab_size": len(tokenizer), "decoder_layers": 2}
    config = random_media_config(0, "audio", **sizes)
    inputs = inputs_for(config) | {"decoder": [1, *ids[:-1]]}
    inputs["encoder"] = replace(inputs["encoder"], alignment_heads=((0, 0),), heard=56)

    def eight_frames_each(weights):
        weights[0] = torch.arange(60) // 8 == torch.arange(7)[:, None]
        return weights

    edits = {"decoder.0.cross_attention.weights": eight_frames_each}
    recording = record(random_transformer(config), inputs, edits)
    words = heard_words(replace(recording, tokenizers={"decoder": tokenizer}, labels=ids))
    assert [(one.text, round(one.start / 0.16, 3), round(one.end / 0.16, 3)) for one in words] == [
        ("ab", 0, 2), ("c", 2, 4), ("猫", 4, 5), ("犬", 5, 6)
    ]  # fmt: skip
    assert words[0].weights.tolist() == [0.5] * 16 + [0] * 40


def test_routing_leaves_out_dense_layers_and_has_the_shares_that_count():
    for renormalize, role in ((True, "shares"), (False, "chosen_probabilities")):
        recording = recorded(replace(NEW_KINDS["experts"], expert_renormalize=renormalize))
        (routing,) = routings(recording, "decoder")
        assert routing.experts is recording.values["decoder.1.feed_forward.chosen"]
        assert routing.shares is recording.values[f"decoder.1.feed_forward.{role}"]


@pytest.mark.filterwarnings("ignore:.*outside the model")
def test_a_traces_answer_is_the_models(tmp_path):
    write_peer("distilbert", tmp_path, "QuestionAnswering", max_position_embeddings=66)
    checkpoint = load_checkpoint(tmp_path)
    question, context = "Who | keeps goats?", "My Sister | does, and so do I."
    answer = answer_question(checkpoint, question, context)
    around = context[: answer.start], context[answer.end :]
    traced = traced_answer(record_text(checkpoint, question, pair=context))
    assert traced[:3] == (answer.text, around, answer.tokens)
    assert traced_answer(record_text(checkpoint, question)) is None
