"""LoRA: a trained map W stays as it is, and a change to it is learned as two thin matrices."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.config import Config
from glassformer.core.tap import NO_TAP, Tap


class LoRALinear(nn.Linear):
    """x W + b + s (x A) B. That is x (W + s A B) + b, without ever forming a second W."""

    def __init__(self, config: Config, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, bias)
        self.scale = config.lora_scale
        # Stored transposed, as torch stores W. While B is 0, the adapter changes nothing.
        self.lora_a = nn.Parameter(torch.empty(config.lora_rank, inputs))
        self.lora_b = nn.Parameter(torch.zeros(outputs, config.lora_rank))
        nn.init.normal_(self.lora_a, std=(3 * inputs) ** -0.5)

    def forward(self, input: Tensor, tap: Tap = NO_TAP, name: str = "") -> Tensor:
        base = tap(f"{name}_base", super().forward(input))
        down = tap(f"{name}_down", functional.linear(input, self.lora_a))  # (B, T, rank)
        return base + self.scale * tap(f"{name}_up", functional.linear(down, self.lora_b))


def make_linear(config: Config, inputs: int, outputs: int, bias: bool) -> nn.Linear:
    sizes = inputs, outputs, bias
    return LoRALinear(config, *sizes) if config.lora_rank else nn.Linear(*sizes)


def project(linear: nn.Linear, x: Tensor, tap: Tap, name: str) -> Tensor:
    """`linear(x)`. One with an adapter also shows the tap its parts."""
    y: Tensor = linear(x, tap, name) if isinstance(linear, LoRALinear) else linear(x)
    return y
