"""Rows of cells to pairs: finding the header, and telling a title from the first pair."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from glassformer.corpus.formats.columns import (
    Columns,
    columns_named,
    is_id_column,
    label_of,
    parse_columns,
)
from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.labelled import is_header
from glassformer.corpus.formats.pairs import LineTally, Pair, PairReader
from glassformer.errors import InputError

MAX_COLUMNS = 16_384  # as in Excel

_SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 1 << 20
_HEADER_SEARCH_ROWS = 20
# Language codes that are also everyday words, with which a word list may well begin.
_AMBIGUOUS_CODE = re.compile(
    r"(?i:am|be|da|de|el|es|et|ha|he|hi|is|it|ja|la|ne|no|si|ta|te"
    r"|bel|ben|cat|chi|dan|est|fin|kan|kat|mal|mar|mon|nor|pan|por|sin|tel)(?<![A-Z])"
)

_Item = TypeVar("_Item")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def sample_of(items: Iterable[_Item], size: Callable[[_Item], int]) -> list[_Item]:
    """The first items that have any size, within bounds on their number and their total size."""
    sample, total = [], 0
    for item in items:
        if item_size := size(item):
            sample.append(item)
            total += item_size
            if len(sample) >= _SAMPLE_ROWS or total > _SAMPLE_CHARACTERS:
                break
    return sample


def open_table(
    file: CorpusFile, rows: Callable[[], Iterator[Row]], refuse_long_rows: str | None = None
) -> PairReader:
    """`refuse_long_rows` is the advice to refuse with, where extra cells suggest a split text."""
    columns, choices = file.columns, file.choices
    sample = sample_of(rows(), lambda row: _size(file, row))
    header = _find_header(file, sample)
    if header is None and file.languages is not None:
        header = _header_with_one_name(sample)
    widths = [len(row.cells) for row in sample if len(row.filled) > 1]
    if header:
        names = _names(header, [row for row in sample if row.line > header.line])
        top, first = header.line, header.line + 1
    else:
        names = [""] * min(widths, default=2)
        top = first = _first_line_of_data(sample) if widths or file.holds != "texts" else 1
    if columns:  # a number may name a column that only some rows have
        names += [""] * (max(widths, default=0) - len(names))
    title = LineTally(row.line for row in sample if row.line < top)
    if title.count:
        choices.append(f"Title: skipped {title.describe('row')}")
    choices.append(f"Header: line {top}" if header else f"Header: none, pairs start on line {top}")
    data = [row.cells for row in sample if row.line >= first]
    source, target, second = Columns(file, names, data).choose()

    long_rows = LineTally()
    for line, cells in rows():
        if len(cells) > len(names) and line >= first and "".join(cells[len(names) :]).strip():
            long_rows.add(line)
    if long_rows.count:
        extra = f"more than {len(names)} cells in {long_rows.describe('row')}"
        if refuse_long_rows and columns is None:
            raise InputError(f"{file} has {extra}. {refuse_long_rows}")
        choices.append(f"Extra cells not used: {extra}")

    def read() -> Iterator[Pair]:
        padding = [""] * (max(source, target, second or 0) + 1)
        for line, cells in rows():
            if line >= first:
                padded = cells if len(cells) >= len(padding) else cells + padding
                other = "" if second is None else padded[second]
                yield Pair(padded[source], padded[target], line, other)

    return read


def names_two_columns(cells: Sequence[str]) -> bool:
    """Whether two cells are column names that differ. `English, Englisch` is a pair of words."""
    known = [(cell, label) for cell in map(str.strip, cells) if (label := label_of(cell))]
    if len({label for _, label in known}) > 1:
        return True
    # Two variants of one language, such as `en-GB` and `en-US`.
    return len({cell for cell, label in known if label.language and not cell.isalpha()}) > 1


def _size(file: CorpusFile, row: Row) -> int:
    if len(row.cells) > MAX_COLUMNS:
        raise InputError(
            f"Line {row.line} of {file} has more than {MAX_COLUMNS:,} cells. "
            "Save one pair to a row."
        )
    text = "".join(row.cells).strip()
    return len(text) + len(row.cells) if text else 0


def _names(header: Row, below: list[Row]) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    # R numbers the rows, and gives that column no place in the header.
    numbered = all(len(row.cells) == len(names) + 1 and row.cells[0].isdecimal() for row in below)
    return ["", *names] if numbered and all(row.cells[-1] for row in below) and below else names


def _first_line_of_data(sample: list[Row]) -> int:
    """Without a header, a title is what has one cell only, or one text and a gap below it."""
    for row, below in pairwise(sample):
        gap = below.line > row.line + 1
        if len(row.filled) > 1 or (len(row.cells) > 1 and not gap):
            return row.line
    return sample[-1].line if sample else 1


def _find_header(file: CorpusFile, sample: list[Row]) -> Row | None:
    columns, candidates = file.columns, sample[:_HEADER_SEARCH_ROWS]
    given = parse_columns(columns, file.holds) if columns else []
    wanted = [name for name in given if not name.isdecimal()]
    for row in candidates if wanted else ():
        if len(row.filled) >= len(given) and all(columns_named(x, row.filled) for x in wanted):
            return row
    top = next((row for row in candidates if len(row.filled) > 1), sample[0] if sample else None)
    if top and file.is_for_classifier:
        data = [row.cells for row in sample if row.line > top.line]
        return top if is_header(top.cells, data) else None
    if top and file.holds == "chats" and "instruction" in map(str.lower, top.filled):
        return top
    for index, row in enumerate(candidates):
        above, below = sample[:index], sample[index + 1 :]
        word_list = _is_word_list(below)
        on_top = _could_be_title(above, row)
        likely = _heads_ids(row, below) or (not word_list and _names_a_rare_language(row))
        if not (names_two_columns(row.cells) or (likely and on_top)):
            continue
        if on_top and not (word_list and all(map(_AMBIGUOUS_CODE.fullmatch, row.filled))):
            return row
        if columns is None and (on_top or not word_list):
            raise InputError(
                f"Line {row.line} of {file} ({', '.join(map(repr, row.filled[:4]))}) could be a "
                "header or a pair. If it is the header, give --columns two of its names; if not, "
                "give --columns two numbers, such as 1,2."
            )
    return None


def _header_with_one_name(sample: list[Row]) -> Row | None:
    """Such as `Product, Notes, German`, whose second column would pass for the translation."""
    top = next((row for row in sample if len(row.filled) > 1), Row(0, []))
    words = [cell for cell in top.filled if len(cell) > 3 and label_of(cell)]  # not IT or cat
    return top if len(top.filled) > 2 and len(words) == 1 else None


def _heads_ids(header: Row, below: list[Row]) -> bool:
    """Whether the row starts with a name such as `ID` over a column of ids, and two more names."""
    first, *others = map(str.strip, header.cells)
    ids = [row.cells[0].strip() for row in below if row.cells[0].strip()]
    return sum(map(bool, others)) > 1 and is_id_column(first, ids)


def _names_a_rare_language(row: Row) -> bool:
    """Whether the row is `English` and a name that the table of languages lacks."""
    others = [name for name in row.filled if name.lower() not in ("en", "english")]
    return len(row.filled) == 2 == len(others) + 1 and others[0].isalpha() and not label_of(*others)


def _could_be_title(above: list[Row], header: Row) -> bool:
    """Whether the rows above look unlike pairs: short of cells, remarks, or set off by a gap."""
    if above and above[-1].line < header.line - 1 and len(above) <= 5:
        return True
    return all(
        len(row.filled) < len(header.filled)
        or row.filled[0].startswith("#")
        or row.filled[0].endswith(":")
        for row in above
    )


def _is_word_list(rows: list[Row]) -> bool:
    return 2 * sum(" " not in row.filled[0] for row in rows) > len(rows)
