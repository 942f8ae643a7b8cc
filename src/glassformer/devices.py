"""Where a model runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import loky
import psutil
import torch

from glassformer.errors import ConfigError

_unchosen_threads: int | None = torch.get_num_threads()
_is_forked = False
_MEMORY_CAPS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def _after_fork() -> None:
    """OpenMP's threads stay behind in the parent, and a child would wait for them for ever."""
    global _is_forked
    if _is_forked := _unchosen_threads is None:
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def total_memory() -> int:
    """In bytes: the machine's, or a container's cap."""
    sizes = [psutil.virtual_memory().total]
    for path in _MEMORY_CAPS:
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            sizes.append(int(path.read_bytes()))
    return min(sizes)


def free_memory() -> int:
    unused = max(0, total_memory() - psutil.Process().memory_info().rss)
    return min(psutil.virtual_memory().available, unused)


def usable_cores() -> int:
    """torch counts the machine's cores, of which a container may be allowed only a few."""
    return int(loky.cpu_count())


def _set_threads(threads: int | None) -> None:
    """To the number given, or else to the usable cores, unless somebody has chosen already."""
    global _unchosen_threads
    if threads is not None:
        if threads < 1:
            raise ConfigError(f"threads must be 1 or more, not {threads}.")
        torch.set_num_threads(1 if _is_forked else threads)
    elif "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() == _unchosen_threads:
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    _unchosen_threads = None


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def choose_device(
    name: str | None = None, threads: int | None = None, precision: str = "fp32"
) -> torch.device:
    """The named device, or else CUDA or the CPU. int8 means the CPU, and MPS is untested."""
    _set_threads(threads)
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present += ["mps"]
    if torch.cuda.is_available():
        present += [*(f"cuda:{index}" for index in range(torch.cuda.device_count())), "cuda"]
    if name is not None and name not in present:
        raise ConfigError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    usual = "cuda" if "cuda" in present and precision != "int8" else "cpu"
    return torch.device(name or usual)


def device_of(module: torch.nn.Module) -> torch.device:
    return next(module.parameters()).device
