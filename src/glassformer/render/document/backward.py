"""The backward pass in a document: the loss, each gradient, their sizes, and the update."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

import torch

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
    MOST_DECIMALS,
    agree,
    exact_decimals,
    fewest_decimals,
    in_full,
    printed,
    printed_rows,
)
from glassformer.render.document.tables import TableBuilder, TableLimits
from glassformer.render.document.worked_cell import describe_cell
from glassformer.render.gradients import as_step
from glassformer.render.titles import backward_section_title
from glassformer.steps.backward import PREFIX, Gradient, as_latex, gradient_table
from glassformer.steps.operations import MOST_TERMS, RULES, UPDATES
from glassformer.tracing.arithmetic import as_number, work_out_gradient, work_out_update
from glassformer.tracing.backward import decimals_to_show, sizes_by_layer, sizes_sentence
from glassformer.tracing.lesson import Cell
from glassformer.tracing.rounding import rounded

_WEIGHT_WINDOW = TableLimits(matrices=2, rows=8, columns=8)
_MOST_USES = 6  # that are named one by one


@dataclass
class BackwardWalk:
    tables: TableBuilder  # of the forward pass
    gradients: Sequence[Gradient]
    forward_reference: Callable[[str], str] = str

    def __post_init__(self) -> None:
        self.recording, self.lesson = self.tables.recording, self.tables.lesson
        self.numbers = {one.name: f"B{n}" for n, one in enumerate(self.gradients, 1)}

    def opening(self) -> Iterator[Block]:
        loss, config = self.recording.loss, self.recording.config
        assert loss is not None
        right = "the token that comes next" if config.decoder_layers else "the token at its place"
        text = (
            f"The right answer for a row is {'its label' if config.num_labels else right}. The "
            "loss L is the mean of −ln p over the n rows that have one, where p is the probability "
            "that the softmax of the logits gives to it."
        )
        if loss.own_labels:
            text += " No --target was given, so the model's own choice counts as right."
        yield Heading(2, "The loss")
        yield Paragraph(text)
        yield Formula("L = mean(−ln p)", r"L = \frac{1}{n} \sum_{t} -\ln p_t")
        yield from loss_blocks(self.tables, loss.terms)
        text = (
            "The gradient of a number says how fast L grows with it. The backward pass finds it "
            "for every step and weight, last step first: each follows from the gradient G of the "
            "steps that used it."
        )
        if self.recording.lesson:
            text += f" Gradients are small, so they get {self.lesson.gradient_decimals} decimals."
        if self.lesson.rounded:
            text += " Each is rounded, and the next is worked out from the printed numbers."
        yield Paragraph(text)

    def steps(self) -> Iterator[Block]:
        section, lesson = "", self.lesson
        is_key = lesson.questions and not lesson.blanks
        for one in self.gradients:
            if is_key and PREFIX + one.name not in lesson.questions:
                continue
            if section != (title := backward_section_title(self.recording, one)):
                section = title
                yield Heading(2, section)
            yield Heading(3, f"{self.numbers[one.name]}. {one.title}", PREFIX + one.name)
            yield from self._answers(one) if is_key else self._gradient(one)

    def tables_of(self, gradient: Gradient) -> TableBuilder:
        window = self.tables.window and _WEIGHT_WINDOW if gradient.is_weight else self.tables.window
        return TableBuilder(*as_step(self.recording, gradient), window)

    def _gradient(self, gradient: Gradient) -> Iterator[Block]:
        tables = self.tables_of(gradient)
        cell = largest_cell(tables, gradient)
        is_plain = self.lesson.blanks or gradient.is_copy
        lines = [] if is_plain else self._calculation(tables, gradient, cell)
        facts = [gradient.sentence, *self._sources(gradient)]
        if not (lines or is_plain):
            facts.append("No cell is worked out, since a step of that was edited or is not held.")
        yield Paragraph(" ".join(facts))
        yield Formula(gradient.formula, gradient.latex)
        yield Tables(tables.of_step(gradient, cell if lines else None))
        if cut := tables.window_note(gradient):
            yield Paragraph(cut)
        if lines:
            yield Paragraph(f"The cell for {describe_cell(tables, gradient, cell)}:")
            yield Calculation(lines)

    def _sources(self, gradient: Gradient) -> Iterator[str]:
        table, uses, read = self.recording.table, gradient.uses, []
        if len(uses) > _MOST_USES:
            yield f"It has {len(uses)} such parts."
            return
        named = []
        for use in uses:
            step, cases = table[use.step], RULES[use.rule].cases
            arrays = {name for one in cases for name in one.arrays}
            if "g" in arrays:
                named.append(f"G{f'_{step.role}' if uses[1:] else ''} is {self._number(step.name)}")
            called = zip(["y", *cases[-1].operands], [step.name, *step.operands], strict=False)
            read += [name for letter, name in called if letter in arrays and name in table]
        if named:
            yield f"{', '.join(named)}."
        if read:
            steps = " and ".join(dict.fromkeys(map(self.forward_reference, read)))
            yield f"Of the forward pass it uses {steps}."

    def _number(self, name: str) -> str:
        """Of the table that shows this gradient, which may have been handed on since."""
        origin, gradients = name, gradient_table(self.recording.config)
        while origin not in self.numbers:
            if not gradients[origin].is_copy:
                return PREFIX + name
            origin = gradients[origin].uses[0].step
        return self.numbers[origin]

    def _answers(self, gradient: Gradient) -> Iterator[Block]:
        tables = self.tables_of(gradient)
        for asked in sorted(self.lesson.questions[PREFIX + gradient.name]):
            cell = (0, *asked)[-len(gradient.axes) :]
            value = self.recording.gradients[gradient.name][asked].item()
            answer = printed(value, self.lesson.gradient_decimals)
            yield Paragraph(f"The cell for {describe_cell(tables, gradient, cell)} is {answer}.")
            yield Calculation(self._calculation(tables, gradient, cell))

    def _calculation(self, tables: TableBuilder, gradient: Gradient, cell: Cell) -> list[str]:
        most = None if self.recording.lesson else MOST_TERMS
        if not (parts := work_out_gradient(self.recording, gradient.name, cell, most)):
            return []
        value, lesson = tables.recording.values[gradient.name][cell].item(), self.lesson
        forward = lesson.decimals
        if 10 < abs(value) < math.inf:  # such as 1 / p, which takes many decimals of a tiny p
            forward += 2 * int(math.log10(abs(value)))
        return calculation(parts, value, tables.lesson.decimals, lesson.rounded, forward=forward)

    def sizes(self) -> Iterator[Block]:
        layers = sizes_by_layer(self.recording)
        lengths = as_number([[one.stream, one.weights] for one in layers])
        decimals = max(decimals_to_show(column, 3, 2) for column in lengths.T)
        rows, cells = [one.title for one in layers], printed_rows(lengths, decimals)
        yield Heading(2, "The gradient's size by layer")
        yield Paragraph(
            "A gradient's length is the root of the sum of its squares. Here it is for the vectors "
            f"that each layer puts out, and for all its weights. {sizes_sentence(self.recording)}"
        )
        yield Tables([Table("", "length", rows, ["output", "weights"], cells)])

    def update(self) -> Iterator[Block]:
        """For one cell: of a W_Q if one is shown, since that changes where attention looks."""
        weights = [one for one in self.gradients if one.is_weight]
        if not weights:
            return
        weight = next((one for one in weights if one.symbol.endswith("W_Q")), weights[0])
        tables, rate = self.tables_of(weight), self.lesson.rate
        cell, decimals = largest_cell(tables, weight), tables.lesson.decimals
        w = torch.atleast_2d(self.recording.parameters[weight.name])[cell].item()
        g = tables.recording.values[weight.name][cell].item()
        yield Heading(2, "The update")
        yield Paragraph(
            f"Training now changes every weight. Take the cell for "
            f"{describe_cell(tables, weight, cell)} of {weight.name}, and a learning rate of "
            f"η = {in_full(rate)}."
        )
        places = min(decimals + exact_decimals(as_number(rate)), MOST_DECIMALS)
        for title, rule in UPDATES.items():
            working = work_out_update(rule.cases, w=w, g=g, rate=rate)
            new = working.value_of(working.case.lines[-1].value).item()
            interim = 2 * decimals + 2  # for a gradient's square
            yield Heading(3, title)
            yield Paragraph(rule.sentence)
            yield Formula(rule.formula, as_latex(rule.formula))
            yield Calculation(calculation(working, new, places, self.lesson.rounded, interim))


def largest_cell(tables: TableBuilder, gradient: Gradient) -> Cell:
    """Within the window."""
    shown, values = tables.shown(gradient), tables.recording.values[gradient.name]
    window = values[torch.meshgrid(*map(torch.tensor, shown), indexing="ij")]
    return next(islice(product(*shown), int(window.nan_to_num(0, 0, 0).abs().argmax()), None))


def loss_blocks(
    tables: TableBuilder, terms: Mapping[int, float], when: str = ""
) -> Iterator[Block]:
    recording, decimals = tables.recording, tables.lesson.decimals
    assert recording.loss is not None
    step, labels, losses = (
        recording.table["logits"],
        recording.loss.labels,
        as_number([*terms.values()]),
    )
    rows = list(terms)[: tables.window.rows if tables.window else None]
    listed, rest = losses[: len(rows)], losses[len(rows) :].sum()

    def suffice(n: int) -> bool:
        total = rounded(listed, n).sum() + rounded(rest, n)
        return agree(total / len(terms), losses.mean(), decimals)

    digits, p = fewest_decimals(suffice, decimals + 1), (-listed).exp()
    p_digits = fewest_decimals(lambda n: agree(-rounded(p, n).log(), listed, digits), digits)
    names = []
    for row in rows:
        name = tables.label(step, step.axes[0], row)
        if step.stack == "encoder" and "vocabulary" in step.axes:  # nothing "follows" here
            name = f"place {row}"
        names.append(f"{name} → {tables.label(step, step.axes[1], labels[row])}")
    shares, added = printed_rows(p[None], p_digits)[0], printed_rows(listed[None], digits)[0]
    cells = [list(pair) for pair in zip(shares, added, strict=True)]
    yield Tables([Table("loss", when, names, ["p", "−ln p"], cells)])
    if others := len(terms) - len(rows):
        added.append(f"{printed(rest.item(), digits)} [the rest: {others:,} terms]")
    mean = printed(losses.mean().item(), decimals)
    yield Calculation([f"L = ({' + '.join(added)}) / {len(terms)} ≈ {mean}"])
