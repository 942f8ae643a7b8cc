"""How well a language model predicts a text."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch.nn import functional

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.core.tap import NO_TAP
from glassformer.devices import device_of
from glassformer.errors import InputError


def language_scores(checkpoint: Checkpoint, blocks: Iterable[str]) -> dict[str, float | int | str]:
    """Each token but the first is predicted once, in windows of the model's length."""
    encode = Preprocessor(checkpoint).source_ids
    ids = (token for block in blocks for token in encode(block, "The text"))
    windows = _windows(ids, checkpoint.config.max_length)
    return answer_scores(checkpoint, ((one, [*range(1, len(one))]) for one in windows))


@torch.inference_mode()
def answer_scores(
    checkpoint: Checkpoint, rows: Iterable[tuple[list[int], list[int]]]
) -> dict[str, float | int | str]:
    """Of the tokens at the given places in each row of ids."""
    transformer, total, count = checkpoint.transformer, 0.0, 0
    for ids, places in rows:
        tokens, at = (torch.tensor(x, device=device_of(transformer)) for x in (ids, places))
        states = transformer.states(tokens[None, :-1])[:, at - 1]
        logits = transformer.output_head(states, NO_TAP)[0].float()
        total += functional.cross_entropy(logits, tokens[at], reduction="sum").item()
        count += len(places)
    if not count:
        raise InputError("The text has fewer than two tokens, so there is nothing to predict.")
    return {"perplexity": math.exp(total / count), "loss": total / count, "tokens": count}


def _windows(ids: Iterable[int], length: int) -> Iterator[list[int]]:
    window: list[int] = []
    for token in ids:
        window.append(token)
        if len(window) > length:
            yield window
            window = [token]
    if len(window) > 1:
        yield window
