"""What follows from a recorded backward pass: the same by the rules, and its size by layer."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from glassformer.tracing.arithmetic import gradient_parts
from glassformer.tracing.loss import length_of
from glassformer.tracing.recording import Recording


def by_the_rules(recording: Recording, carry: Callable[[str, Tensor], Tensor]) -> Recording:
    """With each gradient worked out from the recording's numbers, in place of autograd's.

    The pass goes on with what `carry` makes of a gradient: it may round it, say.
    """
    assert recording.loss is not None
    gradients = dict(recording.gradients)
    recording = replace(recording, gradients=gradients)
    for name in gradients:
        gradients[name] = carry(name, torch.stack(gradient_parts(recording, name)).sum(dim=0))
    sizes = {name: length_of(one) for name, one in gradients.items()}
    return replace(recording, loss=recording.loss and replace(recording.loss, sizes=sizes))


def decimals_to_show(gradient: Tensor, digits: int, least: int, most: int = 12) -> int:
    """So that its largest cell has so many digits. What is only a float's error counts as 0."""
    largest = max(abs(one.item()) for one in gradient.nan_to_num(0, 0, 0).aminmax())
    needed = digits - 1 - math.floor(math.log10(largest)) if largest > 1e-12 else least
    return max(least, min(needed, most))


class LayerSize(NamedTuple):
    """The lengths of two gradients."""

    stack: str
    layer: int | None  # None for the embeddings
    stream: float  # of the vectors that it puts out
    weights: float  # of all its weights together

    @property
    def title(self) -> str:
        return f"{self.stack} {'embeddings' if self.layer is None else f'layer {self.layer}'}"


def sizes_by_layer(recording: Recording) -> list[LayerSize]:
    """From the last layer back. A weight that layers share counts for the first of them."""
    assert recording.loss is not None
    table, sizes, found = recording.table, recording.loss.sizes, []
    for stack in recording.rows:
        for stream in table.streams(stack):
            place = stack, stream.part, stream.layer
            steps = ((name, table[one.step]) for name, one in table.parameters.items())
            own = (sizes[name] for name, at in steps if (at.stack, at.part, at.layer) == place)
            found.append(LayerSize(stack, stream.layer, sizes[stream.name], math.hypot(*own)))
    return found[::-1]


def sizes_sentence(recording: Recording) -> str:
    """What the sizes show. Empty unless a stack has several layers."""
    sizes, sentences = sizes_by_layer(recording), []
    for stack in reversed(recording.rows):
        layers = [one.weights for one in sizes if one.stack == stack and one.layer is not None]
        if len(layers) > 1 and min(last := layers[0], first := layers[-1]) > 0:
            larger, smaller = ("last", "first") if last > first else ("first", "last")
            ratio = round(max(last / first, first / last), 1)
            sentences.append(
                f"In the {stack}, the gradient of the {larger} layer's weights is "
                f"{'about' if ratio == 1 else f'{ratio:,} times'} as long as the {smaller}'s."
            )
            if last > 2 * first and recording.config.norm_placement == "post":
                sentences.append(
                    "In this post-norm model, a step that suits the first layer is thus large for "
                    "the last. A warm-up guards against that, by starting with a small rate."
                )
    return " ".join(dict.fromkeys(sentences))
