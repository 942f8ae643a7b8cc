"""The mean cross-entropy of a pass, and its gradients by autograd."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import torch
from torch import Tensor, nn

from glassformer.accelerate.snapshots import plain
from glassformer.tracing.parameters import named_parameters, oriented

NO_LABEL = -1


@dataclass(frozen=True, kw_only=True)
class Loss:
    labels: list[int]  # for each row of the logits, the right column, or NO_LABEL
    terms: dict[int, float]  # −ln p, for each row that has a label
    # The length (2-norm) of the gradient of every weight and of the stream between the layers,
    # even of those that the recording does not hold
    sizes: dict[str, float]
    own_labels: bool = False  # they are the model's own choice, for want of a target

    @property
    def value(self) -> float:
        return fmean(self.terms.values())


@contextmanager
def weights_learning(model: nn.Module, learning: bool) -> Iterator[None]:
    with ExitStack() as undo:
        for weight in model.parameters():
            undo.callback(weight.requires_grad_, weight.requires_grad)
            weight.requires_grad_(learning)
        yield


def backpropagate(
    model: nn.Module,
    logits: Tensor,  # (rows, columns)
    labels: Sequence[int],
    steps: Mapping[str, Tensor],  # each with a batch axis of 1
    weights: Container[str],  # those whose gradients to keep
) -> tuple[Loss, dict[str, Tensor]]:
    """Leaves no `.grad` on the model. A tied weight has its whole gradient under each name."""
    rows = [row for row, label in enumerate(labels) if label != NO_LABEL]
    right = rows, [labels[row] for row in rows]
    terms = -logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(-1)[right]
    parameters, lengths = named_parameters(model), dict[Tensor, float]()
    kept = {one for name, one in parameters.items() if name in weights}

    def measure(weight: Tensor, gradient: Tensor) -> Tensor:
        lengths[weight] = length_of(gradient)
        # Together the gradients are as large as the model, so the others are let go at once.
        return gradient if weight in kept else gradient.new_zeros(()).expand_as(gradient)

    inputs = [*steps.values(), *dict.fromkeys(parameters.values())]
    with ExitStack() as hooks:
        for weight in inputs[len(steps) :]:
            hooks.enter_context(weight.register_hook(partial(measure, weight)))
        gradients = torch.autograd.grad(terms.mean(), inputs, materialize_grads=True)
    of = dict(zip(inputs, gradients, strict=True))
    if (p := steps.get("probabilities")) is not None:  # the loss itself went by the logits
        (of[p],) = torch.autograd.grad(-p[0][right].log().mean(), p)
    found = {name: plain(of[one][0]).clone() for name, one in steps.items()}
    sizes = {name: length_of(one) for name, one in found.items()}
    sizes |= {name: lengths.get(one, 0.0) for name, one in parameters.items()}
    found |= {x: oriented(x, plain(of[one])) for x, one in parameters.items() if x in weights}
    by_row = dict(zip(rows, (terms + 0.0).tolist(), strict=True))
    return Loss(labels=list(labels), terms=by_row, sizes=sizes), found


def length_of(gradient: Tensor) -> float:
    rows = torch.atleast_2d(gradient)  # by rows first: one long sum in float32 loses digits
    return float(torch.linalg.vector_norm(rows.float(), dim=-1).cpu().double().norm())
