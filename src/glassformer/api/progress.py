"""How far a long job has come, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_SECONDS_BETWEEN_LINES = 15

_Item = TypeVar("_Item")


def with_progress(items: Iterable[_Item], total: int, doing: str) -> Iterator[_Item]:
    """A bar in a terminal. A log or a notebook gets a line now and then."""
    console = Console(stderr=True)
    if console.is_terminal and not console.is_jupyter:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total, description=doing)
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            print(f"{doing}: {done:,} of {total:,}", file=sys.stderr, flush=True)
            last = time.monotonic()
