"""TSV and CSV: finding the separator, and whether quotes are text or enclose cells.

`csv.Sniffer` will not do: it takes the quotation marks of prose for quoting, and loses rows.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.pairs import PairReader
from glassformer.corpus.formats.table import Row, names_two_columns, open_table, sample_of
from glassformer.errors import InputError
from glassformer.text.lines import MAX_LINE_CHARACTERS

_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma"}  # the rarest in text comes first
_QUOTED_CELL = re.compile(r'(?<![^\t;,\n]) ?"(?:[^"]|"")*+"(?![^\t;,\n])')
_LONE_CR = "\0"  # stands in while `csv` reads, which would end the row there; text has no NUL


class _BadQuoteError(InputError):
    """The file does not follow CSV's rules for quotes."""


def open_file(file: CorpusFile) -> PairReader:
    separator = _find_separator(file, sample_of(file.lines(), lambda line: len(line.strip())))
    name = _SEPARATORS[separator]
    quoted, quotes = False, ""
    if any('"' in text for text in file.texts()):
        quoted = _are_cells_quoted(file, separator)
        quotes = ", cells in quotes" if quoted else ", quotes are text"
    file.report_format(f"{name}-separated{quotes}")

    def rows() -> Iterator[Row]:
        if quoted:
            return (row for row, _ in _quoted_rows(file, separator))
        return (Row(number, line.split(separator)) for number, line in enumerate(file.lines(), 1))

    advice = (
        f"Put quotes around a text that holds a {name}, or ignore extra cells with --columns. "
        "If this is one side of a corpus, name the target file too."
    )
    return open_table(file, rows, None if separator == "\t" else advice)


def _find_separator(file: CorpusFile, sample: list[str]) -> str:
    if sample and (declared := re.fullmatch(r"sep=([\t;,])", sample[0])):  # Excel's own hint
        return declared[1]
    for separator in _SEPARATORS if sample else ():
        if names_two_columns(sample[0].replace('"', "").split(separator, 100)):
            return separator
    # Separators inside quotes do not count; but in a TSV, quotes may be text.
    bare = _QUOTED_CELL.sub("x", "\n".join(sample)).split("\n")
    if _share_of_rows(bare if file.input.suffix == ".csv" else sample, "\t", even=False) > 0.5:
        return "\t"
    shares = {separator: _share_of_rows(bare, separator, even=True) for separator in ";,"}
    best = max(shares, key=shares.__getitem__)
    # In a lone column of sentences, only some rows have a comma, and a space follows each.
    unspaced = any(re.search(f"{best}[^ ]", line) for line in bare)
    if file.input.suffix == ".csv":
        if _share_of_rows(bare, best, even=False) > (0.5 if unspaced else 0.8):
            return best
    elif unspaced and shares[best] > 0.8:
        return best
    if file.input.suffix == ".tsv" and any("\t" in line for line in sample):
        return "\t"
    if file.holds == "texts":  # one column, whose commas are text unless it is quoted
        return "," if any(map(_QUOTED_CELL.fullmatch, sample)) else "\t"
    left, right = ("text", "label") if file.holds == "labels" else ("source", "target")
    raise InputError(
        f"{file} has only one column: no tab, semicolon or comma divides its rows. Save the {left} "
        f"and the {right} side by side, or name a second file that holds the {right}s."
    )


def _share_of_rows(lines: list[str], separator: str, even: bool) -> float:
    """The share that it divides (`even`: into equally many cells), not counting a short title."""
    counts = [line.count(separator) for line in lines]
    divided = Counter(count if even else 1 for count in counts if count)
    if not divided:
        return 0
    title = next(index for index, count in enumerate(counts) if count)
    most = max(divided.values())
    return most / (len(counts) - min(title, most - 1, 10) * 0.9)


def _are_cells_quoted(file: CorpusFile, separator: str) -> bool:
    try:
        rows = _quoted_rows(file, separator)
        return _written_with_quoting(rows) if separator == "\t" else sum(1 for _ in rows) > 0
    except _BadQuoteError:
        # Typed by hand, perhaps: that is safe to assume only if all rows then have one width.
        if (
            separator == "\t"
            or len({n for line in file.lines() if (n := line.count(separator))}) == 1
        ):
            return False
        raise


def _written_with_quoting(rows: Iterable[tuple[Row, str]]) -> bool:
    """Whether a program put a TSV's quotes there. It would quote consistently, and for a reason."""
    doubled = bare_text = bare_comma = needless = False
    tabs: set[int] = set()  # how many a line has
    tabs_if_spanned: set[int] = set()  # the same, where quotes enclose a tab or a line end
    for row, raw in rows:
        spanned = "\n" in raw or raw.count("\t") >= max(len(row.cells), 1)
        (tabs_if_spanned if spanned else tabs).update(part.count("\t") for part in raw.split("\n"))
        at = 0
        for cell in row.cells:
            if raw.startswith('"', at):
                at += len(cell) + cell.count('"') + 3
                doubled = doubled or '"' in cell
                needless = needless or "," not in cell  # Excel quotes commas even between tabs
            elif '"' in cell:
                return False
            else:
                at += len(cell) + 1
                bare_text = bare_text or (len(row.cells) > 1 and any(map(str.isalpha, cell)))
                bare_comma = bare_comma or "," in cell
    if doubled:
        return True
    if tabs_if_spanned:  # if those lines are whole rows as they are, it is a long quotation
        return not tabs_if_spanned <= (tabs - {0} or {1})
    return not bare_text or not (bare_comma or needless)


def _quoted_rows(file: CorpusFile, separator: str) -> Iterator[tuple[Row, str]]:
    """Each row by CSV's rules, with the text from which it was read."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    raw: list[str] = []
    start = 1

    def recorded() -> Iterator[str]:
        size = 0
        for line in file.lines():
            size = (size if raw else 0) + len(line) + 1
            if size > MAX_LINE_CHARACTERS + 1:
                raise csv.Error
            raw.append(line)
            yield line.replace("\r", _LONE_CR) + "\n"

    spaced = separator != "\t"
    try:
        for cells in csv.reader(
            recorded(), delimiter=separator, strict=True, skipinitialspace=spaced
        ):
            text = "\n".join(raw)
            if "\r" in text:
                cells = [cell.replace(_LONE_CR, "\r") for cell in cells]
            yield Row(start, cells), text
            start += len(raw)
            raw.clear()
    except csv.Error as error:
        raise _BadQuoteError(
            f"A quote on line {start} of {file} opens a cell and does not close it. In a CSV, put "
            'quotes around such a cell, and write each quote inside it as "".'
        ) from error
