"""Giving a whole search to the kernels, where they give what search.py would."""

from collections.abc import Sequence
from dataclasses import fields
from functools import lru_cache
from typing import Self, TypeGuard

import torch

from glassformer.accelerate.capture_ends import CapturedEnd
from glassformer.accelerate.replay import ModelInput, captured_ends, record_bytes, tables_of
from glassformer.accelerate.spill import file_of
from glassformer.checkpoints.checkpoint import Decoding
from glassformer.core.config import Config
from glassformer.inference.beam import NEAR, length_divisor
from glassformer.inference.decoders import Engine
from glassformer.kernels.search import Rules, Search, Sizes

# Any other setting must have its default. The limit's own come as a number, and top_k and top_p
# do nothing without a temperature.
_UNDERSTOOD = {
    *("start_id", "end_id", "other_end_ids", "first_id", "end_at_limit", "no_repeat_ngram"),
    *("banned_ids", "banned_first_ids", "min_tokens", "min_length", "renormalize"),
    *("beam", "length_penalty", "length_form", "stopping"),
    *("max_tokens", "max_length", "spare_tokens", "top_k", "top_p"),
}
_MOST_BEAM = 128  # the kernel keeps its candidates in order by insertion
_FEW_ROWS = 12
# A thread's rows in a turn share the cost of reading the weights, unless those stay in the cache.
_MOST_ROWS, _MOST_CACHED_ROWS, _CACHED_WEIGHTS = 128, 32, 4_000_000
# The keys and values of the sources that are under way, at a width of 512. Weights in 8 bits are
# quicker to read, and so need fewer rows to share the cost.
_SOURCE_BYTES, _INT8_SOURCE_BYTES = 96 << 20, 9 << 20


class ReplayedSearch(Search):
    @classmethod
    def of(cls, engine: Engine, rows: int) -> Self | None:
        """For about so many rows. None if the model's embedders or its head must be called."""
        transformer = engine.transformer
        ends = captured_ends(transformer)
        has_every_id = (
            len(transformer.decoder_embedder.tokens.weight) >= transformer.config.vocab_size
        )
        return cls(engine, ends, rows) if ends and has_every_id else None

    def __init__(self, engine: Engine, ends: Sequence[CapturedEnd], rows: int) -> None:
        transformer, (decoder, encoder) = engine.transformer, engine.passes
        self._config = config = transformer.config
        self._rules: dict[tuple[Decoding, int | None], int] = {}
        self._known_ids = len(transformer.encoder_embedder.tokens.weight)
        source_embedder, embedder, head = ends
        with torch.inference_mode():
            of_encoder = tables_of(transformer.encoder, encoder, config.max_length)
            of_decoder = tables_of(transformer.decoder, decoder, config.max_length)
        programs = [
            source_embedder.program.words(file=file_of(transformer.encoder_embedder.tokens)),
            encoder.tokens.words(*of_encoder),
            decoder.memory.words(),
            embedder.program.words(file=file_of(transformer.decoder_embedder.tokens)),
            decoder.tokens.words(*of_decoder),
            head.program.words(),
        ]
        size = record_bytes(max(decoder.token_bytes, decoder.source_bytes))
        budget = (_INT8_SOURCE_BYTES if decoder.halves else _SOURCE_BYTES) * max(
            1, config.d_model // 512
        ) ** 2
        most = _MOST_ROWS if decoder.tokens.weights > _CACHED_WEIGHTS else _MOST_CACHED_ROWS
        sizes = Sizes(size, budget // size, most, _FEW_ROWS, steady=rows >= _FEW_ROWS)
        super().__init__(programs, head.last, sizes, (of_encoder, of_decoder, engine.passes, ends))

    def can_read(self, source: ModelInput) -> TypeGuard[list[int]]:
        """Of any other, the model itself says what is wrong."""
        fits = isinstance(source, list) and 0 < len(source) <= self._config.max_length
        return fits and min(source) >= 0 and max(source) < self._known_ids

    def rules_for(self, decoding: Decoding, n_best: int | None) -> int | None:
        """What `add` takes for them. None if the kernels lack one of the settings."""
        if (decoding, n_best) not in self._rules and _can_follow(decoding, n_best, self._config):
            self._rules[decoding, n_best] = self.learn(_rules_of(decoding, n_best, self._config))
        return self._rules.get((decoding, n_best))


def _can_follow(decoding: Decoding, n_best: int | None, config: Config) -> bool:
    unknown = (one for one in fields(decoding) if one.name not in _UNDERSTOOD)
    named = decoding.start_id, decoding.first_id or 0, *decoding.end_ids
    tokens = *named, *decoding.banned_ids, *decoding.banned_first_ids
    return (
        all(getattr(decoding, one.name) == one.default for one in unknown)
        and all(one is not None and 0 <= one < config.vocab_size for one in tokens)
        and (decoding.end_id is not None or not decoding.end_at_limit)
        and (n_best or 1) <= decoding.beam <= _MOST_BEAM
    )


@lru_cache(maxsize=16)
def _rules_of(decoding: Decoding, n_best: int | None, config: Config) -> Rules:
    assert decoding.start_id is not None
    waits = decoding.stopping in ("exact", "near")
    return Rules(
        start=decoding.start_id,
        first=-1 if decoding.first_id is None else decoding.first_id,
        beam=decoding.beam,
        scored=decoding.beam > 1 or bool(n_best),
        wanted=(n_best or 1) if waits else decoding.beam,
        stops_when_full=decoding.beam == 1 or decoding.stopping == "beam_full",
        looks_ahead={"exact": config.max_length, "near": NEAR}.get(decoding.stopping, 0),
        no_repeat=decoding.no_repeat_ngram,
        least=max(decoding.min_tokens, decoding.min_length - 1),
        end_at_limit=decoding.end_at_limit,
        renormalize=decoding.renormalize,
        ends=decoding.end_ids,
        banned=decoding.banned_ids,
        banned_first=decoding.banned_first_ids,
        divisors=tuple(length_divisor(max(1, n), decoding) for n in range(config.max_length + 2)),
    )
