"""The edges of the pass, and an estimate of what each carries: edge attribution patching.

An edge leads from a part that writes into the stream to a later one that reads it. Its estimate is
the change that the sender makes to what the receiver reads, times the gap's gradient there. So one
backward pass scores them all.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.config import Config
from glassformer.core.tap import Probe
from glassformer.questions.contrast import Passes, layer_inputs
from glassformer.questions.head_names import find_head
from glassformer.questions.weights import Weights
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable
from glassformer.tracing.loss import weights_learning

_INPUTS = ("q", "k", "v")
_WITH_INPUT = re.compile(r"(.*)[. ]([qkvQKV])")
_ALONG_THE_STREAM = ("copy", "add", "norm", "multiply")


class Node(NamedTuple):
    step: Step
    head: int | None = None

    def described(self) -> dict[str, Any]:
        return {"step": self.step.name, "layer": self.step.layer, "head": self.head}


class Edge(NamedTuple):
    sender: Node
    receiver: Node


def edges_of(table: StepTable, config: Config) -> tuple[list[Node], list[Node]]:
    """The senders and the receivers, each in the order of the pass."""
    senders, receivers, heads = [], [], range(config.heads)
    for sublayer in table.sublayers.values():
        steps = sublayer.steps
        if sublayer.layer == 0 and steps["input"] in layer_inputs(table):
            senders.append(Node(steps["input"]))  # the embedding
        if "heads" in steps:
            senders += [Node(steps["heads"], head) for head in heads]
            receivers += [Node(steps[role], head) for role in _INPUTS for head in heads]
        else:
            senders.append(Node(steps["update"]))
            receivers.append(Node(table.input_of(steps["hidden"])))
    return senders, [*receivers, Node(table.find("logits")[0])]


def narrowed(
    checkpoint: Checkpoint, nodes: Sequence[Node], names: Sequence[str], flag: str
) -> Tensor:
    """Which of the senders or receivers were named; all, if none was. A receiver may be `logits`,
    or one input of a head, as in 9.6.q."""
    chosen = torch.full((len(nodes),), not names)
    for name in names:
        parts = _WITH_INPUT.fullmatch(str(name).strip()) if flag == "--receiver" else None
        if name == "logits" and flag == "--receiver":
            chosen[-1] = True
            continue
        sublayer, head = find_head(checkpoint, parts[1] if parts else name, flag)
        roles = (parts[2].lower(),) if parts else (*_INPUTS, "heads")
        wanted = {Node(sublayer.steps[role], head) for role in roles}
        chosen |= torch.tensor([one in wanted for one in nodes])
    return chosen


def attribute(
    passes: Passes, senders: Sequence[Node], receivers: Sequence[Node]
) -> tuple[tuple[float, float], Tensor]:
    """The two texts' gaps, and (senders, receivers): the estimated changes of the second's."""
    first, second = passes.contrast.first, passes.contrast.second
    table, transformer = first.table, first.checkpoint.transformer
    given, own = passes.record(first, {one.step for one in senders}), dict[str, Tensor]()
    stream = [x for x in table.values() if x.axes == ("token", "width") and x.part != "head"]

    def follow(name: str, x: Tensor) -> Tensor:
        return own.setdefault(name, x if x.requires_grad else x.detach().requires_grad_())

    names = {step.name for step in stream if step.part != "embedder"}
    names |= {step.name for role in (*_INPUTS, "heads") for step in table.find(role)}
    with torch.enable_grad(), weights_learning(transformer, False):
        gap = passes.gaps(second, Probe(names, follow))
    found = torch.autograd.grad(gap, list(own.values()), retain_graph=True, materialize_grads=True)
    estimate = _Estimate(table, Weights(first.checkpoint), own, dict(zip(own, found, strict=True)))

    estimates = torch.zeros(len(senders), len(receivers), dtype=torch.double)
    readers: dict[str, list[tuple[int, Step]]] = {}  # by the step that they read
    for column, (step, head) in enumerate(receivers):
        if not head:
            readers.setdefault(_read_by(table, step).name, []).append((column, step))
    for name, rows, changes in estimate.changes(stream, senders, given.values):
        for column, step in readers.get(name, ()):
            slopes = estimate.slopes(step)
            scores = changes.flatten(1) @ slopes.flatten(1).T
            estimates[rows, column : column + len(slopes)] = scores.cpu().double()
    return (float(given.gap), float(gap)), estimates


def _read_by(table: StepTable, receiver: Step) -> Step:
    if receiver.role == "logits":
        return table.find("output", receiver.stack, part="end")[0]
    return table.input_of(receiver) if receiver.role in _INPUTS else receiver


class _Estimate:
    """Both factors, from the second text's pass and its gradients."""

    def __init__(
        self,
        table: StepTable,
        weights: Weights,
        values: dict[str, Tensor],
        gradients: dict[str, Tensor],
    ) -> None:
        self._table, self._weights = table, weights
        self._values, self._gradients = values, gradients

    def changes(
        self, stream: Sequence[Step], senders: Sequence[Node], given: dict[str, Tensor]
    ) -> Iterator[tuple[str, list[int], Tensor]]:
        """For each step of the stream: the senders that reach it, and (senders, T, D): how it
        changes when that one alone has its value from the first text."""
        rows_of: dict[str, list[int]] = {}
        for row, (step, head) in enumerate(senders):
            written = step if head is None else self._table.sublayers[step.owner].steps["update"]
            rows_of.setdefault(written.name, []).append(row)
        carriers = [step for step in stream if step.operation in _ALONG_THE_STREAM]
        last_reader = {name: step for step in carriers for name in step.operands}
        held: dict[str, tuple[list[int], Tensor]] = {}
        for step in stream:
            if rows := rows_of.get(step.name):
                source = senders[rows[0]].step.name
                change = (given[source] - self._values[source]).float()
                if source != step.name:  # each head's, through its rows of W_O
                    change = change[0] @ self._weights.rows_by_head(step)
            elif step.operation in _ALONG_THE_STREAM and step.operands[0] in held:
                parts = [held[name] for name in step.operands if name in held]
                rows = [row for own, _ in parts for row in own]
                change = torch.cat([one for _, one in parts]) if parts[1:] else parts[0][1]
                change = self._through(step, change)
            else:
                continue
            held = {x: one for x, one in held.items() if last_reader.get(x, step) is not step}
            held[step.name] = rows, change
            yield step.name, rows, change

    def _through(self, step: Step, change: Tensor) -> Tensor:
        if step.operation == "multiply":
            return change * self._weights.of(step)
        if step.operation != "norm":
            return change
        x = self._values[step.operands[0]].float()
        return self._weights.normed(step, x + change) - self._weights.normed(step, x)

    def slopes(self, step: Step) -> Tensor:
        """(heads or 1, T, D): the gap's gradient by what a receiver reads, through it alone."""
        if step.role not in _INPUTS:
            slope = self._gradients[_read_by(self._table, step).name]
            if step.role == "input":  # with post-norm, the stream itself goes on from here too
                slope = slope - self._gradients[self._beside(step, "sum")]
            return slope.float()
        matrices, slope = self._weights.columns_by_head(step), self._gradients[step.name][0]
        if (sharing := len(matrices) // len(slope)) > 1:
            # A key-value head's gradient is the sum over its group. Take one member at a time.
            heads, x = self._beside(step, "heads"), self._values[step.name]
            member = torch.arange(len(matrices), device=x.device)[:, None, None] % sharing
            shares = (self._gradients[heads] * (member == one) for one in range(sharing))
            by_member = [
                torch.autograd.grad(self._values[heads], x, one, retain_graph=True)[0][0]
                for one in shares
            ]
            slope = torch.stack(by_member, dim=1).flatten(0, 1)
        return slope.float() @ matrices.mT

    def _beside(self, step: Step, role: str) -> str:
        return self._table.sublayers[step.owner].steps[role].name
