"""A recording in the terminal: a short walk through the model, or chosen steps in full."""

import math
from collections.abc import Iterable, Sequence

import torch
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text
from torch import Tensor

from glassformer.render.document.backward import BackwardWalk, largest_cell
from glassformer.render.document.blocks import wrapped
from glassformer.render.document.summaries import summaries_after
from glassformer.render.document.tables import TableBuilder
from glassformer.render.document.walk import CHOSEN_WINDOW, DEFAULT_WINDOW
from glassformer.render.document.worked_cell import cell_to_explain, describe_cell, worked_lines
from glassformer.render.gradients import shown_gradients
from glassformer.render.grid import TextMatrix, bar, number, pad_or_truncate
from glassformer.render.overview import unrepeated
from glassformer.render.terminal.lesson import print_blocks
from glassformer.render.titles import (
    RANKED_AXES,
    ROW_AXES,
    axis_names,
    backward_section_title,
    matrix_titles,
    plural,
    rows_note,
    section_title,
    text_facts,
)
from glassformer.steps.backward import Gradient
from glassformer.steps.operations import MOST_TERMS
from glassformer.steps.step import Axis, Step
from glassformer.steps.table import matching
from glassformer.text.visible import visible
from glassformer.tracing.axis import Media
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recording import Recording

_INDENT = "  "
_MOST_ROWS, _MEDIA_ROWS = 16, 4
_CANDIDATES = 4
_LONGEST_LABEL = 32
# A formula is enough for these roles and operations. Any other also gets its sentence and a cell.
_FAMILIAR_ROLES = {
    *("embedding", "embedding_scaled", "position", "segment", "input", "mask", "sum", "norm"),
    *("q", "k", "v", "scores", "scaled", "position_bias", "biased", "masked", "heads", "concat"),
    *("hidden", "activated", "gate", "gated", "update", "final_norm", "output"),
}
_FAMILIAR_OPERATIONS = {
    *("given", "lookup", "bucket", "copy", "concat", "scale", "add", "multiply"),
    *("linear", "dot", "mix", "activation", "norm"),
}


def show(recording: Recording, steps: Sequence[str] | None = None) -> None:
    view = _TerminalWalk(recording, Console(highlight=False))
    view.opening()
    names = None if steps is None else matching(recording.values, steps)
    if recording.loss:
        view.backward(names)
    elif names is None:
        view.walk()
    else:
        for name in names:
            view.in_full(recording.table[name])


def _is_landmark(step: Step) -> bool:
    """The walk shows these as matrices, and the other steps by one row."""
    is_stack_output = (step.part, step.role) == ("end", "output")
    return is_stack_output or step.role == "embedding" or step.operation == "softmax"


class _TerminalWalk:
    def __init__(self, recording: Recording, console: Console) -> None:
        self.recording, self.console = recording, console
        self.width = console.width - len(_INDENT)
        self.shading = "colour" if console.color_system and not console.no_color else "glyphs"
        self.tables = TableBuilder(recording, Lesson(title="", decimals=3), None)

    def opening(self) -> None:
        facts = {"Model": self.recording.model_name, "Input": ""} | text_facts(self.recording)
        for name, fact in facts.items():
            self.console.print(Text.assemble((name.ljust(8), "dim"), (visible(fact), "bold")))
        if note := rows_note(self.recording):
            self.console.print(Text(note, "dim"))

    def walk(self) -> None:
        """Mostly the first layer of each stack, since the others repeat it with other weights."""
        recording, section = self.recording, ""
        for step in unrepeated(recording.table):
            if step.name not in recording.values or not self._is_worth_showing(step):
                continue
            title = section_title(recording, step)
            if step.part == "end":
                depth = recording.table.depth(step.stack)
                title += f", after {depth} {plural('layer', depth)}"
            if title != section:
                section = title
                self._section(title)
                if step.role == "ids" and self._follows_encoder(step):
                    self._note("Steps that work as in the encoder are not shown again.")
            self._summary(step)
            if summaries := list(summaries_after(recording, step)):
                self.console.print()
                print_blocks(summaries, self.console)
        self.console.print()
        self._note(f"Any step in full: --step {recording.table.find('weights')[0].name}")
        self._note("Every step, with each cell's arithmetic: -o walk.html")

    def backward(self, names: list[str] | None) -> None:
        recording = self.recording
        window = DEFAULT_WINDOW if names is None else CHOSEN_WINDOW
        tables = TableBuilder(recording, self.tables.lesson, window)
        walk = BackwardWalk(tables, shown_gradients(recording, names))
        self.console.print()
        if names is not None:
            print_blocks([*walk.opening(), *walk.steps(), *walk.update()], self.console)
            return
        print_blocks(walk.opening(), self.console)
        self.console.print()
        self._note("Of each gradient one row is shown, and of each stack the first layer.")
        section, said = "", set()
        for gradient in walk.gradients:
            if section != (title := backward_section_title(recording, gradient)):
                self._section(section := title)
            self._heading(gradient, recording.gradients[gradient.name])
            if gradient.sentence not in said:
                said.add(gradient.sentence)
                self._note(gradient.sentence)
            self._largest_row(walk.tables_of(gradient), gradient)
        self.console.print()
        print_blocks([*walk.sizes(), *walk.update()], self.console)
        self.console.print()
        name = recording.table.find("weights")[0].name
        self._note(f"Any gradient with a cell's arithmetic: --step {name}")

    def _largest_row(self, tables: TableBuilder, gradient: Gradient) -> None:
        *lead, row, _ = largest_cell(tables, gradient)
        columns, (down, across) = tables.shown(gradient)[-1], gradient.axes[-2:]
        values = tables.recording.values[gradient.name][(*lead, row)]
        if across in RANKED_AXES:
            columns = values.abs().topk(len(columns)).indices.tolist()
        title = matrix_titles(tables.recording, gradient)[tuple(lead)]
        names = [tables.label(gradient, across, one) for one in columns]
        label = tables.label(gradient, down, row)
        heading = names if across in (*ROW_AXES, *RANKED_AXES) else None
        grid = TextMatrix(values[None, columns], [label], heading, tables.lesson.decimals, 10)
        count = min(len(columns), grid.columns_within(self.width - len(title) - 4))
        *above, line = grid.lines(0, count)
        tail = f"{' …' if count < len(values) else ''}  {title}".rstrip()
        self._lines([*above, line.append(tail, "dim")])

    def _section(self, title: str) -> None:
        self.console.print()
        self.console.rule(Text(title, "bold"), align="left", style="dim")

    def _labels_of(self, step: Step) -> list[list[str]]:
        """Of its rows and its columns, without the silence that pads a sound."""
        sizes = zip(step.axes[-2:], self.recording.unpadded(step).shape[-2:], strict=True)
        return [self.recording.axis_labels(step, axis)[:size] for axis, size in sizes]

    def _is_media(self, stack: str) -> bool:
        return isinstance(self.recording.rows[stack], Media)

    def _follows_encoder(self, step: Step) -> bool:
        return step.stack == "decoder" and step.part != "head" and "encoder" in self.recording.rows

    def _is_worth_showing(self, step: Step) -> bool:
        """Not a mere copy, nor what a decoder does as its encoder did."""
        if not self._follows_encoder(step):
            return step.operation != "copy" or _is_landmark(step)
        if step.operation == "copy":  # the stack's own input and output
            return step.sublayer is None
        if step.role in ("ids", "masked", "weights"):
            return True
        if step.sublayer == "cross_attention" and step.role in ("q", "k", "v"):
            return True
        alike = self.recording.table.find(step.role, "encoder", part=step.part)
        return all(one.operation != step.operation for one in alike)

    def _needs_explaining(self, step: Step) -> bool:
        """Whether it is unfamiliar, or plays a familiar role in an unusual way."""
        is_parallel = self.recording.config.parallel_residual and step.sublayer == "feed_forward"
        return bool(
            step.role not in _FAMILIAR_ROLES
            or step.operation not in _FAMILIAR_OPERATIONS
            or step.window
            or step.function == "tanh"
            or (step.role == "k" and step.axes[0] == "kv_head")
            or (step.role == "segment" and self.recording.segments(step.stack))
            or (step.role == "norm" and is_parallel)
        )

    def _summary(self, step: Step) -> None:
        self._heading(step)
        if len(step.axes) == 1:
            self._ids(step)
        elif step.axes[-1] == "vocabulary":
            self._note(step.sentence)
            self._candidates(step, _MOST_ROWS if step.operation == "softmax" else 1)
        elif step.axes[-1] == "label":
            self._note(step.sentence)
            if step.function == "sigmoid":
                self._work_out(step, 2)
            self._labels(step, is_answer=step.name == list(self.recording.table)[-1])
        elif step.operation == "softmax" and step.by_head:
            self._note(step.sentence)
            if self._is_media(step.key_stack):
                self._strongest_keys(step)
            else:
                self._heads_side_by_side(step)
        else:
            self._some_rows(step)

    def _some_rows(self, step: Step) -> None:
        recording, values = self.recording, self.recording.unpadded(step)
        labels, is_media = self._labels_of(step)[0], recording.whole != "text"
        landmark, explained = _is_landmark(step), self._needs_explaining(step)
        # Row 0 is often a marker, and a sound often starts with silence.
        rows = [len(labels) // 2 if is_media else min(1, len(labels) - 1)]
        if landmark:
            rows = list(range(min(len(labels), _MEDIA_ROWS if is_media else _MOST_ROWS)))
        elif step.window:  # the first row that has lost sight of a token
            rows = [min(step.window, len(labels) - 1)]
        elif step.role == "segment" and (segments := recording.segments(step.stack)):
            rows.append(segments.index(segments[-1]))
        if landmark or explained:
            self._note(step.sentence)
        lead, title = next(iter(matrix_titles(recording, step).items()))
        decimals = 2 if values.is_floating_point() else 0
        grid = TextMatrix(values[lead][rows], [labels[row] for row in rows], None, decimals)
        tail = "".join(
            f"  {name} {number(value[(*lead, rows[0])].item(), 2)}"
            for name, value in recording.norm_statistics(step).items()
        )
        if title:
            tail = f"  {title}"
        count = min(8, values.size(-1), grid.columns_within(self.width - len(tail) - 2))
        if count < values.size(-1):
            tail = f" …{tail}"
        self._lines(line.append(tail, "dim") for line in grid.lines(0, count))
        if landmark and len(labels) > len(rows):
            self._note(f"… and {len(labels) - len(rows):,} more rows")
        if explained:
            self._work_out(step, 2, [*([0] for _ in lead), rows[-1:], list(range(count))])

    def in_full(self, step: Step) -> None:
        recording, values = self.recording, self.recording.unpadded(step)
        self.console.print()
        self._heading(step)
        self._note(f"{step.sentence} Axes: {' × '.join(axis_names(recording, step))}.")
        if len(step.axes) == 1:
            self._ids(step)
            return
        rows, columns = self._labels_of(step)
        if step.axes[-1] == "vocabulary":  # thousands of tokens read better downwards
            self._blocks(TextMatrix(values.T, columns, rows, 4))
            self._note("The largest in each row of the step:")
            self._candidates(step, len(rows))
        else:
            shading = self.shading if step.operation == "softmax" else None
            statistics = recording.norm_statistics(step)
            decimals = 3 if values.is_floating_point() else 0
            for lead, title in matrix_titles(recording, step).items():
                if title:
                    self._lines([Text(title, "bold")])
                self._blocks(TextMatrix(values[lead], rows, columns, decimals, shading=shading))
                for name, value in statistics.items():
                    self._blocks(
                        TextMatrix(value[lead][None, : len(rows)], [f"{name} of x"], rows, 3)
                    )
        self._work_out(step, MOST_TERMS)

    def _work_out(self, step: Step, most_terms: int, shown: list[list[int]] | None = None) -> None:
        cell = cell_to_explain(self.tables, step, shown)
        if lines := worked_lines(self.tables, step, cell, most_terms):
            self._note(f"The cell for {describe_cell(self.tables, step, cell)}:")
            self._lines(Text(part, "green") for line in lines for part in wrapped(line, self.width))

    def _heading(self, step: Step, values: Tensor | None = None) -> None:
        values = self.recording.values[step.name] if values is None else values
        shape = " × ".join(map(str, values.shape))
        name, formula = Text(step.name, "bold"), Text(step.formula, "magenta")
        size = Text(f"({shape})", "dim")
        line = Text("  ").join([name, formula, size])
        if line.cell_len > self.console.width:  # a formula reads badly in two pieces
            line = Text.assemble(name, "  ", size, "\n", _INDENT, formula)
        self.console.print(line)

    def _note(self, sentence: str) -> None:
        self.console.print(Padding(Text(sentence, "dim"), (0, 0, 0, len(_INDENT)), expand=False))

    def _lines(self, lines: Iterable[Text]) -> None:
        self.console.print(Text("\n").join(Text(_INDENT) + line for line in lines), soft_wrap=True)

    def _blocks(self, grid: TextMatrix) -> None:
        count = grid.columns_within(self.width)
        for start in range(0, grid.values.size(1), count):
            self._lines(grid.lines(start, start + count))

    def _ids(self, step: Step) -> None:
        tokens = self.recording.axis_labels(step, "token")
        rows = {"id": self.recording.values[step.name].tolist()}
        if segments := self.recording.segments(step.stack):
            rows["segment"] = segments
        self._blocks(TextMatrix(torch.tensor([*rows.values()]).double(), list(rows), tokens, 0))

    def _heads_side_by_side(self, step: Step) -> None:
        weights = self.recording.values[step.name]
        rows, columns = self._labels_of(step)
        shown = rows[:_MOST_ROWS]
        grids = [TextMatrix(w[: len(shown)], shown, columns, 2, 5, self.shading) for w in weights]
        count = min(len(columns), grids[0].columns_within(self.width))
        span = count * grids[0].cell_width + 2
        grids = grids[: max(1, (self.width - grids[0].label_width) // span)]
        names = list(matrix_titles(self.recording, step).values())[: len(grids)]
        if len(grids) > 1 and max(map(len, names)) >= span:
            names = [name.partition(" (")[0] for name in names]
        titles = "".join(f" {name}".ljust(span) for name in names)
        self._lines([Text(" " * grids[0].label_width + titles.rstrip())])
        blocks = [grid.lines(0, count, labelled=grid is grids[0]) for grid in grids]
        self._lines(Text("  ").join(parts) for parts in zip(*blocks, strict=True))
        if (len(shown), count) != (len(rows), len(columns)):
            self._note(f"… the first {len(shown)} rows and {count} columns")

    def _labels(self, step: Step, is_answer: bool) -> None:
        """The best labels of each token, or a ranking for the whole text."""
        values = self.recording.values[step.name]
        if self.recording.config.output_function == "span":
            self._highest(step, values.T, step.axes[::-1], range(2))
            return
        if "token" in step.axes:
            self._candidates(step, len(values) if is_answer else 1)
            return
        is_listed = is_answer and values.size(1) <= _MOST_ROWS
        best = values[0].topk(min(values.size(1), _MOST_ROWS if is_listed else _CANDIDATES))
        names = [self.recording.label_name(index) for index in best.indices.tolist()]
        width = min(max(map(cell_len, names)), _LONGEST_LABEL)
        lines: list[Text] = []
        for name, value in zip(names, best.values.tolist(), strict=True):
            drawn = bar(value) if step.role == "probabilities" else ""
            rest = f" {number(value, 3):>7}  {drawn}".rstrip()
            style = "bold" if is_answer and not lines else ""
            lines.append(Text.assemble((pad_or_truncate(name, width), "cyan"), rest, style=style))
        self._lines(lines)
        if len(names) < values.size(1):
            self._note(f"… the highest {len(names)} of {values.size(1):,} labels")

    def _candidates(self, step: Step, most: int) -> None:
        """The highest columns of the last rows."""
        values = self.recording.unpadded(step)
        rows = range(max(0, len(values) - most), len(values))
        if len(rows) < len(values) and most > 1:
            self._note(f"… the last {most} of {len(values)} rows")
        marked = values.argmax(dim=1).tolist() if "label" in step.axes else self.recording.labels
        self._highest(step, values, step.axes, rows, marked)

    def _strongest_keys(self, step: Step) -> None:
        """For a picture or a sound, whose first few keys would say nothing."""
        weights = self.recording.unpadded(step).mean(dim=0)
        count = _MEDIA_ROWS if self._is_media(step.stack) else _MOST_ROWS
        rows = range(0, len(weights), math.ceil(len(weights) / count))
        some = f", for {len(rows)} of {len(weights):,} rows" if len(rows) < len(weights) else ""
        self._note(f"The largest weights, as the mean over the heads{some}:")
        self._highest(step, weights, step.axes[1:], rows)

    def _highest(
        self,
        step: Step,
        values: Tensor,
        axes: Sequence[Axis],
        rows: Iterable[int],
        marked: Sequence[int] | None = None,  # for each row, a column to set in bold
    ) -> None:
        def label(axis: Axis, index: int) -> str:
            return pad_or_truncate(self.recording.axis_label(step, axis, index), 12)

        count = min(_CANDIDATES, values.size(1), max(1, (self.width - 14) // 20))
        lines = []
        for row in rows:
            line = Text.assemble((label(axes[0], row), "cyan"), (" →", "dim"))
            for column in values[row].topk(count).indices.tolist():
                entry = f" {number(values[row, column].item(), 2):>6} {label(axes[1], column)}"
                line.append(entry, "bold" if marked and marked[row] == column else None)
            line.rstrip()
            lines.append(line)
        self._lines(lines)
