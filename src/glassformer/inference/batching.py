"""Grouping sequences of like length, and padding them into tensors."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Ids = Sequence[int] | NDArray[np.int32]


def pad(rows: Sequence[Ids], device: torch.device, fill: int = 0) -> tuple[Tensor, Tensor | None]:
    """The ids, padded on the right, and where they are real (None if they all are)."""
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(real.shape, fill, dtype=np.int64)
    ids[real] = np.concatenate(rows)
    mask = None if real.all() else torch.from_numpy(real).to(device)
    return torch.from_numpy(ids).to(device), mask


def cut_batches(lengths: Ids, tokens: int) -> Iterator[slice]:
    """Cut lengths, in rising order, into runs that hold at most `tokens` once padded."""
    start = 0
    while start < len(lengths):
        run = np.asarray(lengths[start : start + max(1, tokens // lengths[start])])
        count = max(1, int((run * np.arange(1, len(run) + 1) <= tokens).sum()))
        yield slice(start, start + count)
        start += count


def batches_by_length(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """The indices of each batch."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    for run in cut_batches([lengths[index] for index in order], tokens):
        yield order[run]


def unpadded_batches(sizes: Sequence[int], total: int) -> Iterator[list[int]]:
    """The indices of each batch, whose sizes add up to at most `total`.

    The largest come first, so that the few that take many steps all take them together.
    """
    batch, filled = list[int](), 0
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        if batch and filled + sizes[index] > total:
            yield batch
            batch, filled = [], 0
        batch.append(index)
        filled += sizes[index]
    if batch:
        yield batch
