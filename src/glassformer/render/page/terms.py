"""Keeping, of a weight matrix, only the entries behind the largest terms of each cell of x · W."""

from typing import NamedTuple

import torch
from torch import Tensor

from glassformer.render.page.store import Packed, decimals_for, pack_numbers
from glassformer.steps.operations import MOST_TERMS

FEWEST_TERMS = 3
_AT_ONCE = 2**18  # products, so that they stay in cache


class Ranked(NamedTuple):
    """Entries of W, each with the best rank that its term has in any row of x · W."""

    weights: Tensor
    places: Tensor  # counted down each column in turn, and on through each expert's matrix
    ranks: Tensor  # 0 is the largest

    def count(self, terms: int) -> int:
        return int((self.ranks < terms).sum())

    def with_transposed(self, other: "Ranked") -> "Ranked":
        """Also the entries that were ranked for G · Wᵀ, which is the way back."""
        rows, columns = self.weights.shape[-2:]
        within = other.places % (rows * columns)
        turned = other.places - within + within % columns * rows + within // columns
        places, at = torch.cat([self.places, turned]).unique(return_inverse=True)
        ranks = torch.cat([self.ranks, other.ranks])
        best = ranks.new_empty(len(places)).scatter_reduce(0, at, ranks, "amin", include_self=False)
        return Ranked(self.weights, places, best)

    def pack(self, name: str, terms: int) -> dict[str, Packed]:
        places = self.places[self.ranks < terms].long()
        kept = self.weights.mT.flatten()[places]
        values = pack_numbers(kept, decimals_for(self.weights[..., :256]))
        values.entry.update(shape=list(self.weights.shape), terms=terms)
        gaps = places.diff(prepend=places.new_zeros(1))
        return {name: values, f"{name}#gaps": pack_numbers(gaps, 0)}


def rank_weights(x: Tensor, weights: Tensor) -> Ranked:
    inner, terms = weights.size(0), min(MOST_TERMS, weights.size(0))
    rows = x.detach().abs().to(weights.dtype)
    places, ranks, done = [], [], 0
    for block in weights.detach().T.split(max(1, _AT_ONCE // inner)):
        sizes = block.abs().contiguous()
        largest = torch.stack([(sizes * row).topk(terms).indices for row in rows], dim=1)
        best = torch.full(sizes.shape, terms, dtype=torch.uint8)
        for rank in reversed(range(terms)):
            best.scatter_(1, largest[..., rank], rank)
        (found,) = torch.where(best.flatten() < terms)
        places.append(found + done)
        ranks.append(best.flatten()[found])
        done += best.numel()
    return Ranked(weights.detach(), torch.cat(places), torch.cat(ranks))


def rank_experts(x: Tensor, chosen: Tensor, weights: Tensor) -> Ranked:
    """Each expert's matrix is ranked by the rows that went to it."""
    x, places, ranks = x.expand(chosen.size(1), -1, -1), [], []
    for expert in chosen.unique().tolist():
        one = rank_weights(x[expert == chosen.T], weights[expert])
        places.append(one.places + expert * weights[expert].numel())
        ranks.append(one.ranks)
    return Ranked(weights.detach(), torch.cat(places), torch.cat(ranks))
