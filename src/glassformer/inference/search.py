"""From many sources to their outputs, as ids, in batches of like length."""

from collections.abc import Sequence

import torch

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.core.transformer import Transformer
from glassformer.inference.batching import batches_by_length
from glassformer.inference.beam import Hypothesis, beam_search
from glassformer.inference.sampling import write_tokens
from glassformer.inference.stepper import Stepper

_BATCH_TOKENS = 4096  # source tokens × beam
_BATCH_ROWS = 256
_PROMPT_LIMIT = 100


def output_limit(transformer: Transformer, source: Sequence[int], decoding: Decoding) -> int:
    """The most tokens to write. A decoder-only model can write beyond its length."""
    config = transformer.config
    given = 1 if config.is_encoder_decoder else len(source)
    asked = decoding.max_tokens or max(0, (decoding.max_length or 0) - given)
    if not config.is_encoder_decoder:
        return asked or _PROMPT_LIMIT
    shortest = max(decoding.min_tokens, decoding.min_length)
    return min(asked or max(3 * len(source), shortest) + decoding.spare_tokens, config.max_length)


@torch.inference_mode()
def search(
    transformer: Transformer,
    sources: Sequence[Sequence[int]],
    decoding: Decoding,
    n_best: int | None = None,
) -> list[list[Hypothesis]]:
    """Each source's best outputs, in the sources' order.

    Greedy search skips the softmax, so its score is NaN unless `n_best` asks for one.
    """
    results: list[list[Hypothesis]] = [[] for _ in sources]
    lengths = [max(len(source), _BATCH_TOKENS // _BATCH_ROWS) for source in sources]
    for batch in batches_by_length(lengths, _BATCH_TOKENS // decoding.beam):
        stepper = Stepper(transformer, [sources[index] for index in batch], decoding)
        limits = [output_limit(transformer, sources[index], decoding) for index in batch]
        if decoding.beam > 1 or n_best:
            found = beam_search(stepper, limits, n_best or 1)
        else:
            found = [[Hypothesis([], torch.nan)] for _ in batch]
            for written in write_tokens(stepper, limits):
                for row, token in written.items():
                    found[row][0].ids.append(token)
        for index, hypotheses in zip(batch, found, strict=True):
            results[index] = hypotheses
    return results
