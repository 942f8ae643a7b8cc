"""The checks of what a model does inside, and how it differs from the paper."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from glassformer.checks import catalogue
from glassformer.checks.inside import anatomy
from glassformer.checks.inside.flow import FlowNode, ancestors
from glassformer.checks.mistaken_pass import causes
from glassformer.checks.parts.layer_norm import check_layer_norm
from glassformer.checks.parts.multi_head import check_multi_head
from glassformer.checks.parts.positions import check_positions
from glassformer.checks.report import Cause, Check
from glassformer.errors import InputError

_ADD_AND_NORM = "Write LayerNorm(x + Sublayer(x)), or x + Sublayer(LayerNorm(x)) for pre-norm."
_MISWIRED = {
    "missing-residual": "A sublayer's input is not added to its result.",
    "norm-on-residual": "The norm is on the residual path: x's norm is added back, and not x.",
    "norm-before-add": "The sublayer's result is normalised, and the sum is not.",
    "stale-residual": "What is added back is not this sublayer's input, but an earlier one's.",
    "missing-norm": "A sublayer has no norm, before it or after it.",
}
_NO_ACTIVATION = Cause(
    "no-activation",
    "Nothing stands between the two linear maps, so together they are one.",
    "Put a ReLU between them, and keep its result: w_2(relu(w_1(x))).",
)
_VARIANTS = {
    "pre-norm": "it is pre-norm, x + Sublayer(LayerNorm(x))",
    "parallel": "attention and the feed-forward network read the same input",
}
_RELU = {"relu", "clamp", "clamp_min", "maximum", "threshold"}

PartCheck = Callable[[Any], tuple[list[Check], list[str]]]


def check_inside(model: nn.Module, nodes: list[FlowNode]) -> tuple[list[Check], list[str]]:
    attentions, networks = anatomy.attentions(nodes), anatomy.feed_forwards(nodes)
    if not attentions:
        return [Check("inside", "not run", "No attention was seen in it as it ran.")], []
    residuals = anatomy.residuals(nodes)
    wirings: dict[FlowNode, str] = {one.add: anatomy.wiring_of(one, residuals) for one in residuals}
    covered = {node for one in residuals for node in one.branch}
    before = {node for one in attentions for node in ancestors(one.mixing, lambda _: True)}
    sublayers = [one.mixing for one in attentions] + [
        x.second for x in networks if x.second in before
    ]
    wirings |= {node: "missing-residual" for node in sublayers if node not in covered}
    networks = [one for one in networks if one.second in covered | before]
    checks = [_scaling(attentions, nodes), _weights(attentions), _wiring(wirings)]
    checks += [_networks(networks)] if networks else []
    differences = [_VARIANTS[one] for one in _VARIANTS if one in wirings.values()]
    differences += _other_differences(nodes, networks)
    remarks = [f"Unlike the paper, {'; '.join(differences)}."] if differences else []
    for module, (name, kind, check) in _parts(model, nodes, attentions).items():
        checks.append(_part(f"{type(module).__name__} as {kind}", name, module, check))
    return checks, remarks


def _catalogued(name: str) -> list[list[Cause]]:
    return [causes([one]) for one in catalogue.ATTENTION if one.name == name][:1]


def _scaling(attentions: Sequence[anatomy.FoundAttention], nodes: list[FlowNode]) -> Check:
    judged = [one for one in attentions if one.d_k > 1 and not math.isnan(one.factor)]
    if not judged:
        return Check("scaling", "not run", "Its scale is learned, or its heads are 1 wide.")
    for one in judged:
        if not math.isclose(one.factor, one.d_k**-0.5, rel_tol=0.01):
            d_model = next((node.shape[-1] for node in nodes if node.kind == "embedding"), one.d_k)
            known = {"no-scaling": 1, "scaled-by-d-model": d_model**-0.5}
            known |= {"scaled-without-root": 1 / one.d_k, "scaled-up": one.d_k**0.5}
            name = next((x for x in known if math.isclose(one.factor, known[x], rel_tol=0.01)), "")
            evidence = {"in": one.scores.place, "yours": f"{one.factor:.4g}"}
            evidence["ours"] = f"{one.d_k**-0.5:.4g}, for d_k = {one.d_k}"
            summary = "Q Kᵀ is multiplied by another number than 1 / √d_k."
            return Check("scaling", "failed", summary, evidence, _catalogued(name))
    return Check("scaling", "passed", f"Q Kᵀ is divided by √d_k in all {len(judged)} attentions.")


def _weights(attentions: Sequence[anatomy.FoundAttention]) -> Check:
    for one in attentions:
        totals = one.totals.flatten()
        if (wrong := ((totals - 1).abs() > 0.02) & (totals != 0)).any():
            evidence = {"in": one.mixing.place, "one sum": f"{totals[wrong][0]:.3f}"}
            advice = (
                "Take the softmax over the keys, after the scaling and the mask, and not before."
            )
            summary = "A query's attention weights do not add up to 1."
            return Check("weights", "failed", summary, evidence, advice=advice)
    return Check("weights", "passed", "Each query's attention weights add up to 1.")


def _networks(networks: Sequence[anatomy.FoundFeedForward]) -> Check:
    if linear := next((one for one in networks if not one.activations), None):
        summary, evidence = "A feed-forward network is linear.", {"in": linear.second.place}
        return Check("feed-forward", "failed", summary, evidence, [[_NO_ACTIVATION]])
    return Check("feed-forward", "passed", f"All {len(networks)} have an activation.")


def _wiring(wirings: dict[FlowNode, str]) -> Check:
    for name, description in _MISWIRED.items():
        if node := next((node for node, one in wirings.items() if one == name), None):
            summary = "A sublayer differs from Add & Norm."
            cause = Cause(name, description, _ADD_AND_NORM)
            return Check("residuals", "failed", summary, {"in": node.place}, [[cause]])
    return Check("residuals", "passed", f"All {len(wirings)} sublayers have a residual and a norm.")


def _other_differences(
    nodes: list[FlowNode], networks: Sequence[anatomy.FoundFeedForward]
) -> Iterator[str]:
    names = {name for one in networks for name in one.activations}
    if not networks:
        yield "it has no feed-forward network"
    elif names - _RELU:
        yield f"its activation is not a ReLU, but uses {', '.join(sorted(names - _RELU))}"
    if tokens := next((node for node in nodes if node.kind == "embedding"), None):
        factors = [x.factor for node in tokens.readers for x in node.inputs if x.node is tokens]
        if factors and not math.isclose(factors[0], tokens.shape[-1] ** 0.5, rel_tol=0.01):
            yield "its embeddings are not multiplied by √d_model"


def _parts(
    model: nn.Module, nodes: list[FlowNode], attentions: Sequence[anatomy.FoundAttention]
) -> dict[nn.Module, tuple[str, str, PartCheck]]:
    """One module of each class of theirs that does one part's job, and no more."""
    found: dict[type, tuple[nn.Module, tuple[str, str, PartCheck]]] = {}

    def note(name: str, module: nn.Module, kind: str, check: PartCheck) -> None:
        if module is not model and not type(module).__module__.startswith("torch."):
            found.setdefault(type(module), (module, (name, kind, check)))

    for one in attentions:
        inputs = [one.mixing, *one.scores.parents]
        call = [call for call in one.mixing.calls if all(call in x.calls for x in inputs)][-1]
        note(call.name, call.module, "multi-head", check_multi_head)
    for node in (one for one in nodes if one.kind == "norm"):
        call = node.calls[-1]
        if not any(x.kind in ("linear", "product", "add") for x in nodes if call in x.calls):
            note(call.name, call.module, "layer-norm", check_layer_norm)
    for name, module in model.named_modules():
        held = [*module.buffers(recurse=False), *vars(module).values()]
        tables = (x for x in held if isinstance(x, torch.Tensor) and x.is_floating_point())
        has_waves = any(x.unique().numel() > 20 and 0.99 < x.abs().max() <= 1 for x in tables)
        if has_waves and not list(module.parameters()):
            note(name, module, "positions", check_positions)
    return dict(found.values())


def _part(title: str, name: str, module: nn.Module, check: PartCheck) -> Check:
    """Only a known mistake counts, since a part may depart from the paper on purpose."""
    try:
        checks, _ = check(module)
    except InputError as error:
        return Check(title, "not run", "It cannot be run by itself.", {"outcome": str(error)})
    failed = [one for one in checks if one.status == "failed"]
    if known := next((one for one in failed if one.explanations), None):
        return replace(known, name=title, evidence={"in": name} | known.evidence)
    if failed:
        return Check(title, "not run", f"{failed[0].summary} No catalogued mistake explains it.")
    return replace(checks[0], name=title)
