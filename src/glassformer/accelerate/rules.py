"""The model's rules about places, as the numbers that the kernels read.

Each comes from running the model's own code, far along a text too, and is checked against it.
"""

from dataclasses import fields, replace

import torch
from torch import Tensor

from glassformer import kernels
from glassformer.core.rotary import Rotary
from glassformer.core.stack import Stack
from glassformer.core.visibility import Visibility
from glassformer.kernels.replay import UNLIMITED, Instruction, Operation, Program, Tokens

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


def rotary_table(stack: Stack, positions: Tensor) -> Tensor | None:
    """(positions, 2 · pairs): where each pair's point (1, 0) goes, as cosines and then sines."""
    rotary, pairs = stack.layers[0].self_attention.sublayer.rotary, stack.config.rotary_pairs  # type: ignore[union-attr]
    if not isinstance(rotary, Rotary):
        return None
    unit = torch.zeros(1, 1, len(positions), stack.config.d_k, dtype=torch.float32)
    unit[..., :pairs] = 1
    turned: Tensor = rotary(unit, positions[None])
    return turned[0, 0, :, : 2 * pairs].contiguous()


def check_rotary(stack: Stack) -> None:
    """Every rotation in the stack must be the kernel's, by the same angles."""
    rotaries = [one for one in stack.modules() if isinstance(one, Rotary)]
    if not rotaries:
        return
    positions, width = _far_apart(stack.config.max_length), stack.config.d_k
    require(kernels.supports_width(width), f"its heads are {width} wide, {kernels.WIDTH_RULE}")
    turns = rotary_table(stack, positions)
    require(turns is not None, "only some of its layers have rotary positions")
    x = torch.arange(len(positions) * width, dtype=torch.float32).sin().view(-1, width)
    rotate = Instruction(Operation.ROTATE, 1, (0,), width, pairs=stack.config.rotary_pairs)
    ours = Program([rotate], width, 1).run(x, Tokens.each(1, len(x), 0), turns=turns)
    for rotary in rotaries:
        agrees = torch.allclose(rotary(x[None, None], positions[None])[0, 0], ours, atol=1e-5)
        require(agrees, "it turns queries and keys in a way that the kernels lack")


def _far_apart(length: int) -> Tensor:
    return torch.tensor([0, length // 3, length // 2, max(0, length - 2), length - 1])
