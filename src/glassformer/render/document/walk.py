"""A recording as a document: every step with its formula, its matrix and one cell worked out."""

import re
from collections.abc import Iterator

from glassformer.render.document import blocks
from glassformer.render.document.backward import BackwardWalk
from glassformer.render.document.blocks import Block, Calculation, Heading, Paragraph, Tables
from glassformer.render.document.numbers import in_full, printed
from glassformer.render.document.summaries import summaries_after
from glassformer.render.document.tables import TableBuilder, TableLimits
from glassformer.render.document.training import training_blocks
from glassformer.render.document.worked_cell import cell_to_explain, describe_cell, worked_lines
from glassformer.render.gradients import shown_gradients
from glassformer.render.overview import overview_steps, unrepeated
from glassformer.render.titles import (
    RANKED_AXES,
    axis_names,
    plural,
    rows_note,
    section_title,
    text_facts,
)
from glassformer.steps.backward import with_uses
from glassformer.steps.operations import MOST_TERMS
from glassformer.steps.step import Step
from glassformer.text.visible import visible
from glassformer.tracing.arithmetic import with_operands
from glassformer.tracing.lesson import Cell, Lesson
from glassformer.tracing.recording import Recording

DEFAULT_WINDOW = TableLimits(matrices=2, rows=16, columns=8)
CHOSEN_WINDOW = TableLimits(matrices=64, rows=64, columns=32)


def document(recording: Recording, names: list[str] | None) -> Iterator[Block]:
    """Without `names`: all of a worked example, or the first layers of a real model."""
    return _DocumentWalk(recording, names).blocks()


class _DocumentWalk:
    def __init__(self, recording: Recording, names: list[str] | None) -> None:
        self.recording = recording
        self.is_example = recording.lesson is not None
        self.lesson = recording.lesson or Lesson(title=recording.text or "A trace", decimals=3)
        self.is_sheet = bool(self.lesson.blanks)
        self.is_key = bool(self.lesson.questions) and not self.is_sheet
        needed = recording.table if self.is_example else overview_steps(recording.config)
        self.chosen = names is not None or any(name not in recording.values for name in needed)
        self.first = {step.name for step in unrepeated(recording.table)}
        if names and self.lesson.questions:  # a blank cannot be filled without its operands
            names = (with_uses if recording.loss else with_operands)(recording.config, names)
        self.steps = [step for step in recording.steps if names is None or step.name in names]
        if not self.chosen:
            self.steps = [step for step in self.steps if self._is_worth_showing(step)]
        self.numbers = {step.name: number for number, step in enumerate(self.steps, 1)}
        window = CHOSEN_WINDOW if self.chosen else DEFAULT_WINDOW
        self.tables = TableBuilder(recording, self.lesson, None if self.is_example else window)

    def _is_worth_showing(self, step: Step) -> bool:
        if step.name in self.recording.edited or (step.part, step.role) == ("end", "output"):
            return True
        return step.operation != "copy" and (self.is_example or step.name in self.first)

    def blocks(self) -> Iterator[Block]:
        yield from self._opening()
        section = ""
        for step in self.steps:
            if self.is_key and step.name not in self.lesson.questions:
                continue
            if section != (title := section_title(self.recording, step)):
                section = title
                yield Heading(2, section)
            yield Heading(3, f"{self.numbers[step.name]}. {step.title}", step.name)
            yield from self._answers(step) if self.is_key else self._step(step)
            if not self.chosen:
                yield from summaries_after(self.recording, step)
        if self.recording.loss:
            yield from self._backward()
        if self.lesson.update is not None:
            yield from training_blocks(self.tables, self.lesson.update)

    def _backward(self) -> Iterator[Block]:
        names = list(self.numbers) if self.chosen else None
        walk = BackwardWalk(self.tables, shown_gradients(self.recording, names), self._reference)
        if not self.is_key:
            yield from walk.opening()
        yield from walk.steps()
        if not self.lesson.questions:  # these would give answers away
            yield from walk.sizes()
            yield from walk.update()

    def _opening(self) -> Iterator[Block]:
        recording, lesson = self.recording, self.lesson
        kind = ": exercise" if self.is_sheet else ": answer key" if self.is_key else ""
        yield Heading(1, visible(lesson.title) + kind)
        if not self.is_key:
            for paragraph in filter(None, re.split(r"\n\s*\n", lesson.note)):
                yield Paragraph(visible(paragraph.replace("\n", " ")))
            facts = [] if self.is_example else [f"Model: {recording.model_name}"]
            facts += [f"{name}: “{text}”" for name, text in text_facts(recording).items()]
            facts = [*map(visible, facts), self._sizes(), rows_note(recording)]
            yield from map(Paragraph, filter(None, facts))
        yield Paragraph(self._how_to_read())

    def _sizes(self) -> str:
        config = self.recording.config
        counts = {
            "encoder layer": config.encoder_layers,
            "decoder layer": config.decoder_layers,
            "head": config.heads,
            "key-value head": config.groups if config.groups < config.heads else 0,
            "expert": config.experts,
            "label": 0 if config.output_function == "span" else config.num_labels,
        }
        parts = [f"{count} {plural(unit, count)}" for unit, count in counts.items() if count]
        parts += [f"d_model = {config.d_model}", f"d_k = {config.d_k}", f"d_ff = {config.d_ff}"]
        if any("vocabulary" in one.axes for one in self.recording.table.parameters.values()):
            parts.append(f"and a vocabulary of {config.vocab_size:,}")
        return f"Sizes: {', '.join(parts)}."

    def _how_to_read(self) -> str:
        count = self.lesson.decimals
        if self.is_sheet and self.recording.loss:
            count = self.lesson.gradient_decimals
        decimals = f"{count} {plural('decimal', count)}"
        if self.is_sheet:
            return (
                f"Fill in each blank, rounded to {decimals} with halves away from zero, and use "
                "the rounded number in later steps. Within a step, do not round. Indices count "
                "from 0, and angles are in radians."
            )
        text = (
            f"Each step is rounded to {decimals}, with halves away from zero, before the next one "
            "uses it. A calculator therefore gives every cell from the numbers printed, though a "
            "row of weights may not add up to exactly 1. Results within a step keep more decimals."
            if self.lesson.rounded
            else f"Numbers are printed to {decimals} but computed with more, so a sum of printed "
            "numbers can be off in its last digits. A cell that is worked out shows as many "
            "decimals as it needs."
        )
        if not self.is_example:
            text += " Large matrices are cut to a window; a trace saved as .npz holds them whole."
            if not self.chosen:
                text += " Of each stack only layer 0 is shown"
                if any(step.layer and step.name in self.first for step in self.steps):
                    text += ", and the first sublayer that is of another kind"
                text += ": --step chooses any other."
        return f"{text} Indices count from 0."

    def _step(self, step: Step) -> Iterator[Block]:
        yield Paragraph(" ".join(filter(None, (step.sentence, *self._facts(step)))))
        yield blocks.Formula(step.formula, step.latex)
        tables = []
        for name in step.operands:
            if not self.is_example or name not in self.recording.parameters:
                continue
            if step.by_head and step.operation == "linear" and self.recording.config.heads > 1:
                yield Tables(self.tables.by_head(step, name))
            else:
                tables.append(self.tables.of_parameter(name))
        tables += self.tables.of_statistics(step)
        plain = len(step.axes) == 1 or (step.operation == "copy" and not self.chosen)
        cell = None if self.is_sheet or plain else cell_to_explain(self.tables, step)
        lines = self._calculation(step, cell) if cell else []
        yield Tables(tables + self.tables.of_step(step, cell if lines else None))
        if cut := self.tables.window_note(step):
            yield Paragraph(cut)
        if cell and lines:
            yield Paragraph(f"The cell for {describe_cell(self.tables, step, cell)}:")
            yield Calculation(lines)
        is_last = step.name == list(self.recording.table)[-1]
        is_span = self.recording.config.output_function == "span"
        if is_last and step.axes[-1] in RANKED_AXES and not (self.is_sheet or is_span):
            yield Paragraph(self._labels(step) if "label" in step.axes else self._likeliest(step))

    def _facts(self, step: Step) -> Iterator[str]:
        recording = self.recording
        if step.name in recording.edited:
            yield "This step was edited, so it does not follow from its formula."
        elif read := [name for name in step.operands if name in recording.table]:
            yield f"It uses {' and '.join(map(self._reference, read))}."
            if any(name not in recording.values for name in read):
                yield "No cell is worked out, since this trace does not hold all of that."
        if step.operation == "norm":
            yield f"Here ε = {in_full(recording.config.norm_eps)}."
        for name in step.operands:
            if name in self.lesson.seeded:
                symbol = recording.table.parameters[name].symbol
                yield f"The numbers in {symbol} were drawn at random."
        sizes = zip(axis_names(recording, step), recording.values[step.name].shape, strict=True)
        yield f"Axes: {' × '.join(f'{axis} ({size:,})' for axis, size in sizes)}."

    def _reference(self, name: str) -> str:
        """The numbered step that shows this matrix, which may have been handed on since."""
        origin, table = name, self.recording.table
        while origin not in self.numbers:
            if table[origin].operation != "copy" or origin in self.recording.edited:
                return name
            origin = table[origin].operands[0]
        return f"step {self.numbers[origin]}"

    def _answers(self, step: Step) -> Iterator[Block]:
        for cell in sorted(self.lesson.questions[step.name]):
            answer = printed(self.recording.values[step.name][cell].item(), self.lesson.decimals)
            yield Paragraph(f"The cell for {describe_cell(self.tables, step, cell)} is {answer}.")
            yield Calculation(self._calculation(step, cell))

    def _calculation(self, step: Step, cell: Cell) -> list[str]:
        return worked_lines(self.tables, step, cell, None if self.is_example else MOST_TERMS)

    def _labels(self, step: Step) -> str:
        """A classifier's answer, for every row, whatever the window."""
        label, answers = self.tables.label, []
        for row, values in enumerate(self.recording.values[step.name]):
            ranked = values.argsort(descending=True)
            chosen = ranked[values[ranked] > 0.5] if step.function == "sigmoid" else ranked[:1]
            answer = " and ".join(
                f"“{label(step, 'label', n)}” ({printed(values[n].item(), self.lesson.decimals)})"
                for n in chosen.tolist()
            )
            token = f"“{label(step, 'token', row)}” → " if "token" in step.axes else ""
            answers.append(token + (answer or "none"))
        what = "The likeliest label" if step.operation == "softmax" else "The highest score"
        if step.function == "sigmoid":
            what = "The labels above 0.5"
        whose = (
            f"{'each' if 'token' in step.axes else 'the'} {self.tables.noun(step, step.axes[0])}"
        )
        return f"{what} for {whose}: {', '.join(answers)}."

    def _likeliest(self, step: Step) -> str:
        best = self.recording.values[step.name].argmax(dim=1).tolist()
        label = self.tables.label
        pairs = (
            f"“{label(step, 'token', row)}” → “{label(step, 'vocabulary', best[row])}”"
            for row in self.tables.shown(step)[0]
        )
        return f"The likeliest token in each row: {', '.join(pairs)}."
