"""Masks, as the equations add them: 0 where a query may see a key, −∞ where it may not."""

import torch
from torch import Tensor


def padding_mask(real: Tensor | None, like: Tensor) -> Tensor | None:
    """From (B, S), true for real tokens, to (B, 1, S). None stands for a mask of zeros."""
    if real is None:
        return None
    return like.new_zeros(real.shape).masked_fill(~real, -torch.inf)[:, None, :]


def causal_mask(queries: int, keys: int, like: Tensor) -> Tensor | None:
    """(1, T, S). The queries are the last of the keys, so a lone one sees them all."""
    if queries == 1:
        return None
    return like.new_full((1, queries, keys), -torch.inf).triu(keys - queries + 1)


def combined(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second
