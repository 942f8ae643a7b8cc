"""Programs of tensor operations that run without Python. See replay.c."""

import ctypes
import struct
from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer import kernels
from glassformer.kernels.linear import SCALE_BYTES, Matrix

Numbers = NDArray[np.int64]

_INSTRUCTION, _RUN = struct.Struct("23qdd"), struct.Struct("28q")
_LOOK_UP_COST = 50_000  # of embedding a token, in multiplications that take as long
UNLIMITED = 2**40  # keys that a query sees to one side


class Operation(IntEnum):
    LINEAR = 0
    QUANTISE = 1
    ADD = 2
    MULTIPLY = 3
    RELU = 4
    GELU = 5
    GELU_TANH = 6
    SWISH = 7
    LAYER_NORM = 8
    RMS_NORM = 9
    STORE = 10  # a token's key and value, in its record
    ROTATE = 11
    ATTEND = 12  # to its own sequence
    ATTEND_STORED = 13  # to the records of its own sequence so far
    ATTEND_SOURCE = 14  # to the records of its source
    SCALE = 15  # by a vector of weights, or else by `number`
    ROUTE = 16  # each expert's share of a token, or −1 if it is not among the `groups` chosen
    ZERO = 17
    GATHER = 18  # the rows that go to expert `offset`. Until SCATTER, only those are worked on
    SCATTER = 19  # adds them, times their shares, to their own rows of its last operand
    LOOK_UP_ID = 20  # in a table
    LOOK_UP_POSITION = 21
    ZERO_AT_ID = 22  # the rows whose id is `offset`
    LOOK_UP_FIRST = 23  # the table's first row, for every token


_LOOK_UPS = {Operation.LOOK_UP_ID, Operation.LOOK_UP_POSITION, Operation.LOOK_UP_FIRST}
_IN_PLACE = {
    Operation[x] for x in ("ADD", "MULTIPLY", "RELU", "GELU", "GELU_TANH", "SWISH", "SCALE")
}
# In these a thread reads and writes only its own rows.
_BY_ROWS = {*_IN_PLACE, *_LOOK_UPS, Operation.ZERO_AT_ID, Operation.QUANTISE}
_BY_ROWS |= {Operation.LAYER_NORM, Operation.RMS_NORM, Operation.ROTATE, Operation.STORE}


class Instruction(NamedTuple):
    """Makes one value of `width` floats for each token. Values are named by number; 0 is given."""

    operation: Operation
    result: int
    operands: tuple[int, ...]
    width: int
    matrix: Matrix = (0,) * 8
    number: float = 0.0
    heads: int = 1  # equal parts of the width, each normed, turned or attending by itself
    groups: int = 1  # of heads, each with its keys and values
    offset: int = 0  # of these, in a token's record
    behind: int = UNLIMITED  # the keys that a query sees
    ahead: int = UNLIMITED
    biased: bool = False  # whether the run's bias is added to the scores
    pairs: int = 0  # of columns that turn in each head, by the `offset`th of `groups` tables
    cap: float = 0.0  # of the scores
    halves: bool = False  # whether the record holds 16-bit floats


class RowPositions(NamedTuple):
    """Where each row of a run stands. The rows of one sequence lie together and in order."""

    sequence: Numbers
    position: Numbers
    longest: int  # the most rows that one sequence has in this run

    @classmethod
    def of(cls, counts: Numbers) -> "RowPositions":
        longest = int(counts.max())
        sequence, position = (np.arange(longest) < counts[:, None]).nonzero()
        return cls(np.ascontiguousarray(sequence), np.ascontiguousarray(position), longest)

    @classmethod
    def each(cls, sequences: int, count: int, first_position: int) -> "RowPositions":
        sequence, position = np.divmod(np.arange(sequences * count), count)
        return cls(sequence, position + first_position, count)


class Program:
    def __init__(self, instructions: list[Instruction], width: int, result: int | None) -> None:
        """`width` is that of the input. With no `result`, the program only stores."""
        self._width, self._out_width = width, 0 if result is None else width
        last_use = {value: one for one in instructions for value in one.operands}
        # A register serves again once its value is spent, so that a block stays in the cache.
        starts, sizes, free = {0: 0}, {0: width}, defaultdict[int, list[int]](list)
        self._floats, registers = width, []
        for one in instructions:
            in_bytes = one.operation is Operation.QUANTISE
            size = 8 * -(-(one.width + SCALE_BYTES) // 32) if in_bytes else one.width
            spent = {x for x in one.operands if last_use[x] is one and x != result}
            if one.operation in _IN_PLACE and one.operands[0] in spent:
                spent.remove(one.operands[0])
                free[size].append(starts[one.operands[0]])
            elif not free[size]:
                free[size].append(self._floats)
                self._floats += size
            starts[one.result], sizes[one.result] = free[size].pop(), size
            registers.append([starts[value] for value in (one.result, *one.operands)])
            for value in spent | ({one.result} - last_use.keys() - {result}):
                free[sizes[value]].append(starts[value])
        code = bytearray()
        for one, own, waits in zip(
            instructions, registers, _waits(instructions, registers), strict=True
        ):
            sizes_and_reach = one.width, one.heads, one.groups, one.offset, one.behind, one.ahead
            details = *sizes_and_reach, one.biased, one.pairs, one.halves, waits, *one.matrix
            code += _INSTRUCTION.pack(
                one.operation, *[*own, 0, 0, 0][:4], *details, one.number, one.cap
            )
        self._code = np.frombuffer(code, np.int64).copy()
        maps = (one.matrix for one in instructions if one.operation is Operation.LINEAR)
        self.weights = sum(inner * outputs for *_, inner, outputs in maps)
        self._looks_up = any(one.operation in _LOOK_UPS for one in instructions)
        work = self.weights + self._looks_up * _LOOK_UP_COST
        sizes_in_order = len(instructions), self._floats, width, starts[result or 0]
        self._fixed = _address(self._code), *sizes_in_order, self._out_width, work

    def words(
        self, bias: Tensor | None = None, turns: Tensor | None = None, file: int = -1
    ) -> tuple[int, ...]:
        """As a Program of replay.h. `bias` is by head and distance, with 0 in the middle. `turns`
        has, for each position, each table's cosines and sines."""
        distances = 0 if bias is None else bias.size(1)
        middle = 0 if bias is None else bias.data_ptr() + distances // 2 * bias.element_size()
        return *self._fixed, middle, distances, 0 if turns is None else turns.data_ptr(), file

    def run(
        self,
        x: Tensor,  # the rows' vectors or, for a program that looks them up, their ids
        tokens: RowPositions,
        *,
        lengths: Numbers | None = None,
        own: Numbers | None = None,
        source: Numbers | None = None,
        bias: Tensor | None = None,
        turns: Tensor | None = None,
        file: int = -1,
    ) -> Tensor:
        """`own` and `source` hold the addresses of records, by sequence and position. `lengths`
        are the sources'."""
        rows, sequences = len(tokens.sequence), int(tokens.sequence[-1]) + 1
        are_ids = x.dtype is torch.long
        assert x.is_cpu and x.is_contiguous() and are_ids == self._looks_up
        assert (
            x.numel() == rows
            if are_ids
            else kernels.supports(x) and x.numel() == rows * self._width
        )
        y = kernels.empty(rows, self._out_width)
        described = _RUN.pack(
            *self.words(bias, turns, file),
            0 if are_ids else x.data_ptr(),
            y.data_ptr(),
            x.data_ptr() if are_ids else 0,
            *map(_address, (tokens.sequence, tokens.position, lengths)),
            *_table(own),
            *_table(source),
            max(tokens.longest, *(one.shape[1] for one in (own, source) if one is not None), 0),
            rows,
            sequences,
            1 if lengths is None else sequences // len(lengths),
            tokens.longest,
            torch.get_num_threads(),
            False,  # not steady
        )
        if not kernels.loaded().replay(described):
            raise MemoryError
        return y


def _waits(instructions: list[Instruction], registers: list[list[int]]) -> list[bool]:
    """After which instructions the threads must meet: where one could touch what another writes."""

    def by_rows(one: Instruction) -> bool:  # rows of bytes may be shorter than their register's
        return one.operation in _BY_ROWS and (
            one.operation is not Operation.QUANTISE or one.width % 32 == 0
        )

    def may_overlap(first: int, second: int) -> bool:
        pair = instructions[first], instructions[second]
        if all(map(by_rows, pair)):
            return True
        is_apart = (
            registers[first][0] not in registers[second]
            and registers[second][0] not in registers[first]
        )
        return is_apart and all(x.operation in (*_BY_ROWS, Operation.LINEAR) for x in pair)

    waits, since = [True] * len(instructions), 0
    for at in range(1, len(instructions)):
        if all(may_overlap(earlier, at) for earlier in range(since, at)):
            waits[at - 1] = False
        else:
            since = at
    return waits


def _address(numbers: Numbers | None) -> int:
    if numbers is None:
        return 0
    assert numbers.itemsize == 8
    # Quicker than `numbers.ctypes`, and it refuses an array that is not contiguous.
    return ctypes.addressof(ctypes.c_int64.from_buffer(numbers.data)) if numbers.size else 0


def _table(records: Numbers | None) -> tuple[int, int]:
    return _address(records), 0 if records is None else records.shape[1]
