"""Documents that a client sends to have translated."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from glassformer.api.directions import Result
from glassformer.api.documents import Upload
from glassformer.errors import collecting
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
