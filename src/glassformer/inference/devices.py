"""Where a model runs."""

import torch

from glassformer.errors import ConfigError


def choose_device(name: str | None = None, threads: int | None = None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is there first."""
    if threads is not None:
        if threads < 1:
            raise ConfigError(f"threads must be 1 or more, not {threads}.")
        torch.set_num_threads(threads)
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present += ["mps"]
    if torch.cuda.is_available():
        present += [*(f"cuda:{index}" for index in range(torch.cuda.device_count())), "cuda"]
    if name is not None and name not in present:
        raise ConfigError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    return torch.device(name or present[-1])


def device_of(module: torch.nn.Module) -> torch.device:
    return next(module.parameters()).device
