"""The values that other people's code is given: small ones by role, and the user's own by name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from glassformer.checks.names import role_of

COMMON = {"dropout": 0.1, "bias": True, "eps": 1e-5, "device": "cpu", "start": 1, "end": 2}
COMMON |= {"switch": False}
MODEL = {
    "vocabulary": 29,
    "layers": 2,
    "d_model": 32,
    "heads": 4,
    "d_k": 8,
    "d_ff": 48,
    "expansion": 2,
    "max_length": 16,
    "pad": 0,
}

_overrides = ContextVar[Mapping[str, Any]]("settings")


def default_size(name: str, sizes: Mapping[str, Any]) -> Any:
    values = {**sizes, **COMMON}
    return values.get(role_of(name, values) or "")


def overrides() -> Mapping[str, Any]:
    return _overrides.get({})


class TrackedSettings(dict[str, Any]):
    """Notes which were read, so that a misspelt one is not dropped in silence."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.unread = set(values)

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)


@contextmanager
def using_settings(settings: TrackedSettings) -> Iterator[None]:
    token = _overrides.set(settings)
    try:
        yield
    finally:
        _overrides.reset(token)
