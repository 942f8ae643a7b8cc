"""In int8, the float weights wait in temporary files, of which a trace reads what it needs.

The model's own file will not do: it may hold another type or layout, and may be overwritten.
"""

import ctypes
import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

from glassformer.errors import warn

_FLOATS_AT_ONCE = 2**17  # a smaller tensor stays in memory
_addresses = ContextVar[set[int] | None]("spilled", default=None)


@contextmanager
def spilling(wanted: bool) -> Iterator[None]:
    token = _addresses.set(set() if wanted else None)
    try:
        yield
    finally:
        _addresses.reset(token)


def to_float32(tensor: Tensor) -> Tensor:
    """A weight in float32, as a model keeps it."""
    addresses = _addresses.get()
    if addresses is None or tensor.numel() < _FLOATS_AT_ONCE:
        return tensor.contiguous().float()
    try:
        with tempfile.NamedTemporaryFile(prefix="glassformer-") as file:
            for rows in tensor.split(1 + _FLOATS_AT_ONCE // tensor[0].numel()):
                file.write(rows.float().contiguous().numpy().data)
            file.flush()
            mapped = torch.from_file(file.name, False, tensor.numel(), dtype=torch.float32)
    except OSError as error:
        _addresses.set(None)
        warn(f"The float weights stay in memory, as no temporary file can be written: {error}.")
        return to_float32(tensor)
    addresses.add(mapped.data_ptr())
    return mapped.view(tensor.shape)


def is_spilled(weight: Tensor) -> bool:
    """Only `spilling` can tell."""
    return weight.data_ptr() in (_addresses.get() or ())


def release(weight: Tensor) -> None:
    """Gives back the memory that reading a spilled weight has taken. It would undo any edit."""
    place, size = ctypes.c_void_p(weight.data_ptr()), ctypes.c_size_t(weight.nbytes)
    _libc().madvise(place, size, mmap.MADV_DONTNEED)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
