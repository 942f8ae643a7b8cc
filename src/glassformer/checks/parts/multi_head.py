"""Multi-head attention: their module beside ours, which is given their weights."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from inspect import ismethod
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_leaves_with_path

from glassformer.checks import catalogue
from glassformer.checks.arguments import COMMON, MODEL
from glassformer.checks.calling import (
    CallError,
    name_of,
    required_names,
    roles_of,
    settings_for,
    try_each,
)
from glassformer.checks.diagnosis import close
from glassformer.checks.inside.attention import OurAttention, TheirAttention, order_in
from glassformer.checks.inside.stream import start_comparison
from glassformer.checks.inside.sublayers import UnknownLayoutError, links_before
from glassformer.checks.inside.tape import Tape
from glassformer.checks.mistaken_pass import SUBLAYER
from glassformer.checks.names import role_of, weight_role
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
from glassformer.checks.parts.handed import EXTRAS, other_arguments, weights_for
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.config import Config

_SIZES = {"d_model": HEADS * D_K, "heads": HEADS, "kv_heads": 1, "d_k": D_K, "max_length": 16}
_AXES = ("batch", "token", "width")
_LAYOUTS = (_AXES, ("token", "batch", "width"), ("token", "width"))
_INPUTS, _WEIGHTS = ("q", "k", "v", "x", "memory"), ("w_q", "w_k", "w_v", "w_o")
_POOL = (*catalogue.ATTENTION, *catalogue.HEADS, *catalogue.RESIDUAL)
_CLAIM = "Concat(head_1, …, head_h) W_O"
_ENDINGS = {
    "concat": "It is a single head, which needs no W_O.",
    "sum": "It adds the residual itself.",
    "output": "It includes Add & Norm: LayerNorm(x + Attention(x)).",
}


def has_projections(subject: Subject) -> bool:
    arguments = roles_of(subject.target, (*_INPUTS, *_WEIGHTS)).values()
    # A method that is handed Q, K and V leaves its owner's projections alone.
    is_helper = ismethod(subject.target) and name_of(subject.target) not in ("forward", "__call__")
    owns = any(x.ndim > 1 for x in subject.weights.values()) and not (
        is_helper and "x" not in arguments
    )
    return owns or any(role in _WEIGHTS for role in arguments)


def check_multi_head(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, _SIZES, in_order=("d_model", "heads"))
    if subject.stated("kv_heads") == 1:  # three heads cannot be split into several groups
        subject = Subject(thing, {role: MODEL[role] for role in _SIZES}, ("d_model", "heads"))
    checker, suite = _MultiHeadChecker(subject), AttentionChecks(subject, _CLAIM, _AXES)
    if subject.is_numpy or not all(
        x.requires_grad or subject.module for x in subject.weights.values()
    ):
        readings = checker.readings_by_name()
        layouts = [Layout(partial(checker.theirs, axes), readings, axes) for axes in _LAYOUTS]
    else:
        ran = try_each(_LAYOUTS, lambda axes: suite.unmasked(1, partial(checker.watch, axes)), 1)
        ((axes, tapes),) = ran
        if failures := checker.carry(tapes[0][1]):
            return failures, subject.remarks
        layouts = [Layout(partial(checker.theirs, axes), checker.readings, axes)]
    suite.run(layouts, _POOL, checker.crosses)
    if not {"use_cache", "cache", "offset"}.isdisjoint(checker.roles.values()):
        suite.checks.append(Check("cache", "not run", "A cache is verified in a whole model."))
    return suite.checks, subject.remarks + suite.remarks


class _MultiHeadChecker:
    def __init__(self, subject: Subject) -> None:
        self.subject, target = subject, subject.target
        known = (*_INPUTS, *_WEIGHTS, "causal", "mask", "lengths", "dropout", *_SIZES, *EXTRAS)
        self.roles, self.required = roles_of(target, known), required_names(target)
        owns = any(one.ndim > 1 for one in subject.weights.values())
        if "x" not in self.roles.values():
            self.roles = roles_of(target, known, ("q", "k", "v") if owns else ("x",))
        self.crosses = not {"k", "memory"}.isdisjoint(self.roles.values())
        stated = subject.stated("d_model")
        shapes = [one.shape for one in subject.weights.values() if one.ndim > 1]
        sizes = [size for shape in shapes for size in reversed(shape)]
        self.width = stated if stated in sizes else next(iter(sizes), HEADS * D_K)
        self.heads = HEADS if "heads" in self.roles.values() else subject.stated("heads")
        self.x, self.memory = (torch.randn(BATCH, n, self.width) for n in (TOKENS, MEMORY_TOKENS))
        self.handed = {  # a function that takes its weights as arguments
            name: weights_for(name, subject.code, self.width)
            for name in self.required
            if not owns and self.roles.get(name, "w_q") in _WEIGHTS and not role_of(name, COMMON)
        }
        handed = {keystr(path): x for path, x in tree_leaves_with_path(self.handed)}
        self.weights = subject.weights | {
            k.strip("[']").replace("']['", "."): x for k, x in handed.items()
        }
        self.readings: list[Interpretation] = []
        if not any(one.ndim > 1 for one in self.weights.values()):
            advice = "For attention without weights, the kind is 'attention'."
            raise CallError(
                f"{name_of(target)} as multi-head attention", "It has no weights.", advice
            )

    def theirs(
        self, axes: tuple[str, ...], keys: int, masks: Mapping[str, Any], rows: int = BATCH
    ) -> tuple[Tensor, str]:
        def arranged(one: Tensor) -> Tensor:
            return one[0] if len(axes) == 2 else one[:rows].transpose(0, axes.index("batch"))

        target = self.subject.target
        arguments = {
            name: arranged(self.x if role in ("q", "x") or keys == TOKENS else self.memory)
            for name, role in self.roles.items()
            if role in ("q", "x") or (role in _INPUTS and (keys != TOKENS or name in self.required))
        }
        arguments |= self.handed | settings_for(target, self.roles, _SIZES | {"dropout": 0.0})
        d_k = self.subject.stated("d_k") or self.width // (self.heads or 1)
        arguments |= dict(masks) | other_arguments(target, arguments | dict(masks), TOKENS, d_k)
        result, called = self.subject.result(arguments, (*arranged(self.x).shape[:-1], None))
        return result[None] if len(axes) == 2 else result.transpose(0, axes.index("batch")), called

    def watch(self, axes: tuple[str, ...], blanks: dict[str, Any]) -> Tape:
        tape = Tape(lambda: self.theirs(axes, TOKENS, blanks, 1)[0], self.weights, [self.x])
        if not any(one.kind == "mix" for one in tape.nodes):
            raise CallError(name_of(self.subject.target), "No attention was seen in it as it ran.")
        return tape

    def carry(self, tape: Tape) -> list[Check]:
        """Makes ours like theirs, and returns the mistakes that show in doing so."""
        found, x, output = start_comparison(tape), self.x[0], tape.output.read()[0]
        try:
            links = links_before(tape.output)[1]
            if [len(one.sublayers) for one in links] != [1] or not links[0].sublayers[0].mixes:
                raise UnknownLayoutError("It has more than one sublayer. Verify it as 'layer'.")
            theirs = TheirAttention(links[0].sublayers[0], [TOKENS], self.width, self.heads)
        except UnknownLayoutError as error:
            raise CallError(
                f"a fair comparison of {name_of(self.subject.target)}", str(error), ""
            ) from None
        # Its input may be normalised first, and its result added to x, and that normalised.
        read = theirs.sublayer.read.rows(self.width)[:TOKENS]
        is_pre, is_post = (
            not close(read, x).all(),
            close(output.square().mean(1), torch.ones(1), 0.1).all(),
        )
        settings = {"norm_placement": "pre" if is_pre else "post"}
        if is_pre or is_post:
            means = (read if is_pre else output).mean(dim=1)
            settings["norm"] = "layer" if means.abs().max() < 1e-3 else "rms"
        if (ours := theirs.carried(found, **settings)) is None:
            return found.failures
        role = "output" if is_post else "sum" if links[0].fork else "update"
        role = "concat" if theirs.heads == 1 and not theirs.sublayer.writers else role
        names = [one.name for one in (theirs.q, theirs.k, theirs.v)] + theirs.output_names[:1]
        remarks = [_weights_remark(theirs.heads, names), *found.notes]
        remarks += [f"It has {', '.join(found.features)}."] if found.features else []
        remarks += ["It normalises its input first."] if is_pre else []
        remarks += [_ENDINGS[role]] if role in _ENDINGS else []
        self.crosses &= not ours.variants and "rotary positions" not in found.features
        whole = output.shape == x.shape and role != "concat"
        self.readings = [
            replace(self._reading(ours, role, remarks, whole), tolerance=found.tolerance)
        ]
        return []

    def _reading(
        self, ours: OurAttention, role: str, remarks: list[str], whole: bool
    ) -> Interpretation:
        def on(keys: int, mask: Tensor) -> Any:
            memory = None if keys == TOKENS else self.memory[: len(mask)]
            return ours.on(self.x[: len(mask)], memory, mask, whole)

        return Interpretation(on, SUBLAYER.steps[role].name, tuple(remarks))

    def readings_by_name(self) -> list[Interpretation]:
        """NumPy cannot be watched, so its weights go by their names, or else by their order."""
        stored = {k: x.data.float() for k, x in self.weights.items() if x.ndim == 2}
        names = sorted(stored, key=lambda name: "qkv?o".index(weight_role(name)))
        for transposes in (True, False):
            weights = [stored[name].T if transposes else stored[name] for name in names]
            heads, shown = self.heads or 1, names
            if weights and len(weights[0]) == 3 * self.width:
                parts = dict(
                    zip(order_in(self.subject.code) or "qkv", weights[0].chunk(3), strict=False)
                )
                weights, shown = (
                    [*(parts[x] for x in sorted(parts, key="qkv".index)), *weights[1:]],
                    names[:1] * 2 + names,
                )
            if len(weights) in (3, 4) and weights[0].size(1) == self.width:
                config = Config(
                    vocab_size=1, d_model=self.width, heads=heads, d_head=len(weights[0]) // heads
                )
                role = "concat" if heads == 1 and len(weights) == 3 else "update"
                ours = OurAttention.of(config, *weights)
                self.readings.append(
                    self._reading(ours, role, [_weights_remark(heads, shown)], False)
                )
        if not self.readings:
            outcome = f"W_Q, W_K and W_V were not found among {', '.join(names)}."
            raise CallError(f"{name_of(self.subject.target)} as multi-head attention", outcome)
        return self.readings


def _weights_remark(heads: int, names: list[str]) -> str:
    found = ", ".join(f"W_{letter} in {name}" for letter, name in zip("QKVO", names, strict=False))
    return f"It has {heads} head{'s' if heads > 1 else ''}, with {found}."
