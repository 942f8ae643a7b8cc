"""The two ends of the model: from ids to vectors, and from vectors to logits."""

import math

import torch
from torch import Tensor, nn

from glassformer.core.config import Config
from glassformer.core.dropout import Dropout
from glassformer.core.layers import ACTIVATIONS, make_norm
from glassformer.core.positions import SinusoidalPositions
from glassformer.core.tap import Tap
from glassformer.errors import InputError


class Embedder(nn.Module):
    """x = E[ids] · √d_model + PE"""

    def __init__(self, config: Config, tokens: nn.Embedding, zero_id: int | None = None) -> None:
        super().__init__()
        self.config, self.zero_id = config, zero_id
        self.tokens = tokens
        self.positions: nn.Module | None = None
        if config.positions == "learned":
            self.positions = nn.Embedding(config.max_length, config.d_model)
        elif config.positions != "relative":
            self.positions = SinusoidalPositions(config)
        self.segments = nn.Embedding(config.segments, config.d_model) if config.segments else None
        self.norm = make_norm(config) if config.embedding_norm else None
        self.dropout = Dropout(config.dropout)

    def forward(self, ids: Tensor, real: Tensor | None, past: int, tap: Tap) -> Tensor:
        ids = tap("ids", ids)  # (B, T)
        positions = self._positions_of(ids, real, past)
        x = self.tokens(ids)  # (B, T, D)
        if self.zero_id is not None:
            x = x.masked_fill((ids == self.zero_id)[..., None], 0)
        x = tap("embedding", x)
        if self.config.scale_embeddings:
            x = tap("embedding_scaled", x * math.sqrt(self.config.d_model))
        if self.positions is not None:
            x = x + tap("position", self.positions(positions).expand_as(x))
        if self.segments is not None:
            x = x + tap("segment", self.segments.weight[0].expand_as(x))
        if self.positions is not None or self.segments is not None:
            x = tap("sum", x)
        if self.norm is not None:
            x = tap("norm", self.norm(x))
        dropped: Tensor = self.dropout(x)
        return dropped

    def _positions_of(self, ids: Tensor, real: Tensor | None, past: int) -> Tensor:
        length, limit = past + ids.size(1), self.config.max_length
        if length > limit:
            raise InputError(f"The input has {length} tokens, but the model reads at most {limit}.")
        if real is None:
            return torch.arange(past, length, device=ids.device)
        return (real.cumsum(dim=1) - 1).clamp(min=0)[:, past:]  # padding takes no position


class OutputHead(nn.Module):
    """logits = x W_out + b_out, where W_out is Eᵀ if it is tied to the embedding."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        transform = config.output_transform
        self.w_hidden = nn.Linear(config.d_model, config.d_model) if transform else None
        self.norm = make_norm(config) if transform else None
        self.w_out = nn.Linear(config.d_model, config.vocab_size, config.output_bias)

    def prepare(self, x: Tensor, tap: Tap) -> Tensor:
        """What some models do before W_out. In the paper, nothing."""
        if self.w_hidden is not None and self.norm is not None:
            x = tap("hidden", self.w_hidden(x))
            x = tap("activated", ACTIVATIONS[self.config.activation](x))
            x = tap("norm", self.norm(x))
        if self.config.scale_output:
            x = tap("scaled", x * self.config.d_model**-0.5)
        return x

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        logits = tap("logits", self.w_out(self.prepare(x, tap.scope("output_head"))))  # (B, T, V)
        if tap.wants("probabilities"):
            tap("probabilities", logits.softmax(dim=-1))
        return logits
