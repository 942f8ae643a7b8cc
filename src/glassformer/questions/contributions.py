"""How much each head and feed-forward network adds to a logit: direct logit attribution.

With each norm's scale held at its value in this pass, the way from the stream to a logit is linear.
So it is one direction, which is carried back along the table of steps. What a sublayer adds to the
logit is its update times that direction.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from glassformer.questions.prompt import Prompt
from glassformer.steps.step import Step
from glassformer.steps.table import step_table
from glassformer.tracing.arithmetic import kv_head_of
from glassformer.tracing.recorder import Logit, record
from glassformer.tracing.recording import Recording

_POST_NORM = (
    "This model has a norm after every sum (post-norm), which rescales all that came before it. "
    "Those scales are held as they are in this pass, so the split is inexact: a part is not what "
    "the logit would lose without it."
)
_CURVED_HEAD = (
    "Its output head has an activation, which is replaced by a straight line through this pass's "
    "value. That makes the split inexact."
)


def contributions(prompt: Prompt, logit: Logit) -> dict[str, Any]:
    config, reading = prompt.checkpoint.config, prompt.reading
    path = list(_along_stream(step_table(config)))
    updates = [step.operands[1] for step in path if step.operation == "add"]
    names = [step.name for step in path] + updates
    names += [name.replace(".update", ".heads") for name in updates if "attention" in name]
    recording = record(prompt.checkpoint.transformer, reading.ids, None, names, reading.segments)
    values, parameters = recording.values, recording.parameters

    row, direction = logit.row, logit.of(parameters["W_out"]).double()
    heads: list[dict[str, Any]] = []
    feed_forward: list[dict[str, Any]] = []
    for step in path[1:-1]:
        if step.operation == "pool":
            row = 0 if config.pooling == "first" else -1
        elif step.operation != "add":
            direction = _carried_back(recording, step, row, direction)
        else:
            at = step.name.removesuffix(".sum")
            where = {"sublayer": at, "layer": int(at.split(".")[1])}
            if at.endswith("feed_forward"):
                added = values[f"{at}.update"][row].double() @ direction
                feed_forward.insert(0, where | {"contribution": float(added)})
                continue
            by_head = (parameters[f"{at}.W_O"].double() @ direction).view(config.heads, -1)
            heads[:0] = [
                where | {"head": head, "kv_head": kv_head_of(config, head), "contribution": one}
                for head, one in enumerate(
                    (values[f"{at}.heads"][:, row] * by_head).sum(1).tolist()
                )
            ]
    total = float(logit.of(values["logits"][logit.row]))
    embedding = float(values[path[-1].name][row].double() @ direction)
    notes = [_POST_NORM] * (config.norm_placement == "post") + [
        _CURVED_HEAD
    ] * config.output_transform
    return {
        "logit": total,
        "embedding": embedding,
        "heads": heads,
        "feed_forward": feed_forward,
        "biases": total - embedding - sum(one["contribution"] for one in heads + feed_forward),
        "exact": not notes,
        "note": " ".join(notes) or None,
    }


def _along_stream(table: Mapping[str, Step]) -> Iterator[Step]:
    """From the logits back to the last stack's input. A step's first operand is the stream."""
    step = table["logits"]
    while step.name != f"{step.stack}.input":
        yield step
        step = table[step.operands[0]]
    yield step


def _carried_back(recording: Recording, step: Step, row: int, direction: Tensor) -> Tensor:
    x = recording.values[step.operands[0]][row].double()
    if step.operation == "linear":
        return recording.parameters[step.operands[1]].double() @ direction
    if step.operation == "activation":
        return direction * torch.where(x == 0, 0, recording.values[step.name][row] / x)
    if step.operation == "norm":
        direction = direction * recording.parameters[step.operands[1]]
        if recording.config.norm == "layer":
            x, direction = x - x.mean(), direction - direction.mean()
        return direction / (x.square().mean() + recording.config.norm_eps).sqrt()
    return direction * step.factor
