"""The small functions that several parts use: activations, the soft cap and the norms."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.config import Config

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "swish": functional.silu,
    "tanh": torch.tanh,
}


def soft_cap(x: Tensor, cap: float) -> Tensor:
    """Nearly x while x is small, and never beyond ±cap."""
    return cap * torch.tanh(x / cap)


def make_norm(config: Config, width: int | None = None) -> nn.Module:
    """LayerNorm(x) = γ (x − mean) / √(variance + ε) + β, or RMSNorm: no mean and no β."""
    norm = nn.LayerNorm if config.norm == "layer" else nn.RMSNorm
    return norm(width or config.d_model, eps=config.norm_eps)
