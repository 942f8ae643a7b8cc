"""Whether a model can learn: every weight its own, reached by a gradient, and able to fit."""

import re
from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.checks.behaviour.harness import ProbeBatch
from glassformer.checks.behaviour.probes import Probes
from glassformer.checks.report import Check

_STEPS, _WARM_UP = 150, 15
_RATES = (0.1, 0.01)  # over the width: a wide post-norm model collapses at a narrow one's rate
_MOST_NAMES = 4
_SHARED_BY_CUSTOM = re.compile("emb|pos|wte|wpe|rel", re.I)


def gradients(probes: Probes) -> Check:
    model, batch = probes.harness.model, probes.batch(2)
    if hidden := list(_in_plain_lists(model)):
        return Check(
            "gradients", "failed", "Some layers are not among parameters(), so they never learn.",
            {"layers": _some(hidden)}, advice="Keep them in an nn.ModuleList or nn.ModuleDict.",
        )  # fmt: skip
    logits = probes.harness.logits(batch, probes.convention)
    trained = {name: one for name, one in model.named_parameters() if one.requires_grad}
    if not trained:
        return Check("gradients", "not run", "Every parameter is frozen.")
    found: tuple[Tensor | None, ...] = (None,) * len(trained)
    if logits.requires_grad:
        weighted = (logits * torch.randn_like(logits)).sum()
        found = torch.autograd.grad(weighted, list(trained.values()), allow_unused=True)
    # A vector's gradient may be 0 by rights: the keys' bias moves all of a query's scores alike.
    idle = [
        name
        for name, gradient in zip(trained, found, strict=True)
        if gradient is None or (gradient.ndim > 1 and not gradient.to_dense().any())
    ]
    if not idle:
        return Check("gradients", "passed", f"All {len(trained)} parameters get a gradient.")
    return Check(
        "gradients", "failed", f"No gradient reaches {len(idle)} of its {len(trained)} parameters.",
        {"input": str(batch), "parameters": _some(idle)},
        advice="Look for a layer that is never called or whose result is dropped, and for "
        "detach(), .data or no_grad on the way to the logits.",
    )  # fmt: skip


def sharing(probes: Probes) -> Check:
    """A weight under two names that is also used twice. An alias or a tied embedding is neither."""
    model, uses = probes.harness.model, Counter[nn.Parameter]()

    def count(module: nn.Module, _: object) -> None:
        below = {one for child in module.children() for one in child.parameters()}
        uses.update(set(module.parameters(recurse=False)) - below)

    probes.watch(probes.batch(), count)
    tables = {one.weight for one in model.modules() if isinstance(one, nn.Embedding)}
    names: dict[nn.Parameter, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if uses[parameter] > 1 and parameter not in tables and not _SHARED_BY_CUSTOM.search(name):
            names.setdefault(parameter, []).append(name)
    shared = [same for same in names.values() if len(same) > 1]
    if not shared:
        return Check("sharing", "passed", "No two layers hold the same weights.")
    return Check(
        "sharing", "failed", f"Layers share weights, in {len(shared)} of its parameters.",
        {"one tensor": _some(shared[0])},
        advice="[layer] * n repeats one object. Build each layer anew, or use copy.deepcopy.",
    )  # fmt: skip


def memorising(probes: Probes) -> Check:
    """It trains the model, so it comes last."""
    model, batch = probes.harness.model, probes.batch(2)
    trained = [one for one in model.parameters() if one.requires_grad]
    logits = probes.harness.logits(batch, probes.convention)
    if not trained:
        return Check("memorising", "not run", "Every parameter is frozen.")
    # A label follows from its token alone, so that even the smallest vocabulary has an answer.
    labels = (batch.ids + 1) % logits.size(-1)
    start, right = [one.detach().clone() for one in trained], 0
    width = max((min(one.shape) for one in trained if one.ndim == 2), default=32)
    for rate in _RATES if logits.requires_grad else ():
        for parameter, value in zip(trained, start, strict=True):
            parameter.data.copy_(value)
        for step, now in enumerate(_training(probes, batch, labels, trained, rate / width)):
            right = max(right, now)
            if right == labels.numel():
                summary = f"It learns a batch of {right} labels by heart in {step} steps."
                return Check("memorising", "passed", summary)
    return Check(
        "memorising", "failed",
        f"One batch cannot be memorised: at best {right} of {labels.numel()} labels are right "
        f"in {_STEPS} steps of Adam, at each of {len(_RATES)} rates.",
        {"input": str(batch), "labels": str(labels.tolist())},
        advice="Look for whatever stops the tokens on their way up, or the gradients on their way "
        "down: a missing residual, a norm over one number, detach().",
    )  # fmt: skip


def _training(
    probes: Probes, batch: ProbeBatch, labels: Tensor, trained: list[nn.Parameter], rate: float
) -> Iterator[int]:
    """The number of right labels before each step."""
    optimizer = torch.optim.Adam(trained)
    for step in range(_STEPS):
        logits = probes.harness.logits(batch, probes.convention)
        yield int((logits.argmax(dim=-1) == labels).sum())
        optimizer.param_groups[0]["lr"] = rate * min(1, (step + 1) / _WARM_UP)
        optimizer.zero_grad()
        functional.cross_entropy(logits.flatten(0, 1), labels.flatten()).backward()
        optimizer.step()


def _in_plain_lists(model: nn.Module) -> Iterator[str]:
    registered = set(model.parameters())
    for path, module in model.named_modules():
        for name, held in vars(module).items():
            items = held.values() if isinstance(held, dict) else held
            if name.startswith("_") or not isinstance(held, list | tuple | dict):
                continue
            if any(isinstance(m, nn.Module) and set(m.parameters()) - registered for m in items):
                yield f"{path}.{name}".lstrip(".")


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
