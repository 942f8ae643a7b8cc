"""A recording in the terminal: a short walk through the model, or chosen steps in full."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import torch
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text
from torch import Tensor

from glassformer.render.document.blocks import wrapped
from glassformer.render.document.tables import Tabulator
from glassformer.render.document.worked_cell import MOST_TERMS, place_of, telling_cell, worked_lines
from glassformer.render.grid import Grid, bar, fitted, number
from glassformer.render.titles import head_title, output_title
from glassformer.steps.step import Step
from glassformer.steps.table import matching
from glassformer.text.visible import visible
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recording import Recording

_INDENT = "  "
_MOST_ROWS = 16
_CANDIDATES = 4
_LONGEST_LABEL = 32
# The walk shows these as matrices, and the other steps by one row.
_LANDMARKS = ("*.embedding", "*.weights", "??coder.output")
# What a decoder does that its encoder has not already shown
_NEW_IN_DECODER = (
    *("decoder.ids", "decoder.input", "decoder.output"),
    *("*.self_attention.masked", "*.weights", "*.cross_attention.[qkv]"),
)


def show(recording: Recording, steps: Sequence[str] | None = None) -> None:
    view = _View(recording, Console(highlight=False))
    view.opening()
    if steps is None:
        view.walk()
    else:
        for name in matching(recording.values, steps):
            view.in_full(recording.table[name])


def _is_any(step: Step, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(step.name, pattern) for pattern in patterns)


class _View:
    def __init__(self, recording: Recording, console: Console) -> None:
        self.recording, self.console = recording, console
        self.width = console.width - len(_INDENT)
        self.shading = "colour" if console.color_system and not console.no_color else "glyphs"
        self.tables = Tabulator(recording, Lesson(title="", decimals=3), None)

    def opening(self) -> None:
        recording = self.recording
        facts = {"Model": recording.model_name, "Input": recording.text}
        if recording.output is not None:
            facts["Output" if recording.own_output else "Target"] = recording.output
        for name, fact in facts.items():
            self.console.print(Text.assemble((name.ljust(8), "dim"), (visible(fact), "bold")))

    def walk(self) -> None:
        """The first layer of each stack, since the others repeat it with other weights."""
        recording, section = self.recording, ""
        for step in recording.steps:
            parts = step.name.split(".")
            in_layer = len(parts) == 4
            again = parts[0] == "decoder" and "encoder" in recording.rows
            if in_layer and parts[1] != "0":
                continue
            if again and not _is_any(step, _NEW_IN_DECODER):
                continue
            if not again and step.operation == "copy" and not _is_any(step, _LANDMARKS):
                continue
            title = self._section(step, parts)
            if title != section:
                section = title
                self.console.print()
                self.console.rule(Text(title, "bold"), align="left", style="dim")
                if step.name == "decoder.ids" and again:
                    self._note("Steps that work as in the encoder are not shown again.")
            self._briefly(step)
        example = f"{next(iter(recording.rows))}.0.self_attention.weights"
        self.console.print()
        self._note(f"Any step in full: --step {example}")
        self._note("Every step, with each cell's arithmetic: -o walk.html")

    def _section(self, step: Step, parts: list[str]) -> str:
        stack = step.stack.capitalize()
        if len(parts) == 4:
            return f"{stack}, layer 0: {parts[2].replace('_', '-')}"
        if parts[0] != step.stack:
            return output_title(self.recording.config)
        if parts[1] in ("final_norm", "output"):
            depth = getattr(self.recording.config, f"{step.stack}_layers")
            return f"{stack}, after {depth} such layer{'s' * (depth > 1)}"
        return f"{stack}: from tokens to vectors"

    def _is_later(self, step: Step) -> bool:
        """Whether it shows a mechanism that came after the paper, and so needs more words."""
        parallel = self.recording.config.parallel_residual
        return bool(
            step.operation in ("rotate", "pool")
            or step.window
            or step.function == "tanh"
            or (step.by_head and step.operation == "norm")
            or (step.axes[0] == "kv_head" and step.name.endswith(".k"))
            or (step.role == "segment" and self.recording.segments(step.stack))
            or (parallel and step.name.endswith("feed_forward.norm"))
        )

    def _briefly(self, step: Step) -> None:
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
        elif step.operation == "softmax":
            self._note(step.sentence)
            self._heads_side_by_side(step)
        else:
            self._some_rows(step)

    def _some_rows(self, step: Step) -> None:
        recording, values = self.recording, self.recording.values[step.name]
        labels = recording.axis_labels(step, step.axes[-2])
        landmark, later = _is_any(step, _LANDMARKS), self._is_later(step)
        rows = [min(1, len(labels) - 1)]  # row 0 is often a marker
        if landmark:
            rows = list(range(min(len(labels), _MOST_ROWS)))
        elif step.window:  # the first row that has lost sight of a token
            rows = [min(step.window, len(labels) - 1)]
        elif step.role == "segment" and (segments := recording.segments(step.stack)):
            rows.append(segments.index(segments[-1]))
        if landmark or later:
            self._note(step.sentence)
        lead = (0,) * step.by_head
        grid = Grid(values[lead][rows], [labels[row] for row in rows], None, 2)
        tail = "".join(
            f"  {name} {number(value[(*lead, rows[0])].item(), 2)}"
            for name, value in recording.norm_statistics(step).items()
        )
        if step.by_head:
            tail = f"  {head_title(recording.config, step.axes[0], 0)}"
        count = min(8, values.size(-1), grid.columns_within(self.width - len(tail) - 2))
        tail = " …" * (count < values.size(-1)) + tail
        self._lines(line.append(tail, "dim") for line in grid.lines(0, count))
        if landmark and len(labels) > _MOST_ROWS:
            self._note(f"… and {len(labels) - _MOST_ROWS} more rows")
        if later:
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
            self._blocks(Grid(values.T, columns, rows, 4))
            self._note("The largest in each row of the step:")
            self._candidates(step, len(rows))
        else:
            shading = self.shading if step.operation == "softmax" else None
            statistics = recording.norm_statistics(step)
            for lead in [(head,) for head in range(len(values))] if step.by_head else [()]:
                for head in lead:
                    self._lines([Text(head_title(recording.config, step.axes[0], head), "bold")])
                self._blocks(Grid(values[lead], rows, columns, 3, shading=shading))
                for name, value in statistics.items():
                    self._blocks(Grid(value[lead][None], [f"{name} of x"], rows, 3))
        self._work_out(step, MOST_TERMS)

    def _work_out(self, step: Step, most_terms: int, shown: list[list[int]] | None = None) -> None:
        cell = telling_cell(self.tables, step, shown)
        if lines := worked_lines(self.tables, step, cell, most_terms):
            self._note(f"The cell for {place_of(self.tables, step, cell)}:")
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

    def _blocks(self, grid: Grid) -> None:
        count = grid.columns_within(self.width)
        for start in range(0, grid.values.size(1), count):
            self._lines(grid.lines(start, start + count))

    def _ids(self, step: Step) -> None:
        tokens = self.recording.axis_labels(step, "token")
        rows = {"id": self.recording.values[step.name].tolist()}
        if segments := self.recording.segments(step.stack):
            rows["segment"] = segments
        self._blocks(Grid(torch.tensor([*rows.values()]).double(), list(rows), tokens, 0))

    def _heads_side_by_side(self, step: Step) -> None:
        weights = self.recording.values[step.name]
        rows, columns = (self.recording.axis_labels(step, axis) for axis in step.axes[1:])
        shown = rows[:_MOST_ROWS]
        grids = [Grid(w[: len(shown)], shown, columns, 2, 5, self.shading) for w in weights]
        count = min(len(columns), grids[0].columns_within(self.width))
        span = count * grids[0].cell_width + 2
        grids = grids[: max(1, (self.width - grids[0].label_width) // span)]
        names = [head_title(self.recording.config, "head", head) for head in range(len(grids))]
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
            drawn = bar(value) if step.name == "probabilities" else ""
            rest = f" {number(value, 3):>7}  {drawn}".rstrip()
            style = "bold" if is_answer and not lines else ""
            lines.append(Text.assemble((fitted(name, width), "cyan"), rest, style=style))
        self._lines(lines)
        if len(names) < values.size(1):
            self._note(f"… the highest {len(names)} of {values.size(1):,} labels")

    def _candidates(self, step: Step, most: int) -> None:
        recording = self.recording
        values: Tensor = recording.values[step.name]
        tokens = recording.axis_labels(step, "token")
        rows = range(max(0, len(tokens) - most), len(tokens))
        if len(rows) < len(tokens) and most > 1:
            self._note(f"… the last {most} of {len(tokens)} rows")
        best = values.topk(min(_CANDIDATES, values.size(1), max(1, (self.width - 14) // 20)))
        marked = values.argmax(dim=1).tolist() if "label" in step.axes else recording.labels
        lines = []
        for row in rows:
            line = Text.assemble((fitted(tokens[row], 12), "cyan"), (" →", "dim"))
            for value, token in zip(
                best.values[row].tolist(), best.indices[row].tolist(), strict=True
            ):
                label = fitted(recording.axis_label(step, step.axes[-1], token), 12)
                stands_out = marked is not None and marked[row] == token
                line.append(f" {number(value, 2):>6} {label}", "bold" if stands_out else None)
            line.rstrip()
            lines.append(line)
        self._lines(lines)
