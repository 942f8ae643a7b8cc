"""C kernels for decoding on a CPU. They are built at install time, where that is possible."""

import ctypes
import struct
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

PANEL = 16
_MOST_KEYS = 8192  # their weights lie on the stack
_LAYOUT = struct.Struct("18q")


def _open_library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(str(Path(__file__).with_name("libkernels.so")))
    except OSError:
        return None
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    library.linear_float.argtypes = [pointer] * 4 + [size] * 4
    library.linear_int8.argtypes = [pointer] * 6 + [size] * 4
    library.rms_norm.argtypes = [pointer] * 3 + [size] * 2 + [ctypes.c_float]
    library.attention.argtypes = [pointer] * 5 + [ctypes.c_char_p, ctypes.c_float]
    return library if library.supported() else None


library = _open_library()


def _takes(x: Tensor) -> bool:
    return x.dtype is torch.float32 and x.is_cpu and torch.is_inference_mode_enabled()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As `functional.linear`, which also does whatever the kernel cannot."""
    outputs, inner = weight.shape
    fits = outputs >= 4 and not inner % 8 and x.size(-1) == inner and weight.is_contiguous()
    if library is None or not (fits and _takes(x) and _takes(weight)):
        return functional.linear(x, weight, bias)
    x = x.contiguous()
    y = x.new_empty((*x.shape[:-1], outputs))
    pointers = x.data_ptr(), weight.data_ptr(), None if bias is None else bias.data_ptr()
    rows = x.numel() // inner
    library.linear_float(*pointers, y.data_ptr(), rows, inner, outputs, torch.get_num_threads())
    return y


class Int8Matrix:
    """A linear map in 8-bit integers, with a scale for each output and for each row of input."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.outputs, self.inner = weight.shape
        self._width = self.inner + -self.inner % 8
        panels = -(-self.outputs // PANEL)
        self._packed = torch.zeros(panels, self._width // 4, PANEL, 4, dtype=torch.int8)
        self._scales, self._bias = torch.zeros(2, panels * PANEL)
        self._starts = torch.zeros(panels * PANEL, dtype=torch.int32)
        if bias is not None:
            self._bias[: self.outputs] = bias.detach()
        step = 32  # panels at a time, so that no second copy in floats is ever whole
        for first in range(0, panels, step):
            part = slice(first * PANEL, (first + step) * PANEL)
            rows = weight.detach()[part]
            rows = functional.pad(rows, (0, self._width - self.inner, 0, -len(rows) % PANEL))
            whole, scales = _quantise(rows, 63)
            self._packed[first : first + step] = whole.view(
                -1, PANEL, self._width // 4, 4
            ).transpose(1, 2)
            self._scales[part], self._starts[part] = scales[:, 0], -128 * whole.sum(dim=1)

    def __call__(self, x: Tensor) -> Tensor:
        if self._width != self.inner:
            x = functional.pad(x, (0, self._width - self.inner))
        if library is None or not _takes(x) or x.size(-1) != self._width:
            whole, scales = _quantise(x, 127)
            weights = self._packed.transpose(1, 2).reshape(-1, self._width).to(x)
            y: Tensor = (whole @ weights.T) * (scales * self._scales) + self._bias
            return y[..., : self.outputs].contiguous()
        x = x.contiguous()
        y = x.new_empty((*x.shape[:-1], self.outputs))
        sizes = x.numel() // self._width, self._width, self.outputs, torch.get_num_threads()
        pointers = map(Tensor.data_ptr, (self._packed, self._starts, self._scales, self._bias))
        if not library.linear_int8(x.data_ptr(), *pointers, y.data_ptr(), *sizes):
            raise MemoryError
        return y


def _quantise(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(dim=-1, keepdim=True).clamp(min=1e-30) / largest
    return (rows / scales).round(), scales


def rms_norm(x: Tensor, gamma: Tensor, eps: float) -> Tensor:
    width = x.size(-1)
    if library is None or width % 8 or width != gamma.numel() or not (_takes(x) and _takes(gamma)):
        return functional.rms_norm(x, gamma.shape, gamma, eps)
    x = x.contiguous()
    y = torch.empty_like(x)
    library.rms_norm(x.data_ptr(), gamma.data_ptr(), y.data_ptr(), x.numel() // width, width, eps)
    return y


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *, scale: float | None
) -> Tensor:
    """As `scaled_dot_product_attention`, which spends longer on starting a short row than on it."""
    (batch, heads, queries, width), keys = q.shape, k.size(2)
    mask = None if mask is None else mask.expand(batch, heads, queries, keys)
    strides = [*q.stride(), *k.stride(), *v.stride(), *(q if mask is None else mask).stride()]
    fits = not width % 32 and keys <= _MOST_KEYS and strides[3::4] == [1, 1, 1, 1]
    if library is None or not (fits and _takes(q)):
        return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)
    del strides[3::4]
    layout = _LAYOUT.pack(batch, heads, queries, keys, width, torch.get_num_threads(), *strides)
    out = q.new_empty((batch, queries, heads, width))
    pointers = q.data_ptr(), k.data_ptr(), v.data_ptr(), None if mask is None else mask.data_ptr()
    library.attention(*pointers, out.data_ptr(), layout, scale or width**-0.5)
    return out.transpose(1, 2)
