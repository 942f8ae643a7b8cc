"""Bytes to text, in the encoding that a file marks, the user names or a detector guesses."""

import codecs
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from glassformer.errors import ConfigError, GlassformerWarning, InputError
from glassformer.text.streams import is_pipe, name_of, read_chunks

_BYTE_ORDER_MARKS = {  # UTF-32's mark begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def choose_encoding(path: Path, encoding: str | None = None) -> str:
    """The encoding in which `path` is read. A pipe is left unread."""
    if is_pipe(path):
        return encoding or "utf-8"
    head = next(read_chunks(path), b"")
    for mark, name in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return name
    if encoding:
        return encoding
    try:
        for _ in decode(read_chunks(path), "utf-8", path):
            pass
    except InputError:
        if b"\0" in head:
            raise
        return "cp1252"
    return "utf-8"


def read_text(path: Path | None, encoding: str | None = None) -> Iterator[str]:
    chosen = choose_encoding(path, encoding) if path else encoding or "utf-8"
    if not encoding and not chosen.startswith("utf"):
        warnings.warn(f"{path} was read as {chosen}. See --encoding.", GlassformerWarning, 2)
    yield from decode(read_chunks(path), chosen, path)


def decode(chunks: Iterable[bytes], encoding: str, path: Path | None) -> Iterator[str]:
    try:
        decoder = codecs.getincrementaldecoder(encoding)()
        for chunk in chain(chunks, [b""]):
            text = decoder.decode(chunk, final=not chunk)
            if "\0" in text:
                raise InputError(f"{name_of(path)} is not a text file.")
            yield text
    except LookupError as error:
        raise ConfigError(f"Unknown --encoding '{encoding}'.") from error
    except UnicodeError as error:
        raise InputError(f"{name_of(path)} is not {encoding}. Give --encoding.") from error
