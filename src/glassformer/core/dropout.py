"""Dropout that is cheap on a CPU, where drawing a float per value costs more than a layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**15


class Dropout(nn.Module):
    """Zeroes each value with probability `rate` in training, and scales the rest to make up."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if not x.is_cpu:
            return functional.dropout(x, self.rate)
        # One random 64-bit word decides four values, with 15 bits each.
        words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_()
        draws = words.view(torch.int16)[: x.numel()].view(x.shape).bitwise_and_(_LEVELS - 1)
        kept = max(1, round((1 - self.rate) * _LEVELS))
        return x * draws.lt_(kept).to(x.dtype).mul_(_LEVELS / kept)
