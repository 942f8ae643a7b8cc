"""The weights behind a step, cut up by head."""

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import ModelError
from glassformer.steps.step import Step
from glassformer.steps.table import step_table
from glassformer.tracing.parameters import equation_parameters, merged_matrix


class Weights:
    """In float32, oriented as in x W. They may be the model's own, so change none."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._config, self._table = checkpoint.config, step_table(checkpoint.config)
        self._parameters = equation_parameters(checkpoint.transformer)

    def of(self, step: Step) -> Tensor:
        """A linear map's matrix, or a norm's or a layer scale's gain."""
        if step.operation == "adapt":
            return merged_matrix(self._table, self._parameters, step)
        is_known = step.operation in ("linear", "norm", "multiply")
        if not (is_known and step.operands[1] in self._parameters):
            raise ModelError(f"There is no rule to find the weights of {step.name}.")
        return self._parameters[step.operands[1]].detach().float()

    def bias(self, step: Step) -> Tensor:
        """Or a norm's shift. Zeros if there is none."""
        if step.operation == "adapt":  # which has no bias of its own
            step = self._table[step.operands[0]]
        weight = self.of(step)
        if len(step.operands) < 3:
            return weight.new_zeros(weight.size(-1))
        return self._parameters[step.operands[2]].detach().float()

    def columns_by_head(self, step: Step) -> Tensor:
        """(H, D, K) of q, k or v. The heads of a group each get its matrix."""
        return self.by_head(self.of(step))

    def by_head(self, columns: Tensor) -> Tensor:  # (…, G·K) → (H, …, K)
        found = torch.unflatten(columns, -1, (-1, self._config.d_k)).movedim(-2, 0)
        sharing = self._config.heads // len(found)
        return found.repeat_interleave(sharing, dim=0) if sharing > 1 else found

    def rows_by_head(self, update: Step) -> Tensor:
        """(H, K, D) of W_O."""
        return torch.unflatten(self.of(update), 0, (self._config.heads, -1))

    def normed(self, norm: Step, x: Tensor) -> Tensor:
        gain, eps = self.of(norm), self._config.norm_eps
        if self._config.norm == "layer":
            return functional.layer_norm(x, gain.shape, gain, self.bias(norm), eps)
        return functional.rms_norm(x, list(gain.shape), gain, eps)
