"""The model's rules about places, as the numbers that the kernels read.

Each comes from running the model's own code, far along a text too, and is checked against it.
"""

import math
from dataclasses import fields, replace

import torch
from torch import Tensor

from glassformer import kernels
from glassformer.accelerate.swap import modules_of
from glassformer.core.attention import Attention
from glassformer.core.rotary import Rotary
from glassformer.core.stack import Stack
from glassformer.core.tap import NO_TAP
from glassformer.core.visibility import Visibility
from glassformer.kernels.replay import UNLIMITED, Instruction, Operation, Program, RowPositions

_UNDERSTOOD = {"queries", "keys", "causal", "window", "M"}


class CaptureError(Exception):
    """Why a pass cannot be replayed."""


def require(known: object, reason: str) -> None:
    if not known:
        raise CaptureError(reason)


def reach_of(visibility: Visibility, length: int) -> tuple[int, int]:
    """How many keys a query sees behind itself, and how many ahead."""
    for field in fields(visibility):
        in_use = getattr(visibility, field.name) is not field.default
        require(field.name in _UNDERSTOOD or not in_use, f"its attention has a rule, {field.name}")
    behind = UNLIMITED if visibility.window is None else visibility.window - 1
    ahead = 0 if visibility.causal else behind
    queries, keys = _far_apart(length), torch.arange(length)
    distance = keys - queries[:, None]
    M = torch.where((-behind <= distance) & (distance <= ahead), 0.0, -torch.inf)
    agrees = torch.equal(replace(visibility, queries=queries, keys=keys).M[0], M)
    require(agrees, "its attention hides keys by a rule that the kernels lack")
    return behind, ahead


def bias_by_distance(stack: Stack, length: int) -> Tensor | None:
    """(H, 2 · length − 1), for keys from far before a query to far after it."""
    if stack.position_bias is None:
        return None
    bias: Tensor = stack.position_bias(torch.tensor([length - 1]), torch.arange(2 * length - 1))
    return bias[0, :, 0].contiguous()


def rotary_kinds(stack: Stack) -> list[Rotary]:
    """One rotation of each kind in the stack. Each kind has its table."""
    rotaries = [one for one in modules_of(stack) if isinstance(one, Rotary)]
    return list({_kind(one): one for one in rotaries}.values())


def table_of(rotary: Rotary, kinds: list[Rotary]) -> int:
    return [_kind(one) for one in kinds].index(_kind(rotary))


def _kind(rotary: Rotary) -> tuple[float, ...]:
    return rotary.gain, *rotary.frequencies.tolist()


def rotary_table(kinds: list[Rotary], positions: Tensor) -> Tensor | None:
    """(positions, kinds, 2 · pairs): where each pair's point (1, 0) goes: cosines, then sines."""
    if not kinds:
        return None
    pairs = len(kinds[0].frequencies)
    unit = torch.zeros(1, 1, len(positions), 2 * pairs, dtype=torch.float32)
    unit[..., :pairs] = 1
    return torch.stack([rotary(unit, positions[None])[0, 0] for rotary in kinds], dim=1)


def check_rotary(stack: Stack) -> None:
    """Every rotation in the stack must be the kernel's."""
    if not (kinds := rotary_kinds(stack)):
        return
    positions, width = _far_apart(stack.config.max_length), stack.config.d_k
    pairs = stack.config.rotary_pairs
    require(kernels.supports_width(width), f"its heads are {width} wide, {kernels.WIDTH_RULE}")
    require({len(one.frequencies) for one in kinds} == {pairs}, "its layers turn unlike columns")
    x, turns = arbitrary(len(positions), width), rotary_table(kinds, positions)
    for rotary in (one for one in stack.modules() if isinstance(one, Rotary)):
        table = {"pairs": pairs, "groups": len(kinds), "offset": table_of(rotary, kinds)}
        rotate = Instruction(Operation.ROTATE, 1, (0,), width)._replace(**table)  # type: ignore[arg-type]
        ours = Program([rotate], width, 1).run(x, RowPositions.each(1, len(x), 0), turns=turns)
        agrees = torch.allclose(rotary(x[None, None], positions[None])[0, 0], ours, atol=1e-5)
        require(agrees, "it turns queries and keys in a way that the kernels lack")


def check_capped(attention: Attention, length: int) -> None:
    """Capped attention calls no kernel that could be watched, so its numbers are compared."""
    assert attention.cap
    q, k = attention.cap * arbitrary(1, 1, 5, 8), arbitrary(1, 1, length, 8).flip(-1)
    scores = attention.cap * torch.tanh(q @ k.mT * attention.factor(q) / attention.cap)
    bias, M = arbitrary(1, 1, 5, length), torch.zeros(1, 5, length)
    found = attention.forward(q, k, k, M, bias, NO_TAP)
    agrees = torch.allclose(found, (scores + bias).softmax(dim=-1) @ k, atol=1e-4)
    require(agrees, "it caps its scores in a way that the kernels lack")


def arbitrary(*shape: int) -> Tensor:
    """Numbers between ±1 with no pattern that matters, which leave the random state alone."""
    return torch.arange(math.prod(shape), dtype=torch.float64).square().sin().float().view(shape)


def _far_apart(length: int) -> Tensor:
    return torch.tensor([0, length // 3, length // 2, max(0, length - 2), length - 1])
