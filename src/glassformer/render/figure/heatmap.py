"""Drawing one step as heat maps. Lengths are in inches, measured from the top left."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len

from glassformer.render.figure.canvas import Canvas
from glassformer.render.figure.heatmap_data import AxisLabels, HeatmapData
from glassformer.render.figure.style import FONT_SIZE
from glassformer.render.grid import number

_PAGE = 6.5  # the text width of a paper
_LETTER = 0.062  # about the width of one character
_LINE = 0.125  # the least space for a label
_MOST_LABELS = 48
_MOST_NUMBERS = 600
_GAP, _PANEL_TITLE, _TITLE, _BAR = 0.1, 0.2, 0.42, 0.65
_HATCH: dict[str, Any] = {
    "facecolor": "0.93",
    "edgecolor": "0.6",
    "hatch": "//////",
    "linewidth": 0,
}


@dataclass
class Heatmaps:
    data: HeatmapData
    vector: bool  # whether the file can hold every cell, however small

    def __post_init__(self) -> None:
        data = self.data
        count, rows, columns = data.values.shape
        self.colours, self.clipped = _colours(data)
        self.left = 0.27 + _longest(data.rows) * _LETTER
        space = _PAGE - self.left - _BAR
        digits = 0
        if data.values.size <= _MOST_NUMBERS:
            digits = max(len(number(value, data.decimals)) for value in data.values.flat)
        cell = max(0.26, digits * 0.058 + 0.05)
        self.numbered = bool(digits) and (
            columns * cell <= space + _BAR or (rows == 1 and columns <= 16)
        )
        if self.numbered:
            self.panel_width, self.panel_height = columns * cell, rows * 0.22
        else:
            self.panel_height = min(rows, _MOST_LABELS) * _LINE
            self.panel_width = min(columns, _MOST_LABELS) * _LINE
            if not data.columns.words:
                self.panel_width = min(space, 1.55 if count > 1 else columns * 0.2)
            if not data.rows.words:  # a picture's pixels, or a weight's gradient
                self.panel_height = self.panel_width * min(rows / columns, 1)
        titled = max(map(len, data.panels)) * _LETTER * 0.88
        self.panel_width = max(self.panel_width, titled, 0.4)  # to fit its title
        most = max(1, int((space + _GAP + 0.3) // (self.panel_width + _GAP)))
        if count > 4:  # a page-long column of panels is worse than a wide figure
            most = max(most, 3 if count % 3 == 0 else 4)
        self.down = math.ceil(count / most)
        self.across = math.ceil(count / self.down)
        self.top = _TITLE + _PANEL_TITLE if any(data.panels) else _TITLE
        self.upright = _longest(data.columns) * _LETTER > self.panel_width / columns
        self.upright &= data.columns.words
        below = _longest(data.columns) * _LETTER if self.upright else 0.12
        self.right = self.left + self.across * (self.panel_width + _GAP) - _GAP
        self.bottom = self.top + self.down * (self.panel_height + _PANEL_TITLE) - _PANEL_TITLE
        self.width, self.height = self.right + _BAR, self.bottom + below + 0.42

    def draw(self, canvas: Canvas) -> None:
        data, figure = self.data, canvas.figure
        canvas.heading(self.left, data.title, data.caption)
        name: dict[str, Any] = {"color": "0.35", "ha": "center", "va": "center"}
        beside = 0.06, (self.top + self.bottom) / 2
        canvas.text(*beside, _axis_title(data.rows, self.panel_height), rotation=90, **name)
        beneath = (self.left + self.right) / 2, self.height - 0.26
        canvas.text(*beneath, _axis_title(data.columns, self.panel_width), **name)
        for panel in range(len(data.panels)):
            row, column = divmod(panel, self.across)
            x = self.left + column * (self.panel_width + _GAP)
            y = self.top + row * (self.panel_height + _PANEL_TITLE)
            axes = canvas.axes(x, y, self.panel_width, self.panel_height)
            self._cells(axes, panel)
            self._labels(axes, column == 0, panel + self.across >= len(data.panels))
            if data.panels[panel]:
                canvas.text(x + self.panel_width / 2, y - 0.05, data.panels[panel], ha="center")

        bar = min(self.bottom - self.top, 1.6) if data.scale != "none" else 0
        if bar:
            bar = max(bar, 0.6)
            place = canvas.axes(self.right + 0.12, self.top, 0.09, bar)
            figure.colorbar(self.colours, place, extend=self.clipped)
        keys = [Patch(label="masked", **_HATCH)] if data.masked.any() else []
        if (~np.isfinite(data.values) & ~data.masked).any():
            keys.append(Patch(label="not finite", facecolor="black"))
        if keys:
            corner = canvas.at(self.right + 0.12, self.top + bar + 0.1 if bar else self.top)
            figure.legend(handles=keys, loc="upper left", bbox_to_anchor=corner)

    def _cells(self, axes: Axes, panel: int) -> None:
        data = self.data
        values, masked, blank = data.values[panel], data.masked[panel], data.blank[panel]
        rows, columns = values.shape
        colours = self.colours.to_rgba(np.ma.masked_invalid(values))
        colours[blank] = 1
        colours[masked & ~blank] = 0  # clear, so that the hatching behind shows
        if masked.any():
            axes.add_patch(Rectangle((-0.5, -0.5), columns, rows, zorder=-1, **_HATCH))
        if not self.numbered:
            sharp = self.vector or columns <= 1000
            axes.imshow(colours, aspect="auto", interpolation="none" if sharp else "auto")
            return
        edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
        axes.pcolormesh(*edges, colours, edgecolors="white", linewidth=0.4)
        axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
        for (row, column), value in np.ndenumerate(values):
            text = "?" if blank[row, column] else number(value, data.decimals).replace("-", "−")
            hatched = masked[row, column] and not blank[row, column]
            if not hatched or math.isinf(value):
                dark = not hatched and colours[row, column, :3] @ (0.3, 0.6, 0.1) < 0.5
                style = {"size": FONT_SIZE - 0.5, "color": "white" if dark else "black"}
                axes.text(column, row, text, style, ha="center", va="center_baseline")

    def _labels(self, axes: Axes, leftmost: bool, lowest: bool) -> None:
        data = self.data
        axes.set(xticks=[], yticks=[])
        if leftmost:
            places = _ticks(data.rows, self.panel_height)
            axes.set_yticks(places, [data.rows.labels[at] for at in places])
        if lowest:
            places = _ticks(data.columns, self.panel_width, self.numbered)
            labels = [data.columns.labels[at] for at in places]
            axes.set_xticks(places, labels, rotation=90 if self.upright else 0)


def _longest(axis: AxisLabels) -> int:
    return max(map(cell_len, axis.labels))


def _label_stride(axis: AxisLabels, length: float) -> int:
    return math.ceil(len(axis.labels) * _LINE / length - 1e-6)


def _axis_title(axis: AxisLabels, length: float) -> str:
    every = _label_stride(axis, length) if axis.words else 1
    return f"{axis.name} (1 in {every} labelled)" if every > 1 else axis.name


def _ticks(axis: AxisLabels, length: float, label_all: bool = False) -> list[int]:
    count = len(axis.labels)
    if axis.words or label_all or count == 1:
        return list(range(0, count, _label_stride(axis, length)))
    places = MaxNLocator(max(2, int(length / 0.4)), integer=True).tick_values(0, count - 1)
    return [int(at) for at in places if 0 <= at < count]


def _colours(data: HeatmapData) -> tuple[ScalarMappable, Literal["neither", "both"]]:
    """ColorBrewer's Blues and RdBu, which stay apart for colour-blind readers."""
    shown = data.values[np.isfinite(data.values) & ~data.blank]
    name, low, high = "Blues", 0.0, 1.0
    if data.scale == "numbers" and shown.any():
        low, high = shown.min(), shown.max()
        if shown.size > _MOST_NUMBERS:  # a few huge cells would leave all others white
            inner = np.quantile(shown, (0.002, 0.998))
            low, high = inner if inner[0] < inner[1] else (low, high)
        if low <= 0 <= high or low == high:
            high = max(-low, high)
            name, low = ("Blues", 0) if shown.min() == 0 else ("RdBu", -high)
    colours = ListedColormap(["0.96"]) if data.scale == "none" else colormaps[name]
    clipped = shown.size and (shown.min() < low or shown.max() > high)
    scale = ScalarMappable(Normalize(low, high), colours.with_extremes(bad="black"))
    return scale, "both" if clipped else "neither"
