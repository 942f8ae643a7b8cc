"""A stack of layers, and what it tells their attention."""

from functools import partial

import torch
from torch import Tensor, nn

from glassformer.core.attention import Context
from glassformer.core.cache import Cache
from glassformer.core.config import Config
from glassformer.core.functions import make_norm
from glassformer.core.layers import Layer, ParallelLayer
from glassformer.core.positions import RelativePositions, positions_of
from glassformer.core.tap import NO_TAP, Tap
from glassformer.core.visibility import Visibility


class Stack(nn.Module):
    """An encoder or, if causal, a decoder: from vectors to vectors."""

    def __init__(self, config: Config, causal: bool) -> None:
        super().__init__()
        self.config, self.causal = config, causal
        depth = config.decoder_layers if causal else config.encoder_layers
        cross = causal and config.is_encoder_decoder
        relative = config.positions == "relative"
        self.position_bias = RelativePositions(config, causal) if relative else None
        layer = ParallelLayer if config.parallel_residual else Layer
        self.layers = nn.ModuleList(layer(config.of_layer(index), cross) for index in range(depth))
        self.final_norm = make_norm(config) if config.has_final_norm else None

    def forward(
        self,
        x: Tensor,  # (B, T, D)
        mask: Tensor | None = None,  # (B, S); with a cache, of all its slots
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Cache | None = None,
        tap: Tap = NO_TAP,
    ) -> Tensor:
        x = tap("input", x)
        self_contexts = self._self_contexts(x, mask, cache, tap)
        cross_contexts = self._cross_contexts(x, memory, memory_mask, cache)
        for index, layer in enumerate(self.layers):
            x = layer(x, tap.scope(index), self_contexts[index], cross_contexts[index])
        if self.final_norm:
            x = tap("final_norm", self.final_norm(x))
        return tap("output", x)

    def _self_contexts(
        self, x: Tensor, mask: Tensor | None, cache: Cache | None, tap: Tap
    ) -> list[Context]:
        """For each layer, what its self-attention is told."""
        stored = cache.self_attention if cache else None
        keys = torch.arange(stored.capacity if stored else x.size(1), device=x.device)
        queries = stored.slots if stored else keys
        window, only_in = self.config.window, self.config.window_layers
        rule = partial(Visibility, queries, keys, mask, self.causal)
        usual = rule(None if only_in else window).tapped(tap, "mask", x)
        windowed = rule(window).tapped(tap, "window_mask", x) if only_in else usual
        positions = positions_of(queries, mask)
        bias = self.position_bias(queries, keys) if self.position_bias else None
        return [
            Context(
                windowed if index in only_in else usual,
                stored.of_layer(index) if stored else None,
                positions=positions,
                position_bias=bias,
            )
            for index in range(len(self.layers))
        ]

    def _cross_contexts(
        self, x: Tensor, memory: Tensor | None, mask: Tensor | None, cache: Cache | None
    ) -> list[Context | None]:
        """The same for cross-attention, which sees all of the source but its padding."""
        if memory is None:
            return [None] * len(self.layers)
        stored = cache.cross_attention if cache else None
        keys = torch.arange(stored.capacity if stored else memory.size(1), device=x.device)
        visibility = Visibility(torch.arange(x.size(1), device=x.device), keys, mask)
        return [
            Context(visibility, stored.of_layer(index) if stored else None, memory)
            for index in range(len(self.layers))
        ]
