"""Attention, feed-forward networks and residual connections among the nodes of a pass."""

from dataclasses import dataclass
from typing import Literal

import torch

from glassformer.checks.inside.flow import FlowNode, ancestors

Wiring = Literal[
    "post-norm",
    "pre-norm",
    "parallel",
    "norm-on-residual",
    "norm-before-add",
    "stale-residual",
    "missing-norm",
]


@dataclass(frozen=True)
class FoundAttention:
    scores: FlowNode
    mixing: FlowNode
    d_k: int
    factor: float  # of Q Kᵀ on its way to the softmax; NaN where that cannot be read
    totals: torch.Tensor  # of each query's weights


@dataclass(frozen=True)
class FoundFeedForward:
    second: FlowNode
    activations: list[str]


@dataclass(frozen=True)
class FoundResidual:
    add: FlowNode
    skip: FlowNode
    branch: list[FlowNode]  # back to what it reads


def attentions(nodes: list[FlowNode]) -> list[FoundAttention]:
    found = []
    for mixing in (one for one in nodes if one.kind == "product"):
        for side, weights in enumerate(mixing.inputs):
            way = ancestors(weights.node, lambda one: one.kind in ("function", "norm", "add"))
            scores = [one for one in way if one.kind == "product"]
            if len(scores) != 1 or weights.node.kind == "linear":
                continue
            (q, k), on_way = scores[0].inputs, (x for one in way for x in one.inputs)
            factor = next((x.factor for x in on_way if x.node is scores[0]), weights.factor)
            is_plain = q.node.kind == k.node.kind == "linear" and "tanh" not in (
                x.operation for x in way
            )
            factor *= q.factor * k.factor if is_plain else torch.nan
            totals = mixing.operands[side - 2].detach().sum(dim=-1 - side)
            found.append(
                FoundAttention(scores[0], mixing, scores[0].operands[-1].size(-2), factor, totals)
            )
    return found


def feed_forwards(nodes: list[FlowNode]) -> list[FoundFeedForward]:
    """Two linear maps in a row that come back to the width at which they began."""
    found = []
    for second in (one for one in nodes if one.kind == "linear" and one.parents):
        way = ancestors(
            second.parents[0], lambda one: one.kind == "function" or _is_in_function(one)
        )
        firsts = [one for one in way if one.kind != "function" and not _is_in_function(one)]
        if all(one.kind == "linear" and _read(one) == second.shape.numel() for one in firsts):
            names = [one.operation for one in way if one.kind == "function"]
            widens = firsts[0].shape.numel() != second.shape.numel()
            if names or widens or _has_one_reader(firsts[0], second):
                found.append(FoundFeedForward(second, names))
    return found


def _is_in_function(node: FlowNode) -> bool:
    """As x + 0.044715 x³ is, in a GELU that is written out."""
    return node.kind == "add" and any(one.kind == "function" for one in node.parents)


def _read(linear: FlowNode) -> int:
    return linear.parents[0].shape.numel()


def _has_one_reader(first: FlowNode, second: FlowNode) -> bool:
    follows_stream = first.parents[0].kind in ("add", "norm")
    return (
        follows_stream
        and first.readers == [second]
        and any(x.kind == "add" for x in second.readers)
    )


def residuals(nodes: list[FlowNode]) -> list[FoundResidual]:
    found: dict[FlowNode, FoundResidual] = {}

    def is_stream(node: FlowNode) -> bool:
        return node.kind in ("embedding", "norm") or node in found or _is_of_embeddings(node)

    for add in (one for one in nodes if one.kind == "add" and len(one.parents) == 2):
        if _is_in_function(add) or _is_of_embeddings(add):
            continue
        skip, top = sorted(
            add.parents, key=lambda one: (not is_stream(_unnormed(one)), nodes.index(one))
        )
        way = ancestors(_unnormed(top), lambda one, skip=skip: not (one is skip or is_stream(one)))  # type: ignore[misc]
        computes = any(one.kind == "linear" for one in way) and not any(
            x.kind == "product" for x in add.parents[:1] if x is skip
        )
        if computes and (is_stream(skip) or skip in way):
            found[add] = FoundResidual(add, skip, list(dict.fromkeys([top, *way])))
    return list(found.values())


def _unnormed(node: FlowNode) -> FlowNode:
    return _unnormed(node.parents[0]) if node.kind == "norm" else node


def _is_of_embeddings(node: FlowNode) -> bool:
    return all(
        one.kind in ("embedding", "add") for one in ancestors(node, lambda x: x.kind == "add")
    )


def wiring_of(one: FoundResidual, others: list[FoundResidual]) -> Wiring:
    skip, (top, *branch) = one.skip, one.branch
    normed = [node.parents[0] for node in branch if node.kind == "norm"]
    if skip in normed:
        return "pre-norm"
    if skip not in branch:
        if skip.kind == "norm" and skip.parents[0] in branch + normed:
            return "norm-on-residual"
        beside = next((other.skip for other in others if other.add is skip), None)
        if beside in branch + normed:
            return "parallel"
        if any(skip in ancestors(node, lambda _: True) for node in branch):
            return "stale-residual"
    if top.kind == "norm":
        return "norm-before-add"
    # Only a module's edges tell n(x) + F(n(x)) from the paper's, with a norm of the embeddings.
    call = one.add.calls[-1]
    own = [other for other in others if other.add.calls[-1] == call]
    starts_normed = own[0].skip.kind == "norm" and call in own[0].skip.calls
    if starts_normed and not any(x.kind == "norm" and call in x.calls for x in own[-1].add.readers):
        return "norm-on-residual"
    return "post-norm" if any(node.kind == "norm" for node in one.add.readers) else "missing-norm"
