"""Replacing parts of a text, and remembering where everything was."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T", bound=tuple[Any, ...])

Change = tuple[int, int, str]  # start, end and new text
_START, _END = itemgetter(0), itemgetter(1)


class Range(NamedTuple):
    start: int
    end: int

    def moved(self, by: int) -> "Range":
        return Range(self.start + by, self.end + by)

    def contains(self, other: "Range") -> bool:
        return self.start <= other.start and other.end <= self.end


class Rewrite:
    """`changes` must not overlap. Those at one place keep their order."""

    def __init__(self, old: str, changes: Iterable[Change] = ()) -> None:
        self._old: list[Range] = []
        self._new: list[Range] = []
        parts, done, length = [], 0, 0
        for start, end, new in sorted(changes, key=_START):
            length += start - done
            self._old.append(Range(start, end))
            self._new.append(Range(length, length + len(new)))
            parts += [old[done:start], new]
            done, length = end, length + len(new)
        self.text = "".join([*parts, old[done:]]) if parts else old

    def forward(self, old: Range) -> Range:
        """Where a part of the old text is now."""
        return _mapped(old, self._old, self._new)

    def back(self, new: Range) -> Range:
        return _mapped(new, self._new, self._old)


class EditableText:
    """A file's text, edited in place so that all else keeps its spelling. Lines count from 1."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._changes: list[Change] = []

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def start_of(self, line: int) -> int:
        return self._line_starts[line - 1] if line <= len(self._line_starts) else len(self.text)

    def replace(self, start: int, end: int, text: str) -> None:
        self._changes.append((start, end, text))

    def edited(self) -> str:
        return Rewrite(self.text, sorted(self._changes)).text


def _mapped(part: Range, here: list[Range], there: list[Range]) -> Range:
    """What touches a change takes in all of it, but not a change that is only next to it."""
    if not here:
        return part
    start, end = part
    if (at := bisect_right(here, start, key=_START) - 1) >= 0:
        start = there[at].start if start < here[at].end else start + there[at].end - here[at].end
    if (at := bisect_left(here, end, key=_START) - 1) >= 0:
        end = max(end - here[at].end, 0) + there[at].end
    return Range(start, max(start, end))


def overlapping(ranges: Sequence[T], start: int, end: int) -> list[T]:
    """Of ranges or spans, in order, those that have a part in common with this one."""
    first = last = bisect_right(ranges, start, key=_END)
    while last < len(ranges) and ranges[last][0] < end:
        last += 1
    return list(ranges[first:last])
