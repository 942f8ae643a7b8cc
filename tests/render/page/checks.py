"""Holding what a page shows against the trace, and redoing its arithmetic."""

import math
import random
import re

import pytest
import torch

from tests.render.page.reader import is_rounding_of, number


def check_every_step(reader, recording, steps=None, most_rows=None, row=None):
    """Opens a seeded cell of each step. Returns the names of the matrices shown as numbers."""
    rng, steps = random.Random(0), steps or recording.steps
    cells = [list(map(rng.randrange, recording.values[step.name].shape)) for step in steps]
    for cell in (one for one in cells if len(one) > 1):
        cell[-2] = row or (cell[-2] % most_rows if most_rows else cell[-2])
    cells = list(map(tuple, cells))
    seen = reader.visit_all(map(address_of, steps, cells))
    for step, cell, view in zip(steps, cells, seen, strict=True):
        assert (view["title"], view["sentence"]) == (step.title, step.sentence)
        assert view["formula"]
        assert "\\" not in view["formula"]
        assert step.name in [table["name"] for table in view["tables"]]
        for table in view["tables"]:
            check_table(table, recording, step, cell)
        check_working(view, recording, step, cell)
    return {table["name"] for view in seen for table in view["tables"]}


def distinct(steps):
    """One of each kind, since layers and sublayers repeat them."""
    return list({(one.title, one.axes, one.stack, one.key_stack): one for one in steps}.values())


def address_of(step, cell):
    names = ("head", "row", "col")[3 - max(len(cell), 2) :]
    return step.name + "?" + "&".join(f"{n}={at}" for n, at in zip(names, cell, strict=False))


def check_table(table, recording, step, cell):
    values, owner = recording.operand(table["name"]), recording.table.get(table["name"])
    head = cell[0] if len(cell) == 3 else cell[-1] // recording.config.d_k
    if values.dim() == 3:
        if len(cell) == 3:  # neighbouring heads share a key-value head
            head = head * len(values) // len(recording.values[step.name])
        values = values[int(table["head"] or head)]
    elif owner is None and len(cell) == 3 and step.operation == "linear":
        values = values.split(recording.config.d_k, dim=-1)[head]
    if values.dim() == 1:
        values = values[:, None] if owner else values[None]
    for one in table["cells"]:
        value = values[tuple(one["at"])]
        assert is_rounding_of(one["text"], value), (table["name"], one)
        assert float(number(one["text"])) == pytest.approx(value.item(), abs=0.0051)
    if owner and len(owner.axes) > 1:
        for shown, n in ((table["rows"], 0), (table["columns"], 1)):
            labels = recording.axis_labels(owner, owner.axes[n - 2])
            assert shown == [labels[at] for at in sorted({one["at"][n] for one in table["cells"]})]
    if owner is step and step.operation == "norm":
        first = table["cells"][0]["at"][0]
        for row, extras in enumerate(table["extras"], first):
            for text, true in zip(extras, recording.norm_statistics(step).values(), strict=True):
                assert is_rounding_of(text, true[head, row] if true.dim() == 2 else true[row])


def check_working(view, recording, step, cell):
    value = recording.values[step.name][cell]
    assert is_rounding_of(view["answer"], value), step.name
    if view["sum"]:
        *parts, total = (number(row["value"]) for row in view["sum"])
        assert sum(parts) == total, step.name
    if step.operation in ("linear", "expert_linear", "dot", "mix"):
        check_products(view["sum"], recording, step, cell)
        return
    assert "does not hold" not in view["working"] or step.operation == "given", step.name
    if step.operation not in ("given", "lookup", "copy", "top", "windows"):
        assert view["lines"] or view["sum"], step.name
    exponentials = [(row["how"], "= " + row["value"]) for row in view["sum"] if "exp" in row["how"]]
    for how, outcome in view["lines"] + exponentials:
        if taken := re.fullmatch(r"(?!exp|max|sin|cos|tanh)\w+\(([\d, ]+)\)", how):
            first = step.operation != "prepend" or cell[0] == 0
            source = recording.operand(step.operands[0 if first else 1])
            assert source[tuple(map(int, taken[1].split(",")))] == value, (step.name, how)
            continue
        shown = number(outcome[2:])
        unit = 10.0 ** shown.as_tuple().exponent if shown.is_finite() else 0
        slack = 0.501 * unit if outcome[0] == "=" else 0.05 if recording.lesson else 0.005
        result = calculate(how.rpartition(" ≈ ")[2])
        assert result == pytest.approx(float(shown), abs=slack), (step.name, how)
    if view["lines"]:
        assert view["lines"][-1][1][2:] == view["answer"]


def check_products(rows, recording, step, cell):
    x, y, *bias = map(recording.operand, step.operands)
    *head, row, col = cell
    if step.operation == "linear":
        col += head[0] * recording.config.d_k if head else 0
        left, right = x[row], y[:, col]
    elif step.operation == "expert_linear":
        weights, *bias = (one[y[row, head[0]]] for one in bias)
        left, right = x[row] if x.dim() == 2 else x[head[0], row], weights[:, col]
    else:
        left = x[head[0], row]
        y = y.repeat_interleave(len(x) // len(y), dim=0)
        right = y[head[0], col] if step.operation == "dot" else y[head[0], :, col]
    products, by_kind = left * right, {one["kind"]: one["value"] for one in rows}
    terms = [one for one in rows if one["kind"] == "term"]
    assert len(terms) >= min(3, len(products))
    for term in terms:
        a, b = term["how"].split(" × ")
        assert is_rounding_of(a, left[term["index"]]), step.name
        assert is_rounding_of(b, right[term["index"]]), step.name
        assert is_rounding_of(term["value"], number(a) * number(b)), step.name
    if bias:
        assert float(number(by_kind["bias"])) == pytest.approx(bias[0][col].item(), abs=1e-3)
    others = torch.ones(len(products), dtype=torch.bool)
    others[[term["index"] for term in terms]] = False
    assert ("rest" in by_kind) == others.any()
    if others.any():
        rest = products[others].sum().item()
        assert products[others].abs().max() <= products[~others].abs().min() + 0.01
        assert float(number(by_kind["rest"])) == pytest.approx(rest, abs=0.02)
    slack = 0.06 if recording.lesson else 0.02  # the operands are rounded
    total = float(number(by_kind["total"]))
    assert total == pytest.approx(recording.values[step.name][cell].item(), abs=slack)


def calculate(line):
    """A pocket calculator."""
    line = re.sub(r"√(\d+)", r"√(\1)", re.sub(r"\[.*?\]", "", line))
    signs = {"−": "-", "×": "*", "²": "**2", "³": "**3", "^": "**", "√": "sqrt", "∞": "inf"}
    return eval(line.translate(str.maketrans(signs)), vars(math) | {"π": math.pi})
