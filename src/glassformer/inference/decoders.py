"""Running the stacks during a search: by calling them with a cache, or by replaying them."""

from typing import Protocol, cast

import torch
from torch import Tensor

from glassformer.accelerate.precision import BeamAttention, refresh_copies
from glassformer.accelerate.replay import (
    ModelInputs,
    ReplayedDecoder,
    captured_passes,
    encode_media,
)
from glassformer.accelerate.swap import modules_of
from glassformer.core.attention import Attention
from glassformer.core.cache import Cache, KVCache
from glassformer.core.tap import NO_TAP, Tap
from glassformer.core.transformer import Transformer
from glassformer.devices import device_of
from glassformer.inference.batching import batches_by_length, pad

_ENCODER_TOKENS = 768


class Decoder(Protocol):
    """Has read `length` tokens of each row. A source's rows stand together, equally many."""

    length: int

    def step(self, ids: Tensor) -> Tensor:
        """From each row's next tokens (rows, T), to the last one's state (rows, D)."""

    def reorder(self, rows: Tensor, sources: Tensor | None) -> None:
        """Go on with these rows. If that finishes some sources, `sources` are the others."""

    def reuse_prefix(self, earlier: object, count: int) -> None:
        """Start after the first `count` tokens of another decoder's one row, if it is alike."""


class Engine:
    """How a model is run for the whole of one call. A replay never skips a tap: it is not used."""

    def __init__(self, transformer: Transformer, tap: Tap = NO_TAP) -> None:
        refresh_copies(transformer)
        self.transformer, self.tap = transformer, tap
        self.passes = captured_passes(transformer) if tap is NO_TAP else []

    def start(self, sources: ModelInputs, capacity: int) -> Decoder:
        """A decoder for up to `capacity` tokens a row. A decoder-only model has no sources."""
        if self.passes and all(map(len, sources)):
            return ReplayedDecoder(self.transformer, self.passes, sources, capacity)
        return CachedDecoder(self.transformer, sources, capacity, self.tap)


class CachedDecoder:
    """Calls the model. It owns the cache, and moves its rows as the search goes on."""

    def __init__(
        self, transformer: Transformer, sources: ModelInputs, capacity: int, tap: Tap = NO_TAP
    ) -> None:
        self._transformer, self._capacity, self._tap, self.length = transformer, capacity, tap, 0
        self._like = transformer.decoder_embedder.tokens.weight
        attentions = (one for one in modules_of(transformer) if isinstance(one, Attention))
        shares = all(isinstance(one, BeamAttention) for one in attentions)
        self._beams_share_sources = shares and tap is NO_TAP
        self._memory: Tensor | None = None
        self._mask: Tensor | None = None
        if transformer.config.encoder_input != "tokens":
            self._memory = torch.stack([encode_media(transformer, one, tap) for one in sources])
        elif sources:
            ids, self._mask = pad(cast(list[list[int]], sources), device_of(transformer))
            self._memory = self._encode(ids, [len(source) for source in sources])
        if self._memory is not None:
            self._cross_buffer = self._new_buffer(*self._memory.shape[:2])

    def _encode(self, ids: Tensor, lengths: list[int]) -> Tensor:
        """In groups of like length: a batch that suits the decoder holds much padding."""
        memory = self._like.new_zeros(*ids.shape, self._transformer.config.d_model)
        for group in batches_by_length(lengths, _ENCODER_TOKENS if ids.is_cpu else ids.numel()):
            part = group, slice(lengths[group[-1]])
            mask = None if self._mask is None else self._mask[part]
            memory[part] = self._transformer.encode(ids[part], mask, self._tap)
        return memory

    def _new_buffer(self, rows: int, slots: int) -> Tensor:
        """(L, rows, S, 2, G, K): a row's tokens lie together, so that they are quick to move."""
        config = self._transformer.config
        sizes = config.decoder_layers, rows, slots, 2, config.groups, config.d_k
        return self._like.new_empty(sizes)

    def step(self, ids: Tensor) -> Tensor:
        start, self.length = self.length, self.length + ids.size(1)
        if not start:
            self._self_buffer = self._new_buffer(len(ids), self._capacity)
        # The model is shown only the slots in use, so the others cost neither time nor memory.
        cache, memory = Cache(_shown(self._self_buffer[:, :, : self.length], start)), self._memory
        if memory is not None:
            memory = (
                memory.new_empty(self._cross_buffer.size(1), 0, memory.size(2)) if start else memory
            )
            cache = cache._replace(
                cross_attention=_shown(
                    self._cross_buffer, self._cross_buffer.size(2) if start else 0
                )
            )
        return self._transformer.decode(ids, None, memory, self._mask, cache, self._tap)[:, -1]

    def reuse_prefix(self, earlier: object, count: int) -> None:
        if isinstance(earlier, CachedDecoder) and earlier._tap is self._tap is NO_TAP:
            self._self_buffer, self.length = self._new_buffer(1, self._capacity), count
            self._self_buffer[:, :, :count] = earlier._self_buffer[:, :, :count]

    def reorder(self, rows: Tensor, sources: Tensor | None) -> None:
        forks = len(rows) != self._self_buffer.size(1)
        self._self_buffer = self._moved(self._self_buffer, rows, self.length)
        if not self._beams_share_sources and (forks or sources is not None):
            sources = rows
        if self._memory is not None and sources is not None:
            self._cross_buffer = self._moved(
                self._cross_buffer, sources, self._cross_buffer.size(2)
            )
            self._mask = None if self._mask is None else self._mask[sources]

    def _moved(self, buffer: Tensor, rows: Tensor, filled: int) -> Tensor:
        """Drop, repeat or reorder rows. Those that stay in their place are not copied."""
        places, slots = (torch.arange(n, device=rows.device) for n in (len(rows), filled))
        if len(rows) > buffer.size(1):
            kept = self._new_buffer(len(rows), buffer.size(2))
        else:
            kept, places = buffer[:, : len(rows)], places[rows != places]
        to, of = (
            (row[:, None] * buffer.size(2) + slots).flatten() for row in (places, rows[places])
        )
        for new, old in zip(kept, buffer, strict=True):
            new.flatten(0, 1).index_copy_(0, to, old.flatten(0, 1).index_select(0, of))
        return kept


def _shown(buffer: Tensor, first_new: int) -> KVCache:
    slots = torch.arange(first_new, buffer.size(2), device=buffer.device)
    return KVCache(buffer.permute(0, 3, 1, 4, 2, 5), slots)
