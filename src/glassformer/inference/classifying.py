"""A classifier's scores for whole texts, pairs of texts or pictures."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Input
from glassformer.checkpoints.media_inputs import read_image
from glassformer.devices import device_of
from glassformer.inference.batching import batches_by_length, pad

_BATCH_TOKENS = 2048


def require_classifier(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    checkpoint.require(config.num_labels and config.pooling != "none", "classify")


@torch.inference_mode()
def text_scores(checkpoint: Checkpoint, inputs: Sequence[Input]) -> Tensor:
    """(inputs, labels), in the inputs' order."""
    transformer, start = checkpoint.transformer, checkpoint.decoding.start_id
    device, scores = device_of(transformer), torch.empty(len(inputs), checkpoint.config.num_labels)
    for batch in batches_by_length([len(one.ids) for one in inputs], _BATCH_TOKENS):
        rows = [inputs[index] for index in batch]
        ids, mask = pad([one.ids for one in rows], device)
        segments = shifted = None
        if any(one.segments for one in rows):
            segments, _ = pad([one.segments or [0] * len(one.ids) for one in rows], device)
        if start is not None:  # a classifier with two stacks reads the text in both
            shifted, _ = pad([[start, *one.ids[:-1]] for one in rows], device)
        logits = transformer(ids, shifted, mask=mask, target_mask=mask, segments=segments)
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
