"""Keys and values of the tokens that a decoder has read, so that each is computed once."""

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
        for owner, past in self._past.items():
            kept = past[:, :, :, : self.length].index_select(1, rows)
            if len(rows) > past.size(1):
                past = past.new_empty(2, len(rows), *past.shape[2:])
            past = self._past[owner] = past[:, : len(rows)]
            past[:, :, :, : self.length] = kept

    def keep_sources(self, sources: Tensor) -> None:
        self.source = {owner: (k[sources], v[sources]) for owner, (k, v) in self.source.items()}
