"""Documents that a client sends, and the translated files that wait to be fetched."""

import secrets
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from glassformer.documents import (
    Passage,
    Translated,
    format_of,
    translate_document,
    translate_text,
)
from glassformer.documents.names import EXTENSIONS
from glassformer.documents.translating import Translate
from glassformer.errors import InputError, collecting, warn
from glassformer.server import limits
from glassformer.server.refusals import RefusalError
from glassformer.server.threads import in_thread
from glassformer.text.lines import read_lines
from glassformer.translation.translator import Result

T = TypeVar("T")
Translating = Callable[[list[str]], Awaitable[list[Result]]]

SUFFIXES = [".txt", *(suffix for suffixes in EXTENSIONS.values() for suffix in suffixes)]


class _Unfinished(Exception):
    """Carries a document's passages out of its first pass."""


async def _translated(
    translate: Translating, rewrites: Sequence[Callable[[Translate], T]]
) -> list[tuple[T, list[str]]]:
    """With their warnings. No thread waits for the model, so a client that leaves frees it all."""

    def stop(passages: list[Passage]) -> list[Translated]:
        raise _Unfinished(passages)

    texts: list[list[str]] = [[] for _ in rewrites]
    for own, rewrite in zip(texts, rewrites, strict=True):
        try:
            await in_thread(rewrite, stop)
        except _Unfinished as first_pass:
            own += [one.text for one in first_pass.args[0]]
    results = iter(await translate([text for own in texts for text in own]))

    def given(passages: list[Passage]) -> list[Translated]:
        return [next(results).for_document for _ in passages]

    done = []
    for rewrite in rewrites:
        with collecting() as warnings:
            done.append((await in_thread(rewrite, given), warnings))
    return done


async def translate_html(translate: Translating, pages: list[str]) -> list[tuple[str, list[str]]]:
    return await _translated(translate, [partial(translate_text, one, "html") for one in pages])


async def translate_file(
    translate: Translating, name: str, content: bytes
) -> tuple[bytes, list[str]]:
    suffix = Path(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise RefusalError(400, f"The file's name must end in one of {', '.join(SUFFIXES)}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"file{suffix}")  # of the client's name, only a known ending is used
        path.write_bytes(content)

        def rewrite(given: Translate) -> bytes:
            if suffix != ".txt":
                return translate_document(path, format_of(path, None), None, given)
            lines = [Passage(x, f"Line {n}") for n, x in enumerate(read_lines(path), 1)]
            done = given(lines)
            for line, translated in zip(lines, done, strict=True):
                for warning in translated.warnings:
                    warn(f"{line.place}: {warning}.")
            return "".join(f"{one.text}\n" for one in done).encode()

        try:
            ((done, warnings),) = await _translated(translate, [rewrite])
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from error
        return done, [one.replace(str(path), name) for one in warnings]


class Download(NamedTuple):
    name: str
    content: bytes
    expires: float


class Downloads:
    """In memory, under names that cannot be guessed. The oldest make room for the new."""

    def __init__(self) -> None:
        self._kept: dict[str, Download] = {}

    def add(self, name: str, content: bytes) -> str:
        token, now = secrets.token_urlsafe(24), time.monotonic()
        self._kept[token], size = Download(name, content, now + limits.FILE_SECONDS), 0
        for key, one in reversed(list(self._kept.items())):
            size += len(one.content) + len(one.name) + 1000
            if key != token and (size > limits.BYTES_IN_FLIGHT or one.expires < now):
                del self._kept[key]
        return token

    def get(self, token: str) -> Download:
        found = self._kept.get(token)
        if found is None or found.expires < time.monotonic():
            raise RefusalError(404, "There is no such file, or it has expired. Translate it again.")
        return found
