"""Documents that a client sends, and the translated files that wait to be fetched."""

import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from glassformer.api.directions import Result
from glassformer.api.documents import Upload
from glassformer.errors import collecting
from glassformer.server import limits
from glassformer.server.refusals import RefusalError
from glassformer.server.threads import in_thread

T = TypeVar("T")


async def translate_uploads(
    translate: Callable[[list[str]], Awaitable[list[Result]]], uploads: Sequence[Upload[T]]
) -> list[tuple[T, list[str]]]:
    """With their warnings. No thread waits for the model, so a client that leaves frees it all."""
    texts = [text for upload in uploads for text in await in_thread(upload.texts)]
    results, done = iter(await translate(texts)), []
    for upload in uploads:
        with collecting() as warnings:
            done.append((await in_thread(upload.translated, results), warnings))
    return done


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
