"""What the benchmarks share: the cost of a command, and the machine's limit."""

import os
import subprocess
import sys
import tempfile
import time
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


def matrix_rate() -> float:
    """Operations a second in a large float32 matrix product."""
    import torch

    a, times = torch.randn(2048, 2048), []
    for _ in range(30):
        began = time.perf_counter()
        torch.mm(a, a)
        times.append(time.perf_counter() - began)
    return 2 * len(a) ** 3 / min(times)
