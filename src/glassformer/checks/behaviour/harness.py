"""One way to run any model: batches of ids in, (B, T, V) out, with masks in its own form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.checks.arguments import guess
from glassformer.checks.calling import (
    CallError,
    call,
    describe,
    parameters_of,
    required_names,
    result_text,
    roles_of,
    settings_for,
    tensors_in,
)
from glassformer.checks.mask_forms import MaskForm, causal_mask
from glassformer.checks.subject import Subject
from glassformer.checks.weights import Snapshot

SOURCE_TOKENS, TOKENS = 6, 7  # the smallest models in use read 8 tokens

_SETS_UP_CACHE = re.compile("(set_?up|set|init|allocate|enable)_(kv_?)?caches?")
_TARGET_SIDE = re.compile("tgt|trg|target|dec|self|causal|look_?ahead|subsequent")
_ONLY_PADDING = re.compile("pad|len|^(decoder_)?attention_mask$")


@dataclass(frozen=True)
class ProbeBatch:
    """`ids` go to the stack that gives the logits. `source` is None if that is the only one."""

    ids: Tensor
    source: Tensor | None = None

    def rows(self, rows: slice) -> "ProbeBatch":
        return ProbeBatch(self.ids[rows], None if self.source is None else self.source[rows])

    def __str__(self) -> str:
        if self.source is None:
            return _listed(self.ids)
        return f"source {_listed(self.source)}, target {_listed(self.ids)}"


@dataclass(frozen=True)
class Convention:
    """How a model is called."""

    two_stacks: bool
    sequence_first: bool = False
    with_labels: bool = False  # some score every position only when they are given labels
    pad: int = 0
    forms: Mapping[str, MaskForm | None] = field(default_factory=dict)  # by group of masks


class Harness:
    def __init__(self, model: nn.Module, subject: Subject, vocabulary: int, causal: bool) -> None:
        self.model, self.vocabulary, self.causal = model, vocabulary, causal
        self.weights, self.device = subject.weights, subject.device
        self.required = set(required_names(model))
        flags = {one.name for one in parameters_of(model) if isinstance(one.default, bool)}
        known = "use_cache", "cache", "offset", "positions", "lengths", "mask", "segments"
        self.roles = roles = roles_of(model, (*known, "target", "ids"), ("ids", "target"))
        setups = [getattr(model, x) for x in dir(type(model)) if _SETS_UP_CACHE.fullmatch(x)]
        self.setup = setups[0] if setups else None
        self.is_set_up = bool(setups) and guess("setup", [False, True])
        has_state = setups or not {"use_cache", "cache", "offset"}.isdisjoint(roles.values())
        self._fresh = Snapshot(model) if has_state else None
        self.masks = [x for x in roles if roles[x] in ("lengths", "mask") and x not in flags]
        inputs = [name for name, role in roles.items() if role in ("ids", "target")]
        if not inputs:
            raise CallError(describe(model, {}), "Its forward takes no ids.")
        order = [one.name for one in parameters_of(model)]
        inputs.sort(key=lambda name: (roles[name] == "target", order.index(name)))
        self.first, self.second = inputs[0], inputs[1] if len(inputs) > 1 else None
        self.lengths = {name for name in self.masks if roles[name] == "lengths"}
        self.segments = {name for name in self.required if roles.get(name) == "segments"}
        # The Annotated Transformer leaves its last layer for the caller to apply.
        self.generator = getattr(model, "generator", None)

    def groups(self, two_stacks: bool) -> dict[str, list[str]]:
        """The mask arguments that hide the source's padding, the ids' padding, and the future."""
        found: dict[str, list[str]] = {}
        for name in self.masks:
            if not two_stacks and re.search("^encoder_attention|memory|cross", name):
                continue
            padding = _ONLY_PADDING.search(name)
            if two_stacks and not _TARGET_SIDE.search(name):
                group = "source" if padding else "source pairs"
            else:
                group = "padding" if padding else "pairs"
            found.setdefault(group, []).append(name)
        if "source" not in found and "source pairs" in found:
            found["source"] = found["source pairs"]
        found.pop("source pairs", None)  # beside a padding mask, it has nothing to hide
        return found

    def reset(self, rows: int, sets_up: bool) -> None:
        """Empties any cache that the model keeps."""
        if self._fresh:
            self._fresh.restore()
        if self.setup and sets_up:
            sizes = {"batch": rows, "max_length": 16, "dtype": torch.float32}
            call(self.setup, settings_for(self.setup, roles_of(self.setup, sizes), sizes))

    def places(self, start: int, stop: int, optional: bool) -> dict[str, Any]:
        """The arguments that say where the tokens stand."""
        positions = torch.arange(start, stop, device=self.device)
        values = {"offset": start, "positions": positions}
        return {
            name: positions[None] if name.endswith("ids") else values[role]
            for name, role in self.roles.items()
            if role in values and (optional or name in self.required)
        }

    def logits(self, batch: ProbeBatch, convention: Convention) -> Tensor:
        self.reset(len(batch.ids), self.is_set_up)
        arguments = self.arguments(batch, convention)
        arguments |= self.places(0, batch.ids.size(1), self.is_set_up)
        return self.logits_in(call(self.model, arguments), batch, convention)

    def logits_in(self, result: Any, batch: ProbeBatch, convention: Convention) -> Tensor:
        rows, tokens = batch.ids.shape
        for tensor in tensors_in(result):
            if tensor.ndim == 2 and len(tensor) == rows * tokens:
                tensor = tensor.unflatten(
                    0, (tokens, rows) if convention.sequence_first else (rows, tokens)
                )
            if tensor.ndim != 3 or not tensor.is_floating_point():
                continue
            for order in (0, 1, 2), (1, 0, 2), (0, 2, 1):
                if tensor.permute(order).shape[:2] == (rows, tokens):
                    return self._finished(tensor.permute(order)).float().cpu()
        outcome = f"{result_text(result)}, not a row of logits for each of {rows}×{tokens} ids."
        raise CallError(describe(self.model, self.arguments(batch, convention)), outcome)

    def _finished(self, states: Tensor) -> Tensor:
        if isinstance(self.generator, nn.Module):
            weight = next((p for p in self.generator.parameters() if p.ndim == 2), None)
            if weight is not None and len(weight) != weight.size(1) == states.size(-1):
                logits: Tensor = self.generator(states)
                return logits
        return states

    def arguments(self, batch: ProbeBatch, convention: Convention) -> dict[str, Any]:
        def arranged(ids: Tensor) -> Tensor:
            return (ids.T if convention.sequence_first else ids).contiguous().clone()

        given: dict[str, Any] = {
            self.first: arranged(batch.ids if batch.source is None else batch.source)
        }
        if self.second and (convention.two_stacks or convention.with_labels):
            given[self.second] = arranged(batch.ids)
        given |= {name: torch.ones_like(given[self.first]) for name in self.segments}
        given |= dict.fromkeys(self.required - given.keys() - {self.second})
        groups = self.groups(convention.two_stacks)
        for group, form in convention.forms.items():
            if form is None:
                continue
            for name in groups[group]:
                seen = self._seen(batch, convention, group, name)
                given[name] = seen[:, -1].sum(-1) if name in self.lengths else form.written(seen)
        return {k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in given.items()}

    def _seen(self, batch: ProbeBatch, convention: Convention, group: str, name: str) -> Tensor:
        form, pad = convention.forms[group], convention.pad
        ids = batch.source if group == "source" and batch.source is not None else batch.ids
        crosses = group == "source" and re.search("memory|cross", name)
        seen = (ids != pad)[:, None].expand(-1, (batch.ids if crosses else ids).size(1), -1)
        if group != "pairs" or form is None or "query" not in form.axes:
            return seen
        if "padding" in self.groups(convention.two_stacks) or "batch" not in form.axes:
            seen = torch.ones_like(seen)
        return seen & causal_mask(ids.size(1)) if self.causal else seen


def _listed(ids: Tensor) -> str:
    return str(ids[0].tolist() if len(ids) == 1 else ids.tolist())
