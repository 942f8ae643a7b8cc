"""A table of shaded cells, which wraps by columns to fit the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from glassformer.render.grid import pad_or_truncate, shade

_WIDEST = 14


@dataclass
class ShadedTable:
    corner: str
    rows: Sequence[str]
    columns: Sequence[str]
    texts: Sequence[Sequence[str]]
    shares: Sequence[Sequence[float]]  # from −1 to 1

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        margin = max(map(cell_len, [self.corner, *self.rows]))
        widths = [
            min(_WIDEST, max(map(cell_len, column)))
            for column in zip(self.columns, *self.texts, strict=True)
        ]
        start = 0
        while start < len(widths):
            stop, used = start + 1, margin + widths[start] + 1
            while stop < len(widths) and (used := used + widths[stop] + 1) <= options.max_width:
                stop += 1
            shown = range(start, stop)
            names = "".join(" " + pad_or_truncate(self.columns[n], widths[n], True) for n in shown)
            if start:
                yield Text()
            yield Text(pad_or_truncate(self.corner, margin, True) + names, "dim")
            for label, texts, shares in zip(self.rows, self.texts, self.shares, strict=True):
                cells = (
                    (" " + pad_or_truncate(texts[n], widths[n], True), shade(shares[n]))
                    for n in shown
                )
                yield Text.assemble((pad_or_truncate(label, margin, True), "cyan"), *cells)
            start = stop
