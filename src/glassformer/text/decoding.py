"""Bytes to text, in the encoding that a file marks, the user names or a detector guesses."""

import codecs
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from glassformer.errors import ConfigError, GlassformerWarning, InputError
from glassformer.text.streams import CHUNK_BYTES, InputFile

_BYTE_ORDER_MARKS = {  # UTF-32's mark begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an office document. Unpack it, or save it as plain text",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or plain text",
    b"%PDF-": "a PDF. Save it as plain text",
    b"PAR1\x15": "a Parquet file. Save it as JSON Lines or CSV",
    b"BZh91AY": "a bzip2 archive. Unpack it first",
    b"\xfd7zXZ": "an xz archive. Unpack it first",
    b"\x28\xb5\x2f\xfd": "a zstd archive. Unpack it first",
}
_WESTERN = "cp1252"
_CODE_PAGES = [
    *(_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("cp874", "cp932", "cp949", "cp950", "gb18030"),
]
_GUESS = "a guess: if letters look wrong, give --encoding"
_LOOKS_LIKE_UTF8 = "but it looks like UTF-8: if letters look wrong, leave out --encoding"


class Encoding(NamedTuple):
    name: str
    doubt: str = ""

    @property
    def guessed(self) -> bool:
        return self.doubt == _GUESS

    def __str__(self) -> str:
        return f"{self.name} ({self.doubt})" if self.doubt else self.name


def find_encoding(file: InputFile, named: str | None) -> Encoding:
    """A byte-order mark, else the user's word, else UTF-8 if it fits, else a guess."""
    evident = _evident_encoding(file, file.head(), checked_encoding(named))
    if evident is None:
        fits = _is_utf8(file.chunks())
        return Encoding("utf-8") if fits else _guess_code_page(file, file.chunks())
    sample = [] if evident.startswith("utf") else _non_ascii_lines(file.chunks())
    return Encoding(evident, _LOOKS_LIKE_UTF8 if sample and _is_utf8(sample) else "")


def read_text(file: InputFile, named: str | None) -> Iterator[str]:
    """Yield the text in pieces as it arrives, with a warning if its encoding is in doubt."""
    if file.is_pipe:
        yield from _read_pipe(file, checked_encoding(named))
    else:
        yield from decode(file, _announced(file, find_encoding(file, named)))


def decode(file: InputFile, encoding: str) -> Iterator[str]:
    return _decode(file, file.chunks(), encoding)


def checked_encoding(name: str | None) -> str | None:
    if name is None:
        return None
    try:
        "a".encode(name)  # unlike a look-up, this refuses codecs such as base64
    except (LookupError, ValueError) as error:
        raise ConfigError(
            f"Unknown --encoding '{name}'. Give a name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from error
    return codecs.lookup(name).name


def _evident_encoding(file: InputFile, head: bytes, named: str | None) -> str | None:
    for mark, name in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return name
    for mark, advice in _OTHER_FORMATS.items():
        if head.startswith(mark):
            raise InputError(f"{file} is not a text file but {advice}.")
    if named and named not in ("utf-16", "utf-32"):
        return named
    if b"\0" in head:
        import chardet

        wide = (chardet.detect(head)["encoding"] or "").lower()
        if wide.startswith(named or ("utf-16", "utf-32")):
            return wide
    if named:
        return f"{named}-le"  # Windows' byte order
    if b"\0" in head:
        raise _not_text(file, head.partition(b"\0")[0].count(b"\n") + 1)
    return None


def _not_text(file: InputFile, line: int) -> InputError:
    return InputError(
        f"{file} is not a text file: line {line} holds a NUL byte. Save it as plain text, "
        "or give --encoding utf-16 if that is what it is."
    )


def _is_utf8(chunks: Iterable[bytes], final: bool = True) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for chunk in chunks:
            decoder.decode(chunk)
        decoder.decode(b"", final)
    except UnicodeDecodeError:
        return False
    return True


def _guess_code_page(file: InputFile, chunks: Iterable[bytes]) -> Encoding:
    import chardet

    sample = _non_ascii_lines(chunks)
    # UTF-8 with a few bad bytes stays UTF-8, to be refused there: a code page would garble it all.
    if 4 * sum(_is_utf8([line]) for line in sample) > len(sample):
        return Encoding("utf-8")
    text = b"\n".join(sample).replace(b"\x1b", b"")  # colour codes do not make it binary
    guesses = chardet.detect_all(text, ignore_threshold=True, include_encodings=_CODE_PAGES)
    scores = {checked_encoding(guess["encoding"]): guess["confidence"] for guess in guesses}
    # A few accents fit several code pages equally well, and the Western one is the most used.
    best = max(scores, key=lambda name: (round(scores[name], 4), name == _WESTERN))
    if best is None:
        raise InputError(f"{file} is not a text file. Save it as plain text, or give --encoding.")
    return Encoding(best, _GUESS)


def _non_ascii_lines(chunks: Iterable[bytes]) -> list[bytes]:
    """The first of the lines that tell one encoding from another."""
    lines: list[bytes] = []
    rest = b""
    for chunk in chain(chunks, [b"\n"]):
        *whole, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        if len(rest) > CHUNK_BYTES:  # a huge line is taken in parts, cut between words
            part, _, rest = rest.rpartition(b" ") if b" " in rest else (rest, b"", b"")
            whole.append(part)
        lines += (line for line in whole if not line.isascii())
        if sum(map(len, lines)) > CHUNK_BYTES:
            break
    return lines


def _announced(file: InputFile, encoding: Encoding) -> str:
    if encoding.doubt:
        warnings.warn(f"Reading {file} as {encoding}.", GlassformerWarning, stacklevel=2)
    return encoding.name


def _read_pipe(file: InputFile, named: str | None) -> Iterator[str]:
    """A pipe cannot be looked through, so its first bytes beyond ASCII decide."""
    chunks = file.chunks()
    head = b""
    for chunk in chunks:
        head += chunk
        if not any(mark.startswith(head) for mark in _BYTE_ORDER_MARKS):
            break
    chunks = chain([head] if head else [], chunks)
    if evident := _evident_encoding(file, head, named):
        yield from _decode(file, chunks, evident)
        return
    line = 1
    for chunk in chunks:
        if not chunk.isascii():
            fits = _is_utf8([chunk], final=False)
            encoding = "utf-8" if fits else _announced(file, _guess_code_page(file, [chunk]))
            yield from _decode(file, chain([chunk], chunks), encoding, line)
            return
        yield from _decode(file, [chunk], "utf-8", line)
        line += chunk.count(b"\n")


def _decode(
    file: InputFile, chunks: Iterable[bytes], encoding: str, line: int = 1
) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chain(chunks, [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(encoding, "replace").count("\n")
            raise InputError(
                f"Line {line} of {file} is not valid {encoding}. If the whole file has another "
                "encoding, name it with --encoding; if not, mend that line."
            ) from error
        before, nul, _ = text.partition("\0")
        line += before.count("\n")
        if nul:
            raise _not_text(file, line)
        yield text
