"""Decoding by replaying the captured passes of a model's stacks."""

import ctypes
import operator
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_modules

from glassformer import kernels
from glassformer.accelerate.capture import CapturedPass, capture
from glassformer.accelerate.capture_ends import CapturedEnd, capture_embedder, capture_head
from glassformer.accelerate.rules import CaptureError, bias_by_distance, rotary_table
from glassformer.accelerate.spill import file_of
from glassformer.accelerate.swap import modules_of
from glassformer.core.config import Config
from glassformer.core.embedding import Embedder
from glassformer.core.stack import Stack
from glassformer.core.tap import NO_TAP, Tap
from glassformer.core.transformer import Transformer
from glassformer.errors import warn
from glassformer.kernels.replay import Numbers, RowPositions

ModelInput = Sequence[int] | Tensor  # ids, or the pixels or spectrogram that an encoder takes
ModelInputs = Sequence[ModelInput]

_CHUNK_BYTES = 8 << 20
_WORTH_A_WARNING = 1_000_000  # parameters; a smaller model is quick on any path


class _Known(NamedTuple):
    parts: list[object]
    addresses: list[int]
    captured: Any  # None if it was refused


_known = WeakKeyDictionary[nn.Module, _Known]()
_lock = threading.Lock()
_Module = TypeVar("_Module", bound=nn.Module)
_Captured = TypeVar("_Captured")


def captured_passes(transformer: Transformer) -> list[CapturedPass]:
    """Those of its stacks, the last first, or none if the model must be called."""
    stacks = [getattr(transformer, x) for x in ("decoder", "encoder") if hasattr(transformer, x)]

    def capture_or_warn(stack: Stack) -> CapturedPass:
        try:
            return capture(stack)
        except CaptureError as reason:
            if sum(map(Tensor.numel, transformer.parameters())) >= _WORTH_A_WARNING:
                warn(f"This model runs on the slower path, without the C replay: {reason}.")
            raise

    passes = list(takewhile(bool, (_captured(one, capture_or_warn) for one in stacks)))
    return passes if len(passes) == len(stacks) else []  # type: ignore[return-value]


def captured_ends(transformer: Transformer) -> list[CapturedEnd]:
    """Of an encoder–decoder of tokens, the two embedders and the head; or none."""
    embedders = transformer.encoder_embedder, transformer.decoder_embedder
    ends = [_captured(one, capture_embedder) for one in embedders]
    ends.append(_captured(transformer.output_head, capture_head))
    return [one for one in ends if one] if all(ends) else []


def is_watched(module: nn.Module) -> bool:
    """Whether calling it does more than its forward pass."""
    hooked = torch_modules._global_forward_hooks or torch_modules._global_forward_pre_hooks
    return bool(hooked or module._forward_hooks or module._forward_pre_hooks or module.training)


def _captured(module: _Module, how: Callable[[_Module], _Captured]) -> _Captured | None:
    """It is captured once, and again only after a part of it has been replaced."""
    with _lock:
        modules = modules_of(module)
        if any(map(is_watched, modules)):
            return None
        tensors = (
            x for one in modules for x in (*one._parameters.values(), *one._buffers.values())
        )
        weights = [x for x in tensors if x is not None]
        if not kernels.supports(weights[0]):  # the user's choice of device or precision
            return None
        parts: list[object] = [part for one in modules for part in vars(one).values()]
        parts += [type(one).forward for one in modules]
        known, addresses = _known.get(module), [x.data_ptr() for x in weights]
        if known is None or known.addresses != addresses or not _identical(known.parts, parts):
            captured = None
            with suppress(CaptureError):
                captured = how(module)
            known = _known[module] = _Known(parts, addresses, captured)
        return cast(_Captured | None, known.captured)


def forget_models_in_training() -> None:
    """A capture keeps the merged weights of adapters alive, which training has no use for."""
    with _lock:
        for module in [one for one in _known if one.training]:
            del _known[module]


def _identical(first: list[object], second: list[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


class ReplayedEmbedder:
    """It calls the embedder on what the kernels cannot take, so that it says what is wrong."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self._captured = embedder, _captured(embedder, capture_embedder)
        self._file, self._size = file_of(embedder.tokens), len(embedder.tokens.weight)

    def __call__(
        self, ids: Numbers, tokens: RowPositions, segments: Numbers | None = None
    ) -> Tensor:
        """(rows, D)"""
        is_known = ids.min() >= 0 and ids.max() < self._size and segments is None
        if self._captured and is_known and tokens.position.max() < self._embedder.config.max_length:
            return self._captured.program.run(torch.from_numpy(ids), tokens, file=self._file)
        given = (
            x if x is None else torch.from_numpy(x)[None] for x in (ids, tokens.position, segments)
        )
        x: Tensor = self._embedder(*given, NO_TAP)[0]
        return x.contiguous()


def encode_unpadded(
    transformer: Transformer,
    encoder: CapturedPass,
    sources: ModelInputs,
    segments: Sequence[Sequence[int]] | None = None,
) -> tuple[Tensor, RowPositions]:
    """The encoder's output for all rows of all sources (rows, D), and whose each row is."""
    lengths = np.array([source_length(transformer.config, one) for one in sources])
    tokens = RowPositions.of(lengths)
    if transformer.config.encoder_input == "tokens":
        kinds = np.concatenate(segments) if segments else None
        x = ReplayedEmbedder(transformer.encoder_embedder)(np.concatenate(sources), tokens, kinds)
    else:
        x = transformer.media_embedder(
            torch.stack([_as_media(transformer, x) for x in sources]), NO_TAP
        )
    bias, turns = tables_of(transformer.encoder, encoder, tokens.longest)
    return encoder.tokens.run(
        x.contiguous(), tokens, lengths=lengths, bias=bias, turns=turns
    ), tokens


class ReplayedDecoder:
    """Each token's keys and values lie in a record that never moves. A row is a list of their
    addresses, so beams share their common past, and nothing is padded."""

    def __init__(
        self,
        transformer: Transformer,
        passes: list[CapturedPass],
        sources: ModelInputs,
        capacity: int,
    ) -> None:
        decoder = passes[0]
        self._embed, self._program = ReplayedEmbedder(transformer.decoder_embedder), decoder.tokens
        self._tables, self._capacity = tables_of(transformer.decoder, decoder, capacity), capacity
        self._records, self.length = _Records(decoder.token_bytes), 0
        self._own: Numbers | None = None
        self._source: Numbers | None = None
        self._lengths: Numbers | None = None
        if sources:
            memory, tokens = encode_unpadded(transformer, passes[1], sources)
            self._lengths = np.bincount(tokens.sequence)
            self._source_records = _Records(decoder.source_bytes)
            self._source = np.zeros((len(sources), tokens.longest), np.int64)
            self._source[tokens.sequence, tokens.position] = self._source_records.new(len(memory))
            decoder.memory.run(memory, tokens, own=self._source)

    def step(self, ids: Tensor) -> Tensor:
        (rows, count), (bias, turns) = ids.shape, self._tables
        tokens = RowPositions.each(rows, count, self.length)
        self._admit(rows, count)
        states = self._program.run(
            self._embed(ids.numpy().flatten(), tokens),
            tokens,
            lengths=self._lengths,
            own=self._own,
            source=self._source,
            bias=bias,
            turns=turns,
        )
        return states if count == 1 else states[count - 1 :: count]

    @staticmethod
    def step_together(decoders: Sequence["ReplayedDecoder"], ids: Tensor) -> Tensor:
        """One more token (rows, 1) for each decoder of one row, wherever in its text it stands."""
        tokens = RowPositions(np.arange(len(decoders)), np.array([x.length for x in decoders]), 1)
        for one in decoders:
            one._admit(1, 1)
        longest = max(decoders, key=lambda one: one._capacity)
        lengths = _stacked([one._lengths for one in decoders])
        return longest._program.run(
            longest._embed(ids.numpy().flatten(), tokens),
            tokens,
            lengths=None if lengths is None else lengths.ravel(),
            own=_stacked([one._own for one in decoders]),
            source=_stacked([one._source for one in decoders]),
            bias=longest._tables[0],
            turns=longest._tables[1],
        )

    def _admit(self, rows: int, count: int) -> None:
        """Give so many new tokens of each row their records."""
        self.length += count
        assert self.length <= self._capacity  # the kernel would read beyond its tables
        new = self._records.new(rows * count).reshape(rows, count)
        self._own = new if self._own is None else np.concatenate([self._own, new], axis=1)

    def reuse_prefix(self, earlier: object, count: int) -> None:
        if isinstance(earlier, ReplayedDecoder) and earlier._program is self._program:
            assert earlier._own is not None
            # Copied, or the records of every text that began alike would stay in memory.
            self._own, self.length = self._records.copies(earlier._own[0, :count])[None], count

    def reorder(self, rows: Tensor, sources: Tensor | None) -> None:
        assert self._own is not None
        self._own = self._own[rows.numpy()]
        if sources is not None and self._source is not None and self._lengths is not None:
            self._source, self._lengths = (
                x[sources.numpy()] for x in (self._source, self._lengths)
            )


def record_bytes(size: int) -> int:
    """From one record to the next. It is no power of 2, or all would share the cache's sets."""
    return 64 * (size // 64 + 1)


class _Records:
    """Hands out memory, which stays until the batch is done."""

    def __init__(self, size: int) -> None:
        self._bytes = record_bytes(size)
        self._chunks: list[Tensor] = []
        self._next = self._end = 0

    def new(self, count: int) -> Numbers:
        size = count * self._bytes
        if self._next + size > self._end:
            self._chunks.append(kernels.empty((max(size, _CHUNK_BYTES) + 64) // 4))
            start = self._chunks[-1].data_ptr()
            self._next, self._end = start + -start % 64, start + self._chunks[-1].nbytes
        self._next += size
        return np.arange(self._next - size, self._next, self._bytes, dtype=np.int64)

    def copies(self, records: Numbers) -> Numbers:
        new = self.new(len(records))
        for to, source in zip(new.tolist(), records.tolist(), strict=True):
            ctypes.memmove(to, source, self._bytes)
        return new


def _stacked(rows: Sequence[Numbers | None]) -> Numbers | None:
    """Padded with zeros, which are never read."""
    flat = [row.ravel() for row in rows if row is not None]
    if not flat:
        return None
    table = np.zeros((len(flat), max(map(len, flat))), np.int64)
    for place, row in zip(table, flat, strict=True):
        place[: len(row)] = row
    return table


def tables_of(stack: Stack, its: CapturedPass, length: int) -> tuple[Tensor | None, Tensor | None]:
    return bias_by_distance(stack, length), rotary_table(its.rotaries, torch.arange(length))


def source_length(config: Config, source: ModelInput) -> int:
    """The rows that the encoder makes of it."""
    return len(source) if config.encoder_input == "tokens" else config.encoder_length


def encode_media(transformer: Transformer, source: ModelInput, tap: Tap = NO_TAP) -> Tensor:
    """(S, D), from one picture or sound."""
    return transformer.encode(_as_media(transformer, source)[None], tap=tap)[0]


def _as_media(transformer: Transformer, source: ModelInput) -> Tensor:
    return torch.as_tensor(source).to(transformer.media_embedder.positions.weight)
