"""The part of a worked example that takes one step of training."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from glassformer.render.document.blocks import (
    Block,
    Calculation,
    Formula,
    Heading,
    Paragraph,
    Table,
    Tables,
)
from glassformer.render.document.calculation import calculation
from glassformer.render.document.numbers import (
    agree,
    fewest_decimals,
    in_full,
    printed,
    printed_rows,
)
from glassformer.render.document.tables import TableBuilder
from glassformer.steps.operations import UPDATES
from glassformer.steps.step import Step
from glassformer.tracing.arithmetic import work_out_update
from glassformer.tracing.lesson import Update
from glassformer.tracing.rounding import rounded


def training_blocks(tables: TableBuilder, update: Update) -> Iterator[Block]:
    recording = tables.recording
    (logits,) = recording.table.find("logits")
    yield Heading(2, "One step of training")
    yield Heading(3, "The loss")
    yield Paragraph(
        "Each row has one right token. The loss is the mean of −ln p, where p is the probability "
        "that the softmax of the logits gives to that token."
    )
    yield Formula("L = mean(−ln p)", r"L = \frac{1}{n} \sum_{t} -\ln p_t")
    yield from _loss(tables, recording.values[logits.name], update.loss_before, "before")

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
    yield from _loss(tables, update.values_after[logits.name], update.loss_after, "after")
    losses = update.loss_before, update.loss_after
    before, after = (printed(loss, tables.lesson.decimals) for loss in losses)
    text = f"The loss went from {before} to {after}."
    if before == after:
        text = f"The loss stayed at {after}. More decimals or a larger learning_rate show a change."
    elif update.loss_after > update.loss_before:
        text += " The step was too long: try a smaller learning_rate."
    yield Paragraph(text)


def _loss(tables: TableBuilder, logits: Tensor, loss: float, when: str) -> Iterator[Block]:
    recording, decimals = tables.recording, tables.lesson.decimals
    (step,), labels = recording.table.find("logits"), recording.labels or []
    losses = -logits.log_softmax(dim=1)[range(len(labels)), labels]
    p = (-losses).exp()
    digits = fewest_decimals(
        lambda n: agree(rounded(losses, n).mean(), losses.mean(), decimals), decimals + 1
    )
    p_digits = fewest_decimals(lambda n: agree(-rounded(p, n).log(), losses, digits), digits)
    rows = [
        f"{tables.label(step, 'token', row)} → {tables.label(step, 'vocabulary', label)}"
        for row, label in enumerate(labels)
    ]
    shares, terms = printed_rows(p[None], p_digits)[0], printed_rows(losses[None], digits)[0]
    cells = [list(pair) for pair in zip(shares, terms, strict=True)]
    yield Tables([Table("loss", when, rows, ["p", "−ln p"], cells)])
    yield Calculation([f"L = ({' + '.join(terms)}) / {len(terms)} ≈ {printed(loss, decimals)}"])


def _descent(tables: TableBuilder, update: Update) -> Iterator[Block]:
    lesson = tables.lesson
    yield Heading(2, "Gradients and new weights")
    text = (
        "A weight's gradient says how fast the loss grows with that weight. Each weight moves "
        f"against its gradient, at a learning rate of η = {in_full(update.rate)}. In each matrix, "
        "the cell that moves most is worked out."
    )
    if lesson.rounded:
        text += (
            " The gradients come from backpropagation through the pass without rounding, and are "
            "then rounded. They are the one thing here that the printed numbers do not give."
        )
    yield Paragraph(text)
    yield Formula("W ← W − η · ∂L/∂W", r"W \leftarrow W - \eta \frac{\partial L}{\partial W}")
    decimals = None if lesson.rounded else lesson.decimals + 1
    for name, gradient in update.gradients.items():
        before, after = tables.recording.parameters[name], update.parameters_after[name]
        row, column = divmod(int(gradient.abs().argmax()), gradient.size(-1))
        old, slope, new = (
            torch.atleast_2d(one)[row, column].item() for one in (before, gradient, after)
        )
        three = [
            tables.of_parameter(name, before, "before"),
            tables.of_parameter(name, gradient, "gradient", lesson.decimals),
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
