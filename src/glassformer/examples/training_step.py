"""One step of gradient descent, with everything before and after it."""

from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.core.transformer import Transformer
from glassformer.errors import InputError
from glassformer.examples.example import Example
from glassformer.examples.weights import own_parameters
from glassformer.tracing.lesson import Update
from glassformer.tracing.recording import Recording


def training_step(
    example: Example, run: Callable[[Transformer], Recording], rounding: Callable[[Tensor], Tensor]
) -> Update:
    """`run` records a model on the example, and `rounding` is the lesson's, if it has any.

    Rounding has no slope, so the gradients come from the pass without it.
    """
    if example.labels is None:
        raise InputError(
            "A training step needs the right answers. Add labels = [...] to the example: "
            "for each token, the one that should come next."
        )
    labels = torch.tensor(example.labels)
    model = deepcopy(example.transformer)
    with torch.enable_grad():
        logits = model(*(torch.tensor([ids]) for ids in example.ids.values()))[0]
        functional.cross_entropy(logits, labels).backward()

    # A model that holds the gradients as its weights gives them the equations' names and shapes.
    gradients = deepcopy(example.transformer)
    with torch.no_grad():
        for weight, gradient in zip(model.parameters(), gradients.parameters(), strict=True):
            assert weight.grad is not None
            gradient.copy_(rounding(weight.grad))
            weight.sub_(example.learning_rate * gradient)

    before, after = run(example.transformer), run(model)
    return Update(
        rate=example.learning_rate,
        loss_before=functional.cross_entropy(before.values["logits"], labels).item(),
        loss_after=functional.cross_entropy(after.values["logits"], labels).item(),
        gradients={name: gradient.detach() for name, gradient in own_parameters(gradients).items()},
        parameters_after=after.parameters,
        values_after=after.values,
    )
