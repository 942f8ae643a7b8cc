"""Pairs of texts, from whichever files they were saved in."""

from collections.abc import Iterator
from pathlib import Path

from glassformer.corpus.formats import aligned, delimited, jsonl, po, tmx, workbook, xliff
from glassformer.corpus.formats.pairs import Pair, Reader, Wanted
from glassformer.corpus.formats.units import open_units
from glassformer.corpus.records import detect_format, refuse_chats
from glassformer.errors import InputError
from glassformer.text.charset import Encoding, declared_encoding, decode, find_encoding
from glassformer.text.po import PO_ENCODING
from glassformer.text.streams import InputFile
from glassformer.text.xml import XML_ENCODING

__all__ = ["Corpus", "Pair", "open_corpus"]

# The formats that hold units: each one's reader, and where a file declares its encoding
_UNIT_FORMATS = {
    "XLIFF": (xliff.read_units, XML_ENCODING),
    "TMX": (tmx.read_units, XML_ENCODING),
    "PO": (po.read_units, PO_ENCODING),
}


class Corpus:
    """Pairs that are read from their files anew on each pass, and how they were found."""

    def __init__(self, read: Reader, choices: list[str]) -> None:
        self._read = read
        self.choices = choices

    def __iter__(self) -> Iterator[Pair]:
        """Every row down to the last that holds text, without space around its two sides."""
        blanks: list[range] = []  # held back as runs of lines, until text follows
        for source, target, line in self._read():
            source, target = source.strip(), target.strip()
            if not (source or target):
                start = blanks.pop().start if blanks and blanks[-1].stop == line else line
                blanks.append(range(start, line + 1))
                continue
            if blanks:
                yield from (Pair("", "", number) for run in blanks for number in run)
                blanks.clear()
            yield Pair(source, target, line)


def open_corpus(
    path: Path,
    target_path: Path | None = None,
    *,
    columns: str | None = None,
    encoding: str | None = None,
    languages: tuple[str | None, str | None] | None = None,
) -> Corpus:
    """Open one file of pairs, or two aligned files. All is read once, so that faults show now.

    A glossary or a memory gives the model's `languages`, which then choose the sides.
    """
    file = InputFile(path).rereadable()
    choices: list[str] = []
    if target_path is None:
        read = _open_file(file, Wanted(columns, languages), encoding, choices)
    else:
        target = InputFile(target_path).rereadable()
        read = aligned.open_files(file, target, columns, encoding, choices)
    corpus = Corpus(read, choices)
    if all(pair.has_empty_side for pair in corpus):
        names = f"{path} and {target_path} hold" if target_path else f"{path} holds"
        raise InputError(
            f"{names} no pair with text on both sides ({'; '.join(choices)}). "
            "Check the content, or choose other --columns."
        )
    return corpus


def _open_file(file: InputFile, wanted: Wanted, named: str | None, choices: list[str]) -> Reader:
    if workbook.recognises(file):
        return workbook.open_file(file, wanted, choices)
    encoding = find_encoding(file, named)
    texts = (text.removeprefix("\ufeff").lstrip() for text in decode(file, encoding))
    start = next(filter(None, texts), "")
    if not start:
        raise InputError(f"{file} is empty. Name a file that holds pairs.")
    if wanted.columns is None:
        refuse_chats(file, start)
    format = detect_format(file, start)
    if format not in _UNIT_FORMATS:
        encoding.warn_if_guessed(file)
        open_file = jsonl.open_file if format == "JSON" else delimited.open_file
        return open_file(file, encoding, wanted, choices)
    read_units, declaration = _UNIT_FORMATS[format]
    if encoding.guessed and (declared := declared_encoding(file, declaration)):
        encoding = Encoding(declared)
    encoding.warn_if_guessed(file)
    choices += [f"Format: {format}", f"Encoding: {encoding}"]
    return open_units(file, lambda: read_units(file, encoding), wanted, choices)
