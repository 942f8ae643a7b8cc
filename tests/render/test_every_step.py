"""Every kind of step, of models with every mechanism, in every format but the page."""

import re
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from matplotlib.figure import Figure
from rich.cells import cell_len

from glassformer.render.figure.canvas import Canvas
from glassformer.render.figure.heatmap_data import heatmap_data
from glassformer.render.figure.rotation import RotationDials, rotated_pairs
from glassformer.render.formats import save
from glassformer.steps.builder import Builder
from glassformer.steps.step import Axis
from glassformer.steps.table import StepTable
from glassformer.tracing.axis import Vectors
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recording import Recording
from tests.helpers import random_bare_encoder, random_classifier, random_config, random_media_config
from tests.render.document.reading import ODD_TOKENS, SHOWN_TOKENS, check_line
from tests.render.document.test_formats import compiled
from tests.tracing.recordings import NEW_KINDS, recorded

AT = "decoder.0.self_attention"
LATER = {"heads": 4, "kv_heads": 2, "d_head": 8, "positions": "rotary", "qk_norm": True}
LATER |= {"norm_placement": "pre", "parallel_residual": True, "window": 3, "window_layers": (0,)}
LATER |= {"rotary_scaling": "yarn", "rotary_factor": 4, "rotary_fraction": 0.5}
POOLED = {"pooling": "first", "output_transform": True, "output_activation": "tanh"}
MOVING = {"given", "lookup", "bucket", "copy", "pool", "concat"}
MOVING |= {"patches", "prepend", "windows", "top", "gather"}
FIXED = {
    "later": random_config(0, "decoder", decoder_layers=1, **LATER),
    "pooled": random_classifier(0, segments=2, output_function="sigmoid", **POOLED),
    "tokens": random_classifier(1, pooling="none", output_function="none", num_labels=20),
}
DRAWN = [*NEW_KINDS.values(), *(random_config(seed) for seed in range(4))]
DRAWN += [random_media_config(1, "image", channels=1), random_bare_encoder(0, pooling="none")]
DRAWN += [random_classifier(seed, ("encoder", "decoder")[seed % 2]) for seed in range(4)]


def traced(config, **options):
    return replace(
        recorded(config, **options), label_names=tuple(ODD_TOKENS * 2)[: config.num_labels]
    )


@pytest.mark.parametrize("config", [*FIXED.values(), *DRAWN])
def test_each_step_has_its_words_and_a_cell_that_a_calculator_confirms(config, shown, markdown):
    recording = traced(config)
    parts, full, walk = markdown(recording, ["*"]), shown(recording, ["*"]), shown(recording)
    assert max(map(cell_len, walk.splitlines())) <= 80 and "\x1b" not in walk + full
    flat = " ".join(full.split())
    for step in recording.steps:
        part = parts[step.name]
        assert step.sentence in part.prose and step.sentence in flat and step.formula in flat
        checked = sum(map(check_line, part.lines))
        if step.operation not in MOVING:
            assert checked, step.name
        assert all(line in flat for line in part.lines if step.axes[-1] != "label")


@pytest.mark.filterwarnings("error")
def test_each_shape_of_step_is_drawn_and_stored(tmp_path):
    seen = set()
    for config in (FIXED | NEW_KINDS).values():
        recording = traced(config)
        kinds = {(one.axes, one.operation in ("softmax", "rotate")): one for one in recording.steps}
        steps = [step for kind, step in kinds.items() if kind not in seen]
        seen |= kinds.keys()
        if steps:
            save(recording, tmp_path / "steps.pdf", [step.name for step in steps])
            pages = len(steps) + sum(step.operation == "rotate" for step in steps)
            assert f"/Count {pages}".encode() in (tmp_path / "steps.pdf").read_bytes()
        save(recording, tmp_path / "steps.npz")
        with np.load(tmp_path / "steps.npz") as arrays:
            assert all(np.array_equal(arrays[name], x) for name, x in recording.values.items())
    of_parameters = {"position", "segment", "bucket", "row", "vector"}
    assert {axis for axes, _ in seen for axis in axes} == {*get_args(Axis)} - of_parameters


@pytest.mark.filterwarnings("error")
def test_each_step_compiles(tmp_path):
    """As one document, since starting TeX is most of the cost."""
    bodies, titles = [], set()
    for config in (FIXED | NEW_KINDS).values():
        recording = traced(config)
        save(recording, tmp_path / "walk.tex")
        preamble, body = (tmp_path / "walk.tex").read_text("utf-8").split("\\begin{document}")
        bodies.append(body.replace("\\end{document}", ""))
        titles |= {step.title for step in recording.steps if step.operation != "copy"}
    whole = "".join([preamble, "\\begin{document}", *bodies, "\\end{document}"])
    (tmp_path / "walk.tex").write_text(whole, "utf-8")
    text = compiled(tmp_path / "walk.tex").replace("’", "'")
    assert [title for title in titles if title not in text] == [] and "expert (share)" in text


def test_a_grouped_head_says_whose_keys_it_shares(shown, markdown):
    recording = traced(FIXED["later"])
    for step, title in [("k", "kv head 1 (heads 2–3)"), ("weights", "head 2 (kv head 1)")]:
        name = f"{AT}.{step}"
        assert title in shown(recording, [name])
        assert title in heatmap_data(recording, recording.table[name]).panels
        (table,) = (one for one in markdown(recording, [name])[name].tables if title in one)
        printed = markdown(recording, [name])[name].matrix(table).astype(float)
        head = 1 if step == "k" else 2
        assert printed == pytest.approx(recording.values[name][head].numpy(), abs=5.1e-4)


def test_the_walk_explains_the_later_mechanisms(shown):
    recording = traced(FIXED["later"])
    walk = " ".join(shown(recording).split())
    names = [f"{AT}.{one}" for one in ("k", "q_norm", "k_norm", "q_rotated", "k_rotated")]
    for name in (*names, "decoder.window_mask", "decoder.0.feed_forward.norm"):
        assert recording.table[name].sentence in walk
    assert "θ = 1 ×" in walk and "outside the window of 3" in walk


@pytest.mark.parametrize("pooling", ["first", "none"])
def test_a_classifier_ends_in_its_labels(shown, markdown, pooling):
    recording = traced(random_classifier(2, pooling=pooling, output_function="softmax"))
    chances, best = recording.values["probabilities"].max(dim=1)
    lines = shown(recording).rpartition("\n\n")[0].splitlines()
    prose = markdown(recording)["probabilities"].prose
    for row, (chance, label) in enumerate(zip(chances, best, strict=True)):
        assert f"“{SHOWN_TOKENS[label]}” ({chance:.3f})" in prose
        if pooling == "none":
            assert lines[row - len(best)].split()[2:4] == [f"{chance:.2f}", SHOWN_TOKENS[label]]
        else:
            first = lines[-recording.config.num_labels]
            assert first.split()[:2] == [SHOWN_TOKENS[label], f"{chance:.3f}"]


def test_a_pair_shows_its_segments(shown, markdown):
    recording = traced(FIXED["pooled"])
    assert re.search(r"segment +0 +0 +0 +1 +1", shown(recording))
    parts = markdown(recording)
    assert parts["encoder.ids"].tables["ids"][1] == [*"00011"]
    assert parts["encoder.segment"].lines[0].startswith("S(1, ")


def test_a_window_is_hatched_even_if_its_mask_was_not_recorded():
    name = f"{AT}.weights"
    whole, part = (traced(FIXED["later"], steps=steps) for steps in (None, [name]))
    masked = [heatmap_data(one, one.table[name]).masked for one in (whole, part)]
    assert (masked[0] == masked[1]).all() and masked[1][0, 5].tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("steps", [None, [f"{AT}.k_rotated"]])
@pytest.mark.parametrize("base", [None, 3])
def test_the_arrows_of_a_rotation_point_as_the_pairs_do(steps, base):
    config = replace(FIXED["later"], rotary_window_base=base)
    whole, recording = traced(config), traced(config, steps=steps)
    step = recording.table[f"{AT}.k_rotated"]
    dials = RotationDials(heatmap_data(recording, step), rotated_pairs(recording, step))
    figure = Figure((dials.width, dials.height))
    dials.draw(Canvas(figure))
    arrows = [one.get_xy() for one in figure.axes[0].patches if hasattr(one, "set_data")]
    tips = np.array([xy[0] - (xy[3] + xy[4]) / 2 for xy in arrows]).reshape(2, 6, 2, 2)
    for when, name in enumerate(("k_norm", "k_rotated")):
        x = whole.values[f"{AT}.{name}"][0].numpy().T
        drawn = np.arctan2(tips[:, :, when, 1], tips[:, :, when, 0])
        assert drawn == pytest.approx(np.arctan2(x[2:4], x[:2]), abs=1e-4)


def test_a_rotation_is_not_drawn_for_a_blank_or_an_edit():
    name = f"{AT}.q_rotated"
    lesson = Lesson(title="", blanks={name: frozenset({(0, 4, 3)})})
    sheet = replace(traced(FIXED["later"]), lesson=lesson)
    assert np.argwhere(np.isnan(rotated_pairs(sheet, sheet.table[name]).after)).tolist() == [[1, 4]]
    edited = traced(FIXED["later"], edits={name: lambda x: -x})
    assert rotated_pairs(edited, edited.table[name]) is None


class Patches(Vectors):
    noun = "patch"


def test_views_show_steps_and_rows_that_they_have_never_met(shown, markdown, monkeypatch):
    network = Builder.feed_forward

    def with_new_steps(builder, x):
        builder.add("routed", "weights", "softmax", x, axes=("token", "expert"))
        builder.add("tripled", "head_scaled", "given", axes=("choice", "token", "width"))
        return network(builder, x)

    recording = traced(random_config(0, "encoder", encoder_layers=1))
    monkeypatch.setattr(Builder, "feed_forward", with_new_steps)
    table = StepTable(recording.config)
    monkeypatch.setattr(Recording, "table", table)
    (routed,), (tripled,) = table.find("routed"), table.find("tripled")
    x = recording.values[routed.operands[0]]
    values = recording.values | {routed.name: x.softmax(-1), tripled.name: x.expand(3, -1, -1)}
    values = {step.name: values[step.name] for step in table.find(part="layer")}
    rows, edited = {"encoder": Patches(len(x))}, frozenset({tripled.name})
    recording = replace(recording, values=values, rows=rows, edited=edited)

    walk = " ".join(shown(recording).split())
    assert routed.sentence in walk and tripled.sentence in walk and "choice 0" in walk
    assert "choice 2" in shown(recording, [tripled.name])
    parts = markdown(recording)
    assert "The cell for patch “#4”, expert" in parts[routed.name].prose
    assert sum(map(check_line, parts[routed.name].lines))
    assert [title[-8:] for title in parts[tripled.name].tables] == [f"choice {n}" for n in range(3)]
    drawn = heatmap_data(recording, tripled)
    assert drawn.panels == ["choice 0", "choice 1", "choice 2"] and drawn.rows.name == "patch"
