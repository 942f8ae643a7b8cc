"""One JSON file of a Hugging Face folder, read key by key."""

import json
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar, get_args

import msgspec

from glassformer.errors import ModelError

Value = TypeVar("Value")


def damaged(path: Path, cause: object) -> ModelError:
    reason = str(cause).strip().partition("\n")[0].rstrip(".")[:200] or type(cause).__name__
    return ModelError(
        f"{path} is damaged ({reason}). Restore it from a copy, or delete it and download it again."
    )


class JsonFile:
    """An absent key takes the default, and so does every key of an absent file.

    Null is None where the type that is asked for allows it, and otherwise the default.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            stored = json.loads(path.read_bytes()) if path.exists() else {}
        except (OSError, ValueError, RecursionError) as error:
            raise damaged(path, error) from error
        if not isinstance(stored, dict):
            raise damaged(path, "it holds no JSON object")
        self._hold(stored)

    @classmethod
    def holding(cls, stored: dict[str, Any], path: Path) -> Self:
        """As if the file said so. It is not read."""
        file = cls.__new__(cls)
        file.path = path
        file._hold(stored)
        return file

    def _hold(self, stored: dict[str, Any], within: str = "") -> None:
        self._within = within
        self.values: dict[str, Any] = {k: v for k, v in stored.items() if v is not None}
        self.nulls = stored.keys() - self.values.keys()

    def section(self, key: str) -> Self:
        """The object under a key, to be read in the same way."""
        section = copy(self)
        section._hold(self.typed(key, dict[str, Any], {}), f"{self._within}{key}.")
        return section

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """As if the file said so."""
        changed = copy(self)
        changed.values = {**self.values, **values}
        return changed

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        return self.with_values({**defaults, **self.values})

    def get(self, key: str, default: Value) -> Value:
        """The value, which must be of the default's type."""
        value: Value = self.typed(key, type(default), default)
        return value

    def typed(self, key: str, kind: Any, default: Any = None) -> Any:
        if key in self.nulls and type(None) in get_args(kind):
            return None
        try:
            return msgspec.convert(self.values[key], kind) if key in self.values else default
        except msgspec.ValidationError as error:
            self.refuse(key, str(error))

    def choice(self, key: str, default: str, meanings: Mapping[str, Value]) -> Value:
        if (value := self.get(key, default)) not in meanings:
            self.refuse(key, f"It knows {', '.join(meanings)}")
        return meanings[value]

    def require(self, **only: object) -> None:
        """Refuse the values that would need a mechanism that the model lacks."""
        for key, value in only.items():
            if self.values.get(key, value) != value:
                self.refuse(key, f"It runs only models with {json.dumps(value)} there")

    def refuse(self, key: str, reason: str) -> NoReturn:
        value = json.dumps(self.values.get(key), ensure_ascii=False)[:80]
        raise ModelError(
            f"{self.path} sets {self._within}{key} to {value}, which glassformer does not support. "
            f"{reason}."
        )
