"""Who may see whom."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from glassformer.core.tap import Tap


@dataclass
class Visibility:
    """Attention's rule. The equation, the fused kernels and the replay all read this one value."""

    queries: Tensor  # (T,) slots
    keys: Tensor  # (S,) slots
    mask: Tensor | None = None  # (B, S)
    causal: bool = False
    window: int | None = None
    edited: Tensor | None = None  # (B, T, S): an M from the tap, which overrules the rest
    M: Tensor = field(init=False)

    def __post_init__(self) -> None:
        self.M = self.additive_mask() if self.edited is None else self.edited

    def additive_mask(self) -> Tensor:
        """(B, T, S): 0 where a query may see a key, and −∞ where it may not."""
        behind = self.queries[None, :, None] - self.keys
        seen = torch.ones_like(behind, dtype=torch.bool)
        if self.causal:
            seen = seen & (behind >= 0)
        if self.window is not None:
            seen = seen & (behind.abs() < self.window)
        if self.mask is not None:
            seen = seen & self.mask[:, None, :]
        return torch.where(seen, 0.0, -torch.inf)

    def tapped(self, tap: Tap, name: str, x: Tensor) -> "Visibility":
        if not tap.wants(name):
            return self
        return replace(self, edited=tap(name, self.M.to(x).expand(x.size(0), -1, -1).clone()))
