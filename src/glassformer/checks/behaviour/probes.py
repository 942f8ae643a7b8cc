"""Pairs of inputs that a sound model must, or must not, tell apart."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from glassformer.checks.behaviour.harness import (
    SOURCE_TOKENS,
    TOKENS,
    Convention,
    Harness,
    ProbeBatch,
)
from glassformer.checks.inside.tape import Tape
from glassformer.checks.report import side_by_side

SPECIAL_IDS = 4  # the lowest ids often mean padding, start, end and unknown

# As shares of the largest logit. Inputs of one shape are computed alike, to the last bit or
# nearly; with another shape float32 sums in another order, which sharp attention magnifies.
SAME_SHAPE, OTHER_SHAPE = 2e-5, 1e-3


@dataclass(frozen=True)
class RunPair:
    """Two runs, cut to the rows and positions that are compared."""

    inputs: tuple[ProbeBatch, ProbeBatch]
    logits: tuple[Tensor, Tensor]
    tolerance: float = SAME_SHAPE

    @property
    def moved(self) -> Tensor:
        return differs(*self.logits, self.tolerance)

    @property
    def differs(self) -> bool:
        return bool(self.moved.any())

    @property
    def evidence(self) -> dict[str, str]:
        shown = {"input A": str(self.inputs[0]), "input B": str(self.inputs[1])}
        first, second = (one[-1] for one in self.logits)
        gaps = (first.nan_to_num(1e30) - second.nan_to_num(1e30)).nan_to_num().abs()
        row = gaps.amax(dim=1).argmax() if self.differs else -1
        wrong = torch.zeros_like(gaps, dtype=torch.bool)
        wrong[row] = self.moved[-1, row] if self.differs else True
        labels = ("logits A", "logits B")
        return shown | side_by_side(first, second, wrong, ["position"], labels)


def differs(first: Tensor, second: Tensor, tolerance: float) -> Tensor:
    first, second = (one.nan_to_num(1e30, 1e30, -1e30) for one in (first, second))
    largest = first.abs().masked_fill(first.abs() > 1e8, 0).max()
    return (first - second).abs() > tolerance * largest


@dataclass(frozen=True)
class Probes:
    harness: Harness
    convention: Convention

    def run(self, batch: ProbeBatch) -> Tensor:
        """With gradients on, as in training: without them torch.nn takes other paths."""
        torch.default_generator.manual_seed(0)  # so that stray dropout drops the same values
        return self.harness.logits(batch, self.convention).detach()

    @cached_property
    def tape(self) -> Tape:
        batch = self.batch()
        inputs = [one for one in (batch.ids, batch.source) if one is not None]
        return Tape(lambda: self.run(batch), self.harness.weights, inputs)

    def batch(self, rows: int = 1, shift: int = 0) -> ProbeBatch:
        """Ordinary tokens, as distinct as the vocabulary allows. `shift` gives other ones."""
        size = self.harness.vocabulary
        first = SPECIAL_IDS if size > 2 * SPECIAL_IDS else 0
        words = torch.tensor([n for n in range(first, size)[:40] if n != self.convention.pad])
        words = words[torch.randperm(len(words), generator=torch.Generator().manual_seed(1))]

        def ids(tokens: int, start: int) -> Tensor:
            return words[(torch.arange(rows * tokens) + start) % len(words)].view(rows, tokens)

        source = ids(SOURCE_TOKENS, shift + 3) if self.convention.two_stacks else None
        return ProbeBatch(ids(TOKENS, shift), source)

    def contrast(
        self, first: ProbeBatch, second: ProbeBatch, part: Callable[[Tensor], Tensor] = lambda x: x
    ) -> RunPair:
        return RunPair((first, second), (part(self.run(first)), part(self.run(second))))

    def changed(self, batch: ProbeBatch, positions: slice) -> ProbeBatch:
        ids = batch.ids.clone()
        ids[:, positions] = self.batch(len(ids), shift=1).ids[:, positions]
        return replace(batch, ids=ids)

    def future(self, since: int) -> RunPair:
        """The tokens from `since` on change. The logits before them must not."""
        batch = self.batch()
        return self.contrast(batch, self.changed(batch, slice(since, None)), lambda x: x[:, :since])

    def context(self) -> RunPair:
        """All but the last token change. Its logits must too."""
        batch = self.batch()
        return self.contrast(batch, self.changed(batch, slice(-1)), lambda x: x[:, -1:])

    def source(self) -> RunPair:
        batch = self.batch()
        return self.contrast(batch, replace(batch, source=self.batch(shift=1).source))

    def padding(self) -> RunPair:
        """A sentence alone, and then padded to the length of the usual batch."""
        batch, pad = self.batch(), self.convention.pad
        full = batch.ids if batch.source is None else batch.source
        short = full[:, :-3]
        padded = torch.cat([short, torch.full((1, 3), pad)], dim=1)
        pair = [
            ProbeBatch(ids) if batch.source is None else ProbeBatch(batch.ids, ids)
            for ids in (short, padded)
        ]
        alone = self.run(pair[0])
        logits = alone, self.run(pair[1])[:, : alone.size(1)]
        return RunPair((pair[0], pair[1]), logits, OTHER_SHAPE)

    def rows(self) -> RunPair:
        """A sentence alone, and then as the last of a batch."""
        batch = self.batch(3)
        alone = batch.rows(slice(2, None))
        return RunPair((alone, batch), (self.run(alone), self.run(batch)[2:]), OTHER_SHAPE)

    def positions_differ(self) -> bool:
        """Whether a token that is repeated gets other logits at each position."""
        batch = self.batch(2)
        source = None if batch.source is None else batch.source[:1].expand_as(batch.source)
        logits = self.run(ProbeBatch(batch.ids[:1, :1].expand_as(batch.ids), source))
        return bool(differs(logits, logits[:, :1], OTHER_SHAPE).any())
