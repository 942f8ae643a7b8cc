"""The pages of pictures and sounds."""

import io
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from glassformer.api.explain import WalkOutput
from glassformer.checkpoints.folder import load_folder
from glassformer.core.config import Config
from glassformer.errors import GlassformerWarning
from glassformer.questions.prompt import Prompt
from glassformer.render.page import contents
from glassformer.steps.table import shape_of, step_table
from glassformer.tracing.attention import heard_words
from tests.render.page.checks import check_every_step, distinct
from tests.render.page.reader import Reader, is_rounding_of
from tests.tracing.recordings import NEW_KINDS, recorded

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-3"
NOISE = np.random.default_rng(0).normal(0, 0.1, 12_800)
SPEECH = {"audio": (NOISE, 16_000), "target": "the goats sleep"}
WEIGHTS = "encoder.0.self_attention.weights"


@cache
def heard():
    return Prompt(load_folder(FIXTURES / "speech"), **SPEECH).record(None)


def seen(**sizes):
    return recorded(replace(NEW_KINDS["picture"], encoder_layers=2, heads=2, kv_heads=2, **sizes))


def lit_weights(reader):
    titles = "(all) => all.map((one) => one.title.split(': ')[1])"
    return reader.page.locator("[data-lit] [data-patch]").evaluate_all(titles)


def assert_rounded(texts, values):
    assert all(is_rounding_of(*one) for one in zip(texts, values, strict=True))


def test_the_picture_is_the_models_and_a_row_shows_its_patch(read):
    recording = seen()
    reader, picture = read(recording), recording.rows["encoder"].picture
    pixels = "(x) => [...x.getContext('2d').getImageData(0, 0, x.width, x.height).data]"

    def drawn(selector):
        return np.reshape(reader.page.locator(selector).first.evaluate(pixels), (-1, 4))[:, :3]

    assert (drawn(".seen .photo") == picture.reshape(-1, 3)).all()
    titles = ["Pixels", "Patches", "Patch embedding"]
    assert reader.texts(".block .title")[:3] == titles
    for step in ("patches", "sum"):
        reader.visit(f"encoder.{step}")
        assert (drawn("tbody th:has-text('r1c2') .patch") == picture[2:4, 4:6].reshape(-1, 3)).all()
    assert reader.visit("token?at=6")["title"].startswith("Following r1c2")


def test_attention_lights_the_patches_by_a_head_or_by_the_rollout(read):
    recording = seen()
    reader = read(recording, "#attention")
    first, second = (recording.values[one.name] for one in recording.table.find("weights"))
    halves = [(one.mean(dim=0) + torch.eye(10)) / 2 for one in (first, second)]
    assert_rounded(lit_weights(reader), (halves[1] @ halves[0])[0, 1:])
    reader.click(".tile[title='Layer 1, head 1']")
    reader.click("[data-patch='6']")
    assert "more patch r1c2 attends" in reader.texts(".drawn")[0]
    assert_rounded(lit_weights(reader), second[1, 6, 1:])
    reader.click(".lit-pair .ranking a")
    assert is_rounding_of(reader.look()["answer"], second[1, 6, 1:].max())


def test_a_patch_is_as_bright_as_its_weight_is_large(read):
    recording = seen()
    rows = recording.rows["encoder"]
    white = {"encoder": replace(rows, picture=np.full_like(rows.picture, 255))}
    reader = read(replace(recording, rows=white), "#attention?layer=0&head=1")
    shot = Image.open(io.BytesIO(reader.page.locator("[data-lit]").screenshot())).convert("L")
    bright = np.asarray(shot.resize((3, 3), Image.Resampling.NEAREST)).flatten().astype(int)
    assert (np.diff(bright[recording.values[WEIGHTS][1, 0, 1:].argsort()]) >= 0).all()
    assert bright.max() == 255 > bright.min()


def test_a_click_on_a_word_plays_its_stretch_of_the_sound(read):
    recording = heard()
    frames, reader = recording.rows["encoder"], read(recording, "#sound")
    reader.page.evaluate("""() => {
        AudioBufferSourceNode.prototype.start = function () {
            window.played = [...this.buffer.getChannelData(0)];
        };
        AudioBufferSourceNode.prototype.stop = () => {};
    }""")
    one_head = {"encoder": replace(frames, alignment_heads=((0, 1),))}
    by_one_head = replace(recording, rows=recording.rows | one_head)
    assert [x.end for x in heard_words(recording)] != [x.end for x in heard_words(by_one_head)]
    for option, words in (("", heard_words(recording)), ("0 1", heard_words(by_one_head))):
        reader.page.select_option("select", option)
        reader.settle()
        assert reader.texts(".word") == [f"{x.text} {x.start:.2f}–{x.end:.2f} s" for x in words]
    word = max(words, key=lambda one: one.end - one.start)
    reader.click(f".words .chip:text-is('{word.text}')")
    samples = frames.samples[round(word.start * 16000) : round(word.end * 16000)]
    loudest = np.abs(frames.samples).max()
    assert reader.page.evaluate("played") == pytest.approx(samples / loudest, abs=6e-4)
    assert reader.page.locator(".playhead").is_visible()


def test_the_weight_on_a_sounds_padding_is_one_column(read):
    recording = heard()
    count, reader = recording.rows["encoder"].heard, read(recording)
    (table,) = reader.visit("attention?layer=1&head=1")["tables"]
    weights = recording.values["decoder.1.cross_attention.weights"][1]
    rows = sorted({cell["at"][0] for cell in table["cells"]})
    assert_rounded([one for (one,) in table["extras"]], weights[rows, count:].sum(dim=1))
    assert f"the {count} that are heard" in reader.texts(".detail")[0]
    others = ["output", "token", "token?stack=encoder&at=3", "attention?kind=encoder"]
    assert all(view["title"] for view in reader.visit_all(others))


@pytest.mark.parametrize(
    ("kind", "sizes"), [("picture", {"image_size": 28}), ("sound", {"audio_frames": 200})]
)
def test_over_budget_the_first_rows_keep_their_arithmetic(read, tmp_path, monkeypatch, kind, sizes):
    monkeypatch.setattr(contents, "_SMALL_BUDGET", 1_200_000)
    recording = recorded(replace(NEW_KINDS[kind], d_model=128, heads=2, kv_heads=2, **sizes))
    with pytest.warns(GlassformerWarning, match="first rows of the largest steps. To see"):
        reader = read(recording)
    assert (tmp_path / "walk.html").stat().st_size < 1_200_000
    steps = [one for one in recording.steps if one.operation in ("linear", "dot", "mix", "pool")]
    check_every_step(reader, recording, distinct(steps), most_rows=8)

    for name in ("encoder.sum", "encoder.0.self_attention.q"):
        reader.visit(name)
        (held,) = re.findall(r"the first (\d+) of", reader.texts("[role=note]")[0])
        assert int(held) < len(recording.rows["encoder"])
        check_every_step(reader, recording, [recording.table[name]], row=int(held) - 1)
    key = reader.visit(f"encoder.0.self_attention.k?row={held}&col=0")
    assert is_rounding_of(
        key["answer"], recording.values["encoder.0.self_attention.k"][0, int(held), 0]
    )
    assert "does not hold" in key["working"] and not key["sum"]


def test_a_large_models_page_records_under_a_gigabyte_with_its_first_layers():
    sizes = {"encoder_layers": 12, "decoder_layers": 12, "d_model": 768, "d_ff": 3072, "heads": 12}
    sound = {"encoder_input": "audio", "channels": 80, "positions": "learned"}
    config, lengths = Config(vocab_size=51865, **sizes | sound), {"encoder": 1500, "decoder": 100}
    table = step_table(config)
    names = contents.steps_to_record(config, {stack: range(n) for stack, n in lengths.items()})
    assert 4 * sum(np.prod(shape_of(table[name], config, lengths)) for name in names) < 1e9
    needed = table.find(part="embedder") + table.find(layer=0) + table.find("weights", "decoder")
    assert {step.name for step in needed} | {"logits"} <= set(names)


def test_explain_says_which_steps_it_did_not_record(open_file, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_MOST_RECORDED", 25_000)
    with pytest.warns(GlassformerWarning, match="numbers of .* encoder layer 0"):
        WalkOutput(tmp_path / "a.html", None).of_model(
            load_folder(FIXTURES / "speech"), "", **SPEECH
        )
    reader = Reader(open_file(tmp_path / "a.html"))
    assert reader.visit(WEIGHTS)["formula"] and WEIGHTS in reader.texts(".command")[0]
    check_every_step(reader, heard(), heard().table.find(stack="encoder", part="embedder"))
    assert reader.visit("sound")["title"] == "Each word and its sound"
