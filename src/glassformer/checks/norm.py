"""Comparing a function with our norms: its statistics, its ε, and its gain and shift."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks import catalogue
from glassformer.checks.arguments import fill, guess
from glassformer.checks.calling import roles_of
from glassformer.checks.diagnosis import Comparison, Trial, close, diagnose, failed
from glassformer.checks.mistaken_pass import SUBLAYER, Reference
from glassformer.checks.report import Check, side_by_side
from glassformer.checks.subject import Subject
from glassformer.core.config import Config
from glassformer.core.functions import make_norm
from glassformer.core.tap import Tap
from glassformer.errors import InputError

_FIRST_ROW = (0.94, 0.84, 1.34)  # short enough to check by hand
_TINY = 1e-15  # beside which any ε is all of the divisor
_FORMULAS = {True: "γ · (x − mean) / √(variance + ε) + β", False: "γ · x / √(mean(x²) + ε)"}
_AXES = ("batch", "token")


def compare_norm(
    theirs: Callable[..., Tensor], shape: Sequence[int], vectors: list[Tensor], found: Comparison
) -> Iterator[Check]:
    """`theirs(x, *others)` puts other values in place of its vectors, which are all 1 or all 0."""
    usual, tiny = torch.randn(*shape) * 2 + 1, torch.randn(*shape)
    usual[0, 0, :3] = torch.tensor(_FIRST_ROW)
    # Each token is far smaller than the one before, so that ε decides some of them.
    result = theirs(x := usual * torch.logspace(0, -12, shape[1])[:, None])
    for axis in (one for one, size in enumerate(shape) if size > 1):
        tiny -= tiny.mean(axis, keepdim=True)
    # On a tiny input the divisor is √ε or, if ε is outside the root, ε itself.
    divisor = float(_TINY * tiny.norm() / theirs(_TINY * tiny).norm())
    epsilons = [divisor**2, divisor] if 10 * _TINY < divisor < 1 else [0.0]
    tolerance = found.tolerance
    centred = bool(close(theirs(usual + 1), theirs(usual), 0.03).all())

    def trial(eps: float) -> Trial:
        config = Config(vocab_size=1, norm="layer" if centred else "rms", norm_eps=eps)
        norm = make_norm(config, shape[-1])
        before, after = SUBLAYER.steps["sum"].name, SUBLAYER.steps["norm"].name

        def run(tap: Tap) -> None:
            tap(after, norm(tap(before, x)))

        return Trial(result, Reference(run, 1, eps, centred=centred), after, tolerance)

    finding = diagnose([*map(trial, epsilons)], catalogue.NORM + catalogue.IN_NORM_ONLY, most=1)
    yield finding.check("norm", _FORMULAS[centred], _AXES)
    if not finding.explanations:
        return
    found.features.append("LayerNorm" if centred else "RMSNorm")
    found.notes += [f"Its ε is {finding.trial.reference.eps:.2g}.", *finding.remarks]
    # A vector that starts at 1 is γ. One that starts at 0 is β or, as in Gemma, γ − 1.
    drawn = [torch.rand(one.shape) + 0.5 for one in vectors]
    result, plain, options = theirs(usual, *drawn), theirs(usual), []
    for are_shifts in product(*([False] if one.any() else [True, False] for one in vectors)):
        gain, shift = torch.ones(1), torch.zeros(1)
        for value, start, is_shift in zip(drawn, vectors, are_shifts, strict=True):
            shift = shift + is_shift * value.flatten()
            gain = gain if is_shift else gain * (value + (start == 0)).flatten()
        options.append(gain * plain + shift)
    claim = "the equation with a random γ and β"
    if not any(close(result, one, found.tolerance).all() for one in options):
        shown = side_by_side(result, options[0], ~close(result, options[0]), _AXES)
        yield failed("gain and shift", f"It differs from {claim}.", "", shown)
    elif vectors:
        yield Check("gain and shift", "passed", f"It matches {claim}.")
    if theirs(0 * x).isfinite().all():
        yield Check("constant row", "passed", "A row of equal numbers gives finite numbers.")
    else:
        yield failed("constant row", "A row of zeros gives NaN or ∞.", "no-epsilon", {})


def check_layer_norm(thing: Any) -> tuple[list[Check], list[str]]:
    subject, found = Subject(thing, {"d_model": len(_FIRST_ROW)}, ("d_model",)), Comparison()
    target, held = subject.target, [one.data for one in subject.weights.values()]
    shape = getattr(target, "normalized_shape", None)
    stated = shape[-1] if isinstance(shape, tuple) else subject.stated("d_model")
    if (width := next((x.numel() for x in held if x.numel() > 1), stated or 3)) < 3:
        raise InputError(f"A row of {width} is too short for a mistake to show.")
    values: dict[str, Any] = {"x": None, "gamma": torch.ones(width), "beta": torch.zeros(width)}
    roles = roles_of(target, [*values, "eps", "d_model"], order := ("x", "gamma", "beta"))
    values |= {"eps": 1e-5, "d_model": (width,) if "shape" in "".join(roles) else width}
    vectors: list[Any] = held + [values[role] for role in order[1:] if role in roles.values()]
    neutral = [one.clone() for one in vectors]
    # NumPy code often takes one sentence as a matrix, where axis=1 is the right axis.
    takes_rows = subject.is_numpy and guess("rows", [False, True])

    def theirs(x: Tensor, *others: Tensor) -> Tensor:
        for vector, value in zip(vectors, others or neutral, strict=True):
            vector.copy_(value)
        given = x.flatten(0, 1) if takes_rows else x
        return subject.result(fill(target, values | {"x": given}, order), given.shape).view_as(x)

    checks = list(compare_norm(theirs, (2, 14, width), neutral, found))
    if checks[0].evidence and width == len(_FIRST_ROW):
        checks[0].evidence["first row"] = "  ".join(map(str, _FIRST_ROW))
    found.notes += ["It takes (token, width), with no batch axis."] if takes_rows else []
    return checks, [*subject.remarks, *(f"It is {one}." for one in found.features), *found.notes]
