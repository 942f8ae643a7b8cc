"""Linear maps for decoding, in float32 and in 8-bit integers. See linear.c and int8.c."""

import ctypes
import struct
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from glassformer import kernels

SCALE_BYTES = 64
_FLOATS_AT_ONCE = 2**16  # larger copies would leave holes in the heap
_MATRIX = struct.Struct("8q")

Matrix = tuple[int, ...]  # as in linear.h. Whoever holds one must keep its tensors alive.


def float_matrix(weight: Tensor, bias: Tensor | None) -> Matrix | None:
    """None if the kernel cannot use these weights."""
    outputs, inner = weight.shape
    tensors = [weight] if bias is None else [weight, bias]
    if (
        outputs < 4
        or not kernels.supports_width(inner)
        or not all(kernels.supports(x) and x.is_contiguous() for x in tensors)
    ):
        return None
    return weight.data_ptr(), 0 if bias is None else bias.data_ptr(), 0, 0, 0, 0, inner, outputs


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As `functional.linear`, which also does whatever the kernel cannot. No gradient is kept."""
    matrix = float_matrix(weight, bias)
    if matrix is None or not kernels.supports(x) or x.size(-1) != weight.size(1):
        return functional.linear(x, weight, bias)
    return _apply(matrix, x)


def _apply(matrix: Matrix, x: Tensor) -> Tensor:
    x, (*_, inner, outputs) = x.contiguous(), matrix
    y = kernels.empty(*x.shape[:-1], outputs)
    sizes = x.numel() // inner, False, torch.get_num_threads()
    if not kernels.loaded().linear(_MATRIX.pack(*matrix), x.data_ptr(), y.data_ptr(), *sizes):
        raise MemoryError
    return y


def int8_layout() -> tuple[int, int]:
    """The outputs that lie side by side, and the largest weight."""
    if kernels.library is None:
        return 1, 127
    panel, largest = (ctypes.c_int64 * 2).in_dll(kernels.library, "int8_layout")
    return panel, largest


class Int8Matrix:
    """A linear map in 8-bit integers, with a scale for each output and for each row of input.

    What lies along `direction`, a vector of length 1, is multiplied in floats.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        direction: Tensor | None = None,
        after_rows: Callable[[], None] = lambda: None,  # is called after each few rows are read
    ) -> None:
        (self.outputs, self.inner), (panel, largest) = weight.shape, int8_layout()
        self._width, padded = self.inner + -self.inner % 8, self.outputs + -self.outputs % panel
        self._packed = torch.zeros(padded // panel, self._width // 4, panel, 4, dtype=torch.int8)
        self._scales, self._shares, self._bias = torch.zeros(3, padded)
        self.direction = torch.zeros(self._width)
        if direction is not None:
            self.direction[: self.inner] = direction
        self._starts = torch.zeros(padded, dtype=torch.int32)
        if bias is not None:
            self._bias[: self.outputs] = bias.detach()
        step = max(1, _FLOATS_AT_ONCE // self._width)
        for first in range(0, self.outputs, step):
            rows = self._padded(weight.detach()[first : first + step].float()).contiguous()
            end = first + len(rows)
            if kernels.library is None:
                whole, scales, shares = _quantise(rows, self.direction, largest)
                self._shares[first:end] = shares[:, 0]
                self._packed.flatten(1)[first:end], self._scales[first:end] = whole, scales[:, 0]
            elif not kernels.library.pack_int8(
                _MATRIX.pack(*self.matrix), rows.data_ptr(), first, end
            ):
                raise MemoryError
            after_rows()

    @property
    def matrix(self) -> Matrix:
        tensors = self._packed, self._bias, self._scales, self._starts, self.direction, self._shares
        return *map(Tensor.data_ptr, tensors), self._width, self.outputs

    def _padded(self, x: Tensor) -> Tensor:
        return x if self._width == self.inner else functional.pad(x, (0, self._width - self.inner))

    def __call__(self, x: Tensor) -> Tensor:
        x = self._padded(x)
        if kernels.supports(x) and x.size(-1) == self._width:
            return _apply(self.matrix, x)
        whole, scales, shares = _quantise(x, self.direction.to(x), 127)
        weights = self._packed.transpose(1, 2).reshape(-1, self._width).to(x)
        y: Tensor = (whole @ weights.T) * (scales * self._scales) + self._bias
        y += shares * self._shares
        return y[..., : self.outputs].contiguous()


def _quantise(rows: Tensor, direction: Tensor, largest: int) -> tuple[Tensor, Tensor, Tensor]:
    shares = (rows * direction).sum(dim=-1, keepdim=True)
    rows = _mixed(rows - shares * direction)
    scales = rows.abs().amax(dim=-1, keepdim=True).clamp(min=1e-30) / largest
    return (rows * (1 / scales)).round(), scales, shares


def _mixed(rows: Tensor) -> Tensor:
    """As `mix` in int8.c, on each whole run of 64."""
    whole = rows.size(-1) - rows.size(-1) % 64
    runs = rows[..., :whole] / 8
    for span in (1, 2, 4, 8, 16, 32):
        a, b = runs.unflatten(-1, (whole // (2 * span), 2, span)).unbind(-2)
        runs = torch.stack([a + b, a - b], dim=-2).flatten(-3)
    return torch.cat([runs, rows[..., whole:]], dim=-1)
