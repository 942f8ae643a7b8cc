"""A recording as a LaTeX document."""

import re
import warnings
from pathlib import Path

from glassformer.errors import GlassformerWarning
from glassformer.render.document import blocks
from glassformer.render.document.blocks import BLANK, Block, Table
from glassformer.render.document.latex_text import OTHER_SCRIPT, as_math, as_text
from glassformer.render.document.walk import document
from glassformer.tracing.recording import Recording

_PREAMBLE = Path(__file__).with_name("latex_preamble.tex")
# In digits and rows of a table: what fits a page
_WIDTH, _GAP, _HEIGHT = 104, 2, 40
_HEADINGS = {1: "doctitle", 2: "docsection", 3: "docstep"}


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    body = "\n\n".join(map(_block, document(recording, names)))
    if OTHER_SCRIPT in body:
        warnings.warn(
            "The text has characters that pdflatex prints as code points. To see them, compile "
            "with xelatex, and name a font that has them on the \\otherfontname line of the file.",
            GlassformerWarning,
            stacklevel=2,
        )
    preamble = _PREAMBLE.read_text(encoding="utf-8")
    text = f"{preamble}\n\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"
    path.write_text(text, encoding="utf-8", newline="\n")


def _block(block: Block) -> str:
    match block:
        case blocks.Heading(level, text, name):
            title = f"${as_math(text)}$" if name and _is_symbol(text) else as_text(text)
            heading = rf"\{_HEADINGS[level]}{{{title}}}"
            return f"{heading}{{{as_text(name)}}}" if level == 3 else heading
        case blocks.Paragraph(text):
            return as_text(text)
        case blocks.Formula(_, latex):
            return rf"\formula{{{latex}}}"
        case blocks.Tables(tables):
            pieces = [piece for table in tables for piece in table.pieces(_WIDTH, _GAP, _HEIGHT)]
            widths = [sum(piece.widths) + _GAP * len(piece.widths) for piece in pieces]
            return "\n".join(
                "\n".join([r"\begin{matrices}", *map(_table, pieces[part]), r"\end{matrices}"])
                for part in blocks.pack_rows(widths, _WIDTH, _GAP)
            )
        case blocks.Calculation(lines):
            return "\n".join(rf"\calculation{{{as_math(line)}}}" for line in lines)


def _is_symbol(text: str) -> bool:
    return bool(re.fullmatch(r"\w(_\w+)?", text))


def _table(table: Table) -> str:
    symbol = f"${as_math(table.symbol)}$" if table.symbol else ""
    title = ", ".join(filter(None, (symbol, as_text(table.detail))))
    lines = [" & ".join(["", *(rf"\axis{{{as_text(name)}}}" for name in table.columns)])]
    for row, (label, cells) in enumerate(zip(table.rows, table.cells, strict=True)):
        line = [rf"\axis{{{as_text(label)}}}"]
        for column, cell in enumerate(cells):
            shown = r"\blank" if cell == BLANK else f"${as_math(cell.replace(' ', '~'))}$"
            line.append(rf"\marked{{{shown}}}" if (row, column) == table.marked else shown)
        lines.append(" & ".join(line))
    heading, *rows = (rf"{line} \\" for line in lines)
    opening = rf"\begin{{numbers}}{{{title}}}{{{len(table.columns)}}}"
    return "\n".join([opening, rf"{heading} \hline", *rows, r"\end{numbers}"])
