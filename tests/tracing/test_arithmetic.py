import cmath
import math
import random
import re
from typing import get_args

import pytest
import torch

from glassformer.core.functions import ACTIVATIONS
from glassformer.steps.step import Operation
from glassformer.tracing import arithmetic
from glassformer.tracing.arithmetic import with_operands, work_out
from glassformer.tracing.recorder import record
from tests.helpers import random_classifier, random_config, random_transformer

IDS = {"encoder": [3, 0, 5, 2, 4], "decoder": [1, 4, 3, 3, 5, 2]}


def result_of(working, recording):
    match working:
        case arithmetic.Taken(source, cell):
            return recording.operand(source)[cell].item()
        case arithmetic.Sinusoid(function, position, two_i, d_model):
            return getattr(math, function)(position / 10000 ** (two_i / d_model))
        case arithmetic.Rotated(a, b, second, _, position, frequency, gain):
            point = gain * complex(a, b) * cmath.exp(1j * position * frequency)
            return point.imag if second else point.real
        case arithmetic.Scaled(x, factor):
            return x * factor
        case arithmetic.Activated(x, function):
            return (ACTIVATIONS | {"sigmoid": torch.sigmoid})[function](torch.tensor(x)).item()
        case arithmetic.Sum(terms, rest):
            return sum(map(math.prod, terms)) + rest.total
        case arithmetic.Softmax(x, shift, scores, rest):
            return math.exp(x - shift) / (sum(math.exp(s - shift) for s in scores) + rest.total)
        case arithmetic.Norm(x, gamma, beta, _, _, eps, row, rest, squares):
            count = len(row) + rest.count
            mean = 0 if beta is None else (sum(row) + rest.total) / count
            variance = (sum((one - mean) ** 2 for one in row) + squares.total) / count
            return gamma * (x - mean) / math.sqrt(variance + eps) + (beta or 0)
    return -math.inf if re.search("after|window", working.reason) else 0


def test_every_operation_gives_its_cell_from_the_largest_terms_and_the_rest():
    rng, seen = random.Random(0), set()
    for seed in range(30):
        config = (random_config if seed < 20 else random_classifier)(seed, "encoder-decoder")
        segments = [0, 0, 1, 1, 1] if config.segments else None
        recording = record(random_transformer(config, seed), IDS, segments=segments)
        for step in recording.steps:
            values = recording.values[step.name]
            if values.is_floating_point():
                cell = tuple(rng.randrange(size) for size in values.shape)
                result = result_of(work_out(recording, step.name, cell, 2), recording)
                assert result == pytest.approx(values[cell].item(), abs=1e-4), (seed, step.name)
                seen.add(step.operation)
    assert seen == set(get_args(Operation))


def test_the_terms_kept_are_the_largest():
    config = random_config(0, "encoder-decoder", d_model=12, output_bias=False)
    recording = record(random_transformer(config), IDS)
    whole, cut = (work_out(recording, "logits", (1, 2), most) for most in (None, 3))
    assert set(cut.terms) == set(sorted(whole.terms, key=lambda t: -abs(math.prod(t)))[:3])
    assert (whole.rest.count, cut.rest.count) == (0, 9)


def test_nothing_is_made_up_for_an_edited_step_or_a_missing_operand():
    model = random_transformer(random_config(0, "encoder-decoder"))
    assert work_out(record(model, IDS, {"logits": torch.neg}), "logits", (0, 0)) is None
    assert work_out(record(model, IDS, steps=["logits"]), "logits", (0, 0)) is None
    enough = with_operands(model.config, ["logits"])
    assert work_out(record(model, IDS, steps=enough), "logits", (0, 0)) is not None
