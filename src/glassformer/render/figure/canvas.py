"""One drawing's part of a figure. Lengths are in inches, measured from its top left."""

from typing import Any, NamedTuple, Protocol

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glassformer.render.figure.style import FONT_SIZE


class Canvas(NamedTuple):
    figure: Figure
    offset: float = 0  # the height that the drawings above have taken

    def at(self, x: float, y: float) -> tuple[float, float]:
        width, height = self.figure.get_size_inches()
        return x / width, 1 - (self.offset + y) / height

    def axes(self, x: float, y: float, width: float, height: float) -> Axes:
        full_width, full_height = self.figure.get_size_inches()
        size = width / full_width, height / full_height
        return self.figure.add_axes((*self.at(x, y + height), *size))

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.figure.text(*self.at(x, y), text, **style)

    def heading(self, x: float, title: str, caption: str) -> None:
        self.text(x, 0.14, title, size=FONT_SIZE + 2)
        self.text(x, 0.22, caption, color="0.35", va="top")


class Drawing(Protocol):
    width: float
    height: float

    def draw(self, canvas: Canvas) -> None: ...
