"""Bytes to text, in the encoding that the user names or chardet finds."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from glassformer.errors import ConfigError, InputError, warn
from glassformer.text.streams import InputFile

# Unicode, and what spreadsheets write. Rarer ones would win by chance on a short file.
_CANDIDATES = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{number}" for number in [*range(1250, 1259), 874, 932, 949, 950]),
    *("gb18030", "mac-roman"),
]
_SAMPLE_CHUNKS = 32  # more than chardet looks at, so that it knows its sample is cut


class Encoding(NamedTuple):
    name: str
    guessed: bool = False

    def __str__(self) -> str:
        return f"{self.name} (a guess)" if self.guessed else self.name

    def warn_if_guessed(self, file: InputFile) -> None:
        if self.guessed:
            warn(
                f"Reading {file} as {self.name}, which is a guess, as it is not valid UTF-8. "
                "Save it as UTF-8, or name its encoding with --encoding."
            )


def find_encoding(file: InputFile, named: str | None) -> Encoding:
    """For a file that can be read again."""
    from_first_accent = dropwhile(_is_ascii, file.chunks())
    return _detect(file, b"".join(islice(from_first_accent, _SAMPLE_CHUNKS)), _codec_name(named))


def declared_encoding(file: InputFile, declaration: re.Pattern[str]) -> str | None:
    """The code page that a file names near its start, in the group `name` of `declaration`."""
    declared = declaration.search(file.head().decode("latin-1"))
    try:
        name = _codec_name(declared["name"] if declared else None)
    except ConfigError:  # such as the word CHARSET in a PO template
        return None
    # Unicode needs no label, and files are often saved again with a stale one.
    if name is None or name.startswith(("utf", "ascii")):
        return None
    return "cp1252" if name == "iso8859-1" else name  # as Windows writes it and browsers read it


def declare_utf8(text: str, declaration: re.Pattern[str], spelling: str = "UTF-8") -> str:
    def updated(match: re.Match[str]) -> str:
        name = match["name"]
        return match[0] if name.lower() == "utf-8" else match[0].removesuffix(name) + spelling

    return declaration.sub(updated, text)


def decode(file: InputFile, encoding: Encoding) -> Iterator[str]:
    return _decode(file, file.chunks(), encoding.name)


def read_text(file: InputFile, named: str | None) -> Iterator[str]:
    """Yield the text in pieces as it arrives, with a warning if its encoding is a guess."""
    named, chunks, line = _codec_name(named), file.chunks(), 1
    for chunk in chunks:
        if named is None and _is_ascii(chunk):
            yield chunk.decode()
            line += chunk.count(b"\n")
            continue
        encoding = _detect(file, chunk, named) if file.is_pipe else find_encoding(file, named)
        encoding.warn_if_guessed(file)
        yield from _decode(file, chain([chunk], chunks), encoding.name, line)


def _codec_name(name: str | None) -> str | None:
    if name is None:
        return None
    try:
        "a".encode(name)  # unlike a look-up, this refuses codecs such as base64
    except (LookupError, ValueError) as error:
        raise ConfigError(
            f"Unknown --encoding '{name}'. Give a name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from error
    return codecs.lookup(name).name


def _is_ascii(chunk: bytes) -> bool:
    """Such a chunk reads the same in every candidate, and so tells chardet nothing."""
    return chunk.isascii() and b"\0" not in chunk


def _detect(file: InputFile, sample: bytes, named: str | None) -> Encoding:
    """Unicode shows itself, so one name can serve all the files of a command."""
    if _is_ascii(sample):
        return Encoding(named if named and not named.startswith(("utf-16", "utf-32")) else "utf-8")
    import chardet

    result = chardet.detect(sample, compat_names=False, include_encodings=_CANDIDATES)
    found = (result["encoding"] or "").removesuffix("-sig")
    if found.startswith("utf"):
        return Encoding(found)
    if named:
        return Encoding(named)
    # One damaged byte rules UTF-8 out for chardet, and a code page would garble every accent.
    words = [word for word in sample.split() if not word.isascii()]
    if 4 * sum(word.decode(errors="ignore").encode() == word for word in words) > len(words):
        return Encoding("utf-8")
    if not found:
        raise InputError(
            f"{file} is not a text file: it looks like {result['mime_type']}. "
            "Save it as plain text, or give --encoding."
        )
    return Encoding(found, guessed=True)


def _decode(
    file: InputFile, chunks: Iterable[bytes], encoding: str, line: int = 1
) -> Iterator[str]:
    try:
        for text in codecs.iterdecode(chunks, encoding):
            before, nul, _ = text.partition("\0")
            line += before.count("\n")
            if nul:
                raise InputError(
                    f"{file} is not a text file: line {line} holds a NUL byte. Save it as plain "
                    "text, or give --encoding utf-16 if that is what it is."
                )
            yield text
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise InputError(
            f"Line {line} of {file} is not valid {encoding}. If the whole file has another "
            "encoding, name it with --encoding; if not, mend that line."
        ) from error
