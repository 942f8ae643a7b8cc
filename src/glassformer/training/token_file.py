"""Tokenised text on disk, read as it is needed, so that a corpus need not fit in memory."""

import os
import weakref
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from glassformer.errors import TrainingError
from glassformer.inference.batching import Ids

_ID_BYTES = 4


@contextmanager
def token_file_writer(stem: Path) -> Iterator[Callable[[Ids], None]]:
    """Yields the function that adds one sequence."""
    with (
        stem.with_suffix(".ids").open("wb") as ids_file,
        stem.with_suffix(".lengths").open("wb") as lengths_file,
    ):

        def add(ids: Ids) -> None:
            ids_file.write(np.asarray(ids, np.int32).tobytes())
            lengths_file.write(array("i", [len(ids)]))

        yield add


class TokenFile:
    """Sequences of ids: one after another in `.ids`, with their lengths in `.lengths`."""

    _open: ClassVar = weakref.WeakSet["TokenFile"]()

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        try:
            # Not mapped: over an epoch, every page would come to count as this process's memory.
            self._file = stem.with_suffix(".ids").open("rb", buffering=0)
            weakref.finalize(self, self._file.close)
            self._open.add(self)
            self.lengths = np.fromfile(stem.with_suffix(".lengths"), np.int32)
            self._ends = self.lengths.cumsum(dtype=np.int64)
            self.tokens = int(self.lengths.sum(dtype=np.int64))
            if not self.tokens or self.tokens * _ID_BYTES != self._file.seek(0, os.SEEK_END):
                raise ValueError("its two files disagree")
        except (OSError, ValueError) as error:
            raise TrainingError(
                f"The tokenised corpus {stem} is damaged ({error}). Restore it from a copy."
            ) from error

    @classmethod
    def close_all_in(cls, folder: Path) -> None:
        for one in list(cls._open):
            if one._stem.is_relative_to(folder):
                one._file.close()

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        length = int(self.lengths[index])
        return self.read(int(self._ends[index]) - length, length)

    def read(self, start: int, count: int) -> NDArray[np.int32]:
        """Up to `count` ids from place `start` on, across the ends of sequences."""
        self._file.seek(start * _ID_BYTES)
        return np.frombuffer(self._file.read(count * _ID_BYTES), np.int32)
