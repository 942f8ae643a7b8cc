"""`model.activations` gives what traces give, for any number of inputs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.api import progress
from glassformer.questions import activations
from tests.helpers import random_checkpoint, random_config, random_transformer
from tests.questions.hooks import Pair, after
from tests.test_stored_formats import FORMAT_3

TEXTS = ["a bad cab", "fed", "had a bed.", "ace", "b"]
STREAM = "decoder.0.feed_forward.output"


@pytest.fixture
def model():
    return gf.Model(random_checkpoint("decoder"))


@pytest.mark.parametrize("seed", range(6))
def test_every_step_equals_a_trace_of_that_text_alone(seed, monkeypatch):
    monkeypatch.setattr(activations, "_BATCH_TOKENS", 30)
    kind = ("encoder-decoder", "encoder", "decoder")[seed % 3]
    config = random_config(seed, kind, vocab_size=14, source_vocab_size=None)
    model = gf.Model(replace(random_checkpoint(kind), transformer=random_transformer(config, seed)))
    targets = TEXTS[::-1] if config.is_encoder_decoder else [None] * len(TEXTS)
    found = model.activations(iter(TEXTS), "*", target=targets if targets[0] else None)
    for index, (text, target) in enumerate(zip(TEXTS, targets, strict=True)):
        trace = model.trace(text, target)
        assert list(found) == list(trace)
        assert {stack: rows[index] for stack, rows in found.tokens.items()} == trace.tokens
        for name in trace:
            torch.testing.assert_close(found[name][index], trace[name], atol=1e-4, rtol=1e-4)


def test_a_layer_equals_a_hook_on_transformers(tmp_path):
    pair, texts, seen = Pair("llama", tmp_path), ["the old sea", "a hen", "the"], []
    found = pair.ours.activations(texts, STREAM, position=-1)[STREAM]
    with torch.no_grad(), after(pair.layers("decoder")[0], lambda x: seen.append(x[0, -1])):
        for text in texts:
            pair.peer(torch.tensor([pair.ours.tokenizer.encode(text)]))
    torch.testing.assert_close(found, torch.stack(seen), atol=1e-4, rtol=1e-4)


def test_a_position_keeps_one_token_or_the_mean(model):
    steps = [STREAM, q := "decoder.1.self_attention.q", w := "decoder.1.self_attention.weights"]
    whole, places = model.activations(TEXTS, steps), np.array([3, 0, -2, 1, 0])
    mean, own = (model.activations(TEXTS, steps, position=one) for one in ("mean", places))
    torch.testing.assert_close(mean[STREAM], torch.stack([x.mean(0) for x in whole[STREAM]]))
    assert own[q].shape == (5, 2, 4)
    for index, place in enumerate(places):
        assert all(torch.equal(own[x][index], whole[x][index][:, place]) for x in (q, w))


def test_the_pass_stops_at_the_last_step_and_its_batches_stay_small(model):
    first, second = model.transformer.decoder.layers
    sizes, later = [], []
    first.register_forward_pre_hook(lambda _, x: sizes.append(x[0].shape[:2].numel()))
    second.register_forward_pre_hook(lambda *_: later.append(1))
    assert model.activations(TEXTS * 200, STREAM, position=0)[STREAM].shape == (1000, 8)
    assert not later and len(sizes) > 4 and max(sizes) <= 1024


def test_an_encoder_alone_needs_no_translation():
    model, step, calls = gf.load(), "encoder.output", []
    expected = model.trace("I love dogs.")[step]
    model.transformer.decoder.register_forward_pre_hook(lambda *_: calls.append(1))
    found = model.activations(["I love dogs.", "Hello there, my old friend."], step)
    torch.testing.assert_close(found[step][0], expected, atol=1e-4, rtol=1e-4)
    assert not calls and list(found.tokens) == ["encoder"]


@pytest.mark.parametrize(("folder", "kind"), [("picture", "image"), ("speech", "audio")])
def test_pictures_and_sounds(folder, kind):
    model, step = gf.load(FORMAT_3 / folder), "encoder.output"
    file = FORMAT_3 / ("picture.png" if kind == "image" else "sound.wav")
    found = model.activations(steps=step, position="mean", **{kind: [file] * 3})[step]
    expected = model.trace(**{kind: file, "target": "the" if kind == "audio" else None})[step]
    torch.testing.assert_close(found, expected.mean(0).expand(3, -1), atol=1e-4, rtol=1e-4)


def test_each_text_has_its_own_edit(model):
    edits = {"decoder.input": [torch.neg, None, torch.zeros_like, None, torch.exp]}
    found = model.activations(TEXTS, "logits", edits=edits)["logits"]
    for text, edit, logits in zip(TEXTS, edits["decoder.input"], found, strict=True):
        expected = model.trace(text, edits=edit and {"decoder.input": edit})["logits"]
        torch.testing.assert_close(logits, expected)


def test_progress_and_warnings_do_not_flood(model, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with pytest.warns(gf.GlassformerWarning) as caught:
        model.activations(["a", *["az"] * 9], STREAM)
    messages = [str(one.message) for one in caught]
    assert len(messages) == 4 and messages[0].startswith("Index 1: ")
    assert "Of 9 warnings" in messages[3] and "Running: 10 of 10" in capsys.readouterr().err
    model.activations(TEXTS, STREAM, progress=False)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a", ""], {}, "Index 1: The text is empty"),
        (["a", None], {}, "Index 1: Expected text"),
        (["a", "b" * 65], {}, "Index 1: The text has 65 tokens"),
        ([], {}, "no inputs"),
        (TEXTS, {"steps": []}, "Name the steps"),
        (TEXTS, {"steps": None}, "Name the steps"),
        (TEXTS, {"steps": "weights"}, r"Did you mean '\*.weights'"),
        (TEXTS, {"position": 2}, "Index 4: it has 1 tokens"),
        (TEXTS, {"position": "last"}, "such as -1"),
        (TEXTS, {"position": [1, 2]}, "position has 2 items, but there are 5"),
        (TEXTS, {"position": "mean", "steps": "*.ids"}, "no mean"),
        (TEXTS, {"edits": {"logits": torch.neg}}, "stops at the last step"),
    ],
)
def test_what_cannot_be_done_is_explained(model, texts, options, message):
    with pytest.raises(gf.GlassformerError, match=message):
        model.activations(texts, **{"steps": STREAM} | options)


def test_only_the_result_must_fit(model, monkeypatch):
    monkeypatch.setattr(activations, "free_memory", lambda: 400)
    assert model.activations(TEXTS, STREAM, position=0)[STREAM].nbytes == 160
    with pytest.raises(gf.GlassformerError, match="Keep fewer steps"):
        model.activations(TEXTS, STREAM)
