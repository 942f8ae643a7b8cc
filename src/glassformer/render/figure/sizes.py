"""The length of the gradient at each layer, as bars. Lengths on the page are in inches."""

import textwrap
from dataclasses import dataclass

from glassformer.render.figure.canvas import Canvas
from glassformer.tracing.backward import LayerSize

_LEFT, _PANEL, _GAP, _ROW = 1.15, 2.3, 0.45, 0.17


@dataclass
class SizeBars:
    layers: list[LayerSize]
    sentence: str

    def __post_init__(self) -> None:
        self.caption = textwrap.wrap(f"The loss is at the top. {self.sentence}", 100)
        self.top = 0.5 + 0.12 * len(self.caption)
        self.width = _LEFT + 2 * (_PANEL + _GAP)
        self.height = self.top + _ROW * len(self.layers) + 0.45

    def draw(self, canvas: Canvas) -> None:
        canvas.heading(_LEFT, "The gradient's length by layer", "\n".join(self.caption))
        rows = range(len(self.layers))
        for panel, (field, title) in enumerate(
            [("stream", "its output"), ("weights", "its weights")]
        ):
            left = _LEFT + panel * (_PANEL + _GAP)
            axes = canvas.axes(left, self.top, _PANEL, _ROW * len(rows))
            lengths = [getattr(one, field) for one in self.layers]
            axes.bar_label(axes.barh(rows, lengths, color="#2171b5"), fmt="{:.3g}", padding=2)
            axes.set_yticks(rows, ["" if panel else one.title for one in self.layers])
            axes.set_ylim(len(rows) - 0.5, -0.5)
            axes.spines[["top", "right"]].set_visible(False)
            canvas.text(left, self.top - 0.05, f"of {title}")
