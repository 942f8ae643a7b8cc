"""Matrix products for training, in 16-bit integers. products.c gives the method."""

import struct
from typing import Any

import torch
from torch import Tensor

from glassformer import kernels

_PRODUCT = struct.Struct("19q2d")
_LARGE, _BLOCK = 1 << 23, 2048
# Without VNNI, AVX-512 and NEON multiply floats as fast as the kernel does integers.
WORTHWHILE = kernels.instructions in ("amx", "avx512-vnni", "avx-vnni", "avx2")


def product(
    a: Tensor,
    b: Tensor,
    addend: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    out: Tensor | None = None,
    symmetric: bool = False,
) -> Tensor:
    """alpha · a b + beta · addend, of two matrices or two batches of them. No gradient is kept.

    Of a result that is known to be `symmetric`, only half may be computed.
    """
    shape = (*a.shape[:-1], b.size(-1))
    out = a.new_empty(shape) if out is None else out
    fits = a.size(-1) == b.size(-2) and a.shape[:-2] == b.shape[:-2] and out.shape == shape
    operands = (a, b, out) if addend is None else (a, b, out, addend)
    if not (WORTHWHILE and fits and out.is_contiguous() and all(map(kernels.supports, operands))):
        if addend is None:
            return torch.matmul(a, b, out=out).mul_(alpha)
        multiply_and_add = torch.addmm if a.dim() == 2 else torch.baddbmm
        return multiply_and_add(addend, a, b, alpha=alpha, beta=beta, out=out)

    if b.dim() == 2 and b.numel() > _LARGE and max(b.shape) > _BLOCK:
        return _in_blocks(a, b, addend, alpha, beta, out)
    a, b = (x if 1 in x.stride()[-2:] else x.contiguous() for x in (a, b))
    addend = None if addend is None else addend.contiguous().expand(shape)
    sizes = len(a) if a.dim() == 3 else 1, *a.shape[-2:], b.size(-1), torch.get_num_threads()
    described = *_operand(a), *_operand(b.mT), *_operand(addend), out.data_ptr()
    if not kernels.loaded().multiply(_PRODUCT.pack(*described, *sizes, symmetric, alpha, beta)):
        raise MemoryError
    return out


def _in_blocks(
    a: Tensor, b: Tensor, addend: Tensor | None, alpha: float, beta: float, out: Tensor
) -> Tensor:
    """The kernel packs all of b at once, and a large vocabulary would not stay in the cache."""
    whole = None if addend is None else addend.expand(out.shape)
    for start in range(0, max(b.shape), _BLOCK):
        part = slice(start, start + _BLOCK)
        if len(b) > b.size(1):
            product(a[:, part], b[part], whole, alpha=alpha, beta=beta, out=out)
            whole, beta = out, 1.0
        else:
            added = None if whole is None else whole[:, part]
            out[:, part] = product(a, b[:, part], added, alpha=alpha, beta=beta)
    return out


def _operand(x: Tensor | None) -> tuple[int, ...]:
    return (0, 0, 0, 0) if x is None else (x.data_ptr(), *(0, *x.stride())[-3:])


class LinearFunction(torch.autograd.Function):
    """x Wᵀ + b"""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        y = x.new_empty(*x.shape[:-1], len(weight))
        product(x.flatten(0, -2), weight.T, bias, out=y.flatten(0, -2))
        return y

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), d_y = ctx.saved_tensors, d_outputs[0].flatten(0, -2)
        return _linear_gradients(ctx.needs_input_grad, x, weight, d_y)


class LoRAFunction(torch.autograd.Function):
    """x Wᵀ + b + s (x Aᵀ) Bᵀ. The thin products add to the others in place."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, a: Tensor, b: Tensor, s: float
    ) -> Tensor:
        rows, y = x.flatten(0, -2), x.new_empty(*x.shape[:-1], len(weight))
        down, ctx.s = product(rows, a.T, alpha=s), s
        ctx.save_for_backward(x, weight, a, b, down)
        out = product(rows, weight.T, bias, out=y.flatten(0, -2))
        product(down, b.T, out, out=out)
        return y

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, a, b, down), d_y = ctx.saved_tensors, d_outputs[0].flatten(0, -2)
        d_x, d_weight, d_bias = _linear_gradients(ctx.needs_input_grad, x, weight, d_y)
        d_down = product(d_y, b, alpha=ctx.s)
        if d_x is not None:
            product(d_down, a, rows := d_x.flatten(0, -2), out=rows)
        d_a, d_b = product(d_down.T, x.flatten(0, -2)), product(down.T, d_y).T
        return d_x, d_weight, d_bias, d_a, d_b, None


def _linear_gradients(
    needed: tuple[bool, ...], x: Tensor, weight: Tensor, d_y: Tensor
) -> tuple[Tensor | None, ...]:
    """Of x, W and b. A frozen W gets none, which saves a third of the products."""
    return (
        product(d_y, weight).view(x.shape) if needed[0] else None,
        product(d_y.T, x.flatten(0, -2)) if needed[1] else None,
        d_y.sum(dim=0) if needed[2] else None,
    )
