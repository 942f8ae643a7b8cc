"""The ways in which people write a mask down."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

KEEPS, HIDES, ADDED = "true means keep", "true means hide", "added to the scores"


def additive(seen: Tensor) -> Tensor:
    return torch.zeros(seen.shape).masked_fill(~seen, -torch.inf)


# From "true where a key is visible" to their form
ENCODINGS: dict[str, Callable[[Tensor], Tensor]] = {
    KEEPS: lambda seen: seen,
    HIDES: lambda seen: ~seen,
    ADDED: additive,
    "1 means keep": lambda seen: seen.float(),
    "1 means hide": lambda seen: (~seen).float(),
}

PAIRS = (("query", "key"), ("batch", "1", "query", "key"), ("batch", "query", "key"))
KEYS = (("batch", "1", "1", "key"), ("batch", "1", "key"), ("batch", "key"))


@dataclass(frozen=True)
class MaskForm:
    axes: tuple[str, ...]
    encoding: str

    def reduced(self, seen: Tensor) -> Tensor:
        """As much of `seen`, which is (B, T, S), as these axes can say."""
        seen = seen if "batch" in self.axes else seen[:1]
        return seen if "query" in self.axes else seen[:, -1:]

    def written(self, seen: Tensor) -> Tensor:
        sizes = dict(zip(("batch", "query", "key"), seen.shape, strict=True))
        shaped = self.reduced(seen).reshape([sizes.get(axis, 1) for axis in self.axes])
        return ENCODINGS[self.encoding](shaped).contiguous()

    def __str__(self) -> str:
        return f"({', '.join(self.axes)}), {self.encoding}"


def forms(*shapes: tuple[str, ...]) -> list[MaskForm]:
    return [MaskForm(axes, encoding) for axes in shapes for encoding in ENCODINGS]


def causal_mask(tokens: int) -> Tensor:
    """(1, T, T), true where a causal mask lets a query see a key."""
    return torch.ones(1, tokens, tokens, dtype=torch.bool).tril()


def with_minus_infinity(scores: Tensor) -> Tensor:
    """A large negative number, such as -1e9, stands for −∞."""
    return scores.masked_fill(scores <= -1e3, -torch.inf)
