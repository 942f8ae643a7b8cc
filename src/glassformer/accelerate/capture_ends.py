"""Capturing what stands before and after a stack: an embedder, and the output head."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from glassformer.accelerate.capture import TOKENS, InstructionRecorder, int8_matrices, stand_in
from glassformer.accelerate.rules import require
from glassformer.core.embedding import Embedder
from glassformer.core.output_head import OutputHead
from glassformer.core.tap import NO_TAP
from glassformer.kernels.linear import Matrix
from glassformer.kernels.replay import Operation, Program


class CapturedEnd(NamedTuple):
    program: Program
    last: Matrix  # of a head: the map that follows the program, and gives the logits
    weights: list[object]  # kept alive, since those two hold only their addresses


def capture_embedder(embedder: Embedder) -> CapturedEnd:
    with torch.inference_mode(False), torch.no_grad():
        with (recorder := _EndRecorder(embedder)):
            x = embedder(recorder.ids, recorder.positions, None, NO_TAP)
        captured = recorder.finish(x)
    return CapturedEnd(captured.tokens, (), captured.weights)


def capture_head(head: OutputHead) -> CapturedEnd:
    with torch.inference_mode(False), torch.no_grad():
        with (recorder := _EndRecorder(head)):
            logits = head(recorder.x, NO_TAP)
        return recorder.finish_before(logits)


class _EndRecorder(InstructionRecorder):
    def __init__(self, module: Embedder | OutputHead) -> None:
        config = module.config
        self.x, self.ids = stand_in(config.d_model), torch.zeros(1, TOKENS, dtype=torch.long)
        self.positions = torch.arange(TOKENS)[None]
        super().__init__(config, self.x, stand_in(config.d_model), int8_matrices(module))
        self._any_width, self._buffers = config.vocab_size, list(module.buffers())
        self._tokens = module.tokens.weight if isinstance(module, Embedder) else None
        self._zeros: Tensor | None = None
        self._masks: dict[int, tuple[int, Tensor]] = {}  # by address: the id that each marks

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, named = getattr(func, "__name__", ""), kwargs or {}
        if name == "embedding":
            index, table = args if args[1].is_floating_point() else args[::-1]
            require(named.get("max_norm") is None, "it limits the length of its embeddings")
            return self._look_up(index, table)
        if name in ("eq", "__eq__") and args[0] is self.ids and isinstance(args[1], int):
            mask = func(*args)
            self._masks[mask.data_ptr()] = args[1], mask
            return mask
        if name == "masked_fill" and self._follows(args[0]):
            x, mask, value = args
            known = mask.data_ptr() in self._masks and not mask._version and value == 0
            require(known, "it hides tokens by a rule that the kernels lack")
            token = self._masks[mask.data_ptr()][0]
            return self._write(Operation.ZERO_AT_ID, self._read(x), x.size(-1), offset=token)
        if name == "mul" and self._follows(args[0]) and isinstance(args[1], float):
            x, factor = args
            return self._write(Operation.SCALE, self._read(x), x.size(-1), number=factor)
        if name == "zeros_like" and args[0] is self.ids and not named:  # the first segment
            self._zeros = func(*args)
            return self._zeros
        if name == "expand_as" and args[0].shape == args[1].shape:
            return args[0]
        return super().__torch_function__(func, types, args, kwargs)

    def _look_up(self, index: Tensor, table: Tensor) -> Tensor:
        ways = {
            id(self.ids): (Operation.LOOK_UP_ID, 1),
            id(self.positions): (Operation.LOOK_UP_POSITION, self._config.max_length),
            id(self._zeros): (Operation.LOOK_UP_FIRST, 1),
        }
        require(id(index) in ways and not index._version, "it looks up other things")
        operation, rows = ways[id(index)]
        is_own = isinstance(table, nn.Parameter) or any(table is one for one in self._buffers)
        require(is_own and len(table) >= rows and table.is_contiguous(), "a table of it is unusual")
        require(operation is not Operation.LOOK_UP_ID or table is self._tokens, "it has two tables")
        self._weights.append(table.data)
        return self._write(
            operation, (False, ()), table.size(1), matrix=(table.data_ptr(), *[0] * 7)
        )

    def finish_before(self, logits: Tensor) -> CapturedEnd:
        """The logits are too many for a register, so the last map is left out of the program."""
        instructions, (_, (result,)) = self._instructions[False], self._read(logits)
        last = instructions.pop()
        require(last.operation is Operation.LINEAR and last.result == result, "it ends unusually")
        is_int8 = instructions and instructions[-1].operation is Operation.QUANTISE
        (read,) = (instructions.pop() if is_int8 else last).operands
        program = Program(instructions, self._config.d_model, read)
        require(last.matrix[-2:] == (self._config.d_model, self._any_width), "its sizes differ")
        return CapturedEnd(program, last.matrix, self._weights)
