"""The questions about a model that answers with a span, against transformers."""

import math

import pytest
import torch

import glassformer as gf
from tests.checkpoints.peers import write_peer

QUESTION, CONTEXT = "Who keeps goats?", "My sister keeps three goats."


@pytest.fixture(scope="module", params=["bert", "roberta"])
def models(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spans")
    peer, tokenizer = write_peer(request.param, folder, "QuestionAnswering")

    @torch.no_grad()
    def score(span, question=QUESTION, start_only=False):
        given, at = tokenizer(question, CONTEXT, return_tensors="pt"), CONTEXT.index(span)
        first, last = (
            given.char_to_token(one, sequence_index=1) for one in (at, at + len(span) - 1)
        )
        output = peer(**given)
        return float(output.start_logits[0, first] + (not start_only) * output.end_logits[0, last])

    return gf.load(folder), score


def test_why_explains_the_answer_or_any_two_spans(models):
    model, score = models
    found, answer = model.answer(QUESTION, CONTEXT), model.why(QUESTION, pair=CONTEXT)
    assert answer["word"]["word"] == found.text == CONTEXT[found.start : found.end]
    assert answer["word"]["probability"] == pytest.approx(found.score, rel=1e-4)
    metric = model.heads(QUESTION, "Who", "sister", pair=CONTEXT)["metric"]
    assert metric["value"] == pytest.approx(math.log(found.score), abs=1e-4)

    answer = model.why(QUESTION, "my sister", "goats", pair=CONTEXT)  # the context's goats
    assert answer["gap"] == pytest.approx(score("My sister") - score("goats"), abs=1e-4)


def test_the_lens_follows_a_start_and_patch_two_spans(models):
    model, score = models
    lens = model.lens(QUESTION, "three", pair=CONTEXT)
    assert lens["inputs"] == ["start", "end"]
    assert lens["word"]["logit"] == pytest.approx(score("three", start_only=True), abs=1e-4)
    lens.show()
    versus = QUESTION.replace("?", ".")
    patch = model.patch(QUESTION, versus, "sister", "three goats", pair=CONTEXT)
    for key, question in (("gap", QUESTION), ("versus_gap", versus)):
        expected = score("sister", question) - score("three goats", question)
        assert patch[key] == pytest.approx(expected, abs=1e-4)
    assert sum(patch["restored"][0]) == pytest.approx(1, abs=0.01)  # one token differs


def test_what_cannot_be_a_span_is_refused(models):
    model, _ = models
    for ask, message in [
        (lambda: model.why(QUESTION), "Give that with --pair"),
        (lambda: model.why(QUESTION, "Who", pair=CONTEXT), "no 'Who' in the context"),
        (lambda: model.why(QUESTION, "goats", "goats", pair=CONTEXT), "other than 'goats'"),
        (lambda: model.lens(QUESTION, "goats", "sister", pair=CONTEXT), "with why or patch"),
    ]:
        with pytest.raises(gf.GlassformerError, match=message):
            ask()
