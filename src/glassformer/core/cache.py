"""Keys and values of the tokens that a decoder has read, so that each is computed once."""

from typing import NamedTuple

from torch import Tensor


class KVCache(NamedTuple):
    """Holds up to S tokens. It never grows, and the caller owns it: the model keeps no state."""

    buffer: Tensor  # (L, 2, B, G, S, K), finite even in the slots that are still free
    slots: Tensor  # where the new tokens of this pass go

    @property
    def capacity(self) -> int:
        return self.buffer.size(-2)

    def of_layer(self, index: int) -> "KVCache":
        return KVCache(self.buffer[index], self.slots)

    def store(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Put one layer's new keys and values in their slots, and return those of all slots."""
        keys, values = self.buffer[0], self.buffer[1]
        keys.index_copy_(2, self.slots, k)
        values.index_copy_(2, self.slots, v)
        return keys, values


class Cache(NamedTuple):
    """With a cache, a pass is given only new tokens. So only the first gets the source's."""

    self_attention: KVCache
    cross_attention: KVCache | None = None
