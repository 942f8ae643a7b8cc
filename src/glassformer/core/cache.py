"""Keys and values of the tokens that a decoder has read, so that each is computed once."""

import torch
from torch import Tensor, nn

_FIRST_ROOM = 32


class Cache:
    """An argument of the forward pass: the model itself keeps no state."""

    def __init__(self) -> None:
        self.length = 0
        self.source: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # (sources, H, S, K) each
        self._past: dict[nn.Module, Tensor] = {}  # (B, room, 2, H, K): a row's tokens lie together

    def extend(self, owner: nn.Module, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Store the new tokens' keys and values, and return those of all tokens so far."""
        batch, heads, tokens, d_head = k.shape
        start, end = self.length, self.length + tokens
        past = self._past.get(owner)
        if past is None or past.size(1) < end:
            roomier = k.new_empty(batch, max(2 * end, _FIRST_ROOM), 2, heads, d_head)
            if past is not None:
                roomier[:, :start] = past[:, :start]
            past = self._past[owner] = roomier
        keys, values = past[:, :end].permute(2, 0, 3, 1, 4).unbind()
        keys.narrow(2, start, tokens).copy_(k)
        values.narrow(2, start, tokens).copy_(v)
        return keys, values

    def keep_rows(self, rows: Tensor) -> None:
        """Drop, repeat or reorder rows, as a search finishes, forks or ranks its hypotheses."""
        batch, room = next(iter(self._past.values())).shape[:2]
        filled = torch.arange(self.length, device=rows.device)
        forks = len(rows) > batch
        moves = (torch.arange(len(rows), device=rows.device), rows) if forks else _moves(rows)
        places, origins = ((row[:, None] * room + filled).flatten() for row in moves)
        for owner, past in self._past.items():
            kept = past.new_empty(len(rows), *past.shape[1:]) if forks else past[: len(rows)]
            kept.flatten(0, 1).index_copy_(0, places, past.flatten(0, 1).index_select(0, origins))
            self._past[owner] = kept

    def keep_sources(self, sources: Tensor) -> None:
        places, origins = _moves(sources)
        for owner, (k, v) in self.source.items():
            k[places], v[places] = k[origins], v[origins]
            self.source[owner] = k[: len(sources)], v[: len(sources)]


def _moves(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Where rows go and where they come from, leaving out those that stay in their place."""
    places = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
    return places, rows[places]
