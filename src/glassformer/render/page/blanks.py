"""Taking an exercise's answers out of a recording, before anything is drawn from it."""

from dataclasses import replace

import torch
from torch import Tensor

from glassformer.tracing.recording import Recording


def without_answers(recording: Recording) -> Recording:
    """NaN stands in each blank cell, and so in whatever is computed from one."""
    lesson = recording.lesson
    if lesson is None or not lesson.blanks:
        return recording

    def hidden(values: dict[str, Tensor]) -> dict[str, Tensor]:
        copies = {name: one.clone() for name, one in values.items()}
        for name in lesson.blanks.keys() & copies.keys():
            for cell in lesson.blanks[name]:
                copies[name][cell] = torch.nan
        return copies

    update = lesson.update
    if update:  # one small step leaves a number close enough to give it away
        update = replace(update, values_after=hidden(update.values_after))
    return replace(
        recording, values=hidden(recording.values), lesson=replace(lesson, update=update)
    )
