"""The model's first part: from ids to vectors."""

import math

import torch
from torch import Tensor, nn

from glassformer.core.config import Config
from glassformer.core.functions import make_norm
from glassformer.core.positions import SinusoidalPositions
from glassformer.core.tap import Tap


class Embedder(nn.Module):
    """x = E[ids] · √d_model + PE"""

    def __init__(self, config: Config, tokens: nn.Embedding, zero_id: int | None = None) -> None:
        super().__init__()
        self.config, self.zero_id = config, zero_id
        self.tokens = tokens
        self.positions: nn.Module | None = None  # relative and rotary positions act in attention
        if config.positions == "learned":
            self.positions = nn.Embedding(config.max_length, config.d_model)
        elif config.positions.startswith("sinusoidal"):
            self.positions = SinusoidalPositions(config)
        self.segments = nn.Embedding(config.segments, config.d_model) if config.segments else None
        self.norm = make_norm(config) if config.embedding_norm else None
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, ids: Tensor, positions: Tensor, segments: Tensor | None, tap: Tap) -> Tensor:
        ids = tap("ids", ids)  # (B, T)
        x: Tensor = self.tokens(ids)  # (B, T, D)
        if self.zero_id is not None:
            x = x.masked_fill((ids == self.zero_id)[..., None], 0)
        x = tap("embedding", x)
        if self.config.scale_embeddings:
            x = tap("embedding_scaled", x * math.sqrt(self.config.d_model))
        if self.positions:
            x = x + tap("position", self.positions(positions).expand_as(x))
        if self.segments:
            segments = torch.zeros_like(ids) if segments is None else segments
            x = x + tap("segment", self.segments(segments))
        if self.positions or self.segments:
            x = tap("sum", x)
        if self.norm:
            x = tap("norm", self.norm(x))
        dropped: Tensor = self.dropout(x)
        return dropped


def token_tables(model: nn.Module) -> set[nn.Embedding]:
    """One, if its embedders share it."""
    return {one.tokens for one in model.modules() if isinstance(one, Embedder)}
