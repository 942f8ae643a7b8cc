"""Taking an exercise's answers out of a recording, before anything is drawn from it."""

from dataclasses import replace

import torch
from torch import Tensor

from glassformer.tracing.recording import Recording
from glassformer.tracing.step import Step


def without_answers(recording: Recording) -> Recording:
    """NaN stands in each blank cell, and in each cell of another step that only repeats it."""
    lesson = recording.lesson
    if lesson is None or not lesson.blanks:
        return recording
    blank = {n: torch.zeros(one.shape, dtype=torch.bool) for n, one in recording.values.items()}
    for name in lesson.blanks.keys() & blank.keys():
        for cell in lesson.blanks[name]:
            blank[name][cell] = True
    repeats = [(step, *_repeats(recording, step)) for step in recording.steps if _may_repeat(step)]
    for step, sources, same in reversed(repeats):
        if step.operation != "activation":  # whose operand is the question
            blank[step.operands[0]].view(-1)[sources[blank[step.name] & same]] = True
    for step, sources, same in repeats:
        blank[step.name] |= blank[step.operands[0]].flatten()[sources] & same

    def hidden(values: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: one.masked_fill(blank[name], torch.nan) if blank[name].any() else one
            for name, one in values.items()
        }

    update = lesson.update
    if update:  # one small step leaves a number close enough to give it away
        update = replace(update, values_after=hidden(update.values_after))
    lesson = replace(lesson, update=update)
    return replace(recording, values=hidden(recording.values), lesson=lesson)


def _may_repeat(step: Step) -> bool:
    return step.operation in ("copy", "concat", "activation") or step.name.endswith(".masked")


def _repeats(recording: Recording, step: Step) -> tuple[Tensor, Tensor]:
    """For each cell, its place in the first operand, and whether it is the same number."""
    operand = recording.values[step.operands[0]]
    sources = torch.arange(operand.numel()).view(operand.shape)
    if step.operation == "concat":
        sources = sources.transpose(0, 1).flatten(1)
    return sources, operand.flatten()[sources] == recording.values[step.name]
