"""Matrix products for training, in 16-bit integers. products.c gives the method."""

import struct
from typing import Any

import torch
from torch import Tensor

from glassformer import kernels

_PRODUCT = struct.Struct("18q2d")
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
) -> Tensor:
    """alpha · a b + beta · addend, of two matrices or two batches of them. No gradient is kept."""
    shape = (*a.shape[:-1], b.size(-1))
    out = a.new_empty(shape) if out is None else out
    fits = a.size(-1) == b.size(-2) and a.shape[:-2] == b.shape[:-2] and out.shape == shape
    operands = (a, b, out) if addend is None else (a, b, out, addend)
    if not (WORTHWHILE and fits and out.is_contiguous() and all(map(kernels.supports, operands))):
        if addend is None:
            return torch.matmul(a, b, out=out).mul_(alpha)
        multiply_and_add = torch.addmm if a.dim() == 2 else torch.baddbmm
        return multiply_and_add(addend, a, b, alpha=alpha, beta=beta, out=out)

    a, b = (x if 1 in x.stride()[-2:] else x.contiguous() for x in (a, b))
    addend = None if addend is None else addend.contiguous().expand(shape)
    sizes = len(a) if a.dim() == 3 else 1, *a.shape[-2:], b.size(-1), torch.get_num_threads()
    described = *_operand(a), *_operand(b.mT), *_operand(addend), out.data_ptr()
    if not kernels.loaded().multiply(_PRODUCT.pack(*described, *sizes, alpha, beta)):
        raise MemoryError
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
    """x Wᵀ + b + s (x Aᵀ) Bᵀ. The thin products are in floats, and add to the others in place."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, a: Tensor, b: Tensor, s: float
    ) -> Tensor:
        rows, y = x.flatten(0, -2), x.new_empty(*x.shape[:-1], len(weight))
        down, ctx.s = s * (rows @ a.T), s
        ctx.save_for_backward(x, weight, a, b, down)
        product(rows, weight.T, bias, out=y.flatten(0, -2)).addmm_(down, b.T)
        return y

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, a, b, down), d_y = ctx.saved_tensors, d_outputs[0].flatten(0, -2)
        d_x, d_weight, d_bias = _linear_gradients(ctx.needs_input_grad, x, weight, d_y)
        d_down = ctx.s * (d_y @ b)
        if d_x is not None:
            d_x.flatten(0, -2).addmm_(d_down, a)
        return d_x, d_weight, d_bias, d_down.T @ x.flatten(0, -2), d_y.T @ down, None


def _linear_gradients(
    needed: tuple[bool, ...], x: Tensor, weight: Tensor, d_y: Tensor
) -> tuple[Tensor | None, ...]:
    """Of x, W and b. A frozen W gets none, which saves a third of the products."""
    return (
        product(d_y, weight).view(x.shape) if needed[0] else None,
        product(d_y.T, x.flatten(0, -2)) if needed[1] else None,
        d_y.sum(dim=0) if needed[2] else None,
    )
