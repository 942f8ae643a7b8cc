"""A matrix as lines of a terminal, with labelled rows and columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from torch import Tensor

_LONGEST_LABEL = 16
_BAR = 12
_SHADES = " ░▒▓█"


def number(value: float, decimals: int) -> str:
    if math.isinf(value):
        return "−∞" if value < 0 else "∞"
    return f"{value:z.{decimals}f}"


def pad_or_truncate(label: str, width: int, right: bool = False) -> str:
    if cell_len(label) > width:
        return set_cell_size(label, width - 1) + "…"
    gap = " " * (width - cell_len(label))
    return gap + label if right else label + gap


def truncated(label: str, width: int) -> str:
    return label if cell_len(label) <= width else pad_or_truncate(label, width)


def bar(share: float) -> str:
    if not math.isfinite(share):
        return ""
    whole, eighths = divmod(round(min(max(share, 0), 1) * _BAR * 8), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def shade(share: float) -> str:
    """From near white to deep blue, or below 0 to red. With both colours set, it reads on any
    background."""
    size, deepest = min(abs(share), 1.0), (8, 69, 148) if share >= 0 else (165, 15, 21)
    ends = zip((244, 248, 252), deepest, strict=True)
    red, green, blue = (round(a + (b - a) * size) for a, b in ends)
    return f"{'#ffffff' if size > 0.68 else '#000000'} on rgb({red},{green},{blue})"


@dataclass
class TextMatrix:
    values: Tensor  # (rows, columns)
    rows: Sequence[str]
    columns: Sequence[str] | None  # None for no heading
    decimals: int
    longest_column: int = _LONGEST_LABEL
    shading: str | None = None  # "colour" or "glyphs", for weights between 0 and 1

    def __post_init__(self) -> None:
        finite = self.values[self.values.isfinite()]
        extremes = [finite.min().item(), finite.max().item()] if len(finite) else [0.0]
        digits = max(len(number(value, self.decimals)) for value in extremes)
        heading = min(max(map(cell_len, self.columns or [""])), self.longest_column)
        if self.shading == "glyphs":
            digits += 1
        self.cell_width = max(digits, heading, 5) + 1
        self.label_width = min(max(map(cell_len, self.rows)), _LONGEST_LABEL)

    def columns_within(self, width: int) -> int:
        return max(1, (width - self.label_width) // self.cell_width)

    def lines(self, start: int, stop: int, labelled: bool = True) -> Iterator[Text]:
        """The columns from `start` to before `stop`."""
        margin = self.label_width if labelled else 0
        if self.columns is not None:
            names = (
                pad_or_truncate(name, self.cell_width - 1, True)
                for name in self.columns[start:stop]
            )
            yield Text(" " * margin + "".join(" " + name for name in names), "dim")
        for label, row in zip(self.rows, self.values[:, start:stop].tolist(), strict=True):
            line = Text.assemble((pad_or_truncate(label, margin) if labelled else "", "cyan"))
            for value in row:
                line.append(*self._cell(value))
            yield line

    def _cell(self, value: float) -> tuple[str, str | None]:
        text = number(value, self.decimals)
        if self.shading is None or not math.isfinite(value):
            return text.rjust(self.cell_width), None if math.isfinite(value) else "dim"
        share = min(max(value, 0.0), 1.0)
        if self.shading == "glyphs":
            return (_SHADES[math.ceil(share * 4 - 0.3)] + text).rjust(self.cell_width), None
        return text.rjust(self.cell_width - 1) + " ", shade(share)
