"""Finding W_Q, W_K, W_V and W_O among someone's weights, however they are stored."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import torch
from torch import Tensor

from glassformer.checks.names import role_of

ROLES = ("w_q", "w_k", "w_v", "w_o")

# How the rows of a fused matrix may be nested: p is the projection, h the head, d its column.
_NESTINGS = ("phd", "hpd", "dph", "hdp")


@dataclass(frozen=True)
class Projection:
    name: str
    weight: Tensor  # (outputs, inputs)
    bias: Tensor

    @property
    def role(self) -> str | None:
        words = [word for word in self.name.split(".") if not word.isdigit()]
        return role_of(words[-1], ROLES) if words else None


@dataclass(frozen=True)
class Projections:
    q: Projection
    k: Projection
    v: Projection
    o: Projection | None
    heads: int

    def __str__(self) -> str:
        named = zip("QKVO", (self.q, self.k, self.v, self.o), strict=True)
        found = ", ".join(f"W_{letter} in {one.name}" for letter, one in named if one)
        return f"It has {self.heads} head{'s' if self.heads > 1 else ''}, with {found}."


def with_biases(arrays: Mapping[str, Tensor]) -> dict[str, str | None]:
    """The name of each matrix, and that of its bias."""
    by_lower_case = {name.lower(): name for name in arrays}
    pairs = {}
    for name in (name for name, array in arrays.items() if array.ndim > 1):
        guess = re.sub(r"weight$", "bias", name.lower())
        guess = re.sub(r"(^|\.)w(?=[^.]*$)", r"\1b", guess) if guess == name.lower() else guess
        pairs[name] = by_lower_case.get(guess) if guess != name.lower() else None
    return {name: bias for name, bias in pairs.items() if name not in pairs.values()}


def arrangements(
    arrays: Mapping[str, Tensor], linear: Collection[str], d_model: int, heads: int | None
) -> list[Projections]:
    """Every way to read the weights, the likeliest first. Those in `linear` are stored as Wᵀ."""
    found: list[Projections] = []
    all_linear = all(name in linear for name in with_biases(arrays))
    for stored_as_written in (True,) if all_linear else (True, False):
        matrices = [
            _projection(arrays, name, bias, d_model, stored_as_written and name not in linear)
            for name, bias in with_biases(arrays).items()
        ]
        matrices, listed = _heads_joined(matrices, d_model)
        counts = [listed or heads] if listed or heads else range(1, 17)
        found += [one for count in counts if count for one in _readings(matrices, d_model, count)]
    return found


def _projection(
    arrays: Mapping[str, Tensor], name: str, bias: str | None, d_model: int, as_written: bool
) -> Projection:
    weight = arrays[name].float().cpu()
    if weight.ndim > 2 and weight.size(1) == d_model:  # (H, D, K), or a convolution of width 1
        weight = weight.flatten(2).mT.flatten(0, 1)
    elif weight.ndim > 2:  # (H, K, D)
        weight = weight.flatten(0, -2).T
    elif as_written:
        weight = weight.T
    shift = torch.zeros(len(weight)) if bias is None else arrays[bias].float().cpu().flatten()
    return Projection(re.sub(r"[._]weight$", "", name), weight, shift)


def _heads_joined(
    matrices: Sequence[Projection], d_model: int
) -> tuple[list[Projection], int | None]:
    """A list with a module for each head, as one wide matrix; and the length of that list."""
    groups: dict[str, list[Projection]] = {}
    for one in matrices:
        is_narrow = len(one.weight) < d_model == one.weight.size(1)
        name = re.sub(r"\.\d+(?=\.|$)", "", one.name) if is_narrow else one.name
        groups.setdefault(name, []).append(one)
    joined = [
        Projection(name, torch.cat([p.weight for p in group]), torch.cat([p.bias for p in group]))
        for name, group in groups.items()
    ]
    longest = max(map(len, groups.values()), default=1)
    return joined, longest if longest > 1 else None


def _readings(matrices: Sequence[Projection], d_model: int, heads: int) -> Iterator[Projections]:
    named: list[Projection | None] = [one for one in matrices if one.role == "w_o"]
    for o in named or [*(one for one in reversed(matrices) if one.role is None), None]:
        rest = [_repeated_per_head(one, d_model, heads) for one in matrices if one is not o]
        for q, k, v in _triples(rest, heads):
            width = len(q.weight)
            fits = all(
                one.weight.shape == (width, d_model) and len(one.bias) == width for one in (q, k, v)
            )
            if fits and width % heads == 0 and (o is None or _takes(o, width)):
                yield Projections(q, k, v, o, heads)


def _takes(o: Projection, width: int) -> bool:
    return o.weight.size(1) == width and len(o.bias) == len(o.weight)


def _repeated_per_head(one: Projection, d_model: int, heads: int) -> Projection:
    """Some split into heads first, and then pass every head through the same small matrix."""
    if one.weight.size(1) * heads != d_model:
        return one
    return replace(one, weight=torch.block_diag(*[one.weight] * heads), bias=one.bias.repeat(heads))


def _triples(matrices: Sequence[Projection], heads: int) -> Iterator[Sequence[Projection]]:
    by_role = {one.role: one for one in matrices}
    if len(matrices) == 3:
        if by_role.keys() == set(ROLES[:3]):
            yield [by_role[role] for role in ROLES[:3]]
        else:
            yield from permutations(matrices)
    elif len(matrices) in (1, 2):
        *alone, fused = sorted(matrices, key=lambda one: len(one.weight))
        count = 3 - len(alone)
        if len(fused.weight) % (count * heads) or len(fused.bias) != len(fused.weight):
            return
        for order in permutations(range(count)):
            for nesting in _NESTINGS:
                sizes = {"p": count, "h": heads, "d": len(fused.weight) // count // heads}
                rows = torch.arange(len(fused.weight)).view([sizes[axis] for axis in nesting])
                rows = rows.permute([nesting.index(axis) for axis in "phd"]).flatten(1)
                parts = [(fused.weight[rows[n]], fused.bias[rows[n]]) for n in order]
                yield [*alone, *(Projection(fused.name, *part) for part in parts)]
