"""Documents: the format of a command's input, and those that a client sends. It needs no torch."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from glassformer.documents import Passage, Translated, format_of, translate_document, translate_text
from glassformer.documents.names import EXTENSIONS
from glassformer.documents.translating import Translate
from glassformer.errors import ConfigError, InputError, collecting, warn
from glassformer.text.lines import read_lines

if TYPE_CHECKING:
    from glassformer.translation.translator import Result

T = TypeVar("T")

SUFFIXES = [".txt", *(suffix for suffixes in EXTENSIONS.values() for suffix in suffixes)]


def input_format(path: Path | None, name: str | None, by_line: bool) -> str:
    """The one that is named, or else that of the file's extension."""
    found = format_of(None if by_line else path, name)
    if found != "lines" and by_line:
        raise ConfigError(f"--json and --n-best are for lines, not for --format {found}.")
    return found


class _Unfinished(Exception):
    """Carries a document's passages out of its first pass."""


class Upload(Generic[T]):
    """It is read twice, so that nothing waits while its texts are with the model."""

    def __init__(self, rewrite: Callable[[Translate], T]) -> None:
        self._rewrite = rewrite

    def texts(self) -> list[str]:
        return [one.text for one in self.passages()]

    def passages(self) -> list[Passage]:
        def stop(passages: list[Passage]) -> list[Translated]:
            raise _Unfinished(passages)

        try:
            self._rewrite(stop)
        except _Unfinished as first_pass:
            return list(first_pass.args[0])
        return []

    def translated(self, results: "Iterator[Result]") -> T:
        """It takes one result for each of its texts."""
        return self._rewrite(lambda passages: [next(results).for_document for _ in passages])


def html_upload(page: str) -> Upload[str]:
    return Upload(lambda translate: translate_text(page, "html", translate))


def file_upload(name: str, content: bytes, is_wrapped: bool = False) -> Upload[bytes]:
    """A .txt file is read as lines or, if it `is_wrapped`, as paragraphs."""
    suffix = Path(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"The file's name must end in one of {', '.join(SUFFIXES)}.")

    def rewrite(translate: Translate) -> bytes:
        with tempfile.TemporaryDirectory() as folder, collecting() as warnings:
            path = Path(folder, f"file{suffix}")  # of the client's name, only a known ending
            path.write_bytes(content)
            try:
                done = _translate_file(path, translate, is_wrapped)
            except InputError as error:
                raise InputError(str(error).replace(str(path), name)) from error
        for warning in warnings:
            warn(warning.replace(str(path), name))
        return done

    return Upload(rewrite)


def _translate_file(path: Path, translate: Translate, is_wrapped: bool) -> bytes:
    if is_wrapped:
        return translate_document(path, "paragraphs", None, translate)
    if path.suffix != ".txt":
        return translate_document(path, format_of(path, None), None, translate)
    lines = [Passage(x, f"Line {n}") for n, x in enumerate(read_lines(path), 1)]
    done = translate(lines)
    for line, translated in zip(lines, done, strict=True):
        for warning in translated.warnings:
            warn(f"{line.place}: {warning}.")
    return "".join(f"{one.text}\n" for one in done).encode()
