"""The questions about pictures and sound, on random models, against whole passes and NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.folder import load_folder
from glassformer.checkpoints.media_inputs import read_audio
from tests.helpers import random_media_config, random_transformer
from tests.questions.oracles import without_head
from tests.test_stored_formats import FORMAT_3

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
PICTURE, SOUND = FORMAT_3 / "picture.png", FORMAT_3 / "sound.wav"
LABELS = ("tabby, tabby cat", "tiger cat", "crane", "crane", "tiger, Panthera tigris")
HEARD = {"audio": SOUND, "target": "the goats keep", "source_language": "en"}


def drawn(name, seed, **fixed):
    """The stored model's way of reading its input, with random layers."""
    checkpoint = load_folder(FORMAT_3 / name)
    kept = ("channels", "image_size", "patch_size", "audio_frames", "vocab_size", "max_length")
    fixed = {one: getattr(checkpoint.config, one) for one in kept} | {"d_model": 8} | fixed
    config = random_media_config(seed, checkpoint.config.encoder_input, **fixed)
    labels = LABELS[: config.num_labels]
    transformer = random_transformer(config, seed)
    return gf.Model(replace(checkpoint, transformer=transformer, label_names=labels))


def classifier(seed):
    while drawn("picture", seed).config.headless:
        seed += 100
    return drawn("picture", seed, num_labels=5, output_function="softmax")


@pytest.mark.parametrize("seed", range(6))
def test_why_follows_gradients_back_to_patches_and_heads(seed):
    model = classifier(seed)
    model.transformer.double()
    answer, logits = model.why(image=PICTURE), model.trace(image=PICTURE)["logits"][0]
    best, second = logits.topk(2).indices.tolist()
    assert answer["gap"] == pytest.approx(float(logits[best] - logits[second]), abs=1e-5)

    for key, label in (("word", best), ("instead", second)):
        trace = model.trace(image=PICTURE, gradient=label, steps="*.weights")
        total = itself = np.eye(len(trace.tokens["encoder"]))
        for step, weights in trace.items():
            total = (itself + (weights * trace.gradients[step]).numpy().clip(0).mean(0)) @ total
        patches = (total - itself)[: 1 if model.config.pooling == "first" else None].sum(0)[1:]
        found = np.ravel(answer["relevance"][key])
        np.testing.assert_allclose(found, patches / (patches.sum() or 1), atol=1e-3)

    top = answer["heads"][0]
    kept = 1 - 1e-3 * torch.eye(model.config.heads).double()[top["head"], :, None, None]
    moved = model.trace(image=PICTURE, edits={f"{top['sublayer']}.heads": kept.mul})["logits"][0]
    slope = (moved - logits)[best] - (moved - logits)[second]
    assert top["change"] == pytest.approx(1e3 * float(slope), rel=0.05, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_lens_of_a_picture_ends_in_its_label_and_its_shares_add_up(seed):
    model = classifier(seed)
    for name, parameter in model.transformer.named_parameters():
        if name.endswith(".bias"):
            parameter.detach().zero_()
    answer, trace = model.lens(image=PICTURE, word=0, instead=1), model.trace(image=PICTURE)
    assert answer["probabilities"][-1] == pytest.approx([float(trace["probabilities"].max())])
    gap = float(trace["logits"][0, 0] - trace["logits"][0, 1])
    assert answer["word"]["logit"] == pytest.approx(gap, abs=1e-5)
    assert abs(answer["word"]["biases"]) < 1e-4 < abs(gap)
    answer.show()


def test_why_takes_a_picture_in_half_precision():
    half, full = (gf.load(FORMAT_3 / "picture", precision=one) for one in ("bf16", "fp32"))
    assert half.why(image=PICTURE)["gap"] == pytest.approx(full.why(image=PICTURE)["gap"], abs=0.1)


def test_a_label_goes_by_a_part_of_its_name():
    model = classifier(0)
    named = {"TABBY": 0, "tabby cat": 0, "tiger": 4, "tigris": 4, "tiger cat": 1}
    for name, index in named.items():
        assert model.lens(image=PICTURE, word=name)["word"]["word"] == LABELS[index]
    answer, logits = (
        model.why(None, "crane#2", "crane#1", image=PICTURE),
        model.trace(image=PICTURE),
    )
    assert answer["gap"] == pytest.approx(float(logits["logits"][0, 2:4].diff()), abs=1e-5)
    for name, message in [("crane", "crane#1; crane#2"), ("cat", "fits 2"), ("tig", "no label")]:
        with pytest.raises(gf.GlassformerError, match=message):
            model.why(image=PICTURE, word=name)


@pytest.mark.parametrize("seed", range(6))
def test_heads_of_a_picture_are_ranked_by_the_traced_weights(seed):
    model = drawn("picture", seed)
    trace = model.trace(image=PICTURE)
    layers = [trace[step] for step in trace if step.endswith(".weights")]
    is_sink = torch.stack([one.mean(dim=(0, 1))[1:] > 5 / 10 for one in layers]).any(dim=0)
    for options, row, weight in [
        ({}, 0, lambda weights: weights[1:][~is_sink].max()),  # a tenth of nine patches is one
        ({"query": "R1C2", "key": "r0c1"}, 6, lambda weights: weights[2]),
    ]:
        answer = model.heads(image=PICTURE, **options)
        rows = [trace[f"{x['sublayer']}.weights"][x["head"], row] for x in answer["heads"]]
        expected = [float(weight(one)) for one in rows]
        assert [x["weight"] for x in answer["heads"]] == pytest.approx(expected, abs=1e-5)
        assert expected == pytest.approx(sorted(expected, reverse=True), abs=1e-5)
        assert answer["heads"][0]["map"][1][2] == pytest.approx(float(rows[0][6]), abs=1e-5)
    with pytest.raises(gf.GlassformerError, match="from r0c0 to r2c2"):
        model.heads(image=PICTURE, query="r3c0")
    if model.config.headless:
        expected = trace[list(trace)[-1]][0]
        for found in (model.embed(PICTURE), model.embed(image=[PICTURE, PICTURE])[1]):
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_why_silences_each_stretch_of_a_sound_and_each_head(seed):
    model = drawn("speech", seed)
    words = {"word": "goats", "instead": "the"}
    answer = model.why(**words, **HEARD)

    top = answer["heads"][0]
    changed = without_head(model.transformer, top["sublayer"], top["head"])
    gap = gf.Model(replace(model.checkpoint, transformer=changed)).why(**words, **HEARD)["gap"]
    assert gap == pytest.approx(answer["gap"] + top["change"], abs=1e-3)

    top = max(answer["stretches"], key=lambda one: abs(one["change"]))
    muted = read_audio(model.checkpoint, SOUND).spectrogram[None].clone()
    muted[..., round(100 * top["start"]) : round(100 * top["end"])] = muted.min()
    model.transformer.media_embedder.register_forward_pre_hook(lambda _, given: (muted, given[1]))
    assert abs(top["change"]) > 1e-3
    gap = model.why(**words, **HEARD)["gap"]
    assert gap == pytest.approx(answer["gap"] + top["change"], abs=1e-4)


def test_heads_and_the_lens_of_a_sound_equal_its_trace():
    model = gf.load(FORMAT_3 / "speech")
    answer, trace = model.heads(query="goats", **HEARD), model.trace(**HEARD)
    assert [one["word"] for one in answer["words"]] == ["the", "goats", "keep"]
    before, through = (
        len(model.trace(**HEARD | {"target": x})["logits"]) - 1 for x in ("the", "the goats")
    )
    start, end = (round(50 * answer["words"][1][key]) for key in ("start", "end"))
    for one in answer["heads"]:
        weights = trace[f"{one['sublayer']}.weights"][one["head"], before:through]
        expected = weights[:, start : max(end, start + 1)].sum(dim=1).mean()
        assert one["weight"] == pytest.approx(float(expected), abs=1e-5)

    lens = model.lens(word="goats", **HEARD)
    expected = trace["probabilities"].amax(dim=-1).tolist()
    assert lens["probabilities"][-1] == pytest.approx(expected, abs=1e-5)
    assert before <= lens["word"]["position"] < through
    with pytest.raises(gf.GlassformerError, match="no words to follow"):
        model.heads(audio=SOUND, target="")
    with pytest.raises(gf.GlassformerError, match="--key does not go with --audio"):
        model.heads(query="goats", key="the", **HEARD)


def test_a_patch_that_all_rows_look_at_is_no_heads_focus():
    model = classifier(1)

    def to_one_patch(_, given):
        q, k, v, mask, *rest = given
        return q, k, v, mask + 99 * (torch.arange(10) == 5), *rest

    model.transformer.encoder.layers[0].self_attention.sublayer.attention.register_forward_pre_hook(
        to_one_patch
    )
    answer = model.heads(image=PICTURE)
    assert "r1c1" in answer["sinks"]
    first = [one for one in answer["heads"] if one["layer"] == 0]
    assert all(one["strongest"] == "r1c1" and one["weight"] < 1e-6 for one in first)
