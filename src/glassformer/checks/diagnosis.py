"""Finding the fewest catalogued mistakes that turn our numbers into theirs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations, islice, product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.catalogue import BY_NAME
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
_MOST_REPLAYS = 2000  # for each number of mistakes; likely readings come first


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
    return failure(name, summary, evidence, [(BY_NAME[cause],)] if cause else [])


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
            where = {"step": f"{self.place}.{role}".strip(".")}
            where |= {"line": node.line} if node else {}
            self.failures.append(check := replace(check, evidence=where | check.evidence))
        if self.checks.setdefault(check.name, check).status == "passed" != check.status:
            self.checks[check.name] = check

    def ok(self, name: str) -> None:
        self.add(Check(name, "passed", _PASSED[name]))

    def fail(self, name: str, summary: str, cause: str, node: Any, role: str, **shown: str) -> None:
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
        steps = [step for mistake in chosen if not mistake.stacks for step in mistake.edits]
        if len(steps) == len(set(steps)):
            yield chosen


def distinct(explanations: Iterable[Mistakes]) -> list[Mistakes]:
    """The first of each that names the same mistakes, unless some of them are enough."""
    named: dict[frozenset[str], Mistakes] = {}
    for found in explanations:
        named.setdefault(frozenset(cause.name for cause in causes(found)), found)
    return [found for names, found in named.items() if not any(other < names for other in named)]


def diagnose(
    trials: Sequence[Trial], pool: Sequence[Mistake], known: Mistakes = (), most: int = 3
) -> Finding:
    """Any reading under which they are right wins over every reading that needs a mistake."""

    @cache
    def ours(trial: Trial, mistakes: Mistakes) -> Tensor:
        return trial.reference.replay(known + mistakes)[trial.step]

    def unknown_cells(trial: Trial, mistakes: Mistakes) -> float:
        """∞ if it does not fit. For a query with no key to see, any answer will do."""
        unknown = (result := ours(trial, mistakes)).isnan()
        is_judged = result.shape == trial.theirs.shape and unknown.float().mean() <= 0.5
        fits = is_judged and (close(trial.theirs, result, trial.tolerance) | unknown).all()
        return float(unknown.sum()) if fits else torch.inf

    def acting(trial: Trial, size: int) -> list[Mistake]:
        return [x for x in pool if size == 1 or not ours(trial, (x,)).equal(ours(trial, ()))]

    variants = [one for one in pool if not one.fix]
    sound = (one for size in range(len(variants) + 1) for one in compatible(variants, size))
    for mistakes, trial in product(sound, trials):
        if unknown_cells(trial, mistakes) < torch.inf:
            return Finding(trial, [mistakes], known)
    for size in range(1, most + 1):
        ways = ((trial, one) for trial in trials for one in compatible(acting(trial, size), size))
        scores = {way: unknown_cells(*way) for way in islice(ways, _MOST_REPLAYS)}
        if (fewest := min(scores.values(), default=torch.inf)) < torch.inf:
            best = [way for way, score in scores.items() if score == fewest]
            return Finding(best[0][0], distinct(mistakes for _, mistakes in best), known)
    return Finding(trials[0], [], known)
