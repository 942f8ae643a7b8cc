"""What a verification found, as plain data."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

Status = Literal["passed", "failed", "not run"]

_SHOWN_NUMBERS, _SIDES = 6, ("yours", "ours")


@dataclass(frozen=True)
class Cause:
    """A catalogued mistake that, made in our forward pass, gives their numbers."""

    name: str
    description: str
    fix: str


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    summary: str
    evidence: dict[str, str] = field(default_factory=dict)
    # Each holds mistakes that were made together. With several, the numbers cannot tell which.
    explanations: Sequence[Sequence[Cause]] = ()
    advice: str = ""


@dataclass(frozen=True)
class Report:
    subject: str
    kind: str
    checks: list[Check]
    remarks: list[str]  # the conventions that were found, and legitimate variants

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def causes(self) -> list[str]:
        return [x.name for one in self.checks for first in one.explanations[:1] for x in first]

    @property
    def faults(self) -> list[str]:
        """For each failed check its causes or, if it has none, its name."""
        failed = [one for one in self.checks if one.status == "failed"]
        return list(dict.fromkeys([*self.causes, *(x.name for x in failed if not x.explanations)]))

    @property
    def not_run(self) -> list[str]:
        return [one.name for one in self.checks if one.status == "not run"]

    def as_json(self) -> dict[str, Any]:
        return {"passed": self.passed, **asdict(self)}


@dataclass(frozen=True)
class Unverified:
    subject: str
    kind: str | None
    error: str

    passed = False

    def as_json(self) -> dict[str, Any]:
        return {"passed": False, **asdict(self)}


@dataclass(frozen=True)
class Survey:
    reports: list[Report | Unverified]
    unchecked: list[str]  # definitions that were found, and ran in no check

    @property
    def passed(self) -> bool:
        return all(one.passed for one in self.reports)

    @property
    def found_mistakes(self) -> bool:
        return any(isinstance(one, Report) and not one.passed for one in self.reports)

    def as_json(self) -> dict[str, Any]:
        reports = [one.as_json() for one in self.reports]
        return {"passed": self.passed, "reports": reports, "unchecked": self.unchecked}


def side_by_side(
    theirs: Tensor, ours: Tensor, wrong: Tensor, axes: Sequence[str], labels: Sequence[str] = _SIDES
) -> dict[str, str]:
    """The first row in which a cell is `wrong`, from both tensors, with the columns aligned."""
    *row, column = torch.nonzero(wrong)[0].tolist()
    start = 0 if column < _SHOWN_NUMBERS else column
    stop = min(start + _SHOWN_NUMBERS, ours.size(-1))
    places = [f"{axis} {index}" for axis, index in zip(axes, row, strict=False)]
    if stop - start < ours.size(-1):
        places.append(f"columns {start} to {stop - 1}")
    rows = [one[tuple(row)][start:stop].tolist() for one in (theirs, ours)]
    for decimals in range(3, 9):  # as many as it takes to see a difference, if there is one
        cells = [[_number(value, decimals) for value in one] for one in rows]
        if rows[0] == rows[1] or cells[0][column - start] != cells[1][column - start]:
            break
    width = max(len(cell) for one in cells for cell in one)
    lines = ["  ".join(cell.rjust(width) for cell in one) for one in cells]
    return ({"at": ", ".join(places)} if places else {}) | dict(zip(labels, lines, strict=True))


def _number(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if abs(value) < 1e6 else f"{value:.3g}"
