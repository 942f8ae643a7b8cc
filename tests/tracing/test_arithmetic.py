import math
import random
import re
from typing import get_args

import numpy as np
import pytest
import torch

from glassformer.render.document.calculation import calculation
from glassformer.steps.operations import OPERATIONS, case, variant_of
from glassformer.steps.step import Operation
from glassformer.tracing.arithmetic import with_operands, work_out
from glassformer.tracing.recorder import record
from tests.helpers import random_config, random_media_config, random_transformer
from tests.render.document.reading import calculate
from tests.tracing.recordings import IDS, MEAN, STD, every_kind, recorded


def result_of(working, value):
    """From the printed line where that has arithmetic, by a calculator of its own."""
    if "place" in working.values:  # a choice among experts
        x, row = working.values["x"], int(working.values["t"])
        expert = (-x[row]).argsort(stable=True)[int(working.values["place"]) - 1]
        assert (
            f"probability {x[row, expert]:.6f}".rstrip("0") in calculation(working, 0, 6, False)[0]
        )
        return expert
    if not working.case.lines:
        return -math.inf if re.search("after|window", working.case.note) else 0
    formula = working.case.lines[-1].value
    if formula.op == "cell":
        return working.value_of(formula).item()
    line = re.sub(r" \[.*?\]", "", calculation(working, value, 6, exact=False)[-1])
    return float(calculate(re.split(" [=≈] ", line)[-2]))


def check(recording, step, cell):
    value = recording.values[step.name][cell].item()
    result = result_of(work_out(recording, step.name, cell, 2), value)
    assert result == pytest.approx(value, abs=1e-4), (step.name, cell)


def test_every_operation_gives_its_cell_from_the_largest_terms_and_the_rest():
    rng, seen = random.Random(0), set()
    for config in every_kind(14):
        recording = recorded(config)
        kinds = {(variant_of(one, config), one.axes, one.stack): one for one in recording.steps}
        for step in kinds.values():
            seen.add(variant_of(step, config))
            if step.role != "ids":
                check(recording, step, tuple(map(rng.randrange, recording.values[step.name].shape)))
    assert seen == OPERATIONS.keys()
    assert {key.split()[0] for key in seen} == set(get_args(Operation))


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_every_cell_that_is_cut_from_a_picture_or_a_sound(kind):
    recording = recorded(random_media_config(1, kind, channels=3, d_model=3))
    for step in recording.steps:
        if step.operation in ("patches", "prepend", "windows"):
            for cell in np.ndindex(recording.values[step.name].shape):
                check(recording, step, cell)


def test_a_pixel_comes_from_the_pictures_byte():
    recording = recorded(random_media_config(0, "image", channels=3))
    patches = recording.rows["encoder"]
    for (row, column, channel), byte in np.ndenumerate(patches.picture[:2]):
        cell = channel, row, column
        value = recording.values["encoder.pixels"][cell].item()
        line = calculation(work_out(recording, "encoder.pixels", cell), value, 3, False)[-1]
        assert line.startswith(f"({byte} / 255 − {MEAN[channel]}) / {STD[channel]} ")
    patches.picture[..., 1], patches.inputs[1] = 7, 0.3
    assert "the same byte" in work_out(recording, "encoder.pixels", (1, 0, 0)).case.note


def test_each_layer_turns_by_its_own_base():
    rotary = {"positions": "rotary", "d_head": 4, "rotary_fraction": 1, "rotary_window_base": 20}
    layers = {"decoder_layers": 2, "window": 3, "window_layers": (0,)}
    recording = recorded(random_config(0, "decoder", **rotary | layers))
    for step in recording.table.find("q_rotated"):
        check(recording, step, (0, 5, 1))


@pytest.mark.parametrize("formula", ["x if t else 0", "import x", "x.T", "0 < t < 3"])
def test_a_formula_outside_the_language_is_refused(formula):
    with pytest.raises(SyntaxError, match="A formula cannot hold"):
        case(formula)


def test_the_terms_kept_are_the_largest():
    config = random_config(0, "encoder-decoder", d_model=12, output_bias=False)
    recording = record(random_transformer(config), IDS)
    whole, cut = (
        calculation(work_out(recording, "logits", (1, 2), most), 0, 6, exact=True)[0].split(" + ")
        for most in (None, 3)
    )
    whole[-1] = re.split(" [=≈] ", whole[-1])[0]
    assert set(cut[:3]) == set(sorted(whole, key=lambda term: -abs(calculate(term)))[:3])
    assert (len(whole), len(cut)) == (12, 4) and "[the rest: 9 terms]" in cut[3]


def test_nothing_is_made_up_for_an_edited_step_or_a_missing_operand():
    model = random_transformer(random_config(0, "encoder-decoder"))
    assert work_out(record(model, IDS, {"logits": torch.neg}), "logits", (0, 0)) is None
    assert work_out(record(model, IDS, steps=["logits"]), "logits", (0, 0)) is None
    enough = with_operands(model.config, ["logits"])
    assert work_out(record(model, IDS, steps=enough), "logits", (0, 0)) is not None
