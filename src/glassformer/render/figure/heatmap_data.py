"""What a figure shows of one step, before anything is drawn."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from glassformer.render.gradients import longest
from glassformer.render.grid import truncated
from glassformer.render.titles import (
    RANKED_AXES,
    ROW_AXES,
    axis_noun,
    highest_columns,
    matrix_titles,
)
from glassformer.steps.step import Axis, Step
from glassformer.tracing.axis import Media
from glassformer.tracing.masks import forbidden_cells
from glassformer.tracing.recording import Recording

_MOST_TOKENS = 14  # of a vocabulary, or a classifier's labels
_IDS_IN_A_ROW = 16
_LONGEST_LABEL = 20
_AXIS_NAMES = {
    "width": "dimension (d_model)",
    "d_head": "dimension (d_head)",
    "concat": "dimension (heads × d_head)",
    "hidden": "hidden unit (d_ff)",
}


@dataclass(frozen=True)
class AxisLabels:
    name: str
    labels: list[str]
    words: bool  # false if the labels only count


@dataclass(frozen=True)
class HeatmapData:
    title: str
    caption: str
    panels: list[str]  # the title of each matrix
    values: NDArray[np.float64]  # (panel, row, column)
    masked: NDArray[np.bool_]
    blank: NDArray[np.bool_]  # left for a student to fill in
    rows: AxisLabels
    columns: AxisLabels
    scale: str  # "shares", "numbers", or "none" where size means nothing
    decimals: int

    @property
    def texts(self) -> list[str]:
        labels = [text for axis in (self.rows, self.columns) for text in (axis.name, *axis.labels)]
        return [self.title, self.caption, *labels]

    def respelled(self, table: dict[int, str]) -> "HeatmapData":
        rows, columns = (
            replace(axis, labels=[label.translate(table) for label in axis.labels])
            for axis in (self.rows, self.columns)
        )
        return replace(self, rows=rows, columns=columns)


def heatmap_parts(recording: Recording, step: Step) -> list[HeatmapData]:
    """One heat map or, for the ids of a long text, one for each run of them."""
    whole = heatmap_data(recording, step)
    count = len(whole.columns.labels)
    if len(step.axes) > 1 or count <= _IDS_IN_A_ROW:
        return [whole]
    runs = [slice(at, min(at + _IDS_IN_A_ROW, count)) for at in range(0, count, _IDS_IN_A_ROW)]
    return [
        replace(
            whole,
            values=whole.values[..., run],
            masked=whole.masked[..., run],
            blank=whole.blank[..., run],
            columns=AxisLabels(
                f"tokens {run.start}–{run.stop - 1}", whole.columns.labels[run], True
            ),
        )
        for run in runs
    ]


def heatmap_data(recording: Recording, step: Step) -> HeatmapData:
    values, lesson = recording.unpadded(step), recording.lesson
    masked = values.isneginf()
    if step.role == "weights":
        masked |= forbidden_cells(recording, step)[: values.size(1), : values.size(2)]
    blank = torch.zeros_like(values, dtype=torch.bool)
    for cell in lesson.blanks.get(step.name, ()) if lesson else ():
        blank[cell] = True
    is_ids = len(step.axes) == 1
    sides = [AxisLabels("", ["id"], False)]
    for at, axis in list(enumerate(step.axes))[-2:]:
        if axis in RANKED_AXES and (size := values.size(at)) > _MOST_TOKENS:
            if step.role == "gradient":
                kept, how = longest(values, at, _MOST_TOKENS), "where it is largest"
            else:
                kept, how = highest_columns(values, _MOST_TOKENS), "that rank highest"
            units = "labels" if axis == "label" else "tokens"
            labels = [truncated(recording.axis_label(step, axis, n), _LONGEST_LABEL) for n in kept]
            sides.append(
                AxisLabels(f"{axis}: the {len(kept)} of {size:,} {units} {how}", labels, True)
            )
            values, masked, blank = (
                x.index_select(at, torch.tensor(kept)) for x in (values, masked, blank)
            )
        else:
            sides.append(_axis_labels(recording, step, axis))
    rows, columns = sides[-2:]
    shape = (-1, len(rows.labels), len(columns.labels))
    sizes = " × ".join(f"{size:,}" for size in recording.values[step.name].shape)
    plain = is_ids or step.role == "mask" or not recording.values[step.name].is_floating_point()
    shares = step.operation == "softmax" or step.function == "sigmoid"
    if step.role == "weights" and isinstance(recording.rows[step.key_stack], Media):
        shares = False  # spread over hundreds of keys, they would all be white
    decimals = lesson.decimals if lesson else 2
    if plain and values.double().nan_to_num(0, 0, 0).frac().eq(0).all():
        decimals = 0
    formula = step.formula.partition(";")[0] if step.role == "gradient" else step.formula
    return HeatmapData(
        title=f"{step.title}:  {formula}",
        caption=f"{step.name}  ({sizes}){'  edited' if step.name in recording.edited else ''}",
        panels=list(matrix_titles(recording, step).values()),
        values=values.double().reshape(shape).numpy(),
        masked=masked.reshape(shape).numpy(),
        blank=blank.reshape(shape).numpy(),
        rows=rows,
        columns=columns,
        scale="none" if plain else "shares" if shares else "numbers",
        decimals=decimals,
    )


def _axis_labels(recording: Recording, step: Step, axis: Axis) -> AxisLabels:
    name = (
        ""
        if axis in ("text", "vector")
        else _AXIS_NAMES.get(axis) or axis_noun(recording, step, axis)
    )
    if axis in ("query", "key") and step.stack != step.key_stack:
        name += " (decoder input)" if axis == "query" else " (source)"
    labels = [truncated(label, _LONGEST_LABEL) for label in recording.axis_labels(step, axis)]
    if (heard := recording.unpadded(step).size(step.axes.index(axis))) < len(labels):
        name, labels = f"{name}: the {heard:,} of {len(labels):,} that are heard", labels[:heard]
    return AxisLabels(name, labels, axis in (*ROW_AXES, *RANKED_AXES, "text", "vector"))
