"""A text as lines or blocks, streamed, whatever its encoding and line endings."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from glassformer.errors import InputError
from glassformer.text.charset import read_text
from glassformer.text.streams import InputFile

MAX_LINE_CHARACTERS = 10_000_000
BLOCK_CHARACTERS = 1 << 16

_ENDING_SEARCH_CHARACTERS = 1 << 20
_WINDOWS_ENDING = re.compile(r"\r\r?\n")  # a CRLF written in Windows' text mode gains a CR


def read_lines(path: Path | None, encoding: str | None = None) -> Iterator[str]:
    """Yield each line without its ending, as soon as it is whole. None is standard input."""
    file = InputFile(path)
    return split_lines(file, read_text(file, encoding))


def read_blocks(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield the whole text with LF endings, in blocks that end with a line where possible."""
    rest = ""
    for text in with_lf_endings(read_text(InputFile(path), encoding)):
        rest += text
        while len(rest) > BLOCK_CHARACTERS:
            line_end, word_end = (rest.rfind(mark, 0, BLOCK_CHARACTERS) for mark in "\n ")
            cut = line_end + 1 or (word_end if word_end > 0 else BLOCK_CHARACTERS)
            yield rest[:cut]
            rest = rest[cut:]
    if rest:
        yield rest


def split_lines(file: InputFile, texts: Iterable[str]) -> Iterator[str]:
    """The lines of a file whose text comes in pieces."""
    rest, count = "", 0
    for text in with_lf_endings(texts):
        lines = text.split("\n")
        lines[0] = rest + lines[0]
        if len(lines[0]) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"Line {count + 1} of {file} is longer than {MAX_LINE_CHARACTERS:,} "
                "characters. Break it into shorter lines."
            )
        rest = lines.pop()
        count += len(lines)
        for line in lines:
            yield line.removeprefix("\ufeff")  # files joined end to end keep their marks
    if rest:
        yield rest.removeprefix("\ufeff")


def with_lf_endings(texts: Iterable[str]) -> Iterator[str]:
    """Turn CRLF into LF. A lone CR is text, unless the file has no LF to end its lines with."""
    texts = iter(texts)
    head = ""
    for text in texts:
        head += text
        if "\n" in text or len(head) > _ENDING_SEARCH_CHARACTERS:
            break
    cr_ends_lines = "\r" in head and "\n" not in head
    held = ""
    for text in chain([head.removeprefix("\ufeff")], texts):
        text = _WINDOWS_ENDING.sub("\n", held + text) if "\r" in text or held else text
        cut = max(len(text.rstrip("\r")), len(text) - 2)  # their LF may be in the next piece
        text, held = text[:cut], text[cut:]
        yield text.replace("\r", "\n") if cr_ends_lines else text
    yield "\n" * len(held) if cr_ends_lines else held
