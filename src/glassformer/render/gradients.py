"""Which gradients a view shows, and each in the form of a step, so that it is drawn as one."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from glassformer.render.overview import unrepeated
from glassformer.steps.backward import PREFIX, Gradient, gradient_table, gradients_at
from glassformer.tracing.backward import decimals_to_show
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recording import Recording


def shown_gradients(recording: Recording, steps: Sequence[str] | None) -> list[Gradient]:
    """Without `steps`: all of a worked example, or the first layers of a real model."""
    table, gradients = recording.table, gradient_table(recording.config)
    if steps is None:
        steps = [
            step.name
            for step in (table.values() if recording.lesson else unrepeated(table))
            if step.name in gradients and step.role != "mask"
            if not (step.operation == "copy" and gradients[step.name].is_copy)
        ]
    names = [x for x in gradients_at(recording.config, steps) if x in recording.gradients]
    return [gradients[name] for name in names if gradients[name].same_as not in names]


def as_step(recording: Recording, gradient: Gradient) -> tuple[Recording, Lesson]:
    """A recording whose one step is this gradient, and the lesson that says how to print it."""
    name = gradient.name
    values = torch.atleast_2d(recording.gradients[name])
    if (lesson := recording.lesson) is None:
        # A bias of the keys has a gradient of 0, whose digits would be only a float's errors.
        source = recording.gradients.get(gradient.uses[0].step, values)
        most = decimals_to_show(source, 5, 3) if "vector" in gradient.axes else 12
        lesson = Lesson(title="", gradient_decimals=decimals_to_show(values, 4, 0, most))
    blanks = frozenset((0, *cell)[-values.dim() :] for cell in lesson.blanks.get(PREFIX + name, ()))
    lesson = replace(lesson, decimals=lesson.gradient_decimals, blanks={name: blanks})
    return replace(recording, values={name: values}, lesson=lesson, edited=frozenset()), lesson


def longest(values: Tensor, axis: int, count: int) -> list[int]:
    """The rows (axis 0) or columns in which a gradient is largest, in their own order."""
    return sorted(values.norm(dim=1 - axis).topk(count).indices.tolist())
