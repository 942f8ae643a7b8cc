"""Decoding by replaying the captured passes of a model's stacks."""

import ctypes
import operator
import threading
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules import module as torch_modules

from glassformer import kernels
from glassformer.accelerate.capture import CapturedPass, capture
from glassformer.accelerate.rules import CaptureError, bias_by_distance, rotary_table
from glassformer.accelerate.swap import modules_of
from glassformer.core.config import Config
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
    passes: list[CapturedPass]


_known = WeakKeyDictionary[Transformer, _Known]()
_lock = threading.Lock()


def captured_passes(transformer: Transformer) -> list[CapturedPass]:
    """The decoder's and any encoder's, or none if the model must be called.

    They are captured once, and again only after a part of the model has been replaced.
    """
    stacks = [transformer.decoder]
    if transformer.config.is_encoder_decoder and transformer.config.encoder_input == "tokens":
        stacks.append(transformer.encoder)
    with _lock:
        modules = [module for stack in stacks for module in modules_of(stack)]
        hooked = torch_modules._global_forward_hooks or torch_modules._global_forward_pre_hooks
        if hooked or any(x._forward_hooks or x._forward_pre_hooks or x.training for x in modules):
            return []
        weights = [x for one in modules for x in one._parameters.values() if x is not None]
        if not kernels.supports(weights[0]):  # the user's choice of device or precision
            return []
        parts: list[object] = [part for one in modules for part in vars(one).values()]
        parts += [type(one).forward for one in modules]
        known, addresses = _known.get(transformer), [x.data_ptr() for x in weights]
        if known is None or known.addresses != addresses or not _identical(known.parts, parts):
            known = _known[transformer] = _Known(parts, addresses, _capture(transformer, stacks))
        return known.passes


def forget_models_in_training() -> None:
    """A capture keeps the merged weights of adapters alive, which training has no use for."""
    with _lock:
        for transformer in [one for one in _known if one.training]:
            del _known[transformer]


def _identical(first: list[object], second: list[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _capture(transformer: Transformer, stacks: list[Stack]) -> list[CapturedPass]:
    try:
        return [capture(stack) for stack in stacks]
    except CaptureError as reason:
        if sum(map(Tensor.numel, transformer.parameters())) >= _WORTH_A_WARNING:
            warn(f"This model decodes on the slower path, without the C replay: {reason}.")
        return []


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
        self._embedder, self._program = transformer.decoder_embedder, decoder.tokens
        self._tables, self._capacity = _tables(transformer.decoder, decoder, capacity), capacity
        self._records, self.length = _Records(decoder.token_floats), 0
        self._own: Numbers | None = None
        self._source: Numbers | None = None
        self._lengths: Numbers | None = None
        if sources:
            self._lengths = np.array([source_length(transformer.config, one) for one in sources])
            tokens = RowPositions.of(self._lengths)
            if len(passes) == 1:  # on a sound's many rows, torch's attention is the quicker
                memory = torch.cat([encode_media(transformer, one) for one in sources])
            else:
                x = _embed_without_padding(transformer, sources)
                bias, turns = _tables(transformer.encoder, passes[1], tokens.longest)
                encoder = passes[1].tokens
                memory = encoder.run(x, tokens, lengths=self._lengths, bias=bias, turns=turns)
            self._source_records = _Records(decoder.source_floats)
            self._source = np.zeros((len(sources), tokens.longest), np.int64)
            self._source[tokens.sequence, tokens.position] = self._source_records.new(len(memory))
            decoder.memory.run(memory, tokens, own=self._source)

    def step(self, ids: Tensor) -> Tensor:
        (rows, count), (bias, turns) = ids.shape, self._tables
        tokens, x = RowPositions.each(rows, count, self.length), self._admit(ids)
        states = self._program.run(
            x,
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
        positions = np.array([one.length for one in decoders])
        x = torch.cat([one._admit(row[None]) for one, row in zip(decoders, ids, strict=True)])
        longest = max(decoders, key=lambda one: one._capacity)
        lengths = _stacked([one._lengths for one in decoders])
        return longest._program.run(
            x,
            RowPositions(np.arange(len(decoders)), positions, 1),
            lengths=None if lengths is None else lengths.ravel(),
            own=_stacked([one._own for one in decoders]),
            source=_stacked([one._source for one in decoders]),
            bias=longest._tables[0],
            turns=longest._tables[1],
        )

    def _admit(self, ids: Tensor) -> Tensor:
        """Give the tokens their records, and return their embeddings."""
        start, self.length = self.length, self.length + ids.size(1)
        assert self.length <= self._capacity  # the kernel would read beyond its tables
        new = self._records.new(ids.numel()).reshape(ids.shape)
        self._own = new if self._own is None else np.concatenate([self._own, new], axis=1)
        x: Tensor = self._embedder(ids, torch.arange(start, self.length), None, NO_TAP)
        return x.contiguous()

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


class _Records:
    """Hands out memory, which stays until the batch is done."""

    def __init__(self, floats: int) -> None:
        self._bytes = 64 * (floats // 16 + 1)  # not a power of 2, or all would share cache sets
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


def _tables(stack: Stack, its: CapturedPass, length: int) -> tuple[Tensor | None, Tensor | None]:
    return bias_by_distance(stack, length), rotary_table(its.rotaries, torch.arange(length))


def source_length(config: Config, source: ModelInput) -> int:
    """The rows that the encoder makes of it."""
    return len(source) if config.encoder_input == "tokens" else config.encoder_length


def encode_media(transformer: Transformer, source: ModelInput, tap: Tap = NO_TAP) -> Tensor:
    """(S, D), from one picture or sound."""
    like = transformer.media_embedder.positions.weight
    return transformer.encode(torch.as_tensor(source).to(like)[None], tap=tap)[0]


def _embed_without_padding(transformer: Transformer, sources: ModelInputs) -> Tensor:
    """(all tokens, D), from one call for each run of equally long sources."""
    runs = (torch.from_numpy(np.array(list(alike))) for _, alike in groupby(sources, key=len))
    embedder = transformer.encoder_embedder
    return torch.cat(
        [embedder(ids, torch.arange(ids.size(1)), None, NO_TAP).flatten(0, 1) for ids in runs]
    )
