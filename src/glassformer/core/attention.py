"""Scaled dot-product attention, and the multi-head layer around it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.cache import KVCache
from glassformer.core.config import Config
from glassformer.core.functions import make_norm, soft_cap
from glassformer.core.lora import make_linear, project
from glassformer.core.rotary import Rotary
from glassformer.core.tap import Tap
from glassformer.core.visibility import Visibility

_INNER_STEPS = ("scores", "scaled", "capped", "position_bias", "biased", "masked", "weights")


class Context(NamedTuple):
    """All that attention knows besides the tokens' own vectors."""

    visibility: Visibility
    cache: KVCache | None = None
    memory: Tensor | None = None  # (B, S, D): the encoder's output, in cross-attention
    positions: Tensor | None = None  # (B, T)
    position_bias: Tensor | None = None  # (1, H, T, S)


class Attention(nn.Module):
    """Attention(Q, K, V) = softmax(Q Kᵀ / √d_k + M) V"""

    def __init__(self, scale: bool = True, d_scale: float | None = None, cap: float | None = None):
        super().__init__()
        self.scale, self.d_scale, self.cap = scale, d_scale, cap

    def forward(
        self,
        q: Tensor,  # (B, H, T, K)
        k: Tensor,  # (B, G, S, K)
        v: Tensor,  # (B, G, S, K)
        M: Tensor,  # (B, T, S)
        position_bias: Tensor | None,
        tap: Tap,
    ) -> Tensor:
        M = M[:, None].to(q.dtype)  # the same for every head
        # If nobody is looking, one kernel computes the same equation. It has no cap, though.
        if not (tap.wants(*_INNER_STEPS) or self.cap):
            return self.fused(q, k, v, M if position_bias is None else M + position_bias)

        # Neighbouring heads share a key-value head. In the paper G is H, and each has its own.
        k, v = (x.repeat_interleave(q.size(1) // x.size(1), dim=1) for x in (k, v))
        scores = tap("scores", q @ k.mT)  # (B, H, T, S)
        if self.scale:
            scores = tap("scaled", scores / math.sqrt(self.d_scale or q.size(-1)))
        if self.cap:
            scores = tap("capped", soft_cap(scores, self.cap))
        if position_bias is not None:
            scores = tap("biased", scores + tap("position_bias", position_bias.expand_as(scores)))
        scores = tap("masked", scores + M)
        weights = tap("weights", _softmax(scores))
        return weights @ v  # (B, H, T, K)

    def fused(self, q: Tensor, k: Tensor, v: Tensor, M: Tensor) -> Tensor:
        scale, grouped = self.factor(q), k.size(1) < q.size(1)
        return functional.scaled_dot_product_attention(q, k, v, M, scale=scale, enable_gqa=grouped)

    def factor(self, q: Tensor) -> float:
        return 1 / math.sqrt(self.d_scale or q.size(-1)) if self.scale else 1.0


def _softmax(scores: Tensor) -> Tensor:
    """A query that may see no key gets weights of 0, as in the fused kernel, rather than NaN."""
    blind = scores.isneginf().all(dim=-1, keepdim=True)
    return torch.softmax(scores.masked_fill(blind, 0), dim=-1).masked_fill(blind, 0)


class MultiHeadAttention(nn.Module):
    """Concat(head_1, …, head_h) W_O, where head_i = Attention(x W_Q_i, m W_K_i, m W_V_i).

    In self-attention m is x. In cross-attention it is the memory: the encoder's output.
    """

    def __init__(self, config: Config, cross: bool = False) -> None:
        super().__init__()
        d_model, self.d_k, bias = config.d_model, config.d_k, config.attention_bias
        self.w_q = make_linear(config, d_model, config.heads * self.d_k, bias)  # heads side by side
        self.w_k = make_linear(config, d_model, config.groups * self.d_k, bias and config.key_bias)
        self.w_v = make_linear(config, d_model, config.groups * self.d_k, bias)
        output_bias = config.has_attention_output_bias
        self.w_o = make_linear(config, config.heads * self.d_k, d_model, output_bias)
        self.q_norm = make_norm(config, self.d_k) if config.qk_norm else None
        self.k_norm = make_norm(config, self.d_k) if config.qk_norm else None
        self.rotary = Rotary(config) if config.positions == "rotary" and not cross else None
        self.attention = Attention(config.scale_scores, config.d_scale, config.score_cap)

    def forward(self, x: Tensor, tap: Tap, context: Context) -> Tensor:  # (B, T, D)
        m = x if context.memory is None else context.memory
        k = tap("k", self._split_heads(project(self.w_k, m, tap, "k")))  # (B, G, S, K)
        v = tap("v", self._split_heads(project(self.w_v, m, tap, "v")))
        q = tap("q", self._split_heads(project(self.w_q, x, tap, "q")))  # (B, H, T, K)
        if self.q_norm and self.k_norm:
            q = tap("q_norm", self.q_norm(q))
            k = tap("k_norm", self.k_norm(k))
        if self.rotary:
            q = tap("q_rotated", self.rotary(q, context.positions))
            k = tap("k_rotated", self.rotary(k, context.positions))
        if context.cache:
            k, v = context.cache.store(k, v)
        heads = self.attention(q, k, v, context.visibility.M, context.position_bias, tap)
        concat = tap("concat", tap("heads", heads).transpose(1, 2).flatten(2))  # (B, T, H·K)
        return project(self.w_o, concat, tap, "update")

    def _split_heads(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, 2, (-1, self.d_k)).transpose(1, 2)  # (B, T, H·K) → (B, H, T, K)
