"""One step of gradient descent, and the pass after it."""

from collections.abc import Callable
from copy import deepcopy

import torch

from glassformer.core.transformer import Transformer
from glassformer.examples.example import Example
from glassformer.examples.weights import own_parameters
from glassformer.tracing.lesson import Update
from glassformer.tracing.recording import Recording


def training_step(
    example: Example, before: Recording, run: Callable[[Transformer], Recording]
) -> Update:
    """`run` records a model on the example, with its loss, as it did for `before`."""
    model = deepcopy(example.transformer)
    with torch.no_grad():
        weights = own_parameters(model)
        for name, weight in weights.items():
            weight -= example.learning_rate * before.gradients[name]
    after = run(model)
    assert before.loss and after.loss
    return Update(
        rate=example.learning_rate,
        loss_before=before.loss.value,
        loss_after=after.loss.value,
        gradients={name: before.gradients[name] for name in weights},
        parameters_after=after.parameters,
        values_after=after.values,
    )
