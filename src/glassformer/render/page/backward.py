"""The backward pass on the page. Each gradient is a step there, named `gradient.NAME`."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from glassformer.render.page.description import describe_step, mathml
from glassformer.render.page.packing import pack_values, pack_vocabulary, parameter_decimals
from glassformer.render.page.store import Packed, pack_numbers
from glassformer.render.page.summaries import compared_steps
from glassformer.steps.backward import PREFIX, Gradient, as_latex, gradient_table, gradients_at
from glassformer.steps.operations import RULES, UPDATES
from glassformer.tracing.arithmetic import settings_of
from glassformer.tracing.backward import decimals_to_show, sizes_by_layer, sizes_sentence
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.loss import Loss
from glassformer.tracing.recording import Recording

_MOST_DECIMALS = 14


def shown_gradients(recording: Recording, steps: Iterable[str]) -> list[Gradient]:
    """Those of the steps and of their weights, from the loss back. A tied weight is there once."""
    table = gradient_table(recording.config)
    names = gradients_at(recording.config, steps) if recording.loss else []
    return [table[name] for name in names if table[name].same_as not in names]


def describe_backward(recording: Recording, shown: list[str]) -> dict[str, Any] | None:
    if (loss := recording.loss) is None:
        return None
    gradients, lesson = gradient_table(recording.config).values(), recording.lesson
    updates = {name: as_latex(one.formula) for name, one in UPDATES.items()}
    formulas = list(dict.fromkeys([*(one.latex for one in gradients), *updates.values()]))
    rules = dict.fromkeys(use.rule for one in gradients for use in one.uses)
    cases = {key: [one._asdict() for one in RULES[key].cases] for key in rules}
    for name, rule in UPDATES.items():
        cases[name] = [one._asdict() | {"operands": ["w", "g"]} for one in rule.cases]
    is_exercise = lesson and lesson.blanks  # a gradient's length would give its blank away
    layers = [] if is_exercise else sizes_by_layer(recording)
    return {
        "steps": [_step(recording, x) | {"formula": formulas.index(x.latex)} for x in gradients],
        "shown": [PREFIX + one.name for one in shown_gradients(recording, shown)],
        # A formula's definitions go on a line of their own.
        "formulas": ["".join(map(mathml, latex.split(r", \quad "))) for latex in formulas],
        "operations": cases,
        "updates": [
            {"title": name, "sentence": UPDATES[name].sentence, "formula": formulas.index(latex)}
            for name, latex in updates.items()
        ],
        "rate": (lesson or Lesson).rate,
        "loss": _loss(recording, loss),
        "ownLabels": loss.own_labels,
        "layers": [[one.title, f"{one.stream:#.3g}", f"{one.weights:#.3g}"] for one in layers],
        "sentence": "" if is_exercise else sizes_sentence(recording),
        "after": _after(recording, loss),
    }


def _step(recording: Recording, gradient: Gradient) -> dict[str, Any]:
    name, table = gradient.name, recording.table
    own = describe_step(
        recording, table[table.parameters[name].step if gradient.is_weight else name]
    )
    if gradient.is_weight:
        own["shape"] = torch.atleast_2d(recording.parameters[name]).shape
    uses = [
        use._asdict() | {"settings": settings_of(recording, table[use.step], RULES[use.rule].cases)}
        for use in gradient.uses
    ]
    fields = {x: getattr(gradient, x) for x in ("role", "title", "sentence", "axes", "operands")}
    plain = {"operation": "", "function": "", "mask": None, "edited": False}
    return own | fields | plain | {"name": PREFIX + name, "of": name, "uses": uses, "settings": {}}


def _loss(recording: Recording, loss: Loss) -> dict[str, Any]:
    """For each row that counts: its name, the right answer, that answer's p, and −ln p."""
    (logits,) = recording.table.find("logits")
    rows = [
        {
            "row": row,
            "col": loss.labels[row],
            "read": recording.axis_label(logits, logits.axes[0], row),
            "right": recording.axis_label(logits, logits.axes[1], loss.labels[row]),
            "p": f"{math.exp(-term):.5g}",
            "term": f"{term:.4f}",
        }
        for row, term in loss.terms.items()
    ]
    return {"value": f"{loss.value:.4f}", "rows": rows}


def _after(recording: Recording, loss: Loss) -> dict[str, Any] | None:
    """The pass after a worked example's step of training."""
    if not (update := recording.lesson and recording.lesson.update):
        return None
    logs = update.values_after["logits"].log_softmax(dim=-1)
    terms = {row: abs(logs[row, loss.labels[row]].item()) for row in loss.terms}
    after = Loss(labels=loss.labels, terms=terms, sizes={})
    return {"loss": _loss(recording, after), "steps": compared_steps(recording, update)}


def pack_gradient(recording: Recording, name: str, most: float = math.inf) -> dict[str, Packed]:
    """A weight's comes with the `#weights` themselves, and is cut to about `most` numbers.

    The `#rows` that it keeps are those where it is largest.
    """
    gradient, arrays = recording.gradients[name], {}
    if name in recording.values:  # which may have been cut to its first rows
        gradient = gradient[..., : recording.values[name].size(-2), :]
    elif parameter := recording.table.parameters.get(name):
        gradient, weights = torch.atleast_2d(gradient, recording.parameters[name])
        lengths = gradient.norm(dim=-1).view(-1, gradient.size(-2)).norm(dim=0).nan_to_num(math.inf)
        count = max(1, min(1, most / gradient.numel()) * len(lengths))
        if "position" in parameter.axes:  # those beyond the text have none
            count = min(count, len(recording.rows[parameter.stack]))
        rows = lengths.argsort(descending=True, stable=True)[: int(count)].sort().values
        gradient, weights = gradient[..., rows, :], weights[..., rows, :]
        arrays[f"{PREFIX}{name}#rows"] = pack_numbers(rows, 0)
        decimals = parameter_decimals(recording, weights[0] if len(weights) == 1 else weights)
        arrays[f"{PREFIX}{name}#weights"] = pack_values(recording, weights, decimals)
    arrays[PREFIX + name] = pack_values(recording, gradient, _decimals(recording, name, gradient))
    return arrays


def pack_labels(recording: Recording, gradient: Gradient) -> dict[str, Packed]:
    if "vocabulary" not in gradient.axes:
        return {}
    size = recording.gradients[gradient.name].size(gradient.axes.index("vocabulary") - 2)
    return pack_vocabulary(recording, gradient.stack, size)


def _decimals(recording: Recording, name: str, gradient: Tensor) -> int:
    """Three digits for a typical cell, unless that gives the largest more than five."""
    if recording.lesson:
        return recording.lesson.gradient_decimals
    if name in recording.table and recording.table[name].role == "probabilities":
        return 3  # none of its cells is small, and some are huge
    sample = gradient.flatten()[:: 1 + 2 * (gradient.numel() // 20_000)].abs()
    least, most = (decimals_to_show(gradient, digits, 2, _MOST_DECIMALS) for digits in (3, 5))
    return decimals_to_show(sample[sample > 0].median(), 3, least, most)
