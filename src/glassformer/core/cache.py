"""Keys and values of the tokens that a decoder has read, so that each is computed once."""

import torch
from torch import Tensor, nn

_FIRST_ROOM = 32


class Cache:
    """An argument of the forward pass: the model itself keeps no state."""

    def __init__(self) -> None:
        self.length = 0
        self.source: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # (sources, H, S, K) each
        self._past: dict[nn.Module, Tensor] = {}  # (2, B, H, room, K)

    def extend(self, owner: nn.Module, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Store the new tokens' keys and values, and return those of all tokens so far."""
        batch, heads, tokens, d_head = k.shape
        start, end = self.length, self.length + tokens
        past = self._past.get(owner)
        if past is None or past.size(3) < end:
            roomier = k.new_empty(2, batch, heads, max(2 * end, _FIRST_ROOM), d_head)
            if past is not None:
                roomier[:, :, :, :start] = past[:, :, :, :start]
            past = self._past[owner] = roomier
        past[0, :, :, start:end] = k
        past[1, :, :, start:end] = v
        return past[0, :, :, :end], past[1, :, :, :end]

    def keep_rows(self, rows: Tensor) -> None:
        """Drop, repeat or reorder rows, as a search finishes, forks or ranks its hypotheses."""
        places, origins = _moves(rows)
        for owner, past in self._past.items():
            if len(rows) > past.size(1):
                self._past[owner] = past[:, rows]
                continue
            filled = past[:, :, :, : self.length]
            filled.index_copy_(1, places, filled.index_select(1, origins))
            self._past[owner] = past[:, : len(rows)]

    def keep_sources(self, sources: Tensor) -> None:
        places, origins = _moves(sources)
        for owner, (k, v) in self.source.items():
            k[places], v[places] = k[origins], v[origins]
            self.source[owner] = k[: len(sources)], v[: len(sources)]


def _moves(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Where rows go and where they come from, leaving out those that stay in their place."""
    places = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
    return places, rows[places]
