"""What questions about many inputs share: saying which input a message is about, and progress."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

from glassformer.errors import GlassformerWarning, InputError, warn

_WARNINGS_SHOWN = 3

_Item = TypeVar("_Item")


class Track(Protocol):
    """Passes the items on, and may show how many have gone by."""

    def __call__(self, items: Iterable[_Item], total: int, doing: str) -> Iterable[_Item]: ...


def quietly(items: Iterable[_Item], total: int, doing: str) -> Iterable[_Item]:
    return items


class Messages:
    """Within it, the first few warnings are given with their places, and the rest are counted."""

    def __init__(self) -> None:
        self._count = 0

    def __enter__(self) -> "Messages":
        return self

    def __exit__(self, *_: object) -> None:
        if self._count > _WARNINGS_SHOWN:
            warn(f"Of {self._count:,} warnings, only the first {_WARNINGS_SHOWN} are shown.", False)

    @contextmanager
    def about(self, place: str) -> Iterator[None]:
        """`place`, such as "Line 12", leads the block's warnings and its error."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", GlassformerWarning)
            try:
                yield
            except InputError as error:
                raise InputError(f"{place}: {error}") from error
        for one in caught:
            self._count += 1
            if self._count <= _WARNINGS_SHOWN:
                warn(f"{place}: {one.message}", False)
