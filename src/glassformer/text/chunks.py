"""Lines in groups: large enough to batch well, yet never kept waiting for lines to come."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextvars import copy_context
from pathlib import Path

from glassformer.text.lines import read_lines

_MAX_LINES, _MAX_CHARACTERS = 2000, 500_000
_TIMEOUT = 0.02  # seconds to wait for a pipe's next line before going on without it


def chunks_of_lines(path: Path | None, encoding: str | None) -> Iterator[list[str]]:
    """None is standard input."""
    lines = read_lines(path, encoding)
    chunk: list[str] = []
    characters = 0
    for line in lines if path and path.is_file() else _with_pauses(lines):
        if line is not None:
            chunk.append(line)
            characters += len(line)
        if chunk and (line is None or len(chunk) >= _MAX_LINES or characters > _MAX_CHARACTERS):
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _with_pauses(lines: Iterable[str]) -> Iterator[str | None]:
    """The lines, with None wherever the next one keeps us waiting."""
    arrived: queue.Queue[str | Exception] = queue.Queue(64)

    def read() -> None:
        try:
            for line in lines:
                arrived.put(line)
            arrived.put(StopIteration())
        except Exception as error:
            arrived.put(error)

    # In this context, so that its warnings count.
    threading.Thread(target=copy_context().run, args=[read], daemon=True).start()
    while True:
        try:
            item = arrived.get(timeout=_TIMEOUT)
        except queue.Empty:
            yield None
            item = arrived.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            yield None  # the lines before the fault are good
            raise item
        yield item
