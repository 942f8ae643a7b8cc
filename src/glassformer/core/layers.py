"""The feed-forward network, Add & Norm, one layer, and a stack of layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.attention import MultiHeadAttention
from glassformer.core.cache import Cache
from glassformer.core.config import Config
from glassformer.core.dropout import Dropout
from glassformer.core.masks import causal_mask, combined, padding_mask
from glassformer.core.positions import RelativePositions
from glassformer.core.tap import NO_TAP, Tap

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "swish": functional.silu,
}


def make_norm(config: Config) -> nn.Module:
    """LayerNorm(x) = γ (x − mean) / √(variance + ε) + β, or RMSNorm: no mean and no β."""
    norm = nn.LayerNorm if config.norm == "layer" else nn.RMSNorm
    return norm(config.d_model, eps=config.norm_eps)


class FeedForward(nn.Module):
    """FFN(x) = max(0, x W_1 + b_1) W_2 + b_2, on each token by itself."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        bias = config.feed_forward_bias
        self.activation = ACTIVATIONS[config.activation]
        self.w_1 = nn.Linear(config.d_model, config.d_ff, bias)
        self.w_gate = nn.Linear(config.d_model, config.d_ff, bias) if config.gated else None
        self.w_2 = nn.Linear(config.d_ff, config.d_model, bias)

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        hidden = tap("hidden", self.w_1(x))  # (B, T, F)
        hidden = tap("activated", self.activation(hidden))
        if self.w_gate is not None:
            hidden = tap("gated", hidden * tap("gate", self.w_gate(x)))
        update: Tensor = self.w_2(hidden)
        return update


class AddAndNorm(nn.Module):
    """Post-norm: LayerNorm(x + Sublayer(x)). Pre-norm: x + Sublayer(LayerNorm(x))."""

    def __init__(self, sublayer: nn.Module, config: Config) -> None:
        super().__init__()
        self.sublayer = sublayer
        self.dropout = Dropout(config.dropout)
        self.norm = make_norm(config)
        self.pre_norm = config.norm_placement == "pre"

    def forward(self, x: Tensor, tap: Tap, *arguments: Any, **named: Any) -> Tensor:
        x = tap("input", x)
        read = tap("norm", self.norm(x)) if self.pre_norm else x
        update = tap("update", self.sublayer(read, tap, *arguments, **named))
        x = tap("sum", x + self.dropout(update))
        return tap("output", x if self.pre_norm else tap("norm", self.norm(x)))


class Layer(nn.Module):
    """Self-attention, then cross-attention if there is an encoder to read, then feed-forward."""

    def __init__(self, config: Config, cross: bool) -> None:
        super().__init__()
        self.self_attention = AddAndNorm(MultiHeadAttention(config), config)
        self.cross_attention = AddAndNorm(MultiHeadAttention(config), config) if cross else None
        self.feed_forward = AddAndNorm(FeedForward(config), config)

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None,
        bias: Tensor | None,
        memory: Tensor | None,
        memory_mask: Tensor | None,
        cache: Cache | None,
        tap: Tap,
    ) -> Tensor:
        x = self.self_attention(x, tap.scope("self_attention"), mask, cache, position_bias=bias)
        if self.cross_attention is not None:
            x = self.cross_attention(x, tap.scope("cross_attention"), memory_mask, cache, memory)
        output: Tensor = self.feed_forward(x, tap.scope("feed_forward"))
        return output


class Stack(nn.Module):
    """An encoder or, if causal, a decoder: from vectors to vectors."""

    def __init__(self, config: Config, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        depth = config.decoder_layers if causal else config.encoder_layers
        cross = causal and config.is_encoder_decoder
        relative = config.positions == "relative"
        self.position_bias = RelativePositions(config, causal) if relative else None
        self.layers = nn.ModuleList(Layer(config, cross) for _ in range(depth))
        self.final_norm = make_norm(config) if config.has_final_norm else None

    def forward(
        self,
        x: Tensor,  # (B, T, D)
        real: Tensor | None = None,  # (B, S), false at padding; covers the cached tokens too
        memory: Tensor | None = None,
        memory_real: Tensor | None = None,
        cache: Cache | None = None,
        tap: Tap = NO_TAP,
    ) -> Tensor:
        x = tap("input", x)
        batch, queries, _ = x.shape
        keys = queries + (cache.length if cache else 0)
        mask = padding_mask(real, x)
        if self.causal:
            mask = combined(mask, causal_mask(queries, keys, x))
        if tap.wants("mask"):
            mask = tap("mask", x.new_zeros(batch, queries, keys) + (0 if mask is None else mask))
        memory_mask = padding_mask(memory_real, x)
        bias = None if self.position_bias is None else self.position_bias(queries, keys)

        for index, layer in enumerate(self.layers):
            x = layer(x, mask, bias, memory, memory_mask, cache, tap.scope(index))
        if self.final_norm is not None:
            x = tap("final_norm", self.final_norm(x))
        if cache:
            cache.length = keys
        return tap("output", x)
