"""A worked example in the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from glassformer.render.document import blocks
from glassformer.render.document.blocks import BLANK, Block, Table
from glassformer.render.document.walk import document
from glassformer.render.grid import pad_or_truncate
from glassformer.steps.table import matching
from glassformer.tracing.recording import Recording

_INDENT, _BETWEEN_TABLES, _BETWEEN_COLUMNS = 2, 4, 2
_WIDEST_PROSE = 100


def show(recording: Recording, steps: Sequence[str] | None = None) -> None:
    names = None if steps is None else matching(recording.values, steps)
    print_blocks(document(recording, names), Console(highlight=False))


def print_blocks(parts: Iterable[Block], console: Console) -> None:
    for index, block in enumerate(parts):
        if index and not isinstance(block, blocks.Calculation):
            console.print()
        for line in _lines(block, console):
            line.rstrip()
            console.print(line, soft_wrap=True)


def _lines(block: Block, console: Console) -> Iterator[Text]:
    width, margin = max(console.width - _INDENT, 8), Text(" " * _INDENT)
    match block:
        case blocks.Heading(2, text) if len(text) < console.width:
            yield Text.assemble(
                (text, "bold"), (" " + "─" * (console.width - len(text) - 1), "dim")
            )
        case blocks.Heading(_, text, name):
            yield from Text.assemble((text, "bold"), "  ", (name, "dim")).wrap(console, width)
        case blocks.Paragraph(text):
            yield from (
                margin + part for part in Text(text).wrap(console, min(width, _WIDEST_PROSE))
            )
        case blocks.Formula(text):
            yield from (margin + part for part in Text(text, "magenta").wrap(console, width))
        case blocks.Tables(tables):
            yield from (margin + line for line in _side_by_side(tables, width))
        case blocks.Calculation(lines):
            for line in lines:
                yield from (margin + Text(part, "green") for part in blocks.wrapped(line, width))


def _side_by_side(tables: list[Table], width: int) -> Iterator[Text]:
    drawn = [_table(piece) for table in tables for piece in table.pieces(width, _BETWEEN_COLUMNS)]
    groups = blocks.pack_rows([lines[0].cell_len for lines in drawn], width, _BETWEEN_TABLES)
    for index, group in enumerate(drawn[part] for part in groups):
        if index:
            yield Text()
        for parts in zip_longest(*group):
            filled = zip(parts, group, strict=True)
            yield Text(" " * _BETWEEN_TABLES).join(
                Text(" " * lines[0].cell_len) if part is None else part for part, lines in filled
            )


def _table(table: Table) -> list[Text]:
    """Lines of one width."""
    label, *widths = table.widths
    gap = " " * _BETWEEN_COLUMNS
    heading = (
        gap + pad_or_truncate(*pair, True) for pair in zip(table.columns, widths, strict=True)
    )
    lines = [Text(table.title, "bold"), Text(" " * label + "".join(heading), "cyan")]
    for row, (name, cells) in enumerate(zip(table.rows, table.cells, strict=True)):
        line = Text.assemble((pad_or_truncate(name, label), "cyan"))
        for column, (cell, size) in enumerate(zip(cells, widths, strict=True)):
            line.append(gap + " " * (size - len(cell)))
            stands_out = (row, column) == table.marked or cell == BLANK
            line.append(cell, "bold green" if stands_out else None)
        lines.append(line)
    width = max(line.cell_len for line in lines)
    for line in lines:
        line.pad_right(width - line.cell_len)
    return lines
