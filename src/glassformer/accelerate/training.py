"""The modules that make a model quick to train on a CPU."""

from typing import Self

import torch
from torch import Tensor, nn

from glassformer import kernels
from glassformer.accelerate.copies import MergedWeights, wants_adapter
from glassformer.accelerate.replay import forget_models_in_training
from glassformer.accelerate.swap import swap
from glassformer.core.attention import Attention
from glassformer.core.lora import LoRALinear
from glassformer.core.tap import NO_TAP, Tap
from glassformer.kernels import gradients, products

_LEVELS = 2**15


class _FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and products.WORTHWHILE and kernels.supports(input)):
            return super().forward(input)
        y: Tensor = products.LinearFunction.apply(input, self.weight, self.bias)  # type: ignore[no-untyped-call]
        return y


class _FastLoRA(MergedWeights):
    """It is merged only while a validation decodes."""

    def forward(self, input: Tensor, tap: Tap = NO_TAP, name: str = "") -> Tensor:
        if not (self.training and kernels.supports(input)) or wants_adapter(tap, name):
            return super().forward(input, tap, name)
        weights = self.weight, self.bias, self.lora_a, self.lora_b
        y: Tensor = products.LoRAFunction.apply(input, *weights, self.scale)  # type: ignore[no-untyped-call]
        return y

    def train(self, mode: bool = True) -> Self:
        if mode and self.drop_copy():
            forget_models_in_training()
        return super().train(mode)


class _FastDropout(nn.Dropout):
    """On a CPU, drawing a float for each value costs more than a layer."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        if kernels.supports(input):
            y: Tensor = gradients.DropoutFunction.apply(input, self.p)  # type: ignore[no-untyped-call]
            return y
        # One random 64-bit word decides four values, with 15 bits each.
        words = torch.empty((input.numel() + 3) // 4, dtype=torch.int64).random_()
        draws = words.view(torch.int16)[: input.numel()].view(input.shape).bitwise_and_(_LEVELS - 1)
        kept = max(1, round((1 - self.p) * _LEVELS))
        return input * draws.lt_(kept).to(input.dtype).mul_(_LEVELS / kept)


class _FastRMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        if self.weight.requires_grad or not (self.training and kernels.supports(x)):
            return super().forward(x)
        y: Tensor = gradients.RMSNormFunction.apply(x, self.weight, self.eps)  # type: ignore[no-untyped-call]
        return y


class _FastAttention(Attention):
    def fused(self, q: Tensor, k: Tensor, v: Tensor, M: Tensor) -> Tensor:
        if not (q.requires_grad and gradients.supports_attention(q, k, v, M)):
            return super().fused(q, k, v, M)
        return gradients.attention(q, k, v, M, self.factor(q))


def prepare_for_training(model: nn.Module) -> None:
    """In place. Evaluation, and a GPU, still take torch's own kernels."""
    swap(model, {nn.Linear: _FastLinear, nn.Dropout: _FastDropout, Attention: _FastAttention})
    swap(model, {LoRALinear: _FastLoRA, nn.RMSNorm: _FastRMSNorm})
