"""Taking an exercise's answers out of a recording, before anything is drawn from it."""

from dataclasses import replace

import torch
from torch import Tensor

from glassformer.steps.backward import PREFIX
from glassformer.tracing.recording import Recording


def without_answers(recording: Recording) -> Recording:
    """NaN stands in each blank cell, and so in whatever is computed from one."""
    lesson = recording.lesson
    if lesson is None or not lesson.blanks:
        return recording

    def hidden(values: dict[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
        copies = {name: one.clone() for name, one in values.items()}
        for name, one in copies.items():
            for cell in lesson.blanks.get(prefix + name, ()):
                one[cell] = torch.nan
        return copies

    gradients = hidden(recording.gradients, PREFIX)
    return replace(recording, values=hidden(recording.values), gradients=gradients)
