"""The part of a worked example that moves every weight, and runs the model again."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from glassformer.render.document.backward import loss_blocks
from glassformer.render.document.blocks import (
    Block,
    Calculation,
    Heading,
    Paragraph,
    Tables,
)
from glassformer.render.document.calculation import calculation
from glassformer.render.document.numbers import (
    in_full,
    printed,
)
from glassformer.render.document.tables import TableBuilder
from glassformer.steps.operations import UPDATES
from glassformer.steps.step import Step
from glassformer.tracing.arithmetic import work_out_update
from glassformer.tracing.lesson import Update


def training_blocks(tables: TableBuilder, update: Update) -> Iterator[Block]:
    recording = tables.recording
    (logits,) = recording.table.find("logits")
    yield from _descent(tables, update)

    yield Heading(2, "Q, K and V before and after")
    yield Paragraph(
        "The same tokens pass through the new weights. Q, K and V change for two reasons: their "
        "own matrices have moved, and so has the input that those multiply."
    )
    shown: set[str] = set()
    for step in recording.steps:
        if step.role in ("q", "k", "v"):
            if step.operands[0] not in shown:
                shown.add(step.operands[0])
                yield from _before_and_after(tables, update, recording.table[step.operands[0]])
            yield from _before_and_after(tables, update, step)

    yield Heading(2, "The loss after the step")
    yield from _before_and_after(tables, update, logits)
    terms = -update.values_after[logits.name].log_softmax(dim=1)
    right = enumerate(recording.labels or [])
    yield from loss_blocks(tables, {row: terms[row, one].item() for row, one in right}, "after")
    losses = update.loss_before, update.loss_after
    before, after = (printed(loss, tables.lesson.decimals) for loss in losses)
    text = f"The loss went from {before} to {after}."
    if before == after:
        text = f"The loss stayed at {after}. More decimals or a larger learning_rate show a change."
    elif update.loss_after > update.loss_before:
        text += " The step was too long: try a smaller learning_rate."
    yield Paragraph(text)


def _descent(tables: TableBuilder, update: Update) -> Iterator[Block]:
    lesson = tables.lesson
    yield Heading(2, "One step of training")
    yield Paragraph(
        f"Gradient descent moves every weight in that way, at η = {in_full(update.rate)}. In each "
        "matrix, the cell that moves most is worked out."
    )
    decimals = None if lesson.rounded else lesson.gradient_decimals + 1
    for name, gradient in update.gradients.items():
        before, after = tables.recording.parameters[name], update.parameters_after[name]
        row, column = divmod(int(gradient.abs().argmax()), gradient.size(-1))
        old, slope, new = (
            torch.atleast_2d(one)[row, column].item() for one in (before, gradient, after)
        )
        three = [
            tables.of_parameter(name, before, "before"),
            tables.of_parameter(name, gradient, "gradient", lesson.gradient_decimals),
            replace(tables.of_parameter(name, after, "after", decimals), marked=(row, column)),
        ]
        yield Heading(3, three[0].symbol, name)
        yield Tables(three)
        places = len(three[2].cells[row][column].partition(".")[2])  # its decimals
        change = work_out_update(
            UPDATES["Gradient descent"].cases, w=old, g=slope, rate=update.rate
        )
        yield Calculation(calculation(change, new, places, lesson.rounded))


def _before_and_after(tables: TableBuilder, update: Update, step: Step) -> Iterator[Block]:
    before = tables.of_step(step, when="before")
    after = tables.of_step(step, values=update.values_after[step.name], when="after")
    yield Heading(3, step.title, step.name)
    yield from [Tables(before), Tables(after)] if len(before) > 1 else [Tables(before + after)]
