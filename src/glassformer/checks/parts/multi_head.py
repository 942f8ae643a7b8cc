"""Attention by itself: from Q, K and V to the heads, or with its projections."""

import re
from collections.abc import Mapping
from inspect import ismethod
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_leaves_with_path

from glassformer.checks import catalogue
from glassformer.checks.arguments import MODEL, fill, guess
from glassformer.checks.behaviour.cache import check_cache, has_cache
from glassformer.checks.behaviour.harness import Harness
from glassformer.checks.calling import CallError, attempted, name_of, required_names, roles_of
from glassformer.checks.diagnosis import Comparison, close
from glassformer.checks.inside.attention import OurAttention, TheirAttention, order_in
from glassformer.checks.inside.sublayers import links_before
from glassformer.checks.inside.tape import Tape, UnknownLayoutError
from glassformer.checks.mistaken_pass import STACK, SUBLAYER, Reference
from glassformer.checks.names import NOT_BY_PLACE, role_of, weight_role
from glassformer.checks.parts.attention import BATCH, MEMORY_TOKENS, TOKENS, AttentionChecks, Axes
from glassformer.checks.report import Check
from glassformer.checks.rotary import with_tables
from glassformer.checks.subject import Subject
from glassformer.checks.weights import redrawn
from glassformer.core.attention import Attention
from glassformer.core.tap import Tap

HEADS, D_K = 3, 8
_SIZES = {"d_model": HEADS * D_K, "heads": HEADS, "kv_heads": 1, "d_k": D_K, "max_length": 16}
_INPUTS, _WEIGHTS = ("q", "k", "v", "x", "memory"), ("w_q", "w_k", "w_v", "w_o")
_AXES = ("batch", "head", "token", "d_k")
# Ours, the role of the step at which theirs ends, and the names of their weights
_Carried = tuple[OurAttention | None, str, list[str]]
_ENDINGS = {
    "concat": "It is a single head, which needs no W_O.",
    "sum": "It adds the residual itself.",
    "output": "It includes Add & Norm: LayerNorm(x + Attention(x)).",
}


def check_attention(thing: Any) -> tuple[list[Check], list[str]]:
    sizes = {"d_k": D_K, "d_model": D_K, "temperature": D_K**0.5, "heads": 1, "max_length": 16}
    subject = Subject(thing, sizes, in_order=("d_k",))
    roles = {*roles_of(target := subject.target, (*_INPUTS, *_WEIGHTS)).values()}
    # A method that is handed Q, K and V leaves its owner's projections alone.
    is_helper = ismethod(target) and name_of(target) != "forward" and "x" not in roles
    if roles & {*_WEIGHTS} or (any(x.ndim > 1 for x in subject.weights.values()) and not is_helper):
        checks, remarks = check_multi_head(thing)
        return checks, ["It has projections, so it was verified as multi-head.", *remarks]
    width = (subject.stated("d_model") or 0) // (subject.stated("heads") or 1)
    # Code that divides by 8 is right at the paper's width alone.
    d_k = subject.stated("d_k") or width or guess("d_k", [D_K, 64])
    inputs = 1.5 * torch.randn(3, BATCH, HEADS, MEMORY_TOKENS, d_k)
    gives_weights = "v" not in roles_of(target, "qkv", "qkv").values()

    def cut(axes: Axes, keys: int) -> list[Tensor]:
        x = inputs[:, : BATCH if "batch" in axes else 1, : HEADS if "head" in axes else 1]
        return [x[0, :, :, :TOKENS], *x[1:, :, :, :keys]]

    def theirs(axes: Axes, keys: int, masks: Mapping[str, Any]) -> Tensor:
        order = [_AXES.index(one) for one in dict.fromkeys((*axes, *_AXES))]  # those it lacks last
        q, k, v = (x.permute(order).flatten(len(axes) - 1) for x in cut(axes, keys))
        values = {"q": q, "k": k, "v": v, "d_k": d_k, "d_model": d_k, "dropout": 0.0}
        values |= {"batch": len(q)} if "k" in roles else {}  # else `b` may be the keys
        given = with_tables(target, fill(target, values, "qkv") | dict(masks), TOKENS, d_k)
        result = subject.result(given, (*q.shape[:-1], keys if gives_weights else d_k))
        result = result[(..., *[None] * (4 - len(axes)))].movedim((0, 1, 2, 3), order)
        return result @ cut(axes, keys)[2] if gives_weights else result

    def ours(keys: int, mask: Tensor) -> Reference:
        def run(tap: Tap) -> None:
            added, tap = tap.scope(STACK)("mask", mask), tap.scope(SUBLAYER.name)
            q, k, v = map(tap, "qkv", cut(suite.axes, keys))
            tap("heads", Attention()(q, k, v, added, None, tap))

        return Reference(run, d_model=d_k * (HEADS if "head" in suite.axes else 1))

    layouts = ["batch head token", "batch token", "batch token head", "token batch", "token"]
    suite = AttentionChecks(subject, theirs, [(*one.split(), "d_k") for one in layouts])
    checks = suite.run(ours, "heads", catalogue.ATTENTION, crosses=True)
    suite.remarks += [] if d_k == D_K else [f"It is verified for d_k = {d_k} only."]
    suite.remarks += ["It takes no values, so it gives the weights."] if gives_weights else []
    return checks, subject.remarks + suite.remarks


def check_multi_head(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, _SIZES, in_order=("d_model", "heads"))
    # Three heads cannot be split into several groups, nor an odd width into pairs.
    if subject.stated("kv_heads") == 1 or (subject.stated("d_k") or 0) % 2:
        subject = Subject(thing, {role: MODEL[role] for role in _SIZES}, ("d_model", "heads"))
    return _MultiHead(subject).check()


class _MultiHead:
    def __init__(self, subject: Subject) -> None:
        self.subject, target = subject, subject.target
        sizes = [n for x in subject.weights.values() if x.ndim > 1 for n in reversed(x.shape)]
        self.width = next((n for n in sizes if n == subject.stated("d_model")), [*sizes, 24][0])
        self.x, self.memory = (torch.randn(BATCH, n, self.width) for n in (TOKENS, MEMORY_TOKENS))
        self.roles = roles_of(target, (*_INPUTS, *_SIZES))
        self.order = () if "x" in self.roles.values() else ("q", "k", "v") if sizes else ("x",)
        self.roles = roles_of(target, (*_INPUTS, *_SIZES), self.order)
        self.heads = HEADS if "heads" in self.roles.values() else subject.stated("heads")
        unknown = [x for x in required_names(target) if not role_of(x, NOT_BY_PLACE)]
        self.handed = {x: self._weights_for(x) for x in unknown if not (sizes or x in self.roles)}
        paths = tree_leaves_with_path(self.handed)
        named = {".".join(re.findall(r"\w+", keystr(path))): x for path, x in paths}
        self.weights = subject.weights | named
        if not sizes and not self.handed:
            raise CallError(name_of(target), "It has no weights.", "Verify it as 'attention'.")

    def _weights_for(self, name: str) -> Any:
        """For a function that is handed them: one projection or three, bare or with a bias."""
        keys, d = re.findall(rf"\b{name}\[[\"'](\w+)", self.subject.code), self.width
        forms = [keys] if keys else [[name], ["w", "b"], ["weight", "bias"]]
        form, size = guess(name, list(product(forms, [(d, d), (d, 3 * d), (3 * d, d)])))
        shapes = {key: max(size) if role_of(key, ["beta"]) else size for key in form}
        drawn = {key: redrawn(key, torch.empty(shape)) for key, shape in shapes.items()}
        return drawn.get(name, drawn)

    def theirs(self, axes: Axes, keys: int, masks: Mapping[str, Any], rows: int = BATCH) -> Tensor:
        x, memory = (
            one[0] if len(axes) == 2 else one[:rows].transpose(0, axes.index("batch"))
            for one in (self.x, self.x if keys == TOKENS else self.memory)
        )
        target, values = self.subject.target, {"q": x, "x": x, "k": memory, "v": memory}
        if keys != TOKENS or "memory" in map(self.roles.get, required_names(target)):
            values["memory"] = memory
        given = (
            fill(target, {**values, **_SIZES, "dropout": 0.0}, self.order)
            | self.handed
            | dict(masks)
        )
        d_k = self.subject.stated("d_k") or self.width // (self.heads or 1)
        result = self.subject.result(with_tables(target, given, TOKENS, d_k), (*x.shape[:-1], -1))
        return result[None] if len(axes) == 2 else result.transpose(0, axes.index("batch"))

    def check(self) -> tuple[list[Check], list[str]]:
        layouts = ("batch", "token", "width"), ("token", "batch", "width"), ("token", "width")
        suite, found = AttentionChecks(self.subject, self.theirs, layouts), Comparison()
        ours, role, names = self._named() if self.subject.is_numpy else self._watched(suite, found)
        if ours is None:
            return found.failures, self.subject.remarks
        heads, d_k = ours.config.heads, ours.config.d_k
        role = "concat" if len(names) == 3 and (heads == 1 or heads * d_k != self.width) else role
        held = ", ".join(f"W_{a} in {name}" for a, name in zip("QKVO", names, strict=False))
        suite.remarks.append(f"It has {heads} head{'s' if heads > 1 else ''}, with {held}.")
        suite.remarks += [*(f"It has {one}." for one in found.features), *found.notes]
        suite.remarks += [_ENDINGS[role]] if role in _ENDINGS else []

        def on(keys: int, mask: Tensor) -> Reference:
            memory = None if keys == TOKENS else self.memory[: len(mask)]
            return ours.on(self.x[: len(mask)], memory, mask)

        crosses = {"k", "memory"} & {*self.roles.values()} and not (ours.variants or found.notes)
        pool = (*catalogue.ATTENTION, *catalogue.HEADS, *catalogue.RESIDUAL)
        checks = suite.run(on, role, pool, bool(crosses))
        keeps = has_cache(self.subject)
        if keeps and not suite.causal:
            suite.remarks.append("Its cache is verified only in a whole model.")
        if keeps and suite.causal and suite.first.passed:
            self.subject.weights["table"] = table = torch.randn(29, self.width)
            harness = Harness(self.subject, len(table)).but(table=table)
            checks.append(attempted("cache", check_cache, harness))
        return checks, self.subject.remarks + suite.remarks

    def _watched(self, suite: AttentionChecks, found: Comparison) -> _Carried:
        masks = {k: v[:1] if getattr(v, "ndim", 0) > 2 else v for k, v in suite.open.items()}
        tape = Tape(lambda: self.theirs(suite.axes, TOKENS, masks, 1), self.weights, [self.x])
        suite.tolerance = found.tolerance = tape.tolerance
        try:
            links = links_before(tape.output)[1]
            if len(links) != 1 or not (link := links[0]).sublayers[0].mixes:
                raise UnknownLayoutError("It is not one attention. Is it a 'layer'?")
            theirs = TheirAttention(link.sublayers[0], [TOKENS], self.width, self.heads)
        except UnknownLayoutError as error:
            raise CallError(f"a fair comparison of {self.subject.called}", str(error), "") from None
        # Its input may be normalised first, and its result added to x, and that normalised.
        read, output = theirs.sublayer.read.rows(self.width)[:TOKENS], tape.output.read()[0]
        is_pre, is_post = not close(read, self.x[0]).all(), (output.std(1) - 1).abs().max() < 0.1
        settings = {"norm_placement": "pre"} if is_pre else {}
        if (is_pre or is_post) and (read if is_pre else output).mean(1).abs().max() > 1e-3:
            settings["norm"] = "rms"
        suite.remarks += ["It normalises its input first."] if is_pre else []
        role = "output" if is_post else "sum" if link.fork else "update"
        return theirs.carried(found, **settings), role, theirs.names

    def _named(self) -> _Carried:
        """NumPy cannot be watched, so its weights go by their names, or else by their order."""
        names = [name for name, one in self.weights.items() if one.ndim == 2]
        names.sort(key=lambda name: "qkv?o".index(weight_role(name)))
        weights = [self.weights[name].float() for name in names]
        weights = guess("x W or x Wᵀ", [[one.T for one in weights], weights])
        if weights and len(weights[0]) == 3 * self.width:
            parts = dict(
                zip(order_in(self.subject.code) or "qkv", weights[0].chunk(3), strict=False)
            )
            weights, names = [*map(parts.__getitem__, "qkv"), *weights[1:]], names[:1] * 2 + names
        if len(weights) not in (3, 4) or weights[0].size(1) != self.width:
            raise CallError(self.subject.called, f"W_Q, W_K and W_V were not found in {names}.")
        sizes = {"heads": self.heads or 1, "d_head": len(weights[0]) // (self.heads or 1)}
        return OurAttention.of(weights, d_model=self.width, **sizes), "update", names
