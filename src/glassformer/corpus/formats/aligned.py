"""Two text files in which each line of one translates the same line of the other."""

from collections.abc import Iterable
from itertools import count

from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.pairs import Pair, PairReader
from glassformer.corpus.records import refuse_chats
from glassformer.errors import InputError


def open_files(source: CorpusFile, target: CorpusFile) -> PairReader:
    """The choices of both are noted on `source`."""
    for file in (source, target):
        refuse_chats(file.input, next(file.texts(), ""))
        file.encoding.warn_if_guessed(file.input)
    source_all, source_text = _count(source.lines())
    target_all, target_text = _count(target.lines())
    if source_all != target_all and source_text != target_text:
        raise InputError(
            f"The files do not line up: {source} has {source_text} lines and {target} has "
            f"{target_text}. Each line of one must translate the same line of the other."
        )
    hint = " (--columns does not apply)" if source.columns else ""
    source.report_format(f"two aligned text files{hint}")
    if source.encoding != target.encoding:
        source.choices[-1:] = (f"Encoding of {file}: {file.encoding}" for file in (source, target))
    return lambda: map(Pair, source.lines(), target.lines(), count(1))


def _count(lines: Iterable[str]) -> tuple[int, int]:
    """The number of lines, with and without the blank ones at the end."""
    number = last_text = 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            last_text = number
    return number, last_text
