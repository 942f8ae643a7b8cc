"""A recording as Markdown that GitHub renders.

GitHub runs Markdown over `$…$` before it looks for math, and so mangles it. Formulas therefore
stand in `math` fences, and matrices are plain tables, whose labels need no TeX.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from glassformer.render.document import blocks
from glassformer.render.document.blocks import Block, Table
from glassformer.render.document.walk import document
from glassformer.tracing.recording import Recording

_MOST_COLUMNS = 12  # of tables that share their rows, before the next one goes below

# An underscore within a word is no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub looks for math and emoji after the escapes are gone, but not across an element.
_GITHUB_MARKUP = re.compile(r"\$|:(?=[\w+\\-]+:)")


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    parts = (part for block in document(recording, names) for part in _parts(block))
    path.write_text("\n\n".join(parts) + "\n", encoding="utf-8", newline="\n")


def _escaped(text: str) -> str:
    return _GITHUB_MARKUP.sub(r"<span>\g<0></span>", _MARKUP.sub(r"\\\g<0>", text))


def _parts(block: Block) -> Iterator[str]:
    match block:
        case blocks.Heading(level, text, name):
            yield f"{'#' * level} {_escaped(text)}" + (f" (`{name}`)" if name else "")
        case blocks.Paragraph(text):  # its start could open a list
            yield re.sub(r"^(\d+)([.)])|^([-+])", r"\1\\\2\3", _escaped(text.strip()))
        case blocks.Formula(_, latex):
            yield f"```math\n{latex}\n```"
        case blocks.Tables(tables):
            yield from map(_table, _neighbours(tables))
        case blocks.Calculation(lines):
            wrapped = (part for line in lines for part in blocks.wrapped(line, 96))
            yield "\n".join(["```text", *wrapped, "```"])


def _neighbours(tables: list[Table]) -> Iterator[list[Table]]:
    """Markdown has no columns, so tables with the same rows share one table."""
    for _, run in groupby(tables, lambda table: table.rows):
        alike = list(run)
        widths = [1 + len(table.columns) for table in alike]
        yield from (alike[part] for part in blocks.pack_rows(widths, _MOST_COLUMNS, 0))


def _table(tables: list[Table]) -> str:
    lines: list[list[str]] = [[] for _ in range(len(tables[0].rows) + 2)]
    for table in tables:
        lines[0] += map(_escaped, [table.title, *table.columns])
        lines[1] += [":--", *["--:"] * len(table.columns)]
        for row, (label, cells) in enumerate(zip(table.rows, table.cells, strict=True)):
            lines[row + 2].append(f"<b>{_escaped(label)}</b>" if label else "")
            for column, cell in enumerate(map(_escaped, cells)):
                lines[row + 2].append(f"**{cell}**" if (row, column) == table.marked else cell)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
