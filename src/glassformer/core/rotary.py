"""Rotary positions: queries and keys are turned, so that their dot product depends on distance."""

import math

import torch
from torch import Tensor, nn

from glassformer.core.config import Config


class Rotary(nn.Module):
    """Columns i and i + pairs are a point (a, b), which turns by position · frequency_i."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        # Not a buffer, which would be rounded with the weights in half precision
        self.frequencies, self.gain = frequencies(config), config.turn_gain

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:  # (B, H, T, K), (B, T)
        frequency = self.frequencies.to(x.device, non_blocking=True)
        angles = positions[:, None, :, None] * frequency
        cos, sin = (self.gain * angles.cos()).to(x), (self.gain * angles.sin()).to(x)
        pairs = angles.size(-1)
        a, b, rest = x.split([pairs, pairs, x.size(-1) - 2 * pairs], dim=-1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos, rest], dim=-1)


def frequencies(config: Config) -> Tensor:
    """Radians a position: base^(−i / pairs). Scaling slows them, for texts that are longer."""
    i = torch.arange(config.rotary_pairs, dtype=torch.float32, device="cpu")
    frequency: Tensor = 1 / config.rotary_base ** (i / config.rotary_pairs)
    slowed = _share_slowed(config, i, frequency)
    return (1 - slowed) * frequency + slowed * frequency / config.rotary_factor


def _share_slowed(config: Config, i: Tensor, frequency: Tensor) -> Tensor | float:
    """Linear scaling slows every pair. The others spare the fast ones, which tell word order."""
    length = config.rotary_original_length or config.max_length / config.rotary_factor
    slow, fast = config.rotary_slow_turns, config.fast_turns
    if config.rotary_scaling == "llama3":  # blends by the number of turns in the original length
        return ((fast - length * frequency / math.tau) / (fast - slow)).clamp(0, 1)
    if config.rotary_scaling == "yarn":  # blends by the index of the pair

        def pair_with(turns: float) -> float:
            return config.rotary_pairs * math.log(length / (math.tau * turns), config.rotary_base)

        first = max(math.floor(pair_with(fast)), 0)
        last = min(math.ceil(pair_with(slow)), 2 * config.rotary_pairs - 1)
        return ((i - first) / (last - first or 0.001)).clamp(0, 1)
    return float(config.rotary_scaling == "linear")
