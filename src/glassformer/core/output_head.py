"""The model's last part: from the last stack's vectors to logits."""

import torch
from torch import Tensor, nn

from glassformer.core.config import Config
from glassformer.core.functions import ACTIVATIONS, make_norm, soft_cap
from glassformer.core.tap import Tap


class OutputHead(nn.Module):
    """logits = x W_out + b_out, where W_out is Eᵀ if it is tied to the embedding."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        transform, outputs = config.output_transform, config.num_labels or config.vocab_size
        self.w_hidden = nn.Linear(config.d_pooled, config.d_pooled) if transform else None
        self.activation = ACTIVATIONS[config.output_activation or config.activation]
        self.norm = make_norm(config) if transform and not config.num_labels else None
        if not config.headless:
            self.w_out = nn.Linear(config.d_pooled, outputs, config.output_bias)

    def forward(self, x: Tensor, tap: Tap, mask: Tensor | None = None) -> Tensor:
        x = self.prepare(x, tap.scope("output_head"), mask)
        if self.config.headless:
            return x
        x = self.w_out(x)  # (B, T, V)
        if cap := self.config.logit_cap:
            x = soft_cap(tap("output_head.uncapped", x), cap)
        logits = tap("logits", x)
        if tap.wants("probabilities") and self.config.output_function in ("softmax", "sigmoid"):
            apart = self.config.output_function == "sigmoid"  # labels that can hold together
            tap("probabilities", logits.sigmoid() if apart else logits.softmax(dim=-1))
        return logits

    def prepare(self, x: Tensor, tap: Tap, mask: Tensor | None = None) -> Tensor:
        """What some models do before W_out. In the paper, nothing."""
        if self.config.pooling != "none":
            x = tap("pooled", _pooled(x, mask, self.config.pooling))  # (B, 1, D)
        if self.w_hidden:
            x = tap("hidden", self.w_hidden(x))
            x = tap("activated", self.activation(x))
        if self.norm:
            x = tap("norm", self.norm(x))
        if self.config.scale_output:
            x = tap("scaled", x * self.config.d_model**-0.5)
        if self.config.unit_length:
            x = tap("unit", nn.functional.normalize(x, dim=-1))
        return x


def _pooled(x: Tensor, mask: Tensor | None, pooling: str) -> Tensor:
    """One vector for a whole text, from those of its tokens and none of its padding."""
    real = (torch.ones_like(x[..., 0]) if mask is None else mask).bool()[..., None]  # (B, T, 1)
    if pooling == "mean":
        return (x * real).sum(dim=1, keepdim=True) / real.sum(dim=1, keepdim=True)
    if pooling == "max":
        return x.masked_fill(~real, -torch.inf).amax(dim=1, keepdim=True)
    if pooling == "first_and_mean":  # of a picture's class token, and of its patches
        return torch.cat([x[:, :1], x[:, 1:].mean(dim=1, keepdim=True)], dim=-1)
    slot = (real.long() if pooling == "first" else real.cumsum(dim=1)).argmax(dim=1, keepdim=True)
    return x.gather(1, slot.expand(-1, -1, x.size(2)))
