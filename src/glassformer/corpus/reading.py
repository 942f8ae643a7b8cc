"""Pairs of texts, from whichever files they were saved in."""

from collections.abc import Iterator
from pathlib import Path

from glassformer.corpus.formats import aligned, delimited, jsonl, po, tmx, workbook, xliff
from glassformer.corpus.formats.file import CorpusFile, Holds, Outline
from glassformer.corpus.formats.pairs import Pair, PairReader
from glassformer.corpus.formats.units import open_units
from glassformer.corpus.records import detect_format, refuse_chats
from glassformer.errors import InputError
from glassformer.text.charset import Encoding, declared_encoding, find_encoding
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

    def __init__(self, read: PairReader, choices: list[str]) -> None:
        self._read = read
        self.choices = choices

    def __iter__(self) -> Iterator[Pair]:
        """Every row down to the last that holds text, without space around its two sides."""
        blanks: list[range] = []  # held back as runs of lines, until text follows
        for source, target, line, second in self._read():
            source, target = source.strip(), target.strip()
            if not (source or target):
                start = blanks.pop().start if blanks and blanks[-1].stop == line else line
                blanks.append(range(start, line + 1))
                continue
            if blanks:
                yield from (Pair("", "", number) for run in blanks for number in run)
                blanks.clear()
            yield Pair(source, target, line, second.strip())


def open_corpus(
    path: Path,
    target_path: Path | None = None,
    *,
    columns: str | None = None,
    encoding: str | None = None,
    languages: tuple[str | None, str | None] | None = None,
    holds: Holds = "pairs",
    outline: Outline | None = None,
) -> Corpus:
    """Open one file of pairs, or two aligned files. All is read once, so that faults show now.

    A glossary or a memory gives the model's `languages`, which then choose the sides.
    An `outline` is filled in, even if the file is then refused.
    """
    input, outline = InputFile(path).rereadable(), outline or Outline()
    if target_path is None and workbook.recognises(input):
        file = CorpusFile(input, Encoding("utf-8"), columns, languages, holds, outline=outline)
        read = workbook.open_file(file)
    else:
        found = find_encoding(input, encoding)
        file = CorpusFile(input, found, columns, languages, holds, outline=outline)
        if target_path is None:
            read = _open_text(file)
        else:
            target = InputFile(target_path).rereadable()
            read = aligned.open_files(file, CorpusFile(target, find_encoding(target, encoding)))
    corpus = Corpus(read, file.choices)
    if all(pair.has_empty_side for pair in corpus):
        names = f"{path} and {target_path} hold" if target_path else f"{path} holds"
        what = "text with a label" if holds == "labels" else "pair with text on both sides"
        raise InputError(
            f"{names} no {what} ({'; '.join(file.choices)}). "
            "Check the content, or choose other --columns."
        )
    return corpus


def _open_text(file: CorpusFile) -> PairReader:
    start = next(filter(None, (text.removeprefix("\ufeff").lstrip() for text in file.texts())), "")
    if not start:
        raise InputError(f"{file} is empty. Name a file that holds pairs.")
    if file.columns is None:
        refuse_chats(file.input, start)
    format = detect_format(file.input, start)
    if format not in _UNIT_FORMATS:
        file.encoding.warn_if_guessed(file.input)
        return jsonl.open_file(file) if format == "JSON" else delimited.open_file(file)
    read_units, declaration = _UNIT_FORMATS[format]
    if file.encoding.guessed and (declared := declared_encoding(file.input, declaration)):
        file.encoding = Encoding(declared)
    file.encoding.warn_if_guessed(file.input)
    file.report_format(format)
    return open_units(file, lambda: read_units(file))
