"""Layer normalisation: its statistics, its gain and shift, and its ε."""

from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from glassformer.checks import catalogue
from glassformer.checks.calling import CallError, name_of, roles_of, settings_for
from glassformer.checks.diagnosis import UNEXPLAINED, Finding, Trial, close, diagnose
from glassformer.checks.mistaken_pass import SUBLAYER, Reference
from glassformer.checks.names import role_of
from glassformer.checks.report import Cause, Check
from glassformer.checks.subject import Subject
from glassformer.core.config import Config
from glassformer.core.functions import make_norm
from glassformer.core.tap import Tap

_FIRST_ROW = (0.94, 0.84, 1.34)  # short enough to check by hand
_BATCH, _TOKENS = 2, 14
_TINY = 1e-15  # beside which any ε is all of the divisor
_CLAIM = "γ · (x − mean) / √(variance + ε) + β"
_STEP = SUBLAYER.steps["norm"]
_AXES = ("batch", "token")
_POOL = (*catalogue.NORM, catalogue.RMS_NORM)
_NO_EPSILON = Cause(
    "no-epsilon",
    "Nothing is added to the variance, so a constant row is divided by 0.",
    "Divide by sqrt(variance + 1e-5).",
)


def check_layer_norm(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, {"d_model": len(_FIRST_ROW)}, in_order=("d_model",))
    checker = _NormChecker(subject)
    x = torch.randn(_BATCH, _TOKENS, checker.width) * 2 + 1
    if checker.width == len(_FIRST_ROW):
        x[0, 0] = torch.tensor(_FIRST_ROW)
    # Each token is ten times smaller than the one before, so that ε decides some of them.
    shrinking = x * 0.1 ** torch.arange(_TOKENS)[:, None]
    # One search over both, since rows of an ordinary size cannot tell where ε stands.
    finding = checker.diagnose(torch.cat([x, shrinking], dim=1))
    checks = [finding.check("norm", _CLAIM, _AXES)]
    if finding.explanations:
        checks += [checker.affine(x, finding), checker.constant_row()]
    layout = ["It takes (token, width), with no batch axis."] if checker.takes_rows else []
    return checks, subject.remarks + layout + finding.remarks


class _NormChecker:
    def __init__(self, subject: Subject) -> None:
        self.subject, target = subject, subject.target
        self.roles = roles_of(
            target, ("x", "gamma", "beta", "eps", "d_model"), ("x", "gamma", "beta")
        )
        held = subject.arrays()
        sizes = [one.numel() for one in held.values() if one.numel() > 1]
        shape = getattr(target, "normalized_shape", None)
        stated = shape[-1] if isinstance(shape, tuple) else subject.stated("d_model")
        self.width: int = sizes[0] if sizes else stated or len(_FIRST_ROW)
        if self.width < 3:
            outcome = f"A row of {self.width} is too short for a mistake to show."
            raise CallError(name_of(target), outcome, "Verify a wider one, or its class.")
        self.weights = {
            role: torch.empty(self.width)
            for role in self.roles.values()
            if role in ("gamma", "beta")
        }
        for name, array in held.items():
            by_value = "gamma" if array.mean() > 0.5 else "beta"
            role = role_of(name.rpartition(".")[2], ("gamma", "beta")) or by_value
            self.weights.setdefault(role, array)
        for role, array in self.weights.items():
            array.fill_(role == "gamma")
        self.takes_rows = False
        self.takes_rows = self._is_written_for_rows()
        self.epsilons = self._epsilons()

    def _is_written_for_rows(self) -> bool:
        """NumPy code often takes one sentence as a matrix, where axis=1 is the right axis."""
        x = torch.randn(_BATCH, _TOKENS, self.width)
        try:
            batched = self.theirs(x)[0]
        except CallError:
            batched = None
        try:
            rows = self.theirs(x.flatten(0, 1))[0]
        except CallError:
            return False
        if batched is None:
            return True
        by_row = close(self.theirs(x[0, :2])[0], rows[:2]).all()
        return bool(
            self.subject.is_numpy and by_row and not close(batched.flatten(0, 1), rows).all()
        )

    def theirs(self, x: Tensor) -> tuple[Tensor, str]:
        values = {"x": x.flatten(0, 1) if self.takes_rows else x, **self.weights}
        arguments = {name: values[role] for name, role in self.roles.items() if role in values}
        takes_shape = any("shape" in name for name in self.roles)
        sizes = {"eps": 1e-5, "d_model": (self.width,) if takes_shape else self.width}
        arguments |= settings_for(self.subject.target, self.roles, sizes)
        result, called = self.subject.result(arguments, values["x"].shape)
        return result.view_as(x), called

    def _epsilons(self) -> list[float]:
        """Measured: on a tiny input the divisor is √ε or, if ε is outside the root, ε itself."""
        x = torch.randn(_BATCH, _TOKENS, self.width)
        for axis in range(x.ndim):
            x -= x.mean(axis, keepdim=True)
        divisor = (_TINY * x.norm() / self.theirs(_TINY * x)[0].norm()).item()
        return [divisor**2, divisor] if 10 * _TINY < divisor < 1 else [0.0]

    def diagnose(self, x: Tensor) -> Finding:
        theirs, called = self.theirs(x)
        evidence = {"call": called}
        if self.width == len(_FIRST_ROW):
            evidence["first row"] = "  ".join(map(str, _FIRST_ROW))
        trials = [
            Trial(theirs, self._ours(x, eps), _STEP.name, (f"Its ε is {eps:.2g}.",), evidence)
            for eps in self.epsilons
        ]
        return diagnose(trials, _POOL)

    def affine(self, x: Tensor, first: Finding) -> Check:
        if not self.weights:
            return Check("gain and shift", "not run", "It has no γ or β to try.")
        for array in self.weights.values():
            array.uniform_(0.5, 2)
        theirs, called = self.theirs(x)
        ours = self._ours(x, first.trial.reference.eps)
        finding = diagnose(
            [Trial(theirs, ours, first.trial.step, (), {"call": called})], (), first.mistakes
        )
        return finding.check("gain and shift", "the equation with a random γ and β", _AXES)

    def constant_row(self) -> Check:
        theirs, called = self.theirs(torch.ones(_BATCH, _TOKENS, self.width))
        if theirs.isfinite().all():
            return Check("constant row", "passed", "A row of equal numbers gives finite numbers.")
        causes = [[_NO_EPSILON]] if self.epsilons == [0.0] else []
        summary, advice = "A row of ones gives NaN or ∞.", "" if causes else UNEXPLAINED
        return Check("constant row", "failed", summary, {"call": called}, causes, advice)

    def _ours(self, x: Tensor, eps: float) -> Reference:
        norm = make_norm(Config(vocab_size=1, d_model=self.width, heads=1, norm_eps=eps))
        gamma, beta = (
            torch.zeros(self.width) + self.weights.get(role, torch.tensor(blank)).flatten().cpu()
            for role, blank in (("gamma", 1.0), ("beta", 0.0))
        )
        weights = {"weight": gamma.float(), "bias": beta.float()}

        def run(tap: Tap) -> None:
            tap = tap.scope(SUBLAYER.name)
            tap("norm", functional_call(norm, weights, tap("sum", x)))

        named = dict(zip(_STEP.operands[1:], weights.values(), strict=True))
        return Reference(run, eps=eps, parameters=named)
