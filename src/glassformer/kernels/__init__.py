"""C kernels for a CPU. They are built at install time, where that is possible."""

import ctypes
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from glassformer.instruction_sets import chosen, library_of

_OPENMP = "GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads"
_HUGE_FLOATS = 2**20
WIDTH_RULE = "which is no multiple of 8"


def open_library(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    torchs = ctypes.CDLL(torch._C.__file__)  # with all that it links to
    if all(hasattr(torchs, name) for name in _OPENMP):
        functions = [ctypes.cast(torchs[name], ctypes.c_void_p).value for name in _OPENMP]
        for place, function in enumerate(functions):
            (ctypes.c_void_p * len(_OPENMP)).in_dll(library, "openmp")[place] = function
    pointer, size, number = ctypes.c_void_p, ctypes.c_int64, ctypes.c_float
    library.linear.argtypes = [pointer] * 3 + [size] * 3
    library.open_search.restype = library.next_finished.restype = pointer
    library.next_finished.argtypes = library.close_search.argtypes = [pointer]
    library.add_source.argtypes = [pointer] * 3 + [size] * 5
    library.pack_int8.argtypes = [pointer] * 2 + [size] * 2
    library.log_softmax.argtypes = [pointer] + [size] * 3
    library.top.argtypes = [pointer] * 4 + [size] * 5
    library.cross_entropy.argtypes = [pointer] * 3 + [size] * 2 + [number, size]
    library.dropout.argtypes = [pointer] * 2 + [size] * 2 + [number, size]
    return library


instructions = chosen()
library = None if instructions == "none" else open_library(library_of(instructions))


def supports(x: Tensor) -> bool:
    return library is not None and x.dtype is torch.float32 and x.is_cpu and x.numel() > 0


def supports_width(width: int) -> bool:
    return not width % 8


def empty(*shape: int) -> Tensor:
    """Floats. NumPy asks for huge pages for a large array, and those are quicker to touch."""
    if math.prod(shape) < _HUGE_FLOATS:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    return torch.from_numpy(np.empty(shape, np.float32))


def loaded() -> ctypes.CDLL:
    """For callers that have asked `supports`."""
    assert library is not None
    return library
