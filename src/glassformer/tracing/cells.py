"""Edits that set one cell or one head of a step, alike in a trace and while the model writes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from torch import Tensor

from glassformer.core.config import Config
from glassformer.core.tap import NO_TAP, Probe, Tap
from glassformer.errors import ConfigError
from glassformer.steps.step import Step
from glassformer.steps.table import step_table
from glassformer.tracing.edits import Edit

_LARGEST = 1e6  # beyond it, a norm's squares soon overflow


class Change(NamedTuple):
    step: str
    place: tuple[int, ...]  # along the step's first axes; all the rest is set
    value: float


def check_changes(config: Config, changes: Sequence[Change]) -> None:
    table = step_table(config)
    for name, place, value in changes:
        step = table.get(name)
        if step is None or step.role in ("probabilities", "ids"):
            raise ConfigError(f"This model has no step '{name[:200]}' that can be changed.")
        if not 0 < len(place) <= len(step.axes) or min(place) < 0:
            raise ConfigError(f"{name} has no place {list(place)}.")
        if not (math.isfinite(value) and abs(value) <= _LARGEST):
            raise ConfigError(f"A number must be within ±{_LARGEST:,.0f}, not {value:g}.")
        if step.operation == "top" and value not in range(config.experts):
            raise ConfigError(f"An expert is one of 0 to {config.experts - 1}, not {value:g}.")
        at = dict(zip(step.axes, place, strict=False))
        if step.key_stack == "decoder" and at.get("key", 0) > at.get("query", math.inf):
            raise ConfigError(
                "That key comes after its query: while the model writes, it is not there."
            )


def as_edits(changes: Sequence[Change]) -> dict[str, Edit]:
    def edit(name: str, x: Tensor) -> Tensor:
        for one in changes:
            if one.step == name:
                _set(x, one.place, one.value)
        return x

    return {one.step: partial(edit, one.step) for one in changes}


def as_decoding_tap(config: Config, changes: Sequence[Change]) -> Tap:
    """For one search at a time. A step of decoding holds only the new tokens, so it counts them."""
    table, start, length = step_table(config), 0, 0

    def visit(name: str, batch: Tensor) -> Tensor:
        nonlocal start, length
        if table[name].role == "ids":
            writes = table[name].stack == "decoder"
            start, length = (length, length + batch.size(1)) if writes else (0, 0)
            return batch
        batch = batch.clone()
        for one in (one for one in changes if one.step == name):
            place, axis = list(one.place), _axis_of_new_tokens(table[name])
            if axis is not None and axis < len(place):
                place[axis] -= start
            for row in batch:
                _set(row, place, one.value)
        return batch

    names = {step.name for step in table.find("ids")} | {one.step for one in changes}
    return Probe(names, visit) if changes else NO_TAP


def fits(place: Sequence[int], x: Tensor) -> bool:
    return all(0 <= at < size for at, size in zip(place, x.shape, strict=False))


def _set(x: Tensor, place: Sequence[int], value: float) -> None:
    if fits(place, x):
        x[tuple(place)] = value


def _axis_of_new_tokens(step: Step) -> int | None:
    rows = len(step.axes) - 2
    stack = step.key_stack if step.axes[rows] == "key" else step.stack
    return rows if stack == "decoder" else None
