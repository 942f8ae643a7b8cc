"""A queue of sources, whose outputs are searched for without Python. See search.c and beam.c."""

import ctypes
import struct
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import torch

from glassformer import kernels
from glassformer.kernels.linear import Matrix

_FINISHED, _OUTPUT = struct.Struct("4q"), struct.Struct("dq")


class Rules(NamedTuple):
    """Of one way to search."""

    start: int
    first: int  # the token that is written first, or −1
    beam: int
    scored: bool  # false for greedy search, which skips the softmax
    wanted: int  # outputs
    stops_when_full: bool
    looks_ahead: int  # tokens, for whether a row could still win
    no_repeat: int
    least: int  # tokens before one may end the output
    end_at_limit: bool
    renormalize: bool
    ends: tuple[int, ...]
    banned: tuple[int, ...]
    banned_first: tuple[int, ...]
    divisors: tuple[float, ...]  # of a score, by length


class Sizes(NamedTuple):
    record_bytes: int  # one token's keys and values
    most_tokens: int  # of the sources that are under way
    most_rows: int  # that a thread takes in a turn
    few_rows: int  # below so many, the threads work as a team
    steady: bool  # if not, they always do


class Search:
    """`programs` are the `words` of those in search.c's Setup. It `keeps` their owners alive."""

    def __init__(
        self, programs: Sequence[Sequence[int]], output: Matrix, sizes: Sizes, keeps: object
    ) -> None:
        words = [word for program in programs for word in program]
        words += [*output, *sizes[:-1], torch.get_num_threads(), sizes.steady]
        self._library, self._kept = kernels.loaded(), [keeps]
        self._address = self._library.open_search(array("q", words).tobytes())
        if not self._address:
            raise MemoryError

    def learn(self, rules: Rules) -> int:
        """Returns what `add` takes for them."""
        words = list[int](rules[:11])
        for tokens in rules.ends, rules.banned, rules.banned_first:
            words += [self._keep(array("q", tokens)), len(tokens)]
        return self._keep(array("q", [*words, self._keep(array("d", rules.divisors))]))

    def _keep(self, numbers: "array[int] | array[float]") -> int:
        self._kept.append(numbers)
        return numbers.buffer_info()[0]

    def add(
        self, key: int, ids: Sequence[int], rules: int, limit: int, stops_loops: bool, urgent: bool
    ) -> None:
        source = array("q", ids).tobytes(), len(ids)
        if not self._library.add_source(
            self._address, rules, *source, key, limit, stops_loops, urgent
        ):
            raise MemoryError

    def next_finished(self) -> tuple[int, list[tuple[list[int], float]]]:
        """A source's key, and its outputs with their scores. One must be under way."""
        while not (source := self._library.next_finished(self._address)):
            pass  # where Python can be interrupted
        if source == self._address:
            raise MemoryError
        key, count, size, start = _FINISHED.unpack(ctypes.string_at(source, _FINISHED.size))
        outputs = []
        for at in range(start, start + count * size, size):
            score, length = _OUTPUT.unpack(ctypes.string_at(at, _OUTPUT.size))
            ids = array("q", ctypes.string_at(at + _OUTPUT.size, 8 * length))
            outputs.append((ids.tolist(), score))
        return key, outputs

    def close(self) -> None:
        self._library.close_search(self._address)
