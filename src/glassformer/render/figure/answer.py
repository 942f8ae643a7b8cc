"""The answer to a question, as a figure. Lengths are in inches, measured from the top left."""

import base64
import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from rich.cells import cell_len

from glassformer.errors import ConfigError
from glassformer.render.answers.blocks import (
    BarsBlock,
    Block,
    Chart,
    Chip,
    Explanation,
    FactsBlock,
    GraphBlock,
    GridBlock,
    Legend,
    OverlayBlock,
    StripsBlock,
    TableBlock,
    TextBlock,
    TreeBlock,
    map_text,
)
from glassformer.render.answers.wording import decimals_for
from glassformer.render.figure.fonts import choose_fonts
from glassformer.render.figure.style import FONT_SIZE, styled
from glassformer.render.grid import pad_or_truncate

_WIDTH = 6.5  # the text width of a paper
_LETTER, _LINE, _ROW, _PAD = 0.062, 0.135, 0.17, 0.1
_GAUGE, _RAMP, _BARS = 0.7, 1.2, 1.5  # the lengths of a full gauge, a legend, and the longest bar
_SQUARE, _LEAST_HEIGHT = 1.75, 1.1  # of a square picture, and of a wide one
_LONGEST_LABEL, _LONGEST_CHIP = 18, 48
_MOST_CELLS = 4000
_FAINT = "0.35"
_LOOKS = {  # a chip's ink, fill and edge
    "plain": ("black", "white", "0.7"),
    "strong": ("white", "#4a33b8", "#4a33b8"),
    "faint": ("0.5", "0.96", "0.96"),
    "boxed": ("black", "#fdeedb", "#b5620a"),
}


def picture(explanation: Explanation, kind: str) -> bytes:
    """`kind` is svg, png or pdf."""
    explanation, texts = explanation.printable(), list[str]()

    def noted(text: str) -> str:
        texts.append(text)
        return text

    map_text(explanation, noted)
    families, spelled = choose_fonts(texts)
    with styled(families):
        figure = _Canvas().draw(map_text(explanation, lambda text: text.translate(spelled)))
        undated = {"CreationDate" if kind == "pdf" else "Date": None}
        figure.savefig(file := io.BytesIO(), format=kind, metadata=undated)
    return file.getvalue()


class _Canvas:
    """Each method draws below what is there, and moves `y` down."""

    def __init__(self) -> None:
        self.figure, self.y = Figure(), 0.0
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def draw(self, explanation: Explanation) -> Figure:
        self.paragraph(explanation.title, size=FONT_SIZE + 3)
        self.paragraph(explanation.summary, color=_FAINT)
        self.block(explanation.facts)
        for section in explanation.sections:
            self.y += 2 * _PAD
            self.paragraph(section.title, size=FONT_SIZE + 2)
            self.paragraph(section.note, color=_FAINT)
            self.blocks((*section.blocks, *section.charts))
        self.figure.set_size_inches(_WIDTH, self.y)
        self.axes.set(xlim=(0, _WIDTH), ylim=(self.y, 0))
        return self.figure

    def blocks(self, blocks: Sequence[Block | Chart]) -> None:
        """Square pictures stand three in a row."""
        top, column = self.y, 0
        for block in blocks:
            if isinstance(block, OverlayBlock) and not block.wide:
                top = top if column else self.y + _PAD
                bottom, self.y = self.y, top
                self.overlay(block, column * _WIDTH / 3)
                self.y, column = max(self.y, bottom), (column + 1) % 3
            else:
                self.block(block)
                column = 0

    def block(self, block: Block | Chart) -> None:
        self.y += _PAD
        match block:
            case FactsBlock():
                indent = _width([name for name, _ in block.facts])
                for name, fact in block.facts:
                    self.text(0, name, _LINE, color=_FAINT)
                    self.paragraph(fact or " ", indent)
            case TextBlock():
                for line in (block.faint + block.text).strip().expandtabs().split("\n"):
                    self.paragraph(line or " ")
            case TableBlock():
                self.table(block)
            case GridBlock():
                self.grid(block)
            case BarsBlock():
                self.bars(block)
            case OverlayBlock():
                self.overlay(block, 0)
            case StripsBlock():
                self.strips(block)
            case TreeBlock():
                self.tree(block)
            case GraphBlock():
                self.graph(block)

    def text(self, x: float, text: str, height: float = _ROW, **style: Any) -> None:
        self.axes.text(x, self.y + height / 2, text, va="center_baseline", **style)

    def box(self, x: float, width: float, colour: Any) -> None:
        self.axes.add_patch(Rectangle((x, self.y + 0.03), width, _ROW - 0.06, color=colour, lw=0))

    def paragraph(self, text: str, x: float = 0, size: float = FONT_SIZE, **style: Any) -> None:
        scale = size / FONT_SIZE
        letter = 0.88 * _LETTER * scale * (cell_len(text) / max(1, len(text)) or 1)  # CJK is wide
        for line in (textwrap.wrap(text, int((_WIDTH - x) / letter)) or [""]) if text else []:
            self.text(x, line, _LINE * scale, size=size, **style)
            self.y += _LINE * scale

    def table(self, block: TableBlock) -> None:
        widths = [
            _width(column) if all(isinstance(one, str) for one in column) else _GAUGE + _PAD
            for column in zip(block.headings, *block.rows, strict=True)
        ]
        edges = list(accumulate(widths, initial=0.0))
        for row in (block.headings, *block.rows):
            colour = _FAINT if row is block.headings else "black"
            for n, cell in enumerate(row):
                if not isinstance(cell, str):
                    self.box(edges[n], _GAUGE * min(max(cell, 0), 1), colormaps["Blues"](0.8))
                elif block.flush_left[n]:
                    self.text(edges[n], cell, color=colour)
                else:
                    self.text(edges[n + 1] - _PAD, cell, color=colour, ha="right")
            self.y += _ROW
        self.paragraph(block.excerpt, color=_FAINT)

    def chip(self, x: float, chip: Chip) -> None:
        (ink, fill, edge), width = _LOOKS[chip.look], _chip_width(chip) - _PAD / 3
        corner = x, self.y + 0.015
        self.axes.add_patch(Rectangle(corner, width, _ROW - 0.03, fc=fill, ec=edge, lw=0.5))
        self.text(x + _PAD / 3, _short(chip.text, _LONGEST_CHIP), color=ink)
        self.text(x + width - _PAD / 3, chip.small, color=ink, ha="right", size=FONT_SIZE - 1.5)

    def chips(self, chips: Sequence[Chip], left: float, right: float = _WIDTH) -> None:
        widths = list(map(_chip_width, chips))
        for band in _bands(widths, right - left):
            for n in band:
                self.chip(left + sum(widths[band.start : n]), chips[n])
            self.y += _ROW

    def strips(self, block: StripsBlock) -> None:
        _require_room(sum(len(one.chips) for one in block.strips))
        left = _width([_short(one.label) for one in block.strips])
        widest = max(sum(map(_chip_width, one.chips)) for one in block.strips)
        notes = min(_width([one.note for one in block.strips]), 0.45 * _WIDTH)
        right = min(left + widest + _PAD, _WIDTH - notes)
        for one in block.strips:
            top = self.y
            self.text(0, _short(one.label), color=_FAINT)
            self.chips(one.chips, left, right)
            bottom, self.y = self.y, top + (_ROW - _LINE) / 2
            self.paragraph(one.note, right, color=_FAINT)
            self.y = max(self.y, bottom) + _PAD / 4
        self.chips(block.key, 0)

    def tree(self, block: TreeBlock) -> None:
        """A deep one is cut into bands. Each starts with the last level of the one above."""
        _require_room(sum(map(len, block.levels)))
        levels, gap = block.levels, 2.5 * _PAD
        widths = [gap + max(map(_chip_width, level)) for level in levels]
        for band in _bands(widths[1:], _WIDTH + gap - max(widths)):
            top, x, shown = self.y, 0.0, range(band.start, band.stop + 1)
            for depth in shown:
                for row, chip in enumerate(levels[depth]):
                    self.y = top + row * _ROW
                    self.chip(x, chip)
                    if depth > band.start:
                        start = x - widths[depth - 1] + _chip_width(levels[depth - 1][chip.parent])
                        ys = top + _ROW * (0.5 + np.array([chip.parent, chip.parent, row]))
                        colour = _LOOKS[chip.look][2] if chip.look == "strong" else "0.7"
                        self.axes.plot([start - _PAD / 3, x - gap, x], ys, color=colour, lw=0.6)
                x += widths[depth]
            self.y = top + _ROW * max(len(levels[depth]) for depth in shown) + _PAD
        self.chips(block.key, 0)

    def graph(self, block: GraphBlock) -> None:
        self.paragraph(block.title, size=FONT_SIZE + 1)
        unit, legend = min(FONT_SIZE / 72, _WIDTH / block.width), block.legend
        red, blue = colormaps["RdBu"]([0.15, 0.85])

        def stroke(value: float) -> dict[str, Any]:
            width = 36 * unit * math.sqrt(abs(value) / legend.largest)
            return {"ec": red if value < 0 else blue, "lw": width, "fill": False, "alpha": 0.7}

        self.paragraph(f"A line's width shows the {legend.measure}.", color=_FAINT)
        for share, meaning in zip((-0.1, 1), legend.poles or (), strict=False):
            line = Path([(0, self.y + _ROW / 2), (0.3, self.y + _ROW / 2)])
            self.axes.add_patch(PathPatch(line, **stroke(value := share * legend.largest)))
            self.text(0.3 + _PAD, f"{_number(f'{value:+.2f}')}  {meaning}", color=_FAINT)
            self.y += _ROW
        corner = np.array([0, self.y])
        for curve in block.curves:
            points = [curve.points[0]]
            for (x, y), (to_x, to_y) in pairwise(curve.points):
                points += [(x, (y + to_y) / 2), (to_x, (y + to_y) / 2), (to_x, to_y)]
            codes = [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)]
            path = Path(corner + unit * np.array(points), codes)
            self.axes.add_patch(PathPatch(path, **stroke(curve.value)))
        for one in block.boxes:
            x, y, width, height = unit * one.x, self.y + unit * one.y, one.width, one.height
            outline = (x - unit * width / 2, y - unit * height / 2), unit * width, unit * height
            fill, size = ("0.93", 60 * unit) if one.small else ("white", 72 * unit)
            self.axes.add_patch(Rectangle(*outline, fc=fill, ec=_FAINT, lw=0.5))
            self.axes.text(x, y, one.text, size=size, ha="center", va="center_baseline")
        self.y += unit * block.height

    def grid(self, block: GridBlock) -> None:
        """A wide one is cut into bands, one below another."""
        _require_room(len(block.rows) * len(block.columns))
        self.paragraph(block.title, size=FONT_SIZE + 1)
        self.paragraph(
            "A row for each {}, and a column for each {}.".format(*block.axes), color=_FAINT
        )
        numbers = [[_number(f"{one:z.{block.decimals}f}") for one in row] for row in block.values]
        texts = [list(map(_short, row)) for row in (block.columns, *(block.texts or numbers))]
        widths, left = (
            list(map(_width, zip(*texts, strict=True))),
            _width([*block.rows, block.axes[0]]),
        )
        colours = _colours(block.legend, np.array(block.values))
        is_dark = colours[..., :3] @ (0.3, 0.6, 0.1) < 0.5
        for band in _bands(widths, _WIDTH - left):
            edges = np.cumsum([left, *(widths[n] for n in band)])
            tops = self.y + _ROW * np.arange(1, len(texts) + 1)
            self.axes.pcolormesh(edges, tops, colours[:, band], edgecolors="white", linewidth=0.4)
            for row, label in enumerate([block.axes[0], *block.rows]):
                self.text(left - _PAD / 2, label, color=_FAINT, ha="right")
                for column, x in zip(band, (edges[:-1] + edges[1:]) / 2, strict=True):
                    ink = "white" if row and is_dark[row - 1, column] else "black"
                    self.text(x, texts[row][column], color=ink, ha="center", size=FONT_SIZE - 0.5)
                self.y += _ROW
            self.y += _PAD / 2
        self.legend(block.legend, block.decimals)

    def overlay(self, block: OverlayBlock, x: float) -> None:
        self.text(x, pad_or_truncate(block.title, 90 if block.wide else 38).rstrip())
        self.y += _ROW
        self.paragraph(block.note, color=_FAINT)
        labels = list(map(_short, block.rows))
        left = x + (_width(labels) if block.wide else 0.28)
        width = _WIDTH - left if block.wide else _SQUARE
        height = max(_LEAST_HEIGHT, _LINE * len(labels)) if block.wide else _SQUARE
        top, pixels = self.y, imread(io.BytesIO(base64.b64decode(block.picture)))
        extent = left, left + width, top + height, top
        draw = partial(self.axes.imshow, extent=extent, aspect="auto", interpolation="none")
        draw(pixels, "gray", vmin=0, vmax=1)
        self.y += height
        if block.legend is None:
            return
        values = np.array(block.values)
        colours = _colours(block.legend, values)
        colours[..., 3] = 0.85 * np.sqrt(np.abs(np.vectorize(block.legend.share, [float])(values)))
        draw(colours)
        small: dict[str, Any] = {"color": _FAINT, "size": FONT_SIZE - 1}
        for n in range(0, len(labels), math.ceil(0.1 * len(labels) / height)):
            y = top + (n + 0.5) * height / len(labels)
            self.axes.text(left - _PAD / 3, y, labels[n], ha="right", va="center", **small)
        step = width / len(block.columns)
        for n in range(0, len(block.columns), math.ceil(_width(block.columns) / step)):
            self.text(left + n * step, block.columns[n], **small)
        self.y += _ROW
        self.legend(block.legend, decimals_for(block.legend.largest), x)

    def legend(self, legend: Legend, decimals: int, x: float = 0) -> None:
        least = -legend.largest if legend.poles else legend.least
        low, high = (_number(f"{one:.{decimals}f}") for one in (least, legend.largest))
        if legend.poles:
            low, high = f"{legend.poles[0]}  {low}", f"+{high}  {legend.poles[1]}"
        elif legend.clipped:
            high = f"≥ {high}"
        self.paragraph(f"Colour: {legend.measure}", x, color=_FAINT)
        left = x + _width([low])
        ramp = _colours(legend, np.linspace(least, legend.largest, 32)[None])
        edges = np.linspace(left, left + _RAMP, 33), [self.y + 0.04, self.y + _ROW - 0.04]
        self.axes.pcolormesh(*edges, ramp)
        self.text(left - _PAD / 2, low, color=_FAINT, ha="right")
        self.text(left + _RAMP + _PAD / 2, high, color=_FAINT)
        self.y += _ROW

    def bars(self, block: BarsBlock) -> None:
        self.paragraph(block.title, size=FONT_SIZE + 1)
        labels, (below, above) = list(map(_short, block.labels)), block.legend.poles or ("", "")
        left = _width(labels)
        zero, top = left + 0.5 + _BARS, self.y + _ROW
        red, blue = colormaps["RdBu"]([0.1, 0.9])
        self.text(zero - _PAD / 2, f"← {below}", color=red, ha="right")
        self.text(zero + _PAD / 2, f"{above} →", color=blue)
        self.y += _ROW
        for label, value in zip(labels, block.values, strict=True):
            self.text(0, label)
            self.text(left + 0.4, _number(f"{value:+z.2f}"), ha="right")
            self.box(zero, _BARS * value / block.legend.largest, red if value < 0 else blue)
            self.y += _ROW
        self.axes.plot([zero, zero], [top, self.y], color=_FAINT, linewidth=0.5)


def _require_room(count: int) -> None:
    if count > _MOST_CELLS:
        raise ConfigError(
            f"A figure holds up to {_MOST_CELLS:,} cells, and this has {count:,}. "
            "Shorten the text, or save it as .html."
        )


def _chip_width(chip: Chip) -> float:
    return _width([_short(chip.text, _LONGEST_CHIP)]) + _PAD / 2 + 0.85 * _LETTER * len(chip.small)


def _colours(legend: Legend, values: Any) -> Any:
    shares = np.vectorize(legend.share, [float])(values)
    return colormaps["RdBu"](shares / 2 + 0.5) if legend.poles else colormaps["Blues"](shares)


def _bands(widths: Sequence[float], most: float) -> Iterator[range]:
    start = 0
    for stop in range(1, len(widths) + 1):
        if stop == len(widths) or sum(widths[start : stop + 1]) > most:
            yield range(start, stop)
            start = stop


def _width(texts: Sequence[str]) -> float:
    return _PAD + _LETTER * max(map(cell_len, texts), default=0)


def _number(text: str) -> str:
    return text.replace("-", "−")


def _short(label: str, longest: int = _LONGEST_LABEL) -> str:
    return pad_or_truncate(label, longest).rstrip()
