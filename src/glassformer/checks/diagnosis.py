"""Finding the fewest catalogued mistakes that turn our numbers into theirs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations, groupby, islice
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.catalogue import CAUSES
from glassformer.checks.mistaken_pass import Mistake, Reference, causes
from glassformer.checks.report import Check, side_by_side

Mistakes = tuple[Mistake, ...]

UNEXPLAINED = "No catalogued mistake reproduces these numbers."

TOLERANCE = 1e-4  # of the largest number in a row: room for float32, far below any mistake
_PASSED = {
    "position": "Each position has a learned vector of its own.",
    "order": "The model is told where each token stands.",
    "projections": "Q, K and V have their own weights, and each plays its own part.",
    "rotary": "Q and K turn by their position, so that a score depends on the distance.",
    "scaling": "Q Kᵀ is divided by √d_k.",
    "residuals": "Each sublayer has its residual and its norm.",
    "output": "The logits are a linear map of the last vectors.",
}
_MOST_REPLAYS = {1: 1000, 2: 1500, 3: 2000}  # by number of mistakes; likely readings come first


@dataclass(frozen=True, eq=False)
class Trial:
    """One reading of their result: if it holds, `theirs` is our `step`."""

    theirs: Tensor
    reference: Reference
    step: str
    tolerance: float = TOLERANCE
    remarks: tuple[str, ...] = ()
    evidence: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finding:
    trial: Trial
    explanations: list[Mistakes]  # none if nothing fits; an empty one if nothing is wrong
    known: Mistakes = ()  # found by an earlier check, and not counted again

    @property
    def passed(self) -> bool:
        return bool(self.explanations) and not any(one.fix for one in self.explanations[0])

    @property
    def mistakes(self) -> Mistakes:
        return self.known + (self.explanations[0] if self.explanations else ())

    @property
    def remarks(self) -> list[str]:
        """A convention counts as found only if it reproduced their numbers."""
        variants = (one.description for one in self.mistakes if not one.fix)
        return [*self.trial.remarks, *variants] if self.explanations else []

    def check(self, name: str, claim: str, axes: Sequence[str]) -> Check:
        """`claim` completes "It matches …" and "It differs from …"."""
        if self.passed:
            apart = ", apart from the mistake above" if any(one.fix for one in self.known) else ""
            return Check(name, "passed", f"It matches {claim}{apart}.")
        trial = self.trial
        allowed = [one for one in self.mistakes if one in self.known or not one.fix]
        ours = trial.reference.replay(allowed)[trial.step]
        shown = side_by_side(trial.theirs, ours, ~close(trial.theirs, ours), axes)
        return failure(name, f"It differs from {claim}.", trial.evidence | shown, self.explanations)


def failure(
    name: str, summary: str, evidence: dict[str, str], explanations: Sequence[Mistakes]
) -> Check:
    advice = "" if explanations else UNEXPLAINED
    return Check(name, "failed", summary, evidence, list(map(causes, explanations)), advice)


def failed(name: str, summary: str, cause: str, evidence: dict[str, str]) -> Check:
    """`cause` is a name in the catalogue, or empty if no mistake fits."""
    explanations = [[CAUSES[cause]]] if cause else []
    return Check(name, "failed", summary, evidence, explanations, "" if cause else UNEXPLAINED)


@dataclass
class Comparison:
    """What following their pass has found so far."""

    tolerance: float = TOLERANCE
    checks: dict[str, Check] = field(default_factory=dict)  # of each name, the first failure
    failures: list[Check] = field(default_factory=list)  # in the order of the pass
    features: list[str] = field(default_factory=list)  # each completes "a decoder with …"
    notes: list[str] = field(default_factory=list)
    place: str = ""  # the sublayer that is being compared, by our name for it

    def add(self, check: Check, node: Any = None, role: str = "") -> None:
        if check.status == "failed":
            where = {"step": f"{self.place}.{role}".strip(".")} | (
                {"line": node.line} if node else {}
            )
            self.failures.append(check := replace(check, evidence=where | check.evidence))
        if check.name not in self.checks or self.checks[check.name].status == "passed":
            self.checks[check.name] = check

    def ok(self, name: str) -> None:
        self.add(Check(name, "passed", _PASSED[name]))

    def fail(self, name: str, summary: str, cause: str, node: Any, role: str, **shown: str) -> Any:
        self.add(failed(name, summary, cause, shown), node, role)


def close(theirs: Tensor, ours: Tensor, tolerance: float = TOLERANCE) -> Tensor:
    largest = ours.nan_to_num(0, 0, 0).abs().amax(dim=-1, keepdim=True).clamp(min=1)
    return (theirs == ours) | ((theirs - ours).abs() <= tolerance * largest)


def multiple(y: Tensor, x: Tensor) -> float:
    """The c for which y is c · x, to within a hundredth, or 0 if there is none."""
    factor = (x * y).sum() / (x * x).sum()
    return float(factor) if (y - factor * x).norm() <= 0.01 * y.norm() else 0.0


def compatible(pool: Sequence[Mistake], size: int) -> Iterator[Mistakes]:
    """Sets of mistakes of which no two edit the same step."""
    for chosen in combinations(pool, size):
        steps = [step for mistake in chosen for step in mistake.edits]
        if len(steps) == len(set(steps)):
            yield chosen


def distinct(explanations: Iterable[Mistakes]) -> list[Mistakes]:
    """The first of each that names the same mistakes, unless some of them are enough."""
    named: dict[frozenset[str], Mistakes] = {}
    for found in explanations:
        named.setdefault(frozenset(cause.name for cause in causes(found)), found)
    return [found for names, found in named.items() if not any(other < names for other in named)]


def diagnose(
    trials: Sequence[Trial],
    pool: Sequence[Mistake],
    known: Mistakes = (),
    rivals: bool = False,
    most: int = 3,
) -> Finding:
    """Any reading under which they are right wins over every reading that needs a mistake.

    Of those that need one, the first is believed, unless they are `rivals`: equally likely.
    """
    groups: dict[tuple[Reference, str], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((trial.reference, trial.step), []).append(trial)

    @cache
    def ours(key: tuple[Reference, str], mistakes: Mistakes) -> Tensor:
        return key[0].replay(known + mistakes)[key[1]]

    def fitting(key: tuple[Reference, str], mistakes: Mistakes) -> list[tuple[int, Trial]]:
        result = ours(key, mistakes)
        unknown = result.isnan()  # a query with no key to see: any answer will do
        if unknown.float().mean() > 0.5:
            return []
        same = (one for one in groups[key] if one.theirs.shape == result.shape)
        fit = (one for one in same if (close(one.theirs, result, one.tolerance) | unknown).all())
        return [(int(unknown.sum()), one) for one in fit]

    def candidates(size: int) -> Iterator[tuple[tuple[Reference, str], Mistakes]]:
        for key in groups:
            active = [
                m for m in pool if size == 1 or not torch.equal(ours(key, (m,)), ours(key, ()))
            ]
            yield from ((key, mistakes) for mistakes in compatible(active, size))

    variants = [one for one in pool if not one.fix]
    for size in range(len(variants) + 1):
        for mistakes in compatible(variants, size):
            for key in groups:
                for _, trial in fitting(key, mistakes):
                    return Finding(trial, [mistakes], known)
    for size in range(1, most + 1):
        fits: list[tuple[int, Trial, Mistakes]] = []
        for key, chosen in groupby(
            islice(candidates(size), _MOST_REPLAYS[size]), key=lambda one: one[0]
        ):
            fits += [(*fit, mistakes) for _, mistakes in chosen for fit in fitting(key, mistakes)]
            if not rivals and any(unknown == 0 for unknown, _, _ in fits):
                break
        if fits:
            fewest = min(unknown for unknown, _, _ in fits)
            best = [fit for fit in fits if fit[0] == fewest]
            first = best[0][1]
            found = (mistakes for _, trial, mistakes in best if rivals or trial is first)
            return Finding(first, distinct(found), known)
    return Finding(trials[0], [], known)
