import math
import shutil
import subprocess
import warnings
from dataclasses import replace
from xml.dom import minidom

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

from glassformer.errors import ConfigError, GlassformerWarning
from glassformer.render.figure import fonts
from glassformer.render.figure.canvas import Canvas
from glassformer.render.figure.heatmap import Heatmaps
from glassformer.render.figure.heatmap_data import heatmap_data, heatmap_parts
from glassformer.render.formats import save
from glassformer.text.vocabulary import WordTokenizer
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recorder import record
from glassformer.tracing.text import record_text
from tests.helpers import random_checkpoint, random_config, random_transformer

WEIGHTS = "decoder.0.self_attention.weights"


def traced(text="ab c", steps=None, **sizes):
    return record_text(random_checkpoint(**sizes), text, "cab", steps=steps)


def labelled(*pieces):
    """One small step, whose tokens are these."""
    transformer = random_transformer(random_config(0, "encoder", vocab_size=20, heads=1))
    recording = record(transformer, {"encoder": range(3, 3 + len(pieces))}, steps=["encoder.ids"])
    return replace(recording, tokenizers={"encoder": WordTokenizer(pieces, sentences=False)})


def drawn(recording, name):
    maps = Heatmaps(heatmap_data(recording, recording.table[name]), vector=True)
    figure = Figure((maps.width, maps.height))
    maps.draw(Canvas(figure))
    return figure


def numbers_in(axes):
    cells = {text.get_position()[::-1]: text.get_text() for text in axes.texts}
    return {cell: text.replace("−", "-").replace("∞", "inf") for cell, text in cells.items()}


def test_every_kind_of_step_shows_its_own_numbers():
    config = random_config(1, "encoder-decoder", d_model=4, d_ff=5, heads=2, positions="relative")
    recording = record(random_transformer(config), {"encoder": [3, 4, 5], "decoder": [1, 3]})
    kinds = {(step.axes, step.operation, step.key_stack): step for step in recording.steps}
    for step in kinds.values():
        values = recording.values[step.name]
        panels = values if "head" in step.axes else [torch.atleast_2d(values)]
        for axes, matrix in zip(drawn(recording, step.name).axes, panels, strict=False):
            shown = numbers_in(axes)
            for cell, value in np.ndenumerate(matrix.numpy()):
                if cell in shown or step.operation != "softmax" or value:
                    assert float(shown[cell]) == pytest.approx(value, abs=0.00501), step.name


def test_axes_are_named_and_labelled_with_the_right_tokens():
    figure = drawn(traced(), "decoder.1.cross_attention.weights")
    assert [one.get_text() for one in figure.axes[0].get_yticklabels()] == ["<s>", *"cab"]
    assert [one.get_text() for one in figure.axes[0].get_xticklabels()] == [*"ab▁c", "</s>"]
    texts = {one.get_text() for one in figure.texts}
    assert {"query (decoder input)", "key (source)", "head 0", "head 1"} <= texts


@pytest.mark.parametrize("steps", [None, [WEIGHTS]])
def test_masked_cells_are_hatched_even_if_the_mask_was_not_recorded(steps):
    figure = drawn(traced(steps=steps), WEIGHTS)
    assert set(numbers_in(figure.axes[0])) == {(i, j) for i in range(4) for j in range(i + 1)}
    assert figure.axes[0].patches[0].get_hatch()
    assert [one.get_text() for one in figure.legends[0].texts] == ["masked"]


def test_a_wide_vocabulary_keeps_each_rows_best_token_and_says_so():
    recording = traced(alphabet="ab c" + "".join(map(chr, range(0x410, 0x450))))
    data, values = heatmap_data(recording, recording.table["logits"]), recording.values["logits"]
    assert "14 of 71 tokens" in data.columns.name
    for shown, row in zip(data.values[0], values, strict=True):
        assert shown.max() == row.max()
        assert data.columns.labels[shown.argmax()] == recording.label("decoder", int(row.argmax()))


def test_the_ids_of_a_long_text_are_all_shown():
    recording = traced("abc de." * 6)
    parts = heatmap_parts(recording, recording.table["encoder.ids"])
    assert [one for data in parts for one in data.values.flat] == recording.token_ids("encoder")
    assert parts[-1].columns.name == "tokens 32–42" and parts[-1].columns.labels[-1] == "</s>"


def test_an_exercise_keeps_its_blanks():
    lesson = Lesson(title="", decimals=3, blanks={WEIGHTS: frozenset({(0, 1, 0)})})
    axes = drawn(replace(traced(), lesson=lesson), WEIGHTS).axes[0]
    assert (numbers_in(axes)[0, 0], numbers_in(axes)[1, 0]) == ("1.000", "?")
    assert axes.collections[0].get_array()[1, 0].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("fill", [math.nan, math.inf, 0, 1e30, -3])
@pytest.mark.parametrize("width", [8, 700])
def test_odd_values_are_drawn_without_complaint(tmp_path, fill, width):
    recording = traced(steps=["encoder.sum"], d_model=width)
    recording.values["encoder.sum"].fill_(fill)
    with warnings.catch_warnings(action="error"):
        save(recording, tmp_path / "odd.png")
    legends = drawn(recording, "encoder.sum").legends
    assert bool(legends) != math.isfinite(fill)


def test_each_format(tmp_path):
    recording, steps = traced(), ["encoder.ids", WEIGHTS]
    for name in ("a.svg", "b.svg", "a.PNG", "a.pdf"):
        save(recording, tmp_path / name, steps)
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert svg == (tmp_path / "b.svg").read_text("utf-8")
    assert all(name in svg for name in steps)
    with Image.open(tmp_path / "a.PNG") as picture:
        assert picture.format == "PNG" and picture.width > 500
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/Count 2" in pdf and b"/Type3" not in pdf


def test_without_names_a_whole_trace_shows_its_last_attention(tmp_path):
    save(traced(), tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert "decoder.1.cross_attention.weights" in svg and "self_attention" not in svg


def test_too_many_steps_or_none_are_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"too many.*--step.*\.pdf"):
        save(traced(), tmp_path / "a.png", ["*"])
    with pytest.raises(ConfigError, match="no step"):
        save(traced(steps=[]), tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


def test_tokens_stay_text_whatever_matplotlib_is_set_to(tmp_path):
    pieces = ["$x^$", "\\frac", "<b>", "-->", "</script>", "\x1b[31m", "a|b"]
    with matplotlib.rc_context({"text.usetex": True}):
        for name in ("a.svg", "a.pdf"):
            save(labelled(*pieces), tmp_path / name)
    picture = minidom.parse(str(tmp_path / "a.svg"))
    assert not picture.getElementsByTagName("b") and "\x1b" not in picture.toxml()
    if not shutil.which("pdftotext"):
        pytest.skip("reading the PDF back needs pdftotext")
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "a.pdf", "-"], text=True)
    assert all(piece.replace("\x1b", "\\x1b") in text for piece in pieces)


@pytest.mark.parametrize("word", ["кошка", "猫です", "고양이", "बिल्ली", "قطة", "แมว"])
def test_other_scripts_find_a_font(tmp_path, word):
    charset = " ".join(f"{ord(one):x}" for one in word)
    if not shutil.which("fc-list") or not subprocess.check_output(
        ["fc-list", f":charset={charset}"]
    ):
        pytest.skip(f"no font for {word} is installed")
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each glyph that it lacks
        save(labelled(word), tmp_path / "a.pdf")


def test_a_character_without_a_font_is_spelled_out(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "_installed", list)
    with pytest.warns(GlassformerWarning, match=r"U\+732B, U\+FFFF.*Install a font") as caught:
        save(labelled("猫", "\uffff"), tmp_path / "a.svg")
    assert len(caught) == 1
    assert "⟨U+732B⟩" in minidom.parse(str(tmp_path / "a.svg")).toxml()
