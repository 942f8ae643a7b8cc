"""A recording as a document: every step with its formula, its matrix and one cell worked out."""

import math
import re
from collections.abc import Iterator
from itertools import product

from glassformer.render.document import blocks
from glassformer.render.document.blocks import Block, Calculation, Heading, Paragraph, Tables
from glassformer.render.document.calculation import calculation
from glassformer.render.document.numbers import in_full, printed
from glassformer.render.document.tables import Tabulator, Window
from glassformer.render.document.training import training_blocks
from glassformer.text.visible import visible
from glassformer.tracing.arithmetic import with_operands, work_out
from glassformer.tracing.lesson import Cell, Lesson
from glassformer.tracing.recording import Recording
from glassformer.tracing.step import Step

_GLANCE, _CLOSE_LOOK = Window(heads=2, tokens=16, columns=8), Window(64, 64, 32)
_MOST_TERMS = 5


def document(recording: Recording, names: list[str] | None) -> Iterator[Block]:
    """Without `names`: all of a worked example, or the first layers of a real model."""
    return _Walk(recording, names).blocks()


class _Walk:
    def __init__(self, recording: Recording, names: list[str] | None) -> None:
        self.recording = recording
        self.is_example = recording.lesson is not None
        self.lesson = recording.lesson or Lesson(title=recording.text or "A trace", decimals=3)
        self.is_sheet = bool(self.lesson.blanks)
        self.is_key = bool(self.lesson.questions) and not self.is_sheet
        self.chosen = names is not None or len(recording.values) < len(recording.table)
        if names and self.lesson.questions:  # a blank cannot be filled without its operands
            names = with_operands(recording.config, names)
        self.steps = [step for step in recording.steps if names is None or step.name in names]
        if not self.chosen:
            self.steps = [step for step in self.steps if self._is_worth_showing(step)]
        self.numbers = {step.name: number for number, step in enumerate(self.steps, 1)}
        window = _CLOSE_LOOK if self.chosen else _GLANCE
        self.tables = Tabulator(recording, self.lesson, None if self.is_example else window)

    def _is_worth_showing(self, step: Step) -> bool:
        if step.name in self.recording.edited or step.name == f"{step.stack}.output":
            return True
        later_layer = re.search(r"\.[1-9]\d*\.", step.name)
        return step.operation != "copy" and (self.is_example or not later_layer)

    def blocks(self) -> Iterator[Block]:
        yield from self._opening()
        section = ""
        for step in self.steps:
            if self.is_key and step.name not in self.lesson.questions:
                continue
            if section != _section(step):
                section = _section(step)
                yield Heading(2, section)
            yield Heading(3, f"{self.numbers[step.name]}. {step.title}", step.name)
            yield from self._answers(step) if self.is_key else self._step(step)
        if self.lesson.update is not None:
            yield from training_blocks(self.tables, self.lesson.update)

    def _opening(self) -> Iterator[Block]:
        recording, lesson = self.recording, self.lesson
        kind = ": exercise" * self.is_sheet + ": answer key" * self.is_key
        yield Heading(1, visible(lesson.title) + kind)
        if not self.is_key:
            for paragraph in filter(None, re.split(r"\n\s*\n", lesson.note)):
                yield Paragraph(visible(paragraph.replace("\n", " ")))
            facts = [] if self.is_example else [f"Model: {recording.model_name}"]
            if recording.text:
                facts.append(f"Input: “{recording.text}”")
            if recording.output is not None:
                kind = "Output" if recording.own_output else "Target"
                facts.append(f"{kind}: “{recording.output}”")
            yield from map(Paragraph, [*map(visible, facts), self._sizes()])
        yield Paragraph(self._how_to_read())

    def _sizes(self) -> str:
        config = self.recording.config
        counts = {
            "encoder layer": config.encoder_layers,
            "decoder layer": config.decoder_layers,
            "head": config.heads,
        }
        parts = [f"{count} {unit}{'s' * (count > 1)}" for unit, count in counts.items() if count]
        return (
            f"Sizes: {', '.join(parts)}, d_model = {config.d_model}, d_k = {config.d_k}, "
            f"d_ff = {config.d_ff}, and a vocabulary of {config.vocab_size:,}."
        )

    def _how_to_read(self) -> str:
        decimals = f"{self.lesson.decimals} decimal{'s' * (self.lesson.decimals != 1)}"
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
                text += " Of each stack only layer 0 is shown: --step chooses any other."
        return f"{text} Indices count from 0."

    def _step(self, step: Step) -> Iterator[Block]:
        yield Paragraph(" ".join(filter(None, (step.sentence, *self._facts(step)))))
        yield blocks.Formula(step.formula, step.latex)
        tables = []
        for name in step.operands:
            if not self.is_example or name not in self.recording.parameters:
                continue
            if "head" in step.axes and self.recording.config.heads > 1:
                yield Tables(self.tables.by_head(name))
            else:
                tables.append(self.tables.of_parameter(name))
        tables += self.tables.of_statistics(step)
        cell = None if self.is_sheet else self._telling_cell(step)
        lines = self._calculation(step, cell) if cell else []
        yield Tables(tables + self.tables.of_step(step, cell if lines else None))
        if cut := self.tables.what_is_cut(step):
            yield Paragraph(cut)
        if cell and lines:
            yield Paragraph(f"The cell for {self._place(step, cell)}:")
            yield Calculation(lines)
        if step.name == "probabilities" and not self.is_sheet:
            yield Paragraph(self._likeliest(step))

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
                yield f"The numbers in {name.rpartition('.')[2]} were drawn at random."
        sizes = zip(step.axes, recording.values[step.name].shape, strict=True)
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
            yield Paragraph(f"The cell for {self._place(step, cell)} is {answer}.")
            yield Calculation(self._calculation(step, cell))

    def _telling_cell(self, step: Step) -> Cell | None:
        """A masked cell if there is one; else the largest of the last word, which sees the most."""
        if len(step.axes) == 1 or (step.operation == "copy" and not self.chosen):
            return None
        values = self.recording.values[step.name]
        *lead, rows, columns = self.tables.shown(step)
        head = (0,) * len(lead)
        hidden = (
            (*head, *at) for at in product(rows, columns) if values[(*head, *at)] == -math.inf
        )
        if step.name.endswith((".mask", ".masked")) and (cell := next(hidden, None)):
            return cell
        stack = step.key_stack if step.axes[-2] == "key" else step.stack
        tokenizer, ids = self.recording.tokenizers.get(stack), self.recording.ids[stack]
        markers = tokenizer.special_ids if tokenizer else ()
        last = max((row for row in rows if ids[row] not in markers), default=rows[-1])
        row = values[(*head, last)][columns]
        size = row if step.axes[-1] in ("vocabulary", "key") else row.abs()
        return (*head, last, columns[int(size.argmax())])

    def _place(self, step: Step, cell: Cell) -> str:
        parts = []
        for axis, index in zip(step.axes, cell, strict=True):
            label = self.tables.label(step, axis, index)
            if axis in ("token", "query", "key"):
                parts.append(f"{axis} “{label}”")
            elif axis == "vocabulary":
                parts.append(f"column “{label}”")
            elif axis != "head" or self.recording.config.heads > 1:
                parts.append(f"{axis if axis == 'head' else 'column'} {label}")
        return ", ".join(parts)

    def _calculation(self, step: Step, cell: Cell) -> list[str]:
        most = None if self.is_example else _MOST_TERMS
        working = work_out(self.recording, step.name, cell, most)
        if working is None:
            return []
        value = self.recording.values[step.name][cell].item()
        interim = self.tables.statistics_decimals(step) if step.operation == "norm" else None
        return calculation(working, value, self.lesson.decimals, self.lesson.rounded, interim)

    def _likeliest(self, step: Step) -> str:
        best = self.recording.values[step.name].argmax(dim=1).tolist()
        label = self.tables.label
        pairs = (
            f"“{label(step, 'token', row)}” → “{label(step, 'vocabulary', best[row])}”"
            for row in self.tables.shown(step)[0]
        )
        return f"The likeliest token in each row: {', '.join(pairs)}."


def _section(step: Step) -> str:
    name = re.sub(r"\.mask$", ".0.self_attention.mask", step.name)  # where it is first used
    parts, stack = name.split("."), step.stack.capitalize()
    if len(parts) == 4:
        return f"{stack} layer {parts[1]}: {parts[2].replace('_', '-')}"
    if parts[0] != step.stack:
        return "From vectors to probabilities"
    ends = parts[1] in ("final_norm", "output")
    return f"{stack} output" if ends else f"{stack} input: from tokens to vectors"
