"""Comparing a function with our norms: its statistics, its ε, and its gain and shift."""

from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor

from glassformer.checks import catalogue
from glassformer.checks.diagnosis import UNEXPLAINED, Trial, close, diagnose
from glassformer.checks.mistaken_pass import SUBLAYER, Reference
from glassformer.checks.report import Check, side_by_side
from glassformer.core.config import Config
from glassformer.core.functions import make_norm
from glassformer.core.tap import Tap

FIRST_ROW = (0.94, 0.84, 1.34)  # short enough to check by hand
_TINY = 1e-15  # beside which any ε is all of the divisor
_FORMULAS = {"layer": "γ · (x − mean) / √(variance + ε) + β", "rms": "γ · x / √(mean(x²) + ε)"}
_AXES = ("batch", "token")


def compare_norm(
    theirs: Callable[..., Tensor], shape: Sequence[int], vectors: Sequence[Tensor], tolerance: float
) -> tuple[list[Check], list[str]]:
    """`theirs(x, *others)` puts other values in place of its vectors, which are all 1 or all 0.

    If it is right, the first remark is the norm's name.
    """
    usual = torch.randn(*shape) * 2 + 1
    if shape[-1] == len(FIRST_ROW):
        usual[0, 0] = torch.tensor(FIRST_ROW)
    # Each token is far smaller than the one before, so that ε decides some of them.
    x = usual * torch.logspace(0, -12, shape[1])[:, None]
    result, tiny = theirs(x), torch.randn(*shape)
    for axis in (one for one, size in enumerate(shape) if size > 1):
        tiny -= tiny.mean(axis, keepdim=True)
    # On a tiny input the divisor is √ε or, if ε is outside the root, ε itself.
    divisor = float(_TINY * tiny.norm() / theirs(_TINY * tiny).norm())
    epsilons = [divisor**2, divisor] if 10 * _TINY < divisor < 1 else [0.0]
    kinds = ["layer", "rms"][:: 1 if close(theirs(usual + 1), theirs(usual), 0.03).all() else -1]

    def trial(kind: str, eps: float) -> Trial:
        norm = make_norm(Config(vocab_size=1, d_model=shape[-1], heads=1, norm=kind, norm_eps=eps))  # type: ignore[arg-type]

        def run(tap: Tap) -> None:
            tap = tap.scope(SUBLAYER.name)
            tap("norm", norm(tap("sum", x)))

        reference = Reference(run, eps=eps, centred=kind == "layer")
        remarks = type(norm).__name__, f"Its ε is {eps:.2g}."
        return Trial(result, reference, SUBLAYER.steps["norm"].name, tolerance, remarks)

    trials = [trial(*one) for one in product(kinds, epsilons)]
    finding = diagnose(trials, [*catalogue.NORM, *catalogue.IN_NORM_ONLY], most=1)
    formula = _FORMULAS["layer" if finding.trial.reference.centred else "rms"]
    checks = [finding.check("norm", formula, _AXES)]
    if finding.explanations:
        checks += [_affine(theirs, usual, vectors, tolerance)] if vectors else []
        checks.append(_constant_row(theirs(0 * x), epsilons == [0.0]))
    return checks, finding.remarks


def _affine(
    theirs: Callable[..., Tensor], x: Tensor, vectors: Sequence[Tensor], tolerance: float
) -> Check:
    """A vector that starts at 1 is γ. One that starts at 0 is β or, as in Gemma, γ − 1."""
    drawn = [torch.rand(one.shape) + 0.5 for one in vectors]
    result, options = theirs(x, *drawn), [(theirs(x), torch.zeros(1))]
    for start, value in zip(vectors, map(torch.flatten, drawn), strict=True):
        gains = [(y * (value if start.any() else 1 + value), shift) for y, shift in options]
        options = gains if start.any() else [(y, shift + value) for y, shift in options] + gains
    expected = [y + shift for y, shift in options]
    if any(close(result, one, tolerance).all() for one in expected):
        return Check("gain and shift", "passed", "It matches the equation with a random γ and β.")
    shown = side_by_side(result, expected[0], ~close(result, expected[0]), _AXES)
    summary = "It differs from the equation with a random γ and β."
    return Check("gain and shift", "failed", summary, shown, advice=UNEXPLAINED)


def _constant_row(result: Tensor, lacks_epsilon: bool) -> Check:
    if result.isfinite().all():
        return Check("constant row", "passed", "A row of equal numbers gives finite numbers.")
    causes = [[catalogue.CAUSES["no-epsilon"]]] if lacks_epsilon else []
    summary = "A row of zeros gives NaN or ∞."
    return Check("constant row", "failed", summary, {}, causes, "" if causes else UNEXPLAINED)
