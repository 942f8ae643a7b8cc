"""A classifier's page speaks in its labels."""

from dataclasses import replace

import pytest

from glassformer.checkpoints.loading import load_checkpoint
from glassformer.inference.answering import answer_question
from glassformer.tracing.text import record_text
from tests.checkpoints.peers import write_peer
from tests.render.page.reader import is_rounding_of, recording_of
from tests.tracing.recordings import NEW_KINDS, recorded

LABELS = ["good", "<img src=x>", "</script>"]


def classified(shape, **more):
    return replace(recording_of(shape, **more), label_names=tuple(LABELS))


def assert_ranks(reader, values):
    order = values.argsort(descending=True).tolist()
    assert reader.texts(".candidates th") == [LABELS[n] for n in order]
    assert all(map(is_rounding_of, reader.texts(".candidates td:last-child"), values[order]))


@pytest.mark.parametrize(
    ("shape", "function", "place"),
    [("sentiment", "softmax", 0), ("topics", "sigmoid", -1), ("sentiment", "none", 0)],
)
def test_a_text_gets_its_labels_from_one_token(read, shape, function, place):
    recording = classified(shape, output_function=function)
    step, (stack,) = "logits" if function == "none" else "probabilities", recording.rows
    reader, (values,) = read(recording), recording.values[step]
    assert reader.texts(".ranked .token")[0] == LABELS[values.argmax()]
    reader.click(".ranked a")
    assert_ranks(reader, values)
    assert ("not probabilities" in reader.texts(".choosing")[0]) == (function == "none")
    weights = recording.values[f"{stack}.1.self_attention.weights"].mean(dim=0)[place]
    assert all(is_rounding_of(*one) for one in zip(reader.texts(".weight"), weights, strict=True))
    reader.click(".candidates a")
    view = reader.look()
    assert view["tables"][0]["columns"] == LABELS
    assert is_rounding_of(view["answer"], values.max())

    reader.visit(f"token?at={place % len(weights)}")
    assert_ranks(reader, values)
    reader.visit("token?at=1")
    assert reader.texts(".candidates") == []


def test_each_token_gets_a_label(read):
    recording = classified("names")
    reader, values = read(recording), recording.values["probabilities"]
    assert reader.texts(".hero .tag") == [LABELS[n] for n in values.argmax(dim=1)]
    reader.click(".hero .chip:has(.tag):nth-child(4)")
    assert reader.texts(".written [aria-current] .token") == ["a"]
    assert_ranks(reader, values[3])
    reader.visit("token?at=5")
    assert_ranks(reader, values[5])


def test_labels_are_ranked_from_the_logits_alone(read):
    recording = classified("topics", steps=["logits"])
    reader = read(recording, "#output", steps=["logits"])
    assert_ranks(reader, recording.values["logits"][0].sigmoid())


def test_tokens_outside_every_name_are_set_back(read):
    recording = recording_of("names")
    best = recording.values["logits"].argmax(dim=1)
    names = tuple("O" if n == best[0] else "B-PER" for n in range(3))
    reader = read(replace(recording, label_names=names))
    assert reader.texts("[data-outside] .tag") == ["O"] * int((best == best[0]).sum())


@pytest.mark.filterwarnings("ignore:.*outside the model")
def test_an_answer_is_marked_in_its_context(read, tmp_path):
    write_peer("distilbert", tmp_path, "QuestionAnswering", max_position_embeddings=66)
    checkpoint, question, context = load_checkpoint(tmp_path), "Who?", "My sister keeps goats."
    answer = answer_question(checkpoint, question, context)
    recording = record_text(checkpoint, question, pair=context)
    reader, tokens = read(recording), [recording.row_label("encoder", n) for n in answer.tokens]
    assert reader.texts(".hero .text")[1] == answer.text
    assert reader.texts("[data-answer]") == tokens
    assert reader.visit("output")["title"] == f"The answer is {answer.text}"
    assert "--pair" in read(record_text(checkpoint, question)).texts(".hero")[0]


def test_a_bare_encoder_shows_its_vector(read):
    recording = recorded(NEW_KINDS["mean"])
    reader, (vector,) = read(recording), recording.values["output_head.unit"]
    assert f"A vector of {len(vector)} numbers for the whole text" in reader.texts(".hero")[0]
    reader.click("a.vector")
    shown = reader.texts("[data-cell]")
    assert all(is_rounding_of(*one) for one in zip(shown, vector, strict=True))
