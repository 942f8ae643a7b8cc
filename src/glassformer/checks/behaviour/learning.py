"""Whether a model can learn: every weight is its own, and is reached by a gradient."""

import re
from collections import Counter

import torch
from torch import Tensor, nn

from glassformer.checks.behaviour.probes import Probes
from glassformer.checks.report import Check

_MOST_NAMES = 4
_SHARED_BY_CUSTOM = re.compile("emb|pos|wte|wpe|rel", re.I)


def gradients(probes: Probes) -> Check:
    model, batch = probes.harness.model, probes.batch(2)
    registered = set(model.parameters())
    if hidden := [name for name, one in probes.harness.weights.items() if one not in registered]:
        return Check(
            "gradients", "failed", "Some layers are not among parameters(), so they never learn.",
            {"layers": _some(hidden)}, advice="Keep them in an nn.ModuleList or nn.ModuleDict.",
        )  # fmt: skip
    logits = probes.harness.logits(batch, probes.convention)
    trained = {name: one for name, one in model.named_parameters() if one.requires_grad}
    if not trained or (hasattr(model.forward, "__wrapped__") and not logits.requires_grad):
        return Check("gradients", "not run", "It is frozen, or is written for inference alone.")
    found: tuple[Tensor | None, ...] = (None,) * len(trained)
    if logits.requires_grad:
        weighted = (logits * torch.randn_like(logits)).sum()
        found = torch.autograd.grad(weighted, list(trained.values()), allow_unused=True)
    # A vector's gradient may be 0 by rights: the keys' bias moves all of a query's scores alike.
    idle = [
        name
        for name, gradient in zip(trained, found, strict=True)
        if gradient is None or (gradient.squeeze().ndim > 1 and not gradient.to_dense().any())
    ]
    # So may an expert's, if no token chose it.
    if any(one.name in ("topk", "sort", "argmax") for one in probes.tape.nodes):
        busy = {_unnumbered(name) for name in trained if name not in idle}
        idle = [name for name in idle if _unnumbered(name) not in busy]
    if not idle:
        return Check("gradients", "passed", f"Gradients reach its {len(trained)} parameters.")
    return Check(
        "gradients", "failed", f"No gradient reaches {len(idle)} of its {len(trained)} parameters.",
        {"input": str(batch), "parameters": _some(idle)},
        advice="Look for a layer that is never called or whose result is dropped, and for "
        "detach(), .data or no_grad on the way to the logits.",
    )  # fmt: skip


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "", name)


def sharing(probes: Probes) -> Check:
    """A weight under two names that is also used twice. An alias or a tied embedding is neither."""
    model, weights = probes.harness.model, probes.harness.weights
    uses = Counter(
        (weights[one.node.name], one.like.storage_offset())
        for node in probes.tape.nodes
        for one in node.operands
        if node.sources and one.node.name in weights
    )
    twice = {weight for (weight, _), count in uses.items() if count > 1}
    twice -= {one.weight for one in model.modules() if isinstance(one, nn.Embedding)}
    names: dict[nn.Parameter, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if parameter in twice and not _SHARED_BY_CUSTOM.search(name):
            names.setdefault(parameter, []).append(name)
    shared = [same for same in names.values() if len(same) > 1]
    if not shared:
        return Check("sharing", "passed", "No two layers hold the same weights.")
    return Check(
        "sharing", "failed", f"Layers share weights, in {len(shared)} of its parameters.",
        {"one tensor": _some(shared[0])},
        advice="[layer] * n repeats one object. Build each layer anew, or use copy.deepcopy.",
    )  # fmt: skip


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
