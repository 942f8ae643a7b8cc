"""A classifier's scores for whole texts, pairs of texts or pictures."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Input
from glassformer.checkpoints.media_inputs import read_image
from glassformer.inference.encoding import outputs_in_batches

_BATCH_TOKENS = 2048


def require_classifier(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    checkpoint.require(config.num_labels and config.pooling != "none", "classify")


@torch.inference_mode()
def text_scores(checkpoint: Checkpoint, inputs: Sequence[Input]) -> Tensor:
    """(inputs, labels), in the inputs' order."""
    scores, segments = torch.empty(len(inputs), checkpoint.config.num_labels), None
    if any(one.segments for one in inputs):
        segments = [one.segments or [0] * len(one.ids) for one in inputs]
    rows, start = [one.ids for one in inputs], checkpoint.decoding.start_id
    for batch, logits in outputs_in_batches(checkpoint.transformer, rows, segments, start):
        scores[batch] = _scores(checkpoint, logits)
    return scores


def picture_scores(checkpoint: Checkpoint, pictures: Iterable[Any]) -> Iterator[Tensor]:
    """(labels,) for each."""
    transformer, pictures = checkpoint.transformer, iter(pictures)
    size = max(1, _BATCH_TOKENS // checkpoint.config.encoder_length)
    while batch := [read_image(checkpoint, one).pixels for one in islice(pictures, size)]:
        with torch.inference_mode():
            pixels = torch.stack(batch).to(transformer.media_embedder.positions.weight)
            scores = _scores(checkpoint, transformer(pixels))
        yield from scores


def _scores(checkpoint: Checkpoint, logits: Tensor) -> Tensor:
    """Probabilities or, of a model that gives plain numbers, those."""
    logits, function = logits[:, 0].float().cpu(), checkpoint.config.output_function
    if function == "sigmoid":
        return logits.sigmoid()
    return logits.softmax(dim=-1) if function == "softmax" and logits.size(1) > 1 else logits
