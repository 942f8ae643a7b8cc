"""An explanation: sentences and blocks, such as tables. page/answer/ has the same types."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal

from glassformer.text.visible import visible


@dataclass(frozen=True)
class Legend:
    """What a colour or a bar's length stands for. With `poles`, it has a sign."""

    measure: str
    largest: float = 1
    poles: tuple[str, str] | None = None  # what it means to be below 0, and above
    clipped: bool = False  # some values are above `largest`, and get its colour
    least: float = 0  # where a scale without a sign starts

    def share(self, value: float) -> float:
        """From 0 to 1 or, with a sign, from −1."""
        return min((value - self.least) / (self.largest - self.least), 1)

    @classmethod
    def signed(cls, measure: str, values: Iterable[float], below: str, above: str) -> "Legend":
        return cls(measure, max(map(abs, values), default=0) or 1, (below, above))


@dataclass(frozen=True)
class FactsBlock:
    facts: Sequence[tuple[str, str]]
    kind: Literal["facts"] = "facts"


@dataclass(frozen=True)
class TextBlock:
    """It may have many lines. `faint` comes first, and is set back."""

    faint: str
    text: str
    kind: Literal["text"] = "text"


@dataclass(frozen=True)
class TableBlock:
    headings: Sequence[str]
    rows: Sequence[Sequence[str | float]]  # a number is a share, and is drawn as a gauge
    flush_left: Sequence[bool]
    excerpt: str = ""  # such as "The top 8 of 144 heads"
    name: str = ""  # by which a page's own scripts find it
    kind: Literal["table"] = "table"


@dataclass(frozen=True)
class GridBlock:
    title: str
    axes: tuple[str, str]  # what a row is, and what a column is
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float]]
    legend: Legend
    texts: Sequence[Sequence[str]] | None = None  # without them, a cell shows its value
    decimals: int = 2
    marked: int | None = None  # the column that the sentences are about
    name: str = ""
    kind: Literal["grid"] = "grid"


@dataclass(frozen=True)
class BarsBlock:
    title: str
    labels: Sequence[str]
    values: Sequence[float]
    legend: Legend
    kind: Literal["bars"] = "bars"


@dataclass(frozen=True)
class OverlayBlock:
    """A grid of equal cells that covers a picture. Without values, it is the picture alone."""

    title: str
    picture: str  # a PNG file, in base 64
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()  # a painter leaves out those that it has no room for
    values: Sequence[Sequence[float]] = ()
    legend: Legend | None = None
    note: str = ""  # about the picture, so the terminal leaves it out
    wide: bool = False  # or else it is a square
    kind: Literal["overlay"] = "overlay"


Look = Literal["plain", "strong", "faint", "boxed"]


@dataclass(frozen=True)
class Chip:
    """A token, or something as short. In a block's `key`, its text says what its look means."""

    text: str
    look: Look = "plain"
    small: str = ""  # such as an id or a score
    parent: int = 0  # in a tree, a place in the level before


@dataclass(frozen=True)
class Strip:
    label: str
    chips: Sequence[Chip]
    note: str = ""


@dataclass(frozen=True)
class StripsBlock:
    strips: Sequence[Strip]
    key: Sequence[Chip] = ()
    stepped: bool = False  # they are frames, which a page shows one after another
    kind: Literal["strips"] = "strips"


@dataclass(frozen=True)
class TreeBlock:
    levels: Sequence[Sequence[Chip]]  # the first holds the root
    key: Sequence[Chip] = ()
    kind: Literal["tree"] = "tree"


@dataclass(frozen=True)
class Box:
    text: str
    x: float  # of its centre
    y: float
    width: float
    height: float
    small: bool = False


@dataclass(frozen=True)
class Curve:
    """An upright S from each point to the next. Its width goes by the root of its value."""

    points: Sequence[tuple[float, float]]
    value: float
    title: str


@dataclass(frozen=True)
class GraphBlock:
    """graph.py lays it out. Lengths are in letter heights, from the top left."""

    title: str
    width: float
    height: float
    boxes: Sequence[Box]
    curves: Sequence[Curve]
    legend: Legend
    kind: Literal["graph"] = "graph"


Chart = GridBlock | BarsBlock | OverlayBlock | GraphBlock
Block = FactsBlock | TextBlock | TableBlock | GridBlock | OverlayBlock | StripsBlock | TreeBlock


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    blocks: Sequence[Block] = ()
    charts: Sequence[Chart] = ()  # not for the terminal


@dataclass(frozen=True)
class Explanation:
    """`title` and `summary` are for a reader who has not typed the command."""

    title: str
    summary: str
    facts: FactsBlock
    sections: Sequence[Section]

    def printable(self) -> "Explanation":
        """With the control characters in a user's text spelled out."""
        printable: Explanation = map_text(self, visible)
        return printable


def table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str | float]],
    excerpt: str = "",
    name: str = "",
) -> TableBlock:
    """As in a format specification, a heading that starts with `<` makes its column flush left."""
    flush_left = [one.startswith("<") for one in headings]
    return TableBlock([one.removeprefix("<") for one in headings], rows, flush_left, excerpt, name)


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy, with every text in it changed. A text block keeps its lines and tabs."""
    if isinstance(value, TextBlock):
        faint, text = (
            "\n".join("\t".join(map(change, line.split("\t"))) for line in one.split("\n"))
            for one in (value.faint, value.text)
        )
        return TextBlock(faint, text)
    if is_dataclass(value) and not isinstance(value, type):
        changed = {one.name: map_text(getattr(value, one.name), change) for one in fields(value)}
        return replace(value, **changed)
    if isinstance(value, list | tuple):
        return [map_text(one, change) for one in value]
    return change(value) if isinstance(value, str) else value
