"""How much each head and feed-forward network adds to a logit: direct logit attribution.

With each norm's scale held at its value in this pass, the way from a step to a logit is linear. So
it is one direction, which is carried back along the graph of steps. What a head or a network adds
to the logit is its output times the direction that reaches it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from glassformer.errors import ModelError
from glassformer.questions.interventions import describe_head, describe_sublayer, output_of
from glassformer.questions.logit import logits_step
from glassformer.questions.prompt import Prompt
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable
from glassformer.tracing.parameters import merged_matrix
from glassformer.tracing.recorder import Logit
from glassformer.tracing.recording import Recording

_POST_NORM = (
    "This model has a norm after every sum (post-norm), which rescales all that came before it. "
    "Those scales are held as they are in this pass, so the split is inexact: a part is not what "
    "the logit would lose without it."
)
_NORMED_UPDATE = (
    "This model norms each update before it joins the stream. That scale is held as it is in this "
    "pass, so the split among heads is inexact: without one, the others would grow."
)
_CURVED_HEAD = (
    "Its output head has {}, which is replaced by a straight line through this pass's "
    "value. That makes the split inexact."
)
_CURVES = {"activation": "an activation", "cap": "a cap on the logits"}


def contributions(prompt: Prompt, logit: Logit) -> dict[str, Any]:
    table, stack, logits = prompt.table, prompt.last_stack, logits_step(prompt)
    embedding, sublayers = table.streams(stack)[0], table.sublayers_of(stack)
    stream = _path(table, logits, embedding)
    branches = {one.name: _path(table, one.addend, output_of(one)) for one in sublayers}
    in_branches = [step for path in branches.values() for step in path]
    needed = [embedding, *stream, *in_branches, *map(output_of, sublayers)]
    recording = prompt.record([step.name for step in needed])

    values = recording.values[logits.name][logit.row]
    weights = torch.zeros(1, len(values), dtype=torch.double)
    weights[0, logit.word] = 1
    if logit.instead is not None:
        weights[0, logit.instead] = -1
    direction = _Direction(recording, slice(logit.row, logit.row + 1), weights)
    added: dict[str, Tensor] = {}
    for step in stream:
        sublayer = table.sublayers.get(step.owner)
        if sublayer and step.operation == "add" and step.operands[1:] == (sublayer.addend.name,):
            branch = direction
            for inner in branches[sublayer.name]:
                branch = branch.through(inner)
            added[sublayer.name] = branch.times(output_of(sublayer))
        else:
            direction = direction.through(step)

    heads = [
        describe_head(recording.config, one, head) | {"contribution": share}
        for one in sublayers
        if "heads" in one.steps
        for head, share in enumerate(added[one.name].tolist())
    ]
    feed_forward = [
        describe_sublayer(one) | {"contribution": float(added[one.name])}
        for one in sublayers
        if "heads" not in one.steps
    ]
    total, of_embedding = float(logit.of(values)), float(direction.times(embedding))
    notes = _notes(stream, in_branches)
    return {
        "logit": total,
        "embedding": of_embedding,
        "heads": heads,
        "feed_forward": feed_forward,
        "biases": total - of_embedding - sum(one["contribution"] for one in heads + feed_forward),
        "exact": not notes,
        "note": " ".join(notes) or None,
    }


def _path(table: StepTable, step: Step, end: Step) -> list[Step]:
    """From `step` back to just after `end`, by each step's first operand."""
    path = []
    while step is not end:
        path.append(step)
        step = table.input_of(step)
    return path


def _notes(stream: list[Step], branches: list[Step]) -> list[str]:
    notes = []
    if any(step.operation == "norm" and step.sublayer for step in stream):
        notes.append(_POST_NORM)
    if any(step.operation == "norm" for step in branches):
        notes.append(_NORMED_UPDATE)
    curves = [_CURVES[step.operation] for step in stream if step.operation in _CURVES]
    return notes + [_CURVED_HEAD.format(curve) for curve in curves]


@dataclass(frozen=True)
class _Direction:
    """What each cell in some rows of a step is multiplied by, on its way into the logit."""

    recording: Recording
    rows: slice
    weights: Tensor  # (rows, columns), or (H, rows, columns)

    def times(self, step: Step) -> Tensor:
        """What the step adds to the logit: one number, or one for each head."""
        return (self._value(step.name) * self.weights).sum(dim=(-2, -1))

    def through(self, step: Step) -> "_Direction":
        """From a step to its first operand."""
        rules: dict[str, Callable[[Step], Tensor]] = {
            "copy": self._scaled,
            "scale": self._scaled,
            "multiply": self._multiplied,
            "linear": self._mapped,
            "adapt": self._mapped,
            "norm": self._normed,
            "concat": self._by_head,
            "pool": self._pooled,
            **dict.fromkeys(_CURVES, self._straightened),
        }
        if step.operation not in rules:
            raise _unknown(step, step.operation)
        rows = slice(None) if step.operation == "pool" else self.rows
        return replace(self, rows=rows, weights=rules[step.operation](step))

    def _value(self, name: str) -> Tensor:
        return self.recording.values[name][..., self.rows, :].double()

    def _parameter(self, step: Step) -> Tensor:
        if step.operation == "adapt":
            return merged_matrix(self.recording.table, self.recording.parameters, step)
        if step.operands[1] not in self.recording.table.parameters:
            raise _unknown(step, f"{step.operation} by another step")
        return self.recording.parameters[step.operands[1]]

    def _scaled(self, step: Step) -> Tensor:
        return self.weights * step.factor

    def _multiplied(self, step: Step) -> Tensor:
        return self.weights * self._parameter(step)

    def _mapped(self, step: Step) -> Tensor:
        used = self.weights.ne(0).any(dim=0)  # of a whole vocabulary, one column or two
        return self.weights[:, used] @ self._parameter(step)[:, used].double().T

    def _normed(self, step: Step) -> Tensor:
        x, weights = self._value(step.operands[0]), self._multiplied(step)
        config = self.recording.config
        if config.norm == "layer":
            x, weights = (one - one.mean(dim=-1, keepdim=True) for one in (x, weights))
        return weights / (x.square().mean(dim=-1, keepdim=True) + config.norm_eps).sqrt()

    def _by_head(self, step: Step) -> Tensor:
        heads = len(self.recording.values[step.operands[0]])
        return self.weights.view(len(self.weights), heads, -1).transpose(0, 1)

    def _straightened(self, step: Step) -> Tensor:
        """A curve counts as the straight line from 0 through its value."""
        x = self._value(step.operands[0])
        return self.weights * torch.where(x == 0, 0, self._value(step.name) / x)

    def _pooled(self, step: Step) -> Tensor:
        x = self.recording.values[step.operands[0]]
        row = torch.arange(len(x))[:, None]
        # For each part of the pooled vector, the cells of x that it is the mean of
        parts = {
            "first": [row == 0],
            "last": [row == len(x) - 1],
            "mean": [row >= 0],
            "max": [row == x.argmax(dim=0)],
            "first_and_mean": [row == 0, row > 0],
        }.get(pooling := self.recording.config.pooling)
        if parts is None:
            raise _unknown(step, f"{pooling} pooling")
        pairs = zip(parts, self.weights.chunk(len(parts), dim=-1), strict=True)
        return torch.stack([weights * cells / cells.sum(dim=0) for cells, weights in pairs]).sum(0)


def _unknown(step: Step, operation: str) -> ModelError:
    return ModelError(
        f"The logit cannot be split among the heads: there is no rule to carry a share through "
        f"{step.name} ({operation}). Drop --word."
    )
