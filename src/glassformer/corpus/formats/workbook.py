"""Excel workbooks (.xlsx), read with openpyxl once the archive has been checked."""

import datetime
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import partial
from importlib.util import find_spec
from itertools import filterfalse, islice
from typing import IO, Any

from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.pairs import LeftOut, LineTally, Pair, PairReader
from glassformer.corpus.formats.table import Row, open_table
from glassformer.errors import GlassformerError, InputError
from glassformer.text.streams import CHUNK_BYTES, MAX_EXPANSION, InputFile
from glassformer.text.xml import stream_xml

FREE_WORKBOOK_BYTES = 16 << 20  # less than for a text, as part of a workbook is held in memory
MAX_ROWS = 1 << 20  # as in Excel

_SHEET_SEARCH_ROWS = 100


class _ErrorCell(str):
    """A formula's failure, such as #N/A, as opposed to a text that reads the same."""


def recognises(file: InputFile) -> bool:
    head = file.head()
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{file} is an old or password-protected Office file. Save it as .xlsx or CSV."
        )
    return head.startswith(b"PK\x03\x04")


def open_file(file: CorpusFile) -> PairReader:
    with _archive(file) as stream:
        _check_archive(file, stream)
    if find_spec("openpyxl") is None:
        raise InputError(
            f"Reading {file} needs openpyxl. Run pip install openpyxl defusedxml, "
            "or save the sheet as CSV."
        )
    with _workbook(file) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        titles = [sheet.title for sheet in visible if _holds_a_table(sheet)]
    if not titles:
        raise InputError(f"{file} has no sheet with two columns. Put the texts side by side.")
    others = f"; not read: {', '.join(map(repr, titles[1:]))}" if titles[1:] else ""
    file.choices.append(f"Format: Excel workbook, sheet {titles[0]!r}{others}")
    dates, has_errors = LineTally(), False

    def rows() -> Iterator[Row]:
        nonlocal dates, has_errors
        dates = LineTally()
        with _workbook(file) as book:
            for number, cells in enumerate(_cells(book[titles[0]]), 1):
                if number > MAX_ROWS:
                    raise InputError(f"{file} has more than {MAX_ROWS:,} rows. Save it as CSV.")
                if any(isinstance(cell.value, datetime.date | datetime.time) for cell in cells):
                    dates.add(number)
                has_errors |= any(cell.data_type == "e" for cell in cells)
                yield Row(number, list(map(_text, cells)))

    read = open_table(file, rows)
    if dates.count:
        file.choices.append(
            f"Dates: stored as dates in {dates.describe('row')}, and read like 1999-05-03. "
            "To keep them as shown, save the sheet as CSV"
        )
    return _without_errors(read, file.choices) if has_errors else read


def _without_errors(read: PairReader, choices: list[str]) -> PairReader:
    def has_error(pair: Pair) -> bool:
        return isinstance(pair.source, _ErrorCell) or isinstance(pair.target, _ErrorCell)

    left_out = LeftOut()
    for pair in filter(has_error, read()):
        left_out.add("an error cell, such as #N/A", pair.line)
    choices += left_out.summary()
    return lambda: filterfalse(has_error, read())


@contextmanager
def _archive(file: CorpusFile) -> Iterator[IO[bytes]]:
    """A copy that can seek, even of a compressed file. What fails on it is a damaged workbook."""
    try:
        with tempfile.TemporaryFile() as stream:
            stream.writelines(file.input.chunks())
            yield stream
    except (GlassformerError, MemoryError):
        raise
    except Exception as error:  # openpyxl raises whatever a bad part happens to cause
        raise InputError(
            f"Cannot read {file} as a workbook ({error}). Save it again, as .xlsx or CSV."
        ) from error


def _check_archive(file: CorpusFile, stream: IO[bytes]) -> None:
    packed = stream.tell()
    with zipfile.ZipFile(stream) as archive:
        parts = archive.infolist()
        if not any(part.filename.startswith("xl/") for part in parts):
            raise InputError(
                f"{file} is a zip archive or an office document, but not an .xlsx workbook. "
                "Unpack it, or save it as .xlsx or CSV."
            )
        # zipfile reads no further than a part's stated size, so the sum can be trusted.
        if sum(part.file_size for part in parts) > max(FREE_WORKBOOK_BYTES, MAX_EXPANSION * packed):
            raise InputError(
                f"{file} unpacks to more than {FREE_WORKBOOK_BYTES >> 20} MB and {MAX_EXPANSION} "
                "times its size. If you trust it, save the sheet as CSV."
            )
        for part in parts:
            if part.filename.lower().endswith((".xml", ".rels")):
                with archive.open(part) as content:  # openpyxl has no limits of its own
                    list(stream_xml(file.input, iter(partial(content.read, CHUNK_BYTES), b"")))


@contextmanager
def _workbook(file: CorpusFile) -> Iterator[Any]:
    import openpyxl

    # openpyxl warns of styles and extensions that it would drop on saving, which we never do.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    with _archive(file) as stream:
        yield openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs state too small a size, which would cut rows off
    yield from sheet.iter_rows()


def _holds_a_table(sheet: Any) -> bool:
    rows = islice(_cells(sheet), _SHEET_SEARCH_ROWS)
    return any(sum(cell.value is not None for cell in cells) > 1 for cells in rows)


def _text(cell: Any) -> str:
    """A cell's text. Excel stores much that was typed as a number, a date or a truth value."""
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return _ErrorCell(value)
    if isinstance(value, str):  # a control character is stored as _x000D_
        text = re.sub(r"_x(00[01][1-9A-F])_", lambda match: chr(int(match[1], 16)), value)
        return text.replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    return str(value)


def _number(value: float, number_format: str) -> str:
    """As Excel shows it under formats such as `000`, `0.00` and `0%`; otherwise in full."""
    if not (shape := re.fullmatch(r"(?:#,##)?(0+)(?:\.(0+))?(%?)", number_format)):
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    decimals = len(shape[2] or "")
    width = len(shape[1]) + bool(decimals) + decimals
    # Excel keeps 15 decimal digits and rounds halves away from zero. A float's format does neither.
    with localcontext(rounding=ROUND_HALF_UP):
        digits = f"{abs(Decimal(f'{value:.15g}')) * (100 if shape[3] else 1):0{width}.{decimals}f}"
    return ("-" if value < 0 < float(digits) else "") + digits + shape[3]
