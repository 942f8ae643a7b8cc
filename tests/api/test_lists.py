"""Lists of inputs with their own edits and words, and edits that are learnt."""

import numpy as np
import pytest
import torch

import glassformer as gf
from tests.helpers import random_checkpoint
from tests.questions.hooks import Pair, before

TEXTS, STEP = ["a bad cab", "fed", "had a bed."], "decoder.1.self_attention.input"


@pytest.fixture
def model():
    return gf.Model(random_checkpoint("decoder"))


@pytest.mark.parametrize("by_step", [True, False])
def test_an_edit_differs_by_row(model, by_step):
    own = [torch.neg, torch.ones(3, 8), None]
    each = [{"logits": torch.tanh} | ({} if one is None else {STEP: one}) for one in own]
    traces = model.trace(TEXTS, edits={STEP: own, "logits": torch.tanh} if by_step else each)
    for text, edits, trace in zip(TEXTS, each, traces, strict=True):
        torch.testing.assert_close(trace["logits"], model.trace(text, edits=edits)["logits"])
        assert not trace["logits"].requires_grad
    assert not torch.allclose(traces[0]["logits"], model.trace(TEXTS[0])["logits"].tanh())


def test_the_gradient_of_an_edit_equals_that_of_a_hook_on_transformers(tmp_path):
    pair, texts = Pair("llama", tmp_path), ["the old sea", "a hen"]
    vectors = torch.randn(2, pair.ours.config.d_model, requires_grad=True)

    def loss(logits):
        return logits.log_softmax(-1)[-1, 7] + logits.square().mean()

    traces = pair.ours.trace(texts, edits={STEP: [one.add for one in vectors]}, steps="logits")
    sum(loss(trace["logits"]) for trace in traces).backward()
    for text, vector, found in zip(texts, vectors, vectors.grad, strict=True):
        with before(pair.reader_of(STEP), vector.add):
            (expected,) = torch.autograd.grad(loss(pair.logits(pair.ours.trace(text))), vector)
        assert expected.abs().max() > 1e-3
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert all(x.grad is None and x.requires_grad for x in pair.ours.transformer.parameters())


def test_an_edit_is_learnt_and_its_trace_can_be_saved(model, tmp_path):
    vector, (word,) = torch.zeros(8, requires_grad=True), model.tokenizer.encode("g")
    optimizer, losses = torch.optim.Adam([vector], lr=0.3), []
    for _ in range(15):
        trace = model.trace("abc", edits={STEP: vector.add})
        (loss := -trace["probabilities"][-1, word].log()).backward()
        optimizer.step(), optimizer.zero_grad(), losses.append(loss.item())
    assert losses[-1] < losses[0] - 0.5 and not trace["decoder.input"].requires_grad
    trace.save(tmp_path / "trace.npz")
    assert np.array_equal(np.load(tmp_path / "trace.npz")["logits"], trace["logits"].detach())
    with torch.no_grad():
        assert not model.trace("abc", edits={STEP: vector.add})["logits"].requires_grad


def test_lens_gives_an_answer_for_each_text(model):
    answers = model.lens(TEXTS, ["##a", "##b", "##c"], "##d")
    assert answers == [model.lens(x, f"##{y}", "##d") for x, y in zip(TEXTS, "abc", strict=True)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.lens("a", ["a", "b"]), "word has 2 items, but there is no list"),
        (lambda model: model.lens(TEXTS, ["a", "b"]), "word has 2 items, but there are 3"),
        (lambda model: model.why(TEXTS, "a"), "one text"),
        (lambda model: model.heads(TEXTS), "one text"),
        (lambda model: model.heads(TEXTS, "a", "b"), "one text"),
        (lambda model: model.trace(TEXTS, edits=[{}]), "edits has 1 items"),
        (lambda model: model.trace(TEXTS, edits=[torch.neg] * 3), "takes a dict"),
        (lambda model: model.trace(TEXTS, edits={STEP: [torch.neg]}), f"{STEP} has 1 items"),
        (lambda model: model.trace("a", edits={STEP: [torch.neg]}), "no list of inputs"),
        (lambda model: model.trace("a", edits={0: torch.neg}), "takes a dict"),
        (lambda model: model.generate("a", edits=[{STEP: torch.neg}]), "takes a dict"),
        (lambda model: model.generate("a", edits={STEP: [torch.neg]}), "is a list"),
    ],
)
def test_a_list_that_does_not_fit_is_explained(model, call, message):
    with pytest.raises(gf.GlassformerError, match=message):
        call(model)
