"""Drawing a rotation: each pair of columns as an arrow, before and after. Lengths are in inches."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Wedge
from numpy.typing import NDArray
from rich.cells import cell_len

from glassformer.core.rotary import frequencies
from glassformer.render.figure.canvas import Canvas
from glassformer.render.figure.heatmap_data import HeatmapData
from glassformer.render.figure.style import FONT_SIZE
from glassformer.steps.step import Step
from glassformer.tracing.recording import Recording

_MOST_TOKENS, _MOST_PAIRS = 10, 8
_LEFT, _TOP, _BOTTOM = 1.15, 0.5, 0.5
_ACROSS, _DOWN, _RADIUS = 0.53, 0.6, 0.21  # of one dial
_BEFORE, _AFTER, _SWEPT = "0.55", "#08519c", "#deebf7"


@dataclass(frozen=True)
class RotatedPairs:
    """The first tokens of the first head. A point (a, b) is a + bi, or NaN if it is a blank."""

    pairs: list[int]  # those drawn
    count: int  # of all pairs
    before: NDArray[np.complex128]  # (pair, token)
    after: NDArray[np.complex128]
    angles: NDArray[np.float64]


def rotated_pairs(recording: Recording, step: Step) -> RotatedPairs | None:
    """None for a step that is no rotation, as an edited one may not be."""
    if step.operation != "rotate" or step.layer is None or step.name in recording.edited:
        return None
    config = recording.config.of_layer(step.layer)
    count = config.rotary_pairs
    pairs = list(range(count))
    if count > _MOST_PAIRS:  # most pairs hardly turn in a short text, so the fast ones get the room
        pairs = sorted({0, count - 1, *(2**n for n in range(_MOST_PAIRS - 2) if 2**n < count)})

    def points(name: str) -> NDArray[np.complex128]:
        x = recording.values[name][0, :_MOST_TOKENS].double().numpy().copy()
        blanks = recording.lesson.blanks if recording.lesson else {}
        for head, token, column in blanks.get(name, ()):
            if head == 0 and token < len(x):
                x[token, column] = np.nan
        x[np.isinf(x)] = np.nan
        return np.asarray(x.T[pairs] + 1j * x.T[count:][pairs])

    after = points(step.name)
    rates = frequencies(config)[pairs].double().numpy()
    angles = rates[:, None] * np.arange(after.shape[1])
    if step.operands[0] in recording.values:
        return RotatedPairs(pairs, count, points(step.operands[0]), after, angles)
    return RotatedPairs(
        pairs, count, after * np.exp(-1j * angles) / config.turn_gain, after, angles
    )


@dataclass
class RotationDials:
    data: HeatmapData  # of the same step, for its words
    turns: RotatedPairs

    def __post_init__(self) -> None:
        rows, columns = self.turns.after.shape
        self.tokens = self.data.rows.labels[:columns]
        longest = max(map(cell_len, self.tokens))
        self.slanted = longest > 8
        self.top = _TOP + (longest * 0.045 if self.slanted else 0.1) + 0.15
        self.width = _LEFT + max(columns * _ACROSS, 3.5)
        self.height = self.top + rows * _DOWN + _BOTTOM

    def draw(self, canvas: Canvas) -> None:
        turns = self.turns
        canvas.heading(0, self.data.title, f"{self.data.caption}  {self._shown()}")
        axes = canvas.axes(0, 0, self.width, self.height)
        axes.set(xlim=(0, self.width), ylim=(-self.height, 0))  # inches from the top left
        axes.set_axis_off()
        for column, token in enumerate(self.tokens):
            x = _LEFT + (column + 0.5) * _ACROSS
            slant = {"rotation": 45, "ha": "left"} if self.slanted else {"ha": "center"}
            axes.text(x, 0.17 - self.top, token, slant)
            axes.text(x, 0.05 - self.top, f"p = {column}", color="0.35", ha="center")
        for row, pair in enumerate(turns.pairs):
            y = -self.top - row * _DOWN - _RADIUS - 0.02
            axes.text(0, y + 0.02, f"pair {pair}")
            axes.text(0, y - 0.1, f"columns {pair} and {pair + turns.count}", color="0.35")
            for column in range(len(self.tokens)):
                self._dial(axes, complex(_LEFT + (column + 0.5) * _ACROSS, y), (row, column))
        keys = [
            Line2D([], [], color=_BEFORE, label="(a, b) before"),
            Line2D([], [], color=_AFTER, label="after"),
            Line2D(
                [], [], linewidth=0, label="Beneath: θ in radians. Each dial has its own scale."
            ),
        ]
        corner = (0, (_BOTTOM - 0.05) / self.height)
        axes.legend(handles=keys, loc="upper left", bbox_to_anchor=corner, ncols=3)

    def _shown(self) -> str:
        tokens, turns = len(self.data.rows.labels), self.turns
        parts = [self.data.panels[0]]
        if tokens > _MOST_TOKENS:
            parts.append(f"the first {len(self.tokens)} of {tokens:,} tokens")
        if len(turns.pairs) < turns.count:
            parts.append(f"{len(turns.pairs)} of {turns.count} pairs")
        return ", ".join(parts)

    def _dial(self, axes: Axes, centre: complex, at: tuple[int, int]) -> None:
        before, after, angle = self.turns.before[at], self.turns.after[at], self.turns.angles[at]
        x, y = centre.real, centre.imag
        axes.add_patch(Circle((x, y), _RADIUS, fill=False, edgecolor="0.85", linewidth=0.4))
        axes.text(x, y - _RADIUS - 0.1, f"{angle:.3g}", size=FONT_SIZE - 1, ha="center")
        if np.isnan(before) or np.isnan(after):
            axes.text(x, y, "?", ha="center", va="center")
            return
        longest = max(abs(before), abs(after))
        if not longest:
            return
        start = np.angle(before, deg=True)
        end = start + np.degrees(angle) % 360
        if end > start:
            axes.add_patch(Wedge((x, y), 0.6 * _RADIUS, start, end, color=_SWEPT, linewidth=0))
        for point, colour, width in ((before, _BEFORE, 0.018), (after, _AFTER, 0.009)):
            tip = point / longest * _RADIUS
            head = {"head_width": 0.03 + width, "head_length": 0.055, "length_includes_head": True}
            axes.arrow(x, y, tip.real, tip.imag, width=width, color=colour, linewidth=0, **head)
