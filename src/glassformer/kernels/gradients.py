"""The loss, dropout and attention for training. See gradients.c."""

import struct
from typing import Any

import torch
from torch import Tensor

from glassformer import kernels

_ATTENTION = struct.Struct("39qd")
_LONGEST = 256  # of queries, keys and a head: their products lie on the stack


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Turn `logits` into the smoothed loss's gradient. Returns Σ −log P(label), Σ mean(−log P)."""
    (rows, size), labels = logits.shape, labels.long().contiguous()
    assert logits.is_contiguous() and len(labels) == rows
    assert 0 <= labels.min() <= labels.max() < size
    losses = logits.new_empty(rows, 2)
    pointers = logits.data_ptr(), labels.data_ptr(), losses.data_ptr()
    kernels.loaded().cross_entropy(*pointers, rows, size, smoothing, torch.get_num_threads())
    return losses.sum(dim=0)


class DropoutFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        ctx.draw = int(torch.randint(2**63 - 1, ())), rate
        return _drop(x, *ctx.draw)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor, None]:
        return _drop(d_outputs[0], *ctx.draw), None


def _drop(x: Tensor, seed: int, rate: float) -> Tensor:
    x = x.contiguous()
    y, threads = torch.empty_like(x), torch.get_num_threads()
    kernels.loaded().dropout(x.data_ptr(), y.data_ptr(), x.numel(), seed, rate, threads)
    return y


class RMSNormFunction(torch.autograd.Function):
    """With a frozen gain. On a CPU torch builds it from many small operations."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, eps: float) -> Tensor:
        scale = (torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2 / x.size(-1) + eps).rsqrt()
        ctx.save_for_backward(x, gain, scale)
        y: Tensor = x * scale
        return y.mul_(gain)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, gain, scale), (d_y,) = ctx.saved_tensors, d_outputs
        d_x = (d_y * scale).mul_(gain)
        along = torch.linalg.vecdot(d_x, x)[..., None] * scale**2 / x.size(-1)
        return d_x.addcmul_(x, along, value=-1), None, None


def supports_attention(q: Tensor, k: Tensor, v: Tensor, M: Tensor) -> bool:
    """Short sequences in float32, with an M that needs no gradient."""
    (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
    return (
        k.shape == v.shape == (batch, groups, keys, width)
        and not heads % groups
        and kernels.supports_width(width)
        and max(queries, keys, width) <= _LONGEST
        and M.size(-1) == keys
        and not M.requires_grad
        and all(kernels.supports(x) and x.stride(3) == 1 for x in (q, k, v, M))
    )


def attention(q: Tensor, k: Tensor, v: Tensor, M: Tensor, scale: float) -> Tensor:
    """As `scaled_dot_product_attention`, which is slow on sequences as short as sentences."""
    if (sharing := q.size(1) // k.size(1)) > 1:  # the kernel wants keys and values for each head
        k, v = k.repeat_interleave(sharing, dim=1), v.repeat_interleave(sharing, dim=1)
    heads: Tensor = _AttentionFunction.apply(q, k, v, M.expand(*q.shape[:3], k.size(2)), scale)  # type: ignore[no-untyped-call]
    return heads


class _AttentionFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, M: Tensor, scale: float) -> Tensor:
        out, weights = _like_heads(q), q.new_empty(*q.shape[:3], k.size(2) + -k.size(2) % 16)
        described = _describe(weights, scale, q, k, v, M, out, None, None, None)
        kernels.loaded().attention_forward(described)
        ctx.save_for_backward(weights, q, k, v)
        ctx.scale = scale
        return out

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (weights, q, k, v), (d_out,) = ctx.saved_tensors, d_outputs
        d_out = d_out if d_out.stride(3) == 1 else d_out.contiguous()
        gradients = [_like_heads(x) for x in (q, k, v)]
        described = _describe(weights, ctx.scale, q, k, v, None, d_out, *gradients)
        kernels.loaded().attention_backward(described)
        return *gradients, None, None


def _like_heads(x: Tensor) -> Tensor:
    """(B, H, T, K), stored with the heads side by side, so that joining them copies nothing."""
    batch, heads, tokens, width = x.shape
    return x.new_empty(batch, tokens, heads, width).transpose(1, 2)


def _describe(weights: Tensor, scale: float, q: Tensor, k: Tensor, *others: Tensor | None) -> bytes:
    numbers: list[int] = []
    for x in (q, k, *others):
        numbers += (0, 0, 0, 0) if x is None else (x.data_ptr(), *x.stride()[:3])
    sizes = *q.shape[:3], k.size(2), q.size(3), torch.get_num_threads()
    return _ATTENTION.pack(*numbers, weights.data_ptr(), *sizes, scale)
