"""From many sources to their outputs, as ids."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, Self

import torch

from glassformer.accelerate.replay import ModelInput, ModelInputs, source_length
from glassformer.checkpoints.checkpoint import Decoding
from glassformer.core.config import Config
from glassformer.core.tap import NO_TAP, Tap
from glassformer.core.transformer import Transformer
from glassformer.devices import free_memory
from glassformer.errors import ConfigError, warn
from glassformer.inference.batching import batches_by_length, unpadded_batches
from glassformer.inference.beam import BeamStep, Hypothesis, beam_search
from glassformer.inference.decoders import Engine
from glassformer.inference.loops import is_repetitive
from glassformer.inference.replayed_search import ReplayedSearch
from glassformer.inference.sampling import write_tokens
from glassformer.inference.stepper import Stepper

_BATCH_FLOATS = 36_000  # of keys, values and logits, for each unit of d_model, from 512 on
_SAFE_BEAM, _SLOW_BEAM = 64, 1000
_PROMPT_LIMIT = 100


def output_limit(
    transformer: Transformer, source: ModelInput, decoding: Decoding, given: int = 1
) -> int:
    """The most tokens to write. A decoder-only model can write beyond its length.

    An encoder–decoder's decoder is `given` so many tokens first.
    """
    config = transformer.config
    given = given if config.is_encoder_decoder else len(source)
    asked = decoding.max_tokens or max(0, (decoding.max_length or 0) - given)
    if not config.is_encoder_decoder:
        return asked or _PROMPT_LIMIT
    shortest = max(decoding.min_tokens, decoding.min_length)
    return min(
        asked or max(3 * source_length(config, source), shortest) + decoding.spare_tokens,
        config.max_length,
    )


def search(
    transformer: Transformer,
    sources: ModelInputs,
    decoding: Decoding,
    n_best: int | None = None,
    tap: Tap = NO_TAP,
    log: list[BeamStep] | None = None,  # for the steps of a single source
) -> list[list[Hypothesis]]:
    """Each source's best outputs, in the sources' order.

    Greedy search skips the softmax, so its score is NaN unless `n_best` asks for one.
    A tap sees one source at a time, so that it meets no padding.
    """
    with Searches(transformer, len(sources) * decoding.beam, tap, log) as searches:
        searches.add(dict(enumerate(sources)), Method(decoding, n_best))
        found = dict(searches)
    return [found[index] for index in range(len(sources))]


class Method(NamedTuple):
    decoding: Decoding
    n_best: int | None = None
    stops_loops: bool = False  # in greedy search. The output then ends as if at its limit.


class Searches:
    """Searches that are under way. Each comes out, as its key and its outputs, once it has ended.

    More may be added meanwhile. About so many `rows` are to come: one for each beam of each.
    """

    def __init__(
        self,
        transformer: Transformer,
        rows: int,
        tap: Tap = NO_TAP,
        log: list[BeamStep] | None = None,
    ) -> None:
        self._transformer, self._rows, self._tap = transformer, rows, tap
        self._config, self._log = transformer.config, log
        self._plain: dict[Method, dict[int, ModelInput]] = {}
        self._wanted: dict[int, int] = {}  # by key, of those that the kernels have

    @cached_property
    def _engine(self) -> Engine:
        """Made at first use, so that a refusal comes before any work."""
        with torch.inference_mode():
            return Engine(self._transformer, self._tap)

    @cached_property
    def _replayed(self) -> ReplayedSearch | None:
        suits = self._config.encoder_input == "tokens" and self._log is None
        is_captured = len(self._engine.passes) == 2
        return ReplayedSearch.of(self._engine, self._rows) if suits and is_captured else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if replayed := vars(self).get("_replayed"):
            replayed.close()

    def add(self, sources: Mapping[int, ModelInput], method: Method, urgent: bool = False) -> None:
        """By key. `urgent` ones go before those that wait."""
        if not sources:
            return
        transformer, decoding = self._transformer, method.decoding
        require_memory(transformer, max(sources.values(), key=len), decoding)
        rules = self._replayed and self._replayed.rules_for(decoding, method.n_best)
        # In the queue's own order, which it then keeps at little cost
        for key, source in sorted(sources.items(), key=lambda item: -len(item[1])):
            if self._replayed and rules and self._replayed.can_read(source):
                limit = output_limit(transformer, source, decoding)
                self._replayed.add(key, source, rules, limit, method.stops_loops, urgent)
                self._wanted[key] = method.n_best or 1
            else:
                self._plain.setdefault(method, {})[key] = source

    def __iter__(self) -> Iterator[tuple[int, list[Hypothesis]]]:
        while self._wanted or self._plain:
            if self._replayed and self._wanted:
                key, outputs = self._replayed.next_finished()
                yield key, [Hypothesis(*one) for one in outputs[: self._wanted.pop(key)]]
            else:
                sources = self._plain.pop(method := next(iter(self._plain)))
                found = self._in_batches(list(sources.values()), method)
                yield from zip(sources, found, strict=True)

    @torch.inference_mode()
    def _in_batches(self, sources: ModelInputs, method: Method) -> list[list[Hypothesis]]:
        engine, config, (decoding, n_best, stops_loops) = self._engine, self._config, method
        results: list[list[Hypothesis]] = [[] for _ in sources]
        lengths = [source_length(config, one) for one in sources]
        # An output is about as long as its source.
        sizes = [_floats(config, x, min(x, config.max_length), decoding.beam) for x in lengths]
        most = _BATCH_FLOATS * max(512, config.d_model) if engine.tap is NO_TAP else 1
        for batch in (unpadded_batches if engine.passes else batches_by_length)(sizes, most):
            chosen = [sources[index] for index in batch]
            limits = [output_limit(engine.transformer, one, decoding) for one in chosen]
            stepper = Stepper(engine, chosen, decoding, max(limits))
            texts = chosen if stops_loops and decoding.beam == 1 else []
            watched = {
                n for n, x in enumerate(texts) if isinstance(x, list) and not is_repetitive(x)
            }
            if decoding.beam > 1 or n_best or self._log is not None:
                found = beam_search(stepper, limits, n_best or 1, self._log, watched)
            else:
                found = [[Hypothesis([], torch.nan)] for _ in batch]
                for written in write_tokens(stepper, limits, watched=watched):
                    for row, token in written.items():
                        found[row][0].ids.append(token)
            for index, hypotheses in zip(batch, found, strict=True):
                results[index] = hypotheses
        return results


def _floats(config: Config, source: int, output: int, beam: int) -> int:
    """What the search for one source holds, given its length and its output's."""
    per_token = 2 * config.decoder_layers * config.groups * config.d_k
    return per_token * (source + beam * output) + 2 * beam * config.vocab_size


def require_memory(transformer: Transformer, source: ModelInput, decoding: Decoding) -> None:
    """Batches shrink to suit a beam, but no further than to one source."""
    if decoding.beam <= _SAFE_BEAM:
        return
    limit = output_limit(transformer, source, decoding)
    length = source_length(transformer.config, source)
    needed = 2 * 4 * _floats(transformer.config, length, limit, decoding.beam)  # with copies
    free = free_memory()
    if needed > free:
        raise ConfigError(
            f"A beam of {decoding.beam:,} may need {needed / 1e9:,.0f} GB of memory, and "
            f"{free / 1e9:,.0f} GB are free. Narrow the beam."
        )
    if decoding.beam > _SLOW_BEAM:
        warn(
            f"A beam of {decoding.beam:,} takes over {decoding.beam // 4:,} times as long as 4, "
            f"may need {needed / 1e9:,.1f} GB of memory, and seldom translates better."
        )
