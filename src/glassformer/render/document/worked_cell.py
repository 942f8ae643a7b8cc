"""The one cell of a step that is worked out: which it is, where it is, and its arithmetic."""

from glassformer.render.document.calculation import calculation
from glassformer.render.document.tables import TableBuilder
from glassformer.render.titles import RANKED_AXES, ROW_AXES
from glassformer.steps.step import Step
from glassformer.tracing.arithmetic import work_out
from glassformer.tracing.lesson import Cell


def cell_to_explain(tables: TableBuilder, step: Step, shown: list[list[int]] | None = None) -> Cell:
    """A masked cell if there is one; else the largest of the last word, which sees the most.

    It is among `shown`, the indices on each axis, which are by default the tables' window.
    """
    recording = tables.recording
    values = recording.values[step.name]
    *lead, rows, columns = shown or tables.shown(step)
    head = (0,) * len(lead)
    if step.role in ("mask", "masked"):
        # A window shows in the last row, where a causal mask hides nothing.
        for at in rows[::-1] if step.window else rows:
            if len(hidden := values[(*head, at)][columns].isneginf().nonzero()):
                return (*head, at, columns[int(hidden[0])])
    stack = step.key_stack if step.axes[-2] == "key" else step.stack
    tokenizer, ids = recording.tokenizers.get(stack), recording.token_ids(stack)
    markers = tokenizer.special_ids if tokenizer else ()
    words = [row for row, token in enumerate(ids) if row in rows and token not in markers]
    last = words[-1] if words and step.axes[-2] in ROW_AXES else rows[-1]
    size = row = values[(*head, last)][columns]
    if step.operation == "rotate" and step.operands[0] in recording.values:
        size = (row - recording.values[step.operands[0]][(*head, last)][columns]).abs()  # the move
    elif step.axes[-1] not in (*RANKED_AXES, "key"):
        size = row.abs()
    return (*head, last, columns[int(size.argmax())])


def describe_cell(tables: TableBuilder, step: Step, cell: Cell) -> str:
    parts = []
    for axis, index in zip(step.axes, cell, strict=True):
        label = tables.label(step, axis, index)
        noun = tables.noun(step, axis)
        if axis in (*ROW_AXES, *RANKED_AXES):
            parts.append(f"{noun} “{label}”")
        elif axis == "text":
            parts.append(f"the {noun}")
        elif axis != "vector" and (axis != "head" or tables.recording.config.heads > 1):
            parts.append(f"{noun} {label}")
    return ", ".join(parts)


def worked_lines(tables: TableBuilder, step: Step, cell: Cell, most_terms: int | None) -> list[str]:
    """Empty if the step was edited or an operand was not recorded."""
    working = work_out(tables.recording, step.name, cell, most_terms)
    if working is None:
        return []
    value = tables.recording.values[step.name][cell].item()
    interim = tables.statistics_decimals(step) if step.operation == "norm" else None
    return calculation(working, value, tables.lesson.decimals, tables.lesson.rounded, interim)
