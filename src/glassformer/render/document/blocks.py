"""What a document is made of. Text is plain: each format escapes it in its own way."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

BLANK = "____"


@dataclass(frozen=True)
class Heading:
    level: int  # 1 for the title, 2 for a section, 3 for a step
    text: str
    name: str = ""  # of the step or the parameter


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Formula:
    text: str
    latex: str


@dataclass(frozen=True)
class Table:
    symbol: str  # such as W_Q
    detail: str  # such as "head 0"
    rows: list[str]
    columns: list[str]
    cells: list[list[str]]  # of numbers alone, or BLANK
    marked: tuple[int, int] | None = None  # the cell that is worked out

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.symbol, self.detail)))

    @property
    def widths(self) -> list[int]:
        """In characters: of the row labels, and then of each column."""
        columns = [self.rows, *zip(self.columns, *self.cells, strict=True)]
        return [max(map(cell_len, column)) for column in columns]

    def pieces(self, width: int, gap: int, height: int | None = None) -> Iterator["Table"]:
        """The table cut to fit, if its columns stand `gap` characters apart."""
        label, *widths = self.widths
        across = max(1, (width - label) // (max(widths) + gap))
        if label + sum(widths) + gap * len(widths) <= width:
            across = len(widths)
        down = height or len(self.rows)
        for top in range(0, len(self.rows), down):
            for left in range(0, len(widths), across):
                yield replace(
                    self,
                    rows=self.rows[top : top + down],
                    columns=self.columns[left : left + across],
                    cells=[row[left : left + across] for row in self.cells[top : top + down]],
                    marked=self.marked and (self.marked[0] - top, self.marked[1] - left),
                )


@dataclass(frozen=True)
class Tables:
    """Side by side, as far as there is room."""

    tables: list[Table]


@dataclass(frozen=True)
class Calculation:
    """Lines of arithmetic, which hold none of the user's text. A remark stands in [brackets]."""

    lines: list[str]


Block = Heading | Paragraph | Formula | Tables | Calculation


def pack_rows(widths: Sequence[int], space: int, gap: int) -> list[slice]:
    """Which tables of these widths share a line: four make two pairs, not three and one."""

    def fill(most: int) -> list[slice]:
        starts = [0]
        for end in range(1, len(widths)):
            group = widths[starts[-1] : end + 1]
            if len(group) > most or sum(group) + gap * (len(group) - 1) > space:
                starts.append(end)
        return list(map(slice, starts, [*starts[1:], None]))

    tight = fill(len(widths))
    even = fill(math.ceil(len(widths) / len(tight)))
    return even if len(even) == len(tight) else tight


def wrapped(line: str, width: int) -> list[str]:
    """A line of arithmetic, broken only before a +, = or ≈ if that will do, and then indented."""
    for signs in ("+=≈", "+=≈−×/"):
        glued = re.sub(rf" (?![{signs}] )", "\0", line)
        parts = textwrap.wrap(glued, width, subsequent_indent="    ", break_long_words=False)
        if max(map(len, parts)) <= width:
            break
    return [part.replace("\0", " ") for part in parts]
