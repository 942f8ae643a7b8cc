"""Training batches. Batch n depends only on the seed and n, so a run can resume anywhere."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.inference.batching import cut_batches, pad
from glassformer.training.token_file import TokenFile

NO_LABEL = -100

RowIndices = NDArray[np.int64]


class Batch(NamedTuple):
    ids: Tensor
    target_ids: Tensor | None
    mask: Tensor | None
    labels: Tensor  # NO_LABEL at padding


class Batches(ABC):
    """An endless sequence of batches, epoch after epoch."""

    per_epoch: int

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._epoch, self._plan = -1, list[RowIndices]()

    def rows(self, index: int) -> RowIndices:
        epoch, within = divmod(index, self.per_epoch)
        if epoch != self._epoch:
            self._plan = self._shuffle(np.random.default_rng([self._seed, epoch]))
            self._epoch = epoch
        return self._plan[within]

    @abstractmethod
    def _shuffle(self, random: np.random.Generator) -> list[RowIndices]:
        """One epoch's batches."""

    @abstractmethod
    def label_count(self, rows: RowIndices) -> int: ...

    @abstractmethod
    def tensors(self, rows: RowIndices, device: torch.device) -> Batch: ...


class PairBatches(Batches):
    """Pairs of like length, up to `tokens` on each side with the padding."""

    def __init__(
        self, sources: TokenFile, targets: TokenFile, start_id: int, tokens: int, seed: int
    ) -> None:
        super().__init__(seed)
        self.sources, self.targets, self._start_id = sources, targets, start_id
        self._lengths = np.maximum(sources.lengths, targets.lengths)
        self._cuts = list(cut_batches(np.sort(self._lengths), tokens))
        self.per_epoch = len(self._cuts)

    def _shuffle(self, random: np.random.Generator) -> list[RowIndices]:
        order = random.permutation(len(self._lengths))
        lengths = self._lengths[order]
        # Then by the other side's length, up and down in turn, so that neither side is padded much.
        surplus = self.targets.lengths[order].astype(np.int64) - self.sources.lengths[order]
        order = order[np.lexsort((np.where(lengths % 2, surplus, -surplus), lengths))]
        return [order[self._cuts[index]] for index in random.permutation(self.per_epoch)]

    def label_count(self, rows: RowIndices) -> int:
        return int(self.targets.lengths[rows].sum())

    def tensors(self, rows: RowIndices, device: torch.device) -> Batch:
        ids, mask = pad([self.sources[row] for row in rows], device)
        labels, _ = pad([self.targets[row] for row in rows], device, NO_LABEL)
        # Shifted right, or position t would read its own label. The causal mask hides the padding.
        target_ids = labels.roll(1, dims=1).clamp(min=0)
        target_ids[:, 0] = self._start_id
        return Batch(ids, target_ids, mask, labels)


class TextBatches(Batches):
    """Windows of a running text, which start at other places in each epoch."""

    def __init__(self, text: TokenFile, length: int, tokens: int, seed: int) -> None:
        super().__init__(seed)
        self.text = text
        self._length = min(length, self.text.tokens - 1)
        self._windows = (self.text.tokens - 1) // self._length
        self._size = max(1, tokens // self._length)
        self.per_epoch = -(-self._windows // self._size)

    def _shuffle(self, random: np.random.Generator) -> list[RowIndices]:
        starts = random.permutation(self._windows) * self._length + random.integers(self._length)
        starts = starts.clip(max=self.text.tokens - 1 - self._length)
        return [starts[first : first + self._size] for first in range(0, len(starts), self._size)]

    def label_count(self, rows: RowIndices) -> int:
        return len(rows) * self._length

    def tensors(self, rows: RowIndices, device: torch.device) -> Batch:
        ids, _ = pad([self.text.read(at, self._length + 1) for at in rows.tolist()], device)
        return Batch(ids[:, :-1], None, None, ids[:, 1:])
