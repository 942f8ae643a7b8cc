"""Scaled dot-product attention, and the multi-head layer around it."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.cache import Cache
from glassformer.core.config import Config
from glassformer.core.masks import combined
from glassformer.core.tap import Tap

_INNER_STEPS = ("scores", "scaled", "position_bias", "biased", "masked", "weights")


def attend(
    q: Tensor,  # (B, H, T, K)
    k: Tensor,  # (B, H, S, K)
    v: Tensor,  # (B, H, S, K)
    mask: Tensor | None,  # (B, 1, T, S)
    position_bias: Tensor | None,  # (1, H, T, S)
    scale: bool,
    tap: Tap,
    fused: Callable[..., Tensor] = functional.scaled_dot_product_attention,
) -> Tensor:
    """Attention(Q, K, V) = softmax(Q Kᵀ / √d_k + M) V"""
    if not tap.wants(*_INNER_STEPS):  # nobody is looking: the same equation as one kernel
        return fused(q, k, v, combined(mask, position_bias), scale=None if scale else 1.0)

    scores = tap("scores", q @ k.mT)  # (B, H, T, S)
    if scale:
        scores = tap("scaled", scores / math.sqrt(q.size(-1)))
    if position_bias is not None:
        scores = tap("biased", scores + tap("position_bias", position_bias.expand_as(scores)))
    scores = tap("masked", scores if mask is None else scores + mask)
    weights = tap("weights", _softmax(scores))
    return weights @ v  # (B, H, T, K)


def _softmax(scores: Tensor) -> Tensor:
    """A query that may see no key gets weights of 0, as in the fused kernel, rather than NaN."""
    blind = scores.isneginf().all(dim=-1, keepdim=True)
    return torch.softmax(scores.masked_fill(blind, 0), dim=-1).masked_fill(blind, 0)


class MultiHeadAttention(nn.Module):
    """Concat(head_1, …, head_h) W_O, where head_i = Attention(x W_Q_i, m W_K_i, m W_V_i).

    In self-attention m is x. In cross-attention it is the memory: the encoder's output.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads, self.scale = config.heads, config.scale_scores
        self.fused: Callable[..., Tensor] = functional.scaled_dot_product_attention
        width, bias = config.heads * config.d_k, config.attention_bias
        self.w_q = nn.Linear(config.d_model, width, bias)  # all heads side by side
        self.w_k = nn.Linear(config.d_model, width, bias)
        self.w_v = nn.Linear(config.d_model, width, bias)
        self.w_o = nn.Linear(width, config.d_model, bias)

    def forward(
        self,
        x: Tensor,  # (B, T, D)
        tap: Tap,
        mask: Tensor | None,  # (B, T, S)
        cache: Cache | None,
        memory: Tensor | None = None,  # (B, S, D)
        position_bias: Tensor | None = None,
    ) -> Tensor:
        k, v = self._keys_and_values(x, memory, cache, tap)
        # Beams that share a source are so many more queries of it: its keys are never copied.
        queries = x.reshape(k.size(0), -1, x.size(-1))
        q = tap("q", self._split_heads(self.w_q(queries)))
        mask = None if mask is None else mask[:, None]  # the same for every head
        heads = tap("heads", attend(q, k, v, mask, position_bias, self.scale, tap, self.fused))
        concat = tap("concat", heads.transpose(1, 2).reshape(*x.shape[:2], -1))  # (B, T, H·K)
        update: Tensor = self.w_o(concat)
        return update

    def _keys_and_values(
        self, x: Tensor, memory: Tensor | None, cache: Cache | None, tap: Tap
    ) -> tuple[Tensor, Tensor]:
        if cache is not None and self in cache.source:
            return cache.source[self]
        m = x if memory is None else memory
        k = tap("k", self._split_heads(self.w_k(m)))
        v = tap("v", self._split_heads(self.w_v(m)))
        if cache is None:
            return k, v
        if memory is None:
            return cache.extend(self, k, v)
        return cache.source.setdefault(self, (k.contiguous(), v.contiguous()))

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:2], self.heads, -1).transpose(1, 2)  # (B, T, H·K) → (B, H, T, K)
