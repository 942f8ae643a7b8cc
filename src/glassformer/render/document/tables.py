"""Steps and parameters as labelled tables, cut to a window where they are large."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from glassformer.render.document.blocks import BLANK, Table
from glassformer.render.document.numbers import (
    agree,
    exact_decimals,
    fewest_decimals,
    printed_rows,
)
from glassformer.render.gradients import longest
from glassformer.render.grid import truncated
from glassformer.render.titles import (
    RANKED_AXES,
    ROW_AXES,
    axis_noun,
    highest_columns,
    matrix_titles,
    plural,
)
from glassformer.steps.step import Axis, Step
from glassformer.steps.wording import LETTERS
from glassformer.tracing.lesson import Cell, Lesson
from glassformer.tracing.recording import Recording
from glassformer.tracing.rounding import rounded

_LONGEST_LABEL = 24
_NOUNS: dict[Axis, str] = {"kv_head": "key-value head", "vocabulary": "vocabulary entry"}


class TableLimits(NamedTuple):
    matrices: int
    rows: int
    columns: int


def short(label: str) -> str:
    return truncated(label, _LONGEST_LABEL)


class TableBuilder:
    def __init__(self, recording: Recording, lesson: Lesson, window: TableLimits | None) -> None:
        self.recording, self.lesson, self.window = recording, lesson, window

    def shown(self, step: Step) -> list[list[int]]:
        """For each axis, the indices within the window."""
        values, window = self.recording.unpadded(step), self.window
        if window is None:
            return [list(range(size)) for size in values.shape]
        across = window.rows if step.axes[-1] in ROW_AXES else window.columns
        limits = (window.matrices, window.rows, across)[-values.dim() :]
        shown = [list(range(min(pair))) for pair in zip(values.shape, limits, strict=True)]
        for at, axis in enumerate(step.axes):
            if axis in RANKED_AXES and len(shown[at]) < values.size(at):
                if step.role == "gradient":
                    shown[at] = longest(values, at, len(shown[at]))
                else:
                    shown[at] = highest_columns(values[shown[0]], window.columns)
        return shown

    def window_note(self, step: Step) -> str:
        sizes = self.recording.values[step.name].shape
        best = "largest" if step.role == "gradient" else "likeliest"
        parts = [
            f"the {best if axis in RANKED_AXES else 'first'} {len(kept)} of {size:,} "
            + plural(_NOUNS.get(axis) or self.noun(step, axis))
            for axis, kept, size in zip(step.axes, self.shown(step), sizes, strict=True)
            if len(kept) < size
        ]
        return f"Shown: {', '.join(parts)}." if parts else ""

    def noun(self, step: Step, axis: Axis) -> str:
        is_numbered = axis == step.axes[-1] and axis not in (*ROW_AXES, *RANKED_AXES)
        if axis == "vocabulary":
            return "column" if axis == step.axes[-1] else "row"
        return (
            "column"
            if is_numbered and axis not in ("expert", "choice")
            else axis_noun(self.recording, step, axis)
        )

    def label(self, step: Step, axis: Axis, index: int) -> str:
        return short(self.recording.axis_label(step, axis, index))

    def of_step(
        self, step: Step, marked: Cell | None = None, values: Tensor | None = None, when: str = ""
    ) -> list[Table]:
        """One table for each matrix. `values` stand in for the recorded ones."""
        values = self.recording.values[step.name] if values is None else values
        shown = self.shown(step)
        labels = [
            [self.label(step, axis, index) for index in kept]
            for axis, kept in zip(step.axes, shown, strict=True)
        ]
        if len(shown) == 1:
            names, cells = ["id"], printed_rows(values[None, shown[0]], 0)
            if segments := self.recording.segments(step.stack):
                names, cells = [*names, "segment"], [*cells, [str(segments[n]) for n in shown[0]]]
            return [Table("ids", "", names, labels[0], cells)]
        *_, rows, columns = shown
        decimals = self.lesson.decimals if values.is_floating_point() else 0
        tables = []
        for lead, title in self._matrices(step).items():
            cells = printed_rows(values[lead][rows][:, columns], decimals)
            for blank in self.lesson.blanks.get(step.name, ()):
                if blank[:-2] == lead:
                    cells[blank[-2]][blank[-1]] = BLANK
            place = None
            if marked is not None and marked[:-2] == lead:
                place = rows.index(marked[-2]), columns.index(marked[-1])
            detail = ", ".join(filter(None, (title, when)))
            tables.append(Table(step.symbol, detail, labels[-2], labels[-1], cells, place))
        return tables

    def _matrices(self, step: Step) -> dict[Cell, str]:
        """Those within the window, with their titles. A lone head needs none."""
        if step.by_head and self.recording.config.heads == 1:
            return {(0,): ""}
        titles = matrix_titles(self.recording, step).items()
        return dict(islice(titles, self.window.matrices if self.window else None))

    def of_parameter(
        self, name: str, values: Tensor | None = None, when: str = "", decimals: int | None = None
    ) -> Table:
        """In full, unless `decimals` is given. `values` stand in for the recorded ones."""
        recording = self.recording
        values = recording.parameters[name] if values is None else values
        parameter = recording.table.parameters[name]
        stack, symbol = parameter.stack, parameter.symbol
        matrix = torch.atleast_2d(values)
        rows, columns = ([str(index) for index in range(size)] for size in matrix.shape)
        if parameter.axes[-1] == "vocabulary":
            columns = [short(recording.label(stack, n)) for n in range(len(columns))]
        elif parameter.axes[0] == "vocabulary":
            rows = [f"{n}: {short(recording.label(stack, n))}" for n in range(len(rows))]
        cells = printed_rows(matrix, exact_decimals(matrix) if decimals is None else decimals)
        rows = rows if values.dim() == 2 else [""]
        return Table(LETTERS.get(symbol, symbol), when, rows, columns, cells)

    def by_head(self, step: Step, name: str) -> list[Table]:
        """A parameter whose columns are the heads' side by side."""
        table, d_k = self.of_parameter(name), self.recording.config.d_k
        return [
            replace(
                table,
                detail=title,
                columns=table.columns[:d_k],
                cells=[row[head * d_k : (head + 1) * d_k] for row in table.cells],
            )
            for (head,), title in self._matrices(step).items()
        ]

    def of_statistics(self, step: Step) -> list[Table]:
        statistics = self.recording.norm_statistics(step)
        if not statistics:
            return []
        rows = self.shown(step)[-2]
        values = torch.stack(list(statistics.values()), dim=-1)
        labels = [self.label(step, step.axes[-2], row) for row in rows]
        decimals = self.statistics_decimals(step)
        return [
            Table(
                "",
                ", ".join(filter(None, ("of each row", title))),
                labels,
                list(statistics),
                printed_rows(values[lead][rows], decimals),
            )
            for lead, title in self._matrices(step).items()
        ]

    def statistics_decimals(self, step: Step) -> int:
        """Enough that a norm comes out the same from its printed statistics as from its input."""
        recording, decimals = self.recording, self.lesson.decimals
        if not self.lesson.rounded:
            return decimals + 1
        x = recording.values[step.operands[0]]
        gamma, *beta = (recording.parameters[name] for name in step.operands[1:])
        *mean, variance = (one[..., None] for one in recording.norm_statistics(step).values())

        def suffice(digits: int) -> bool:
            centred = x - sum(rounded(one, digits) for one in mean)
            root = (rounded(variance, digits) + recording.config.norm_eps).sqrt()
            return agree(centred.square().mean(dim=-1, keepdim=True), variance, digits) and agree(
                gamma * centred / root + sum(beta), recording.values[step.name], decimals
            )

        return fewest_decimals(suffice, decimals + 1)
