"""What every format gives: pairs, and the lines on which things were found."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_LINES_SHOWN = 5


class Pair(NamedTuple):
    source: str
    target: str
    line: int  # where it starts in its file, counted from 1
    second: str = ""  # of two texts that share a label; or what an instruction is about

    @property
    def has_empty_side(self) -> bool:
        return not (self.source.strip() and self.target.strip())


PairReader = Callable[[], Iterator[Pair]]


class LineTally:
    """How often something was found, and on which lines at first."""

    def __init__(self, lines: Iterable[int] = ()) -> None:
        self.count = 0
        self._first: list[int | str] = []
        for line in lines:
            self.add(line)

    def add(self, line: int | str) -> None:
        """Or the name of a file."""
        self.count += 1
        if self.count <= _LINES_SHOWN:
            self._first.append(line)

    def describe(self, noun: str) -> str:
        """Such as `2 rows (lines 4, 9)`."""
        plural = "" if self.count == 1 else "s"
        lines = ", ".join(map(str, self._first)) + (", ..." if self.count > _LINES_SHOWN else "")
        place = "" if any(isinstance(one, str) for one in self._first) else f"line{plural} "
        return f"{self.count:,} {noun}{plural} ({place}{lines})"


class LeftOut:
    """How many pairs were left out for each reason, and where the first few are."""

    def __init__(self) -> None:
        self._places: defaultdict[str, LineTally] = defaultdict(LineTally)

    def add(self, reason: str, line: int | str) -> None:
        self._places[reason].add(line)

    def summary(self, noun: str = "pair") -> list[str]:
        """One line for each reason, such as `Left out as empty: 2 pairs (lines 4, 9)`."""
        return [
            f"Left out as {reason}: {places.describe(noun)}"
            for reason, places in self._places.items()
        ]
