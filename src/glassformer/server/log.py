"""The server's log says where something failed, and never quotes what a client sent."""

import asyncio
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from glassformer.errors import GlassformerWarning


class _Discreet(logging.Handler):
    """The message of an exception, a warning or a library's record can hold a user's words."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, asyncio.CancelledError):  # by a second Ctrl-C
            return
        # Only uvicorn's own wording is known to be fixed, apart from a traceback as text.
        is_fixed = record.name == "uvicorn.error" and not record.args
        said = str(record.msg).partition("\n")[0] if is_fixed else ""
        said = said or f"{record.name}, at {record.pathname}:{record.lineno}"
        sys.stderr.write(f"{record.levelname.title()}: {said}\n{_places(error)}")


@contextmanager
def discreetly() -> Iterator[None]:
    handler, root = _Discreet(logging.WARNING), logging.getLogger()
    root.addHandler(handler)
    try:
        # Our own warnings go to the client that caused them.
        with warnings.catch_warnings(action="ignore", category=GlassformerWarning):
            warnings.showwarning = _show_warning
            yield
    finally:
        root.removeHandler(handler)


def _show_warning(
    message: object, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    sys.stderr.write(f"Warning: {category.__name__}, at {filename}:{lineno}\n")


def _places(error: BaseException | None) -> str:
    """A traceback, with the kind of each exception in place of its message."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        grouped = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = grouped or error.__cause__ or error.__context__
    return "".join(
        "".join(traceback.format_tb(one.__traceback__)) + f"{type(one).__name__}\n"
        for one in reversed(chain)
    )
