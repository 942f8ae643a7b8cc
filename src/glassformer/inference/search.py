"""From many sources to their outputs, as ids, in batches of like length."""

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


@torch.inference_mode()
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
    require_memory(transformer, max(sources, key=len, default=[]), decoding)
    results: list[list[Hypothesis]] = [[] for _ in sources]
    engine, config = Engine(transformer, tap), transformer.config
    lengths = [source_length(config, one) for one in sources]
    # An output is about as long as its source.
    sizes = [_floats(config, one, min(one, config.max_length), decoding.beam) for one in lengths]
    batches = unpadded_batches if engine.passes else batches_by_length
    for batch in batches(sizes, _BATCH_FLOATS * max(512, config.d_model) if tap is NO_TAP else 1):
        limits = [output_limit(transformer, sources[index], decoding) for index in batch]
        stepper = Stepper(engine, [sources[index] for index in batch], decoding, max(limits))
        if decoding.beam > 1 or n_best or log is not None:
            found = beam_search(stepper, limits, n_best or 1, log)
        else:
            found = [[Hypothesis([], torch.nan)] for _ in batch]
            for written in write_tokens(stepper, limits):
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
