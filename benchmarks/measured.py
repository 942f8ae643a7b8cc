"""What the benchmarks share: the cost of a command, and the machine's limit."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # the peak, which is never below this process's own size
    output: str


def measure(*command: object) -> Measured:
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        log.seek(0)
        output = log.read()
    if status:
        sys.exit(output)
    return Measured(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output)


class Limits(NamedTuple):
    fp32: float  # operations a second in a large matrix product
    int8: float
    bytes: float  # read from memory in a second

    def __str__(self) -> str:
        fp32, int8, read = (one / 1e9 for one in self)
        return f"{fp32:.0f} GFLOP/s in fp32, {int8:.0f} GOP/s in int8, {read:.0f} GB/s from memory"


def machine_limits() -> Limits:
    """The best that torch or our own kernels reach, on sizes that suit them."""
    import torch

    from glassformer.kernels.linear import Int8Matrix, linear

    def most(count: float, *works: Callable[[], object]) -> float:
        return count / min(min(timeit.repeat(work, number=1, repeat=20)) for work in works)

    x, w, large = torch.randn(768, 1024), torch.randn(2048, 1024), torch.ones(1 << 17, 1024)
    operations, in_bytes = 2 * len(x) * w.numel(), Int8Matrix(w, None)
    return Limits(
        most(operations, lambda: x @ w.T, lambda: linear(x, w, None)),
        most(operations, lambda: in_bytes(x)),
        most(large.nbytes, large.sum, lambda: linear(x[:1], large, None)),
    )


def torchs_megabytes() -> float:
    script = "import torch; print(open('/proc/self/status').read().partition('VmHWM:')[2])"
    return int(measure(sys.executable, "-c", script).output.split()[0]) / 1000
