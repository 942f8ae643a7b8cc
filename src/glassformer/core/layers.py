"""The feed-forward network, Add & Norm, and one layer."""

import torch
from torch import Tensor, nn

from glassformer.core.attention import Context, MultiHeadAttention
from glassformer.core.config import Config
from glassformer.core.experts import Experts
from glassformer.core.functions import ACTIVATIONS, make_norm
from glassformer.core.lora import make_linear, project
from glassformer.core.tap import Tap


class FeedForward(nn.Module):
    """FFN(x) = max(0, x W_1 + b_1) W_2 + b_2, on each token by itself."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        d_model, d_ff, bias = config.d_model, config.d_ff, config.feed_forward_bias
        self.activation = ACTIVATIONS[config.activation]
        self.w_1 = make_linear(config, d_model, d_ff, bias)
        # Llama's files call w_1 gate_proj, and w_gate up_proj.
        self.w_gate = make_linear(config, d_model, d_ff, bias) if config.gated else None
        self.w_2 = make_linear(config, d_ff, d_model, bias)

    def forward(self, x: Tensor, tap: Tap) -> Tensor:
        hidden = tap("hidden", project(self.w_1, x, tap, "hidden"))  # (B, T, F)
        hidden = tap("activated", self.activation(hidden))
        if self.w_gate:
            hidden = tap("gated", hidden * tap("gate", project(self.w_gate, x, tap, "gate")))
        return project(self.w_2, hidden, tap, "update")


class AddAndNorm(nn.Module):
    """Post-norm: Norm(x + Sublayer(x)). Pre-norm: x + Sublayer(Norm(x))."""

    def __init__(self, sublayer: nn.Module, config: Config) -> None:
        super().__init__()
        self.sublayer = sublayer
        self.dropout = nn.Dropout(config.dropout)
        self.norm = make_norm(config)
        self.pre_norm = config.norm_placement != "post"
        self.update_norm = make_norm(config) if config.norm_placement == "both" else None
        self.scale = nn.Parameter(torch.ones(config.d_model)) if config.layer_scale else None

    def forward(self, x: Tensor, tap: Tap, *context: Context) -> Tensor:
        x = tap("input", x)
        return self.add_update(x, x, tap, *context)

    def add_update(self, x: Tensor, sublayer_input: Tensor, tap: Tap, *context: Context) -> Tensor:
        if self.pre_norm:
            sublayer_input = tap("norm", self.norm(sublayer_input))
        update = tap("update", self.sublayer(sublayer_input, tap, *context))
        if self.update_norm:
            update = tap("update_norm", self.update_norm(update))
        if self.scale is not None:
            update = tap("update_scaled", update * self.scale)
        x = tap("sum", x + self.dropout(update))
        return tap("output", x if self.pre_norm else tap("norm", self.norm(x)))


class Layer(nn.Module):
    """Self-attention, then cross-attention if there is an encoder to read, then feed-forward."""

    def __init__(self, config: Config, cross: bool) -> None:
        super().__init__()
        self.self_attention = AddAndNorm(MultiHeadAttention(config), config)
        self.cross_attention = (
            AddAndNorm(MultiHeadAttention(config, cross=True), config) if cross else None
        )
        self.feed_forward = AddAndNorm((Experts if config.experts else FeedForward)(config), config)

    def forward(self, x: Tensor, tap: Tap, self_context: Context, cross_context: Context) -> Tensor:
        x = self.self_attention(x, tap.scope("self_attention"), self_context)
        if self.cross_attention:
            x = self.cross_attention(x, tap.scope("cross_attention"), cross_context)
        output: Tensor = self.feed_forward(x, tap.scope("feed_forward"))
        return output


class ParallelLayer(Layer):
    """The feed-forward reads the layer's input, and so works beside attention, not after it."""

    def forward(self, x: Tensor, tap: Tap, self_context: Context, cross_context: Context) -> Tensor:
        first = tap("self_attention.input", x)
        x = self.self_attention.add_update(first, first, tap.scope("self_attention"), self_context)
        if self.cross_attention:
            x = self.cross_attention(x, tap.scope("cross_attention"), cross_context)
        x = tap("feed_forward.input", x)
        return self.feed_forward.add_update(x, first, tap.scope("feed_forward"))
