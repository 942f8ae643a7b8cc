"""What `why` and `heads` measure in a picture. It has too many patches to blank each in turn."""

from typing import Any

import torch
from torch import Tensor

from glassformer.core.tap import Probe
from glassformer.errors import InputError
from glassformer.questions.choice import Choice
from glassformer.questions.interventions import (
    attention_sublayers,
    describe_head,
    logits_at,
    require_finite,
)
from glassformer.questions.prompt import Prompt
from glassformer.steps.step import Sublayer
from glassformer.tracing.attention import rollout

SINK_TIMES = 5  # an even share: in some layer, a sink gets more than this of all attention
_MOST_MAPS = 6


def trace_back(prompt: Prompt, choice: Choice) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The patches behind each label; and by sublayer, the gap's change without each head.

    That change is estimated, as if the gap were a straight line in the head's output.
    """
    checkpoint, seen = prompt.checkpoint, dict[str, Tensor]()
    sublayers = attention_sublayers(checkpoint.config, "encoder")
    ((_, gap),), logit = choice.gap, choice.logit
    assert logit is not None

    def of_role(role: str) -> list[Tensor]:
        return [seen[one.steps[role].name] for one in sublayers]

    def visit(name: str, x: Tensor) -> Tensor:
        return seen.setdefault(name, x.requires_grad_())

    names = {one.steps[role].name for one in sublayers for role in ("weights", "heads")}
    with torch.enable_grad():
        states = prompt.states(Probe(names, visit))
        logits, weights = logits_at(checkpoint, states, 0)[0], of_role("weights")
        by_label = {
            key: torch.autograd.grad(logits[label], weights, retain_graph=True)
            for key, label in (("word", logit.word), ("instead", logit.instead))
            if label is not None
        }
        slopes = torch.autograd.grad(gap.score(states).sum(), of_role("heads"))
    relevance: dict[str, Any] = {"instead": None}
    for key, gradients in by_label.items():
        by_row = _relevance(weights, gradients)
        pooled = by_row[0] if checkpoint.config.pooling == "first" else by_row.sum(dim=0)
        relevance[key] = _as_grid(pooled / pooled[1:].sum().clamp(min=1e-30))
    changes = {
        one.name: -(x.float() * slope)[0].sum(dim=(1, 2)).cpu()
        for one, x, slope in zip(sublayers, of_role("heads"), slopes, strict=True)
    }
    return {"relevance": relevance}, changes


def _relevance(weights: list[Tensor], gradients: tuple[Tensor, ...]) -> Tensor:  # (T, T)
    """Chefer, Gur and Wolf (2021): a rollout of the weights that raise the logit."""
    total = itself = torch.eye(weights[0].size(-1))
    for of_layer, gradient in zip(weights, gradients, strict=True):
        total = total + (of_layer * gradient)[0].clamp(min=0).mean(dim=0).float().cpu() @ total
    return total - itself


def rank_picture_heads(prompt: Prompt, query: str | None, key: str | None) -> dict[str, Any]:
    """Plain data, with the keys that docs/pictures-and-sound.md lists."""
    config, names = prompt.checkpoint.config, prompt.row_names("encoder")
    row = 0 if query is None else _row_named(names, query)
    column = None if key is None else _row_named(names, key)
    sublayers = attention_sublayers(config, "encoder")
    recording = prompt.record([one.steps["weights"].name for one in sublayers])
    layers = torch.stack([recording.values[one.steps["weights"].name] for one in sublayers])
    received = require_finite(prompt.checkpoint, layers).mean(dim=(1, 2)).amax(dim=0)
    sinks = [n for n in range(1, len(names)) if received[n] > SINK_TIMES / len(names)]
    left_out, count = torch.tensor([0, row, *sinks]), max(1, round((len(names) - 1) / 10))

    def described(sublayer: Sublayer, head: int, weights: Tensor) -> dict[str, Any]:
        others = weights.index_fill(0, left_out, 0)
        weight = others.topk(count).values.sum() if column is None else weights[column]
        found = {"weight": float(weight), "strongest": names[int(weights.argmax())]}
        return describe_head(config, sublayer, head) | found | {"map": _as_grid(weights)}

    heads = [
        described(sublayer, head, weights[row])
        for sublayer, of_layer in zip(sublayers, layers, strict=True)
        for head, weights in enumerate(of_layer)
    ]
    heads.sort(key=lambda one: -one["weight"])
    return {
        **prompt.described(),
        "query": names[row],
        "key": None if column is None else names[column],
        "sinks": [names[one] for one in sinks],
        "rollout": _as_grid(rollout(recording)[-1][row]),
        "heads": heads[:_MOST_MAPS] + [one | {"map": None} for one in heads[_MOST_MAPS:]],
    }


def _row_named(names: list[str], name: str) -> int:
    for spelling in (name.strip().lower(), f"[{name.strip().lower()}]"):
        if spelling in names:
            return names.index(spelling)
    raise InputError(
        f"There is no patch '{name}'. Name {names[0]}, or a patch by its row and column, "
        f"from {names[1]} to {names[-1]}."
    )


def _as_grid(by_row: Tensor) -> list[list[float]]:
    """Without the class token."""
    return by_row[1:].view(round((len(by_row) - 1) ** 0.5), -1).tolist()
