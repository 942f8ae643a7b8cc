"""Training batches. Batch n depends only on the seed and n, so a run can resume anywhere."""

import copy
import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.inference.batching import cut_batches, pad
from glassformer.media.image import ImageSettings, normalised
from glassformer.training.token_file import TokenFile

NO_LABEL = -100

RowIndices = NDArray[np.int64]


class Batch(NamedTuple):
    ids: Tensor
    target_ids: Tensor | None
    mask: Tensor | None
    labels: Tensor  # NO_LABEL where nothing is learnt, as at padding
    segments: Tensor | None = None


class Batches(ABC):
    """An endless sequence of batches, epoch after epoch."""

    per_epoch: int
    unit = "tokens"  # what has a label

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


class RowBatches(Batches):
    """Rows of like length, up to `tokens` on each side with the padding."""

    def __init__(
        self, sources: TokenFile, targets: TokenFile, tokens: int, seed: int, length: int = 0
    ) -> None:
        """`length` is that of every row, where what is stored is not tokens."""
        super().__init__(seed)
        self.sources, self.targets = sources, targets
        self._lengths = np.maximum(length or sources.lengths, targets.lengths)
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


class PairBatches(RowBatches):
    def __init__(
        self, sources: TokenFile, targets: TokenFile, start_id: int, tokens: int, seed: int
    ) -> None:
        super().__init__(sources, targets, tokens, seed)
        self._start_id = start_id

    def reversed(self) -> "PairBatches":
        """The same rows, from their targets to their sources."""
        other = copy.copy(self)
        other.sources, other.targets = self.targets, self.sources
        return other

    def tensors(self, rows: RowIndices, device: torch.device) -> Batch:
        ids, mask = pad([self.sources[row] for row in rows], device)
        labels, _ = pad([self.targets[row] for row in rows], device, NO_LABEL)
        # Shifted right, or position t would read its own label. The causal mask hides the padding.
        target_ids = labels.roll(1, dims=1).clamp(min=0)
        target_ids[:, 0] = self._start_id
        return Batch(ids, target_ids, mask, labels)


class ChatBatches(RowBatches):
    """A row's targets are the places of the tokens that are learnt."""

    unit = "answer tokens"

    def tensors(self, rows: RowIndices, device: torch.device) -> Batch:
        ids, _ = pad([self.sources[row] for row in rows], device)
        learnt = np.zeros(ids.shape, bool)
        for marks, row in zip(learnt, rows, strict=True):
            marks[self.targets[row]] = True
        labels = ids.masked_fill(~torch.from_numpy(learnt).to(device), NO_LABEL)
        return Batch(ids[:, :-1], None, None, labels[:, 1:])  # the causal mask hides the padding


class LabelBatches(RowBatches):
    """A row's target is its label. Its source is ids, or the bytes of a picture."""

    unit = "examples"
    segments: TokenFile | None = None
    image: ImageSettings | None = None

    def tensors(self, rows: RowIndices, device: torch.device) -> Batch:
        labels, _ = pad([self.targets[row] for row in rows], device)
        if image := self.image:
            shape = image.side, image.side, len(image.mean)
            stored = (self.sources[row].view(np.uint8)[: math.prod(shape)] for row in rows)
            pixels = np.stack([normalised(one.reshape(shape), image) for one in stored])
            return Batch(torch.from_numpy(pixels).to(device), None, None, labels)
        ids, mask = pad([self.sources[row] for row in rows], device)
        segments = pad([self.segments[row] for row in rows], device)[0] if self.segments else None
        return Batch(ids, None, mask, labels, segments)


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
