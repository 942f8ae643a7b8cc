"""The modules that make a model quick to train on a CPU."""

import torch
from torch import Tensor, nn

from glassformer import kernels
from glassformer.accelerate.swap import swap
from glassformer.core.attention import Attention
from glassformer.kernels import gradients, products

_LEVELS = 2**15


class _FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and products.WORTHWHILE and kernels.supports(input)):
            return super().forward(input)
        y: Tensor = products.LinearFunction.apply(input, self.weight, self.bias)  # type: ignore[no-untyped-call]
        return y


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


class _FastAttention(Attention):
    def fused(self, q: Tensor, k: Tensor, v: Tensor, M: Tensor) -> Tensor:
        if not (q.requires_grad and gradients.supports_attention(q, k, v, M)):
            return super().fused(q, k, v, M)
        return gradients.attention(q, k, v, M, self.factor(q))


def prepare_for_training(model: nn.Module) -> None:
    """In place. Evaluation, and a GPU, still take torch's own kernels."""
    swap(model, {nn.Linear: _FastLinear, nn.Dropout: _FastDropout, Attention: _FastAttention})
