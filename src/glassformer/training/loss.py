"""Label-smoothed cross-entropy, without ever holding all of a batch's logits."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.tap import NO_TAP
from glassformer.core.transformer import Transformer
from glassformer.training.batches import NO_LABEL, Batch

_CHUNK_ROWS = 256


class Objective(nn.Module):
    """A batch's loss summed over its tokens: the smoothed one to minimise, and the plain one."""

    def __init__(self, transformer: Transformer, smoothing: float) -> None:
        super().__init__()
        self.transformer, self.smoothing = transformer, smoothing

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        head = self.transformer.output_head
        real = batch.labels != NO_LABEL
        states = self.transformer.states(batch.ids, batch.target_ids, batch.mask)[real]
        labels = batch.labels[real]
        if states.is_cpu and torch.is_grad_enabled():
            smoothed, plain = _ChunkedLoss.apply(  # type: ignore[no-untyped-call]
                head.prepare(states, NO_TAP),
                head.w_out.weight,
                head.w_out.bias,
                labels,
                self.smoothing,
            )
            return smoothed, plain
        return _losses(head(states, NO_TAP).float().log_softmax(dim=-1), labels, self.smoothing)


def _losses(log_p: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    plain = functional.nll_loss(log_p, labels, reduction="sum")
    uniform = -log_p.sum() / log_p.size(-1)
    return (1 - smoothing) * plain + smoothing * uniform, plain.detach()


class _ChunkedLoss(torch.autograd.Function):
    """The output layer, the loss and their gradients, on few enough rows to stay in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
    ) -> tuple[Tensor, Tensor]:
        d_states, d_weight = torch.empty_like(states), torch.zeros_like(weight)
        d_bias = None if bias is None else torch.zeros_like(bias)
        smoothed, plain = states.new_zeros(()), states.new_zeros(())
        for start in range(0, len(states), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            x, y = states[rows], labels[rows]
            log_p = functional.linear(x, weight, bias).log_softmax(dim=-1)
            chunk_smoothed, chunk_plain = _losses(log_p, y, smoothing)
            smoothed += chunk_smoothed
            plain += chunk_plain
            # ∂loss / ∂logits = probabilities − smoothed target
            d_logits = log_p.exp_().sub_(smoothing / len(weight))
            d_logits[torch.arange(len(y)), y] -= 1 - smoothing
            torch.mm(d_logits, weight, out=d_states[rows])
            d_weight.addmm_(d_logits.T, x)
            if d_bias is not None:
                d_bias += d_logits.sum(dim=0)
        ctx.gradients = d_states, d_weight, d_bias
        ctx.mark_non_differentiable(plain)
        return smoothed, plain

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if one is None else one.mul_(d_outputs[0]) for one in ctx.gradients)
        return (*scaled, None, None)
