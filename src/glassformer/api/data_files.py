"""A question's file of texts, or of pairs to patch, through the readers of a corpus."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from glassformer.corpus.reading import open_corpus
from glassformer.corpus.records import detect_format
from glassformer.errors import ConfigError, GlassformerWarning, InputError, warn
from glassformer.text.lines import read_lines
from glassformer.text.streams import InputFile

PAIR_COLUMNS = ("text", "versus", "word", "instead")
_LAST_UNNAMED = re.compile(r"not used:.* (\d+)$", re.MULTILINE)


class _Table(NamedTuple):
    rows: dict[int, list[str]]  # by line
    choices: str  # how the reader took the file


def read_pairs(
    path: Path, count: int, columns: str | None, encoding: str | None
) -> dict[int, list[str]]:
    """By line, the cells of the first `count` of PAIR_COLUMNS, which is 2 or 4."""
    usual = PAIR_COLUMNS[:count]
    names = usual if columns is None else [one.strip() for one in columns.split(",")]
    if len(names) != count or not all(names):
        raise ConfigError(
            f"--columns takes {count} names or numbers here, for {', '.join(usual)}; not "
            f"'{columns}'. With --word and --instead the file gives only the two texts."
        )
    if columns is not None or not path.is_file():
        return _read(path, names, encoding).rows
    numbers = [str(n + 1) for n in range(count)]
    try:
        found = _read(path, names, encoding)
    except InputError as error:
        # A header with other names could list the columns in any order, so that is not guessed.
        if (headless := _without_header(path, numbers, encoding)) is None:
            raise InputError(
                f"Cannot read the columns {', '.join(usual)} of {path}. Name them so in a header, "
                f"or give --columns your names for them; with no header, {','.join(numbers)}. "
                f"With --word and --instead, the file needs only the two texts.\n{error}"
            ) from error
        found = headless
    if (extra := _LAST_UNNAMED.search(found.choices)) and int(extra[1]) > count:
        raise InputError(
            f"Some rows of {path} have a cell in column {extra[1]}, which has no name. Put quotes "
            "around a text that holds the separator, or choose the columns with --columns."
        )
    return found.rows


def _without_header(path: Path, numbers: Sequence[str], encoding: str | None) -> _Table | None:
    """If the first row holds two sentences, which no header does."""
    with suppress(InputError):
        found = _read(path, numbers, encoding)
        texts = next(iter(found.rows.values()))[:2]
        if "Header: none" in found.choices and all(len(one.split()) > 2 for one in texts):
            return found
    return None


def read_texts(path: Path, column: str | None, encoding: str | None) -> dict[int, str]:
    """By line, those that are not blank. A table or JSON gives its column `text`."""
    file = InputFile(path)
    if column is None and not (detect_format(file) or file.suffix == ".xlsx"):
        return {n: one for n, one in enumerate(read_lines(path, encoding), 1) if one.strip()}
    if "," in (column := column or "text"):
        raise ConfigError(f"--columns takes one name or number here, not '{column}'.")
    try:
        return {line: cells[0] for line, cells in _read(path, [column] * 2, encoding).rows.items()}
    except InputError as error:
        raise InputError(
            f"Cannot read the column '{column}' of {path}. Give --columns the one that holds the "
            f"texts, or save them one to a line in a .txt file.\n{error}"
        ) from error


def _read(path: Path, names: Sequence[str], encoding: str | None) -> _Table:
    """A corpus has two sides, so the columns are read two at a time. Blank rows are no rows."""
    rows: dict[int, list[str]] = {}
    for at in range(0, len(names), 2):
        with warnings.catch_warnings():
            if at:  # they were given the first time
                warnings.simplefilter("ignore", GlassformerWarning)
            corpus = open_corpus(path, columns=",".join(names[at : at + 2]), encoding=encoding)
        for pair in corpus:
            if pair.source or pair.target:
                rows.setdefault(pair.line, [""] * len(names))[at : at + 2] = pair[:2]
    for choice in corpus.choices:
        if choice.startswith(("Title", "Extra cells")):
            warn(f"{path}: {choice}.", counts=False)
    return _Table(dict(sorted(rows.items())), "\n".join(corpus.choices))
