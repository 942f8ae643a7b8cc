"""Tokenised text on disk, mapped into memory, so that a corpus need not fit in it."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glassformer.errors import TrainingError


@contextmanager
def store_writer(stem: Path) -> Iterator[Callable[[Sequence[int]], None]]:
    """Yields the function that adds one sequence."""
    with (
        stem.with_suffix(".ids").open("wb") as ids_file,
        stem.with_suffix(".lengths").open("wb") as lengths_file,
    ):

        def add(ids: Sequence[int]) -> None:
            ids_file.write(array("i", ids))
            lengths_file.write(array("i", [len(ids)]))

        yield add


class Store:
    """Sequences of ids: one after another in `.ids`, with their lengths in `.lengths`."""

    def __init__(self, stem: Path) -> None:
        try:
            self.ids: NDArray[np.int32] = np.memmap(stem.with_suffix(".ids"), np.int32, "r")
            self.lengths = np.fromfile(stem.with_suffix(".lengths"), np.int32)
            self._ends = self.lengths.cumsum(dtype=np.int64)
            if self.lengths.sum() != len(self.ids):
                raise ValueError("its two files disagree")
        except (OSError, ValueError) as error:
            raise TrainingError(
                f"The tokenised corpus {stem} is damaged ({error}). Start again with --overwrite."
            ) from error

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        end = self._ends[index]
        return self.ids[end - self.lengths[index] : end]
