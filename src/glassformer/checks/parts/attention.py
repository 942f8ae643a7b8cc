"""Scaled dot-product attention: from Q, K and V to the heads."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from glassformer.checks import catalogue
from glassformer.checks.calling import roles_of, settings_for
from glassformer.checks.mistaken_pass import STACK, SUBLAYER, Reference
from glassformer.checks.parts.attention_checks import (
    BATCH,
    D_K,
    HEADS,
    MEMORY_TOKENS,
    TOKENS,
    AttentionChecks,
    Interpretation,
    Layout,
)
from glassformer.checks.parts.handed import other_arguments
from glassformer.checks.parts.multi_head import check_multi_head, has_projections
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.attention import Attention
from glassformer.core.tap import Tap

_AXES = ("batch", "head", "token", "d_k")
_LAYOUTS = (
    _AXES,
    ("batch", "token", "d_k"),
    ("batch", "token", "head", "d_k"),
    ("token", "batch", "d_k"),
    ("token", "d_k"),
)
_PAPERS_D_K = 64  # code that divides by 8 is right at this width alone


def check_attention(thing: Any) -> tuple[list[Check], list[str]]:
    sizes = {"d_k": D_K, "d_model": D_K, "temperature": D_K**0.5, "heads": 1, "max_length": 16}
    subject = Subject(thing, sizes, in_order=("d_k",))
    if has_projections(subject):
        checks, remarks = check_multi_head(thing)
        return checks, ["It has projections, so it was verified as multi-head.", *remarks]
    d_model, heads = subject.stated("d_model"), subject.stated("heads") or 1
    stated = subject.stated("d_k") or (d_model and d_model // heads)
    layouts = [
        _layout(subject, axes, d_k)
        for d_k in ([stated] if stated else [D_K, _PAPERS_D_K])
        for axes in _LAYOUTS
    ]
    suite = AttentionChecks(subject, "softmax(Q Kᵀ / √d_k) V", _AXES)
    suite.run(layouts, catalogue.ATTENTION, crosses=True)
    return suite.checks, subject.remarks + suite.remarks


def _layout(subject: Subject, axes: tuple[str, ...], d_k: int) -> Layout:
    batch, heads = BATCH if "batch" in axes else 1, HEADS if "head" in axes else 1
    q, k, v = 1.5 * torch.randn(3, batch, heads, MEMORY_TOKENS, d_k)
    q = q[:, :, :TOKENS]
    # Their axes, and then those that they lack, which have size 1
    order = [_AXES.index(axis) for axis in (*axes, *(one for one in _AXES if one not in axes))]
    sizes = {"d_k": d_k, "d_model": d_k, "heads": heads, "dropout": 0.0}
    roles = roles_of(subject.target, (*"qkv", "causal", "mask", "lengths", *sizes), "qkv")
    gives_weights = {"q", "k"} <= set(roles.values()) and "v" not in roles.values()

    def arranged(x: Tensor) -> Tensor:
        return x.permute(order).flatten(len(axes) - 1)

    def theirs(keys: int, masks: Mapping[str, Any]) -> tuple[Tensor, str]:
        inputs = {"q": arranged(q), "k": arranged(k[:, :, :keys]), "v": arranged(v[:, :, :keys])}
        arguments = {name: inputs[role] for name, role in roles.items() if role in inputs}
        arguments |= settings_for(subject.target, roles, sizes) | dict(masks)
        arguments |= other_arguments(subject.target, arguments, TOKENS, d_k)
        if gives_weights:
            shape = (*inputs["q"].shape[:-1], keys)
            weights, called = subject.result(arguments, shape)
            return weights.reshape(batch, heads, TOKENS, keys).float() @ v[:, :, :keys], called
        result, called = subject.result(arguments, inputs["q"].shape)
        return result.reshape(q.permute(order).shape).movedim((0, 1, 2, 3), order), called

    def ours(keys: int, mask: Tensor) -> Reference:
        def run(tap: Tap) -> None:
            added, tap = tap.scope(STACK)("mask", mask), tap.scope(SUBLAYER.name)
            inputs = tap("q", q), tap("k", k[:, :, :keys]), tap("v", v[:, :, :keys])
            tap("heads", Attention()(*inputs, added, None, tap))

        return Reference(run, d_model=heads * d_k)

    remarks = [] if d_k == D_K else [f"It is verified for d_k = {d_k} only."]
    if gives_weights:
        remarks.append("It takes no values, so its result is read as the weights.")
    reading = Interpretation(ours, SUBLAYER.steps["heads"].name, tuple(remarks))
    return Layout(theirs, [reading], axes)
