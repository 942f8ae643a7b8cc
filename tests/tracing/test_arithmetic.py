import math
import random
import re
from typing import get_args

import pytest
import torch

from glassformer.render.document.calculation import calculation
from glassformer.steps.operations import OPERATIONS, case, variant_of
from glassformer.steps.step import Operation
from glassformer.tracing.arithmetic import with_operands, work_out
from glassformer.tracing.recorder import record
from tests.helpers import random_classifier, random_config, random_transformer
from tests.render.document.reading import calculate

IDS = {"encoder": [3, 0, 5, 2, 4], "decoder": [1, 4, 3, 3, 5, 2]}


def result_of(working, value):
    """From the printed line where that has arithmetic, by a calculator of its own."""
    if not working.case.lines:
        return -math.inf if re.search("after|window", working.case.note) else 0
    formula = working.case.lines[-1].value
    if formula.op == "cell":
        return working.value_of(formula).item()
    line = re.sub(r" \[.*?\]", "", calculation(working, value, 6, exact=False)[-1])
    return float(calculate(re.split(" [=≈] ", line)[-2]))


def test_every_operation_gives_its_cell_from_the_largest_terms_and_the_rest():
    rng, seen = random.Random(0), set()
    for seed in range(30):
        config = (random_config if seed < 20 else random_classifier)(seed, "encoder-decoder")
        segments = [0, 0, 1, 1, 1] if config.segments else None
        recording = record(random_transformer(config, seed), IDS, segments=segments)
        kinds = {(variant_of(one, config), one.axes, one.stack): one for one in recording.steps}
        for step in kinds.values():
            values = recording.values[step.name]
            if values.is_floating_point():
                cell = tuple(rng.randrange(size) for size in values.shape)
                value = values[cell].item()
                result = result_of(work_out(recording, step.name, cell, 2), value)
                assert result == pytest.approx(value, abs=1e-4), (seed, step.name)
                seen.add(step.operation)
    assert seen == set(get_args(Operation))


def test_every_operation_is_in_the_table():
    assert {key.split()[0] for key in OPERATIONS} == set(get_args(Operation))
    config = random_config(0, "encoder-decoder")
    steps = record(random_transformer(config), IDS).steps
    assert all(variant_of(step, config) in OPERATIONS for step in steps)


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
