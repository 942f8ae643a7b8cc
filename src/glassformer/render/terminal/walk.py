"""A recording in the terminal: a short walk through the model, or chosen steps in full."""

from collections.abc import Iterable, Sequence

import torch
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from glassformer.render.document.blocks import wrapped
from glassformer.render.document.tables import TableBuilder
from glassformer.render.document.worked_cell import cell_to_explain, describe_cell, worked_lines
from glassformer.render.grid import TextMatrix, bar, number, pad_or_truncate
from glassformer.render.titles import (
    embedder_title,
    matrix_titles,
    output_title,
    plural,
    text_facts,
)
from glassformer.steps.operations import MOST_TERMS
from glassformer.steps.step import Step
from glassformer.steps.table import matching
from glassformer.text.visible import visible
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recording import Recording

_INDENT = "  "
_MOST_ROWS = 16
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
    if steps is None:
        view.walk()
    else:
        for name in matching(recording.values, steps):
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

    def walk(self) -> None:
        """The first layer of each stack, since the others repeat it with other weights."""
        recording, section = self.recording, ""
        for step in recording.steps:
            if step.layer not in (None, 0) or not self._is_worth_showing(step):
                continue
            title = self._section(step)
            if title != section:
                section = title
                self.console.print()
                self.console.rule(Text(title, "bold"), align="left", style="dim")
                if step.role == "ids" and self._follows_encoder(step):
                    self._note("Steps that work as in the encoder are not shown again.")
            self._summary(step)
        self.console.print()
        self._note(f"Any step in full: --step {recording.table.find('weights')[0].name}")
        self._note("Every step, with each cell's arithmetic: -o walk.html")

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

    def _section(self, step: Step) -> str:
        stack = step.stack.capitalize()
        if step.sublayer:
            return f"{stack}, layer {step.layer}: {step.sublayer.replace('_', '-')}"
        if step.part == "embedder":
            return f"{stack}: {embedder_title(self.recording, step.stack)}"
        if step.part == "end":
            depth = self.recording.table.sublayers_of(step.stack)[-1].layer + 1
            return f"{stack}, after {depth} such {plural('layer', depth)}"
        return output_title(self.recording)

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
            self._heads_side_by_side(step)
        else:
            self._some_rows(step)

    def _some_rows(self, step: Step) -> None:
        recording, values = self.recording, self.recording.values[step.name]
        labels = recording.axis_labels(step, step.axes[-2])
        landmark, explained = _is_landmark(step), self._needs_explaining(step)
        rows = [min(1, len(labels) - 1)]  # row 0 is often a marker
        if landmark:
            rows = list(range(min(len(labels), _MOST_ROWS)))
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
        if landmark and len(labels) > _MOST_ROWS:
            self._note(f"… and {len(labels) - _MOST_ROWS} more rows")
        if explained:
            self._work_out(step, 2, [*([0] for _ in lead), rows[-1:], list(range(count))])

    def in_full(self, step: Step) -> None:
        recording, values = self.recording, self.recording.values[step.name]
        self.console.print()
        self._heading(step)
        self._note(f"{step.sentence} Axes: {' × '.join(step.axes)}.")
        if len(step.axes) == 1:
            self._ids(step)
            return
        rows, columns = (recording.axis_labels(step, axis) for axis in step.axes[-2:])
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
                    self._blocks(TextMatrix(value[lead][None], [f"{name} of x"], rows, 3))
        self._work_out(step, MOST_TERMS)

    def _work_out(self, step: Step, most_terms: int, shown: list[list[int]] | None = None) -> None:
        cell = cell_to_explain(self.tables, step, shown)
        if lines := worked_lines(self.tables, step, cell, most_terms):
            self._note(f"The cell for {describe_cell(self.tables, step, cell)}:")
            self._lines(Text(part, "green") for line in lines for part in wrapped(line, self.width))

    def _heading(self, step: Step) -> None:
        shape = " × ".join(map(str, self.recording.values[step.name].shape))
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
        rows, columns = (self.recording.axis_labels(step, axis) for axis in step.axes[1:])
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
        if "token" in step.axes:
            self._candidates(step, len(values) if is_answer else 1)
            return
        best = values[0].topk(min(values.size(1), _MOST_ROWS if is_answer else _CANDIDATES))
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
        recording = self.recording
        values = recording.values[step.name]
        tokens = recording.axis_labels(step, "token")
        rows = range(max(0, len(tokens) - most), len(tokens))
        if len(rows) < len(tokens) and most > 1:
            self._note(f"… the last {most} of {len(tokens)} rows")
        best = values.topk(min(_CANDIDATES, values.size(1), max(1, (self.width - 14) // 20)))
        marked = values.argmax(dim=1).tolist() if "label" in step.axes else recording.labels
        lines = []
        for row in rows:
            line = Text.assemble((pad_or_truncate(tokens[row], 12), "cyan"), (" →", "dim"))
            for value, token in zip(
                best.values[row].tolist(), best.indices[row].tolist(), strict=True
            ):
                label = pad_or_truncate(recording.axis_label(step, step.axes[-1], token), 12)
                stands_out = marked is not None and marked[row] == token
                line.append(f" {number(value, 2):>6} {label}", "bold" if stands_out else None)
            line.rstrip()
            lines.append(line)
        self._lines(lines)
