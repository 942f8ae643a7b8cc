"""Laying out a graph in rows, from the bottom up, so that no curve runs behind a box."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glassformer.render.answers.blocks import Box, Curve, GraphBlock, Legend

# In letter heights
_ROW, _HEIGHT, _PORT, _LETTER, _GAP = 5.8, 1.6, 1.25, 0.58, 2.0
_LEAST_COLUMNS, _SWEEPS, _TRIES = 11, 4, 6
_BEHIND = 25  # what a box in a curve's way costs, beside a curve's squared slant
# The painters' S: how far it has come across, and upwards
_T = np.linspace(0, 1, 200)
_ACROSS, _UPWARDS = _T**2 * (3 - 2 * _T), 1.5 * _T * (1 - _T) + _T**3

Point = tuple[float, float]


class Link(NamedTuple):
    start: str
    end: str
    port: str  # the input of `end`, if it has several
    value: float
    title: str


def graph(
    title: str,
    levels: Sequence[Sequence[str]],  # every link leads to a later one
    ports: Mapping[str, Sequence[str]],
    links: Sequence[Link],
    legend: Legend,
) -> GraphBlock:
    names = [name for level in levels for name in level]
    rows = np.array([row for row, level in enumerate(levels) for _ in level])
    ends = np.array(sorted([names.index(one.start), names.index(one.end)] for one in links))
    count = max(_LEAST_COLUMNS, *map(len, levels))
    columns = _columns(rows, ends, count)
    width = max(3 * _PORT, 0.8 + _LETTER * max(map(len, names)))
    xs = (columns - columns.min() + 0.5) * (width + _GAP) + _GAP / 2
    ys = (rows.max() - rows) * _ROW + _HEIGHT
    places = {name: (float(x), float(y)) for name, x, y in zip(names, xs, ys, strict=True)}

    boxes, inlets = [], {}
    for name, (x, y) in places.items():
        boxes.append(Box(name, x, y, width, _HEIGHT))
        inlets[name, ""] = x, y + _HEIGHT / 2
        for at, port in enumerate(own := ports.get(name, ())):
            across, down = x + (at - (len(own) - 1) / 2) * _PORT, y + (_HEIGHT + _PORT) / 2
            boxes.append(Box(port, across, down, _PORT, _PORT, small=True))
            inlets[name, port] = across, down + _PORT / 2
    curves = []
    for n, link in enumerate(sorted(links, key=lambda one: abs(one.value))):  # the strongest on top
        (x, y), end = places[link.start], inlets[link.end, link.port]
        berth = width / 2 + _GAP * (2 + n % 4) / 8  # so that detours lie side by side
        points = _route((x, y - _HEIGHT / 2), end, list(places.values()), width, berth)
        curves.append(Curve(points, link.value, link.title))
    size = float(xs.max()) + width / 2 + _GAP, float(ys.max()) + _HEIGHT + _PORT
    return GraphBlock(title, *size, boxes, curves, legend)


def _route(
    start: Point, end: Point, centres: Sequence[Point], width: float, berth: float
) -> list[Point]:
    """Upwards, and around the boxes of the rows between, at `berth` from their centres."""
    xs, ys = start[0] + (end[0] - start[0]) * _ACROSS, start[1] + (end[1] - start[1]) * _UPWARDS
    for x, y in centres:
        top, foot = y - _HEIGHT / 2, y + _HEIGHT / 2 + _PORT
        inside = (top < ys) & (ys < foot) & (np.abs(xs - x) < width / 2 + _GAP / 8)
        if end[1] < top and foot < start[1] and inside.any():
            side = x + berth if xs[inside].mean() > x else x - berth
            below = _route(start, (side, foot), centres, width, berth)
            return below + _route((side, top), end, centres, width, berth)
    return [start, end]


def _columns(rows: NDArray[np.int_], ends: NDArray[np.int_], count: int) -> NDArray[np.int_]:
    """Moves each box in turn to its best column, or swaps it with the box that is there."""
    low, high = rows[ends].T[..., None]
    between = (low < rows) & (rows < high)  # (links, boxes)
    # How far across each curve has come at the top of each box, and at the foot of its ports
    along = (rows + np.array([0.15, -0.4])[:, None, None] - low) / (high - low)
    across = np.interp(along, _UPWARDS, _ACROSS)

    def cost(columns: NDArray[np.int_]) -> float:
        start, end = columns[ends].T[..., None]
        offsets = start + (end - start) * across - columns
        behind = between & (offsets.min(axis=0) < 0.55) & (offsets.max(axis=0) > -0.55)
        return float(_BEHIND * behind.sum() + ((end - start) ** 2 / (high - low)).sum())

    def moved(columns: NDArray[np.int_], box: int, column: int) -> NDArray[np.int_]:
        changed = np.where((rows == rows[box]) & (columns == column), columns[box], columns)
        changed[box] = column
        return changed

    def settled(seed: int) -> NDArray[np.int_]:
        columns, rng = np.zeros_like(rows), random.Random(seed)
        for row in sorted(set(rows.tolist())):
            columns[rows == row] = rng.sample(range(count), int((rows == row).sum()))
        for box in [*range(len(rows))] * _SWEEPS:
            columns = min((moved(columns, box, one) for one in range(count)), key=cost)
        return columns

    return min(map(settled, range(_TRIES)), key=cost)
