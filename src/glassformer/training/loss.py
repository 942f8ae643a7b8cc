"""Label-smoothed cross-entropy, without ever holding all of a batch's logits."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer import kernels
from glassformer.core.output_head import OutputHead
from glassformer.core.tap import NO_TAP, Probe
from glassformer.core.transformer import Transformer
from glassformer.kernels.gradients import cross_entropy
from glassformer.kernels.products import product
from glassformer.steps.table import step_table
from glassformer.training.batches import NO_LABEL, Batch

_CHUNK_ROWS = 384


class Objective(nn.Module):
    """A batch's loss summed over its tokens: the smoothed one to minimise, and the plain one."""

    def __init__(self, transformer: Transformer, smoothing: float, balancing: float = 0.0) -> None:
        super().__init__()
        self.transformer, self.smoothing, self.balancing = transformer, smoothing, balancing
        table = step_table(transformer.config)
        self._choices = table.find("chosen") if balancing else []

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        real, routing = batch.labels != NO_LABEL, dict[str, Tensor]()
        names = {name for step in self._choices for name in (step.name, *step.operands)}
        tap = Probe(names, routing.setdefault) if names else NO_TAP
        transformer, mask = self.transformer, batch.mask
        states = transformer.states(batch.ids, batch.target_ids, mask, None, tap, batch.segments)
        tokens = {"encoder": slice(None) if mask is None else mask, "decoder": real}
        if transformer.config.num_labels:  # one label for all of a row's tokens
            tokens["decoder"] = tokens["encoder"]
            smoothed, plain = self._of_logits(
                transformer.output_head(states, NO_TAP, mask)[real], batch.labels[real]
            )
        else:
            smoothed, plain = self._cross_entropy(states[real], batch.labels[real])
        if self._choices:
            routed = [
                [
                    routing[name][tokens[step.stack]].flatten(0, -2)
                    for name in (*step.operands, step.name)
                ]
                for step in self._choices
            ]
            uneven = torch.stack([balancing_loss(*one) for one in routed]).mean()
            smoothed = smoothed + self.balancing * real.sum() * uneven
        return smoothed, plain

    def _cross_entropy(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        head = self.transformer.output_head
        if states.is_cpu and torch.is_grad_enabled() and _ends_in_its_matrix(head):
            smoothed, plain = _ChunkedLoss.apply(  # type: ignore[no-untyped-call]
                head.prepare(states, NO_TAP),
                head.w_out.weight,
                head.w_out.bias,
                labels,
                self.smoothing,
            )
            return smoothed, plain
        return self._of_logits(head(states, NO_TAP), labels)

    def _of_logits(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        precise = torch.promote_types(logits.dtype, torch.float32)
        return _losses(logits.log_softmax(dim=-1, dtype=precise), labels, self.smoothing)


def balancing_loss(probabilities: Tensor, chosen: Tensor) -> Tensor:
    """E · Σ (picks for each token) · (mean probability), over one layer's E experts.

    It is least, at `experts_per_token`, when all experts get as many tokens. From (tokens, E)
    and (tokens, C).
    """
    experts = probabilities.size(1)
    picks = chosen.flatten().bincount(minlength=experts) / len(chosen)
    return experts * (picks * probabilities.float().mean(dim=0)).sum()


def _ends_in_its_matrix(head: OutputHead) -> bool:
    """Whether the logits are x W_out + b_out and no more, as `_ChunkedLoss` takes them to be."""
    parts = head, head.w_out
    ours = all(
        type(one).__module__.startswith(("glassformer.", "torch.nn.modules")) for one in parts
    )
    hooked = any(one._forward_hooks or one._forward_pre_hooks for one in parts)
    return ours and not hooked and not head.config.logit_cap


def _losses(log_p: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    plain = functional.nll_loss(log_p, labels, reduction="sum")
    uniform = -log_p.sum() / log_p.size(-1)
    return (1 - smoothing) * plain + smoothing * uniform, plain.detach()


def _into_gradient(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Both losses. `logits` becomes ∂loss / ∂logits = probabilities − smoothed target."""
    if kernels.supports(logits):
        plain, uniform = cross_entropy(logits, labels, smoothing)
        return torch.stack([(1 - smoothing) * plain + smoothing * uniform, plain])
    log_p = logits.log_softmax(dim=-1)
    torch.exp(log_p, out=logits).sub_(smoothing / logits.size(1))
    logits[torch.arange(len(labels)), labels] -= 1 - smoothing
    return torch.stack(_losses(log_p, labels, smoothing))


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
        d_states = torch.empty_like(states)
        d_weight = torch.zeros_like(weight) if weight.requires_grad else None
        d_bias = None if bias is None else torch.zeros_like(bias)
        losses, buffer = (
            states.new_zeros(2),
            states.new_empty(min(_CHUNK_ROWS, len(states)), len(weight)),
        )
        for start in range(0, len(states), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            x, y = states[rows], labels[rows]
            d_logits = product(x, weight.T, bias, out=buffer[: len(x)])
            losses += _into_gradient(d_logits, y, smoothing)
            product(d_logits, weight, out=d_states[rows])
            if d_weight is not None:
                product(d_logits.T, x, d_weight, out=d_weight)
            if d_bias is not None:
                d_bias += d_logits.sum(dim=0)
        ctx.gradients = d_states, d_weight, d_bias
        smoothed, plain = losses[0].clone(), losses[1].clone()
        ctx.mark_non_differentiable(plain)
        return smoothed, plain

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if one is None else one.mul_(d_outputs[0]) for one in ctx.gradients)
        return (*scaled, None, None)
