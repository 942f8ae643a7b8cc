"""The best of very many scores. On a CPU, torch looks at them one by one."""

import torch
from torch import Tensor

_BLOCK = 64


def best(scores: Tensor) -> Tensor:
    """As `argmax` along the rows of a matrix."""
    return (
        torch.from_numpy(scores.numpy().argmax(axis=1)) if scores.is_cpu else scores.argmax(dim=1)
    )


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk` along the rows of a matrix. The best lie in the blocks with the best peaks."""
    blocks = scores.size(1) // _BLOCK
    if not scores.is_cpu or blocks < 4 * count:
        values, places = scores.topk(min(count, scores.size(1)))
        return values, places
    peaks = scores[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(dim=2)
    chosen = peaks.topk(count, sorted=False).indices[..., None] * _BLOCK + torch.arange(_BLOCK)
    rest = torch.arange(blocks * _BLOCK, scores.size(1)).expand(len(scores), -1)
    places = torch.cat([chosen.flatten(1), rest], dim=1)
    values, ranks = scores.gather(1, places).topk(count)
    return values, places.gather(1, ranks)
