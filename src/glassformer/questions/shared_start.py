"""Many passes of a decoder over texts that start alike: that start is computed once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from glassformer.core.cache import Cache, KVCache
from glassformer.core.transformer import Transformer


class _Shared(KVCache):
    """One row holds the start. Any number of rows go on from it, and store nothing."""

    def of_layer(self, index: int) -> "_Shared":
        return _Shared(self.buffer[index], self.slots)

    def store(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self.buffer[..., : -len(self.slots), :].expand(-1, len(k), -1, -1, -1)
        return torch.cat([keys, k], dim=2), torch.cat([values, v], dim=2)


def cache_after(transformer: Transformer, ids: Sequence[int], start: int) -> Cache:
    """For passes of a decoder-only model over `ids[start:]`, or over as many other tokens."""
    config, like = transformer.config, transformer.decoder_embedder.tokens.weight
    buffer = like.new_zeros(config.decoder_layers, 2, 1, config.groups, len(ids), config.d_k)
    slots = torch.arange(len(ids), device=like.device)
    first = torch.tensor([ids[:start]], device=like.device)
    transformer.decode(first, cache=Cache(KVCache(buffer, slots[:start])))
    return Cache(_Shared(buffer, slots[start:]))
