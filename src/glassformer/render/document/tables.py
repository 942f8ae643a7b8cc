"""Steps and parameters as labelled tables, cut to a window where they are large."""

import re
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import torch
from rich.cells import cell_len
from torch import Tensor

from glassformer.render.document.blocks import BLANK, Table
from glassformer.render.document.numbers import (
    agree,
    exact_decimals,
    fewest_decimals,
    printed_rows,
)
from glassformer.render.grid import fitted
from glassformer.render.titles import head_title
from glassformer.steps.step import Axis, Step
from glassformer.tracing.lesson import Cell, Lesson
from glassformer.tracing.recording import Recording
from glassformer.tracing.rounding import rounded

_LONGEST_LABEL = 24
_LETTERS = {"gamma": "γ", "beta": "β"}
_UNITS: dict[Axis, str] = {
    "head": "heads",
    "kv_head": "key-value heads",
    "token": "tokens",
    "query": "queries",
    "key": "keys",
    "vocabulary": "vocabulary entries",
    "label": "labels",
}
RANKED: tuple[Axis, ...] = ("vocabulary", "label")  # of these, the highest matter, not the first


class Window(NamedTuple):
    heads: int
    tokens: int
    columns: int


def short(label: str) -> str:
    return label if cell_len(label) <= _LONGEST_LABEL else fitted(label, _LONGEST_LABEL)


def symbol_of(step: Step) -> str:
    """The left side of its formula, or else the last part of its name."""
    left = re.match(r"(\w+)(\(.*?\)|\[.*?\])?( = |$)", step.formula)
    if step.operation == "mix":  # "head, head 0" would stutter
        return "A V"
    return left[1] if left else step.name.rpartition(".")[2].replace("_", " ")


class Tabulator:
    def __init__(self, recording: Recording, lesson: Lesson, window: Window | None) -> None:
        self.recording, self.lesson, self.window = recording, lesson, window

    def shown(self, step: Step) -> list[list[int]]:
        """For each axis, the indices within the window."""
        values, window = self.recording.values[step.name], self.window
        if window is None:
            return [list(range(size)) for size in values.shape]
        most = dict.fromkeys(("head", "kv_head"), window.heads)
        most |= dict.fromkeys(("token", "query", "key"), window.tokens)
        shown = [
            list(range(min(size, most.get(axis, window.columns))))
            for axis, size in zip(step.axes, values.shape, strict=True)
        ]
        if step.axes[-1] in RANKED and len(shown[1]) < values.size(1):
            # Each row's best token, then each row's second best, and so on
            best = values[shown[0]].topk(len(shown[1])).indices.T.flatten().tolist()
            shown[1] = list(dict.fromkeys(best))[: max(window.columns, len(shown[0]))]
        return shown

    def what_is_cut(self, step: Step) -> str:
        sizes = self.recording.values[step.name].shape
        parts = [
            f"the {'likeliest' if axis in RANKED else 'first'} {len(kept)} of {size:,} "
            + _UNITS.get(axis, "columns")
            for axis, kept, size in zip(step.axes, self.shown(step), sizes, strict=True)
            if len(kept) < size
        ]
        return f"Shown: {', '.join(parts)}." if parts else ""

    def label(self, step: Step, axis: Axis, index: int) -> str:
        return short(self.recording.axis_label(step, axis, index))

    def of_step(
        self, step: Step, marked: Cell | None = None, values: Tensor | None = None, when: str = ""
    ) -> list[Table]:
        """One table for each head. `values` stand in for the recorded ones."""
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
        *heads, rows, columns = shown
        tables = []
        for lead in product(*heads):
            cells = printed_rows(values[lead][rows][:, columns], self.lesson.decimals)
            for blank in self.lesson.blanks.get(step.name, ()):
                if blank[:-2] == lead:
                    cells[blank[-2]][blank[-1]] = BLANK
            place = None
            if marked is not None and marked[:-2] == lead:
                place = rows.index(marked[-2]), columns.index(marked[-1])
            detail = ", ".join(filter(None, (self._head(step, *lead), when)))
            tables.append(Table(symbol_of(step), detail, labels[-2], labels[-1], cells, place))
        return tables

    def _head(self, step: Step, head: int | None = None) -> str:
        config = self.recording.config
        return "" if head is None or config.heads == 1 else head_title(config, step.axes[0], head)

    def of_parameter(
        self, name: str, values: Tensor | None = None, when: str = "", decimals: int | None = None
    ) -> Table:
        """In full, unless `decimals` is given. `values` stand in for the recorded ones."""
        recording = self.recording
        values = recording.parameters[name] if values is None else values
        stack, symbol = name.partition(".")[0], name.rpartition(".")[2]
        matrix = torch.atleast_2d(values)
        rows, columns = ([str(index) for index in range(size)] for size in matrix.shape)
        if symbol == "E":
            rows = [f"{n}: {short(recording.label(stack, n))}" for n in range(len(rows))]
        elif symbol.endswith("_out"):
            stack = recording.table["logits"].stack
            columns = [short(recording.label(stack, n)) for n in range(len(columns))]
        cells = printed_rows(matrix, exact_decimals(matrix) if decimals is None else decimals)
        rows = rows if values.dim() == 2 else [""]
        return Table(_LETTERS.get(symbol, symbol), when, rows, columns, cells)

    def by_head(self, step: Step, name: str) -> list[Table]:
        """A parameter whose columns are the heads' side by side."""
        table, d_k = self.of_parameter(name), self.recording.config.d_k
        return [
            replace(
                table,
                detail=self._head(step, head),
                columns=table.columns[:d_k],
                cells=[row[head * d_k : (head + 1) * d_k] for row in table.cells],
            )
            for head in range(len(table.columns) // d_k)
        ]

    def of_statistics(self, step: Step) -> list[Table]:
        statistics = self.recording.norm_statistics(step)
        if not statistics:
            return []
        *heads, rows, _ = self.shown(step)
        values = torch.stack(list(statistics.values()), dim=-1)
        labels = [self.label(step, step.axes[-2], row) for row in rows]
        decimals = self.statistics_decimals(step)
        return [
            Table(
                "",
                ", ".join(filter(None, ("of each row", self._head(step, *lead)))),
                labels,
                list(statistics),
                printed_rows(values[lead][rows], decimals),
            )
            for lead in product(*heads)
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
