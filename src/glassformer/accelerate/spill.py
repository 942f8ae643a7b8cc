"""In int8, the float weights wait in temporary files, of which a trace reads what it needs.

The model's own file will not do: it may hold another type or layout, and may be overwritten.
"""

import ctypes
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor, nn

from glassformer.accelerate.swap import swap
from glassformer.errors import warn

_FLOATS_AT_ONCE = 2**17  # a smaller tensor stays in memory
_LARGE_TABLE_BYTES, _LARGE_TABLE_ROWS = 16 << 20, 8192
# By each spilled weight's address: the descriptor of its file if it may be a large embedding, or −1
_addresses = ContextVar[dict[int, int] | None]("spilled", default=None)


@contextmanager
def spilling(wanted: bool) -> Iterator[None]:
    token = _addresses.set({} if wanted else None)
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
            is_large = mapped.nbytes > _LARGE_TABLE_BYTES and len(tensor) > _LARGE_TABLE_ROWS
            addresses[mapped.data_ptr()] = kept = os.dup(file.fileno()) if is_large else -1
            if is_large:
                weakref.finalize(mapped.untyped_storage(), os.close, kept)
    except OSError as error:
        _addresses.set(None)
        warn(f"The float weights stay in memory, as no temporary file can be written: {error}.")
        return to_float32(tensor)
    return mapped.view(tensor.shape)


def release_if_spilled(weight: Tensor) -> None:
    """Only within `spilling`, before anybody can have edited it."""
    if weight.data_ptr() in (_addresses.get() or ()):
        release(weight)


def release(weight: Tensor) -> None:
    """Gives back the memory that reading a spilled weight has taken. It would undo any edit."""
    place, size = ctypes.c_void_p(weight.data_ptr()), ctypes.c_size_t(weight.nbytes)
    _libc().madvise(place, size, mmap.MADV_DONTNEED)


class SpilledEmbedding(nn.Embedding):
    """The system reads far more of a file than the rows that were asked for, and would keep it."""

    untouched: "weakref.ref[torch.UntypedStorage] | None"  # until a user may have edited it
    file: int

    def forward(self, input: Tensor) -> Tensor:
        rows = super().forward(input)
        if file_of(self) >= 0:
            release(self.weight)
        return rows


def read_rows_from_file(table: nn.Embedding) -> None:
    """If it is a large one. Only `spilling` can tell."""
    if (file := (_addresses.get() or {}).get(table.weight.data_ptr(), -1)) >= 0:
        swap(table, {nn.Embedding: SpilledEmbedding})
        vars(table).update(untouched=weakref.ref(table.weight.untyped_storage()), file=file)


def file_of(table: nn.Embedding) -> int:
    """The descriptor of a file that holds its numbers as they are now, or else −1."""
    if not isinstance(table, SpilledEmbedding) or not table.untouched or table.weight._version:
        return -1
    return table.file if table.untouched() is table.weight.untyped_storage() else -1


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
