"""A whole document, from its file to the bytes of its translation."""

import codecs
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import AnyStr

from glassformer.documents.names import format_of
from glassformer.documents.passages import MARK, Passage, Passages, Translated
from glassformer.errors import ConfigError, InputError, warn
from glassformer.text.charset import declared_encoding, read_text
from glassformer.text.rewrite import EditableText
from glassformer.text.streams import CHUNK_BYTES, InputFile

MAX_TEXT_BYTES = 20 << 20
MAX_DOCX_BYTES = 200 << 20  # mostly pictures

Translate = Callable[[list[Passage]], list[Translated]]

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def translate_document(
    file: Path | None, format: str, encoding: str | None, translate: Translate
) -> bytes:
    """The translated file, in UTF-8 if it is a text. A `file` of None is standard input."""
    module = _module(format)
    if format == "docx":
        archive = _WholeFile(file, MAX_DOCX_BYTES)
        return _rewrite(module, archive.content, str(archive), translate)
    whole = _WholeFile(file, MAX_TEXT_BYTES)
    if not encoding and hasattr(module, "ENCODING_DECLARATION"):
        encoding = declared_encoding(whole, module.ENCODING_DECLARATION)
    text = "".join(read_text(whole, encoding))
    if whole.content.startswith(_BYTE_ORDER_MARKS):
        text = "\ufeff" + text.removeprefix("\ufeff")
    return _rewrite_text(module, text, str(whole), translate).encode()


def translate_text(text: str, format: str, translate: Translate) -> str:
    if format == "docx":
        raise ConfigError("A docx document is not a text. Translate it as a file.")
    if len(text) > MAX_TEXT_BYTES:
        raise _too_large("The text", MAX_TEXT_BYTES)
    return _rewrite_text(_module(format), text, "the text", translate)


def _module(format: str) -> ModuleType:
    if format_of(None, format) == "lines":
        raise ConfigError("The format 'lines' is not that of a document. Name another.")
    return import_module(f"glassformer.documents.formats.{format}")


def _rewrite_text(module: ModuleType, text: str, name: str, translate: Translate) -> str:
    """A format sees LF endings and no byte-order mark; the result has the source's again."""
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(mark)
    ending = "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"
    text = re.sub(r"\r" if ending == "\r" else r"\r\r?\n", "\n", text)
    return mark + _rewrite(module, text, name, translate).replace("\n", ending)


def _rewrite(module: ModuleType, content: AnyStr, name: str, translate: Translate) -> AnyStr:
    # Two passes let a format ask for one paragraph at a time, while the translator gets them all.
    rewrite: Callable[[AnyStr, Passages], AnyStr] = module.rewrite
    first = Passages(name)
    try:
        rewrite(content, first)
    except RecursionError as error:
        raise InputError(f"Cannot read {name}: it is nested too deeply. Flatten it.") from error
    translations = translate(first.found)
    second = Passages(name, translations)
    result = rewrite(content, second)
    places: dict[int, str] = {}
    if second.flags and isinstance(content, str):
        # Lines are joined and added on the way out. One more pass shows where each flag ends up.
        marked = EditableText(rewrite(content, Passages(name, translations, marking=True)))
        for mark in MARK.finditer(marked.text):
            places[int(mark[1])] = f"Line {marked.line_at(mark.start())} of the output"
    for index, flag in enumerate(second.flags):
        warn(f"{places.get(index, flag.place)}: {flag.message}.")
    return result


def _too_large(name: str, limit: int) -> InputError:
    return InputError(f"{name} is larger than {limit >> 20} MB. Split it into smaller documents.")


class _WholeFile(InputFile):
    """A file or a pipe, read into memory."""

    def __init__(self, path: Path | None, limit: int) -> None:
        super().__init__(path)
        content = bytearray()
        for chunk in InputFile(path).chunks():
            content += chunk
            if len(content) > limit:
                raise _too_large(str(self), limit)
        self.content = bytes(content)

    @property
    def is_pipe(self) -> bool:
        return False

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, len(self.content), CHUNK_BYTES):
            yield self.content[start : start + CHUNK_BYTES]
