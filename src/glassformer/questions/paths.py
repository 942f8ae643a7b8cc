"""Path patching: one receiver reads one sender's value from the other text, and no other part does.

A batch has a row for each sender, in which it has that value and every other head and network is
held as it was. So only the stream carries the change. A row for each edge takes its receiver's
input from there, and then runs on freely.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from glassformer.questions.attribution import Edge, Node
from glassformer.questions.contrast import Passes, depth_of
from glassformer.questions.interventions import output_of


def patch_paths(passes: Passes, edges: Sequence[Edge]) -> Tensor:
    """(edges,): the change in the second text's gap."""
    given = passes.record(passes.contrast.first, {one.sender.step for one in edges}).values
    ordered = sorted(edges, key=lambda one: (depth_of(one.sender.step), one.sender.head or 0))
    changes, size = dict[Edge, float](), max(1, passes.batch_size // 2)
    for at in range(0, len(ordered), size):
        changes |= _patch_batch(passes, ordered[at : at + size], given)
    return torch.tensor([changes[one] for one in edges], dtype=torch.double)


def _patch_batch(
    passes: Passes, edges: Sequence[Edge], given: dict[str, Tensor]
) -> dict[Edge, float]:
    table = passes.contrast.second.table
    senders = list(dict.fromkeys(one.sender for one in edges))
    inner = [one for one in edges if one.receiver.step.role != "logits"]
    starts = {one: one.step for one in senders} | {one: one.receiver.step for one in inner}
    order = sorted(starts, key=lambda one: depth_of(starts[one]))
    row_of: dict[Node | Edge, int] = {one: row for row, one in enumerate(order, 1)}

    outputs = {one.name: output_of(one).name for one in table.sublayers.values()}
    takes: dict[str, list[tuple[int, int]]] = {}  # an edge's row, and its sender's
    keeps: dict[str, list[tuple[int, int]]] = {}  # an edge's row, and its receiving head
    for edge in inner:
        (step, head), row = edge.receiver, row_of[edge]
        # A network has one input, so its output in the sender's row is all that is needed.
        taken = outputs[step.owner] if head is None else step.name
        takes.setdefault(taken, []).append((row, row_of[edge.sender]))
        if head is not None:
            keeps.setdefault(outputs[step.owner], []).append((row, head))
    held, sender_rows = set(outputs.values()), [row_of[one] for one in senders]

    def change(name: str, x: Tensor) -> Tensor:
        for row, source in takes.get(name, ()):
            x[row] = x[source]
        for row, kept in keeps.get(name, ()):
            x[row, :kept], x[row, kept + 1 :] = x[0, :kept], x[0, kept + 1 :]
        if name in held:
            x[[row for row in sender_rows if row < len(x)]] = x[0].clone()
        for (step, head), row in zip(senders, sender_rows, strict=True):
            if step.name == name:
                part = slice(None) if head is None else head
                x[row, part] = given[name][0, part]
        return x

    names = {*held, *takes, *(one.step.name for one in senders)}
    gaps = passes.branch([starts[one] for one in order], names, change).tolist()
    # The logits read the sender's own row.
    return {one: gaps[row_of.get(one, row_of[one.sender])] - gaps[0] for one in edges}
