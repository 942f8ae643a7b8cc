"""Two text files in which each line of one translates the same line of the other."""

from collections.abc import Iterable
from itertools import count

from glassformer.corpus.formats.pairs import Pair, Reader
from glassformer.corpus.records import refuse_chats
from glassformer.errors import InputError
from glassformer.text.charset import decode, find_encoding
from glassformer.text.lines import decode_lines
from glassformer.text.streams import InputFile


def open_files(
    source: InputFile, target: InputFile, columns: str | None, named: str | None, choices: list[str]
) -> Reader:
    sides = [(file, find_encoding(file, named)) for file in (source, target)]
    for file, encoding in sides:
        refuse_chats(file, next(decode(file, encoding), ""))
        encoding.warn_if_guessed(file)
    (source_all, source_text), (target_all, target_text) = (_count(decode_lines(*s)) for s in sides)
    if source_all != target_all and source_text != target_text:
        raise InputError(
            f"The files do not line up: {source} has {source_text} lines and {target} has "
            f"{target_text}. Each line of one must translate the same line of the other."
        )
    hint = " (--columns does not apply)" if columns else ""
    choices.append(f"Format: two aligned text files{hint}")
    if sides[0][1] == sides[1][1]:
        choices.append(f"Encoding: {sides[0][1]}")
    else:
        choices += (f"Encoding of {file}: {encoding}" for file, encoding in sides)
    return lambda: map(Pair, decode_lines(*sides[0]), decode_lines(*sides[1]), count(1))


def _count(lines: Iterable[str]) -> tuple[int, int]:
    """The number of lines, with and without the blank ones at the end."""
    number = last_text = 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            last_text = number
    return number, last_text
