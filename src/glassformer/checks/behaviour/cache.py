"""A key-value cache: a token at a time, the model must give what it gives for the whole text."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.arguments import MODEL
from glassformer.checks.behaviour.harness import TOKENS, Harness
from glassformer.checks.behaviour.probes import OTHER_SHAPE, differs
from glassformer.checks.calling import CallError, call, describe, global_of, roles_of, try_each
from glassformer.checks.diagnosis import close, failed
from glassformer.checks.inside.tape import Tape
from glassformer.checks.report import Check, side_by_side
from glassformer.checks.subject import Subject

_PROMPT = 4  # tokens that are given at once, before the rest come one by one
_HELD = re.compile("kv_?cache|cached?_?(k|keys?)$|^(k|key)_?cache|past_k")


def has_cache(subject: Subject) -> bool:
    """Whether it holds one, or reads an argument for one."""
    modules = subject.module.modules() if subject.module else ()
    held = (name for one in modules for name in (*vars(one), *one._buffers))
    arguments = roles_of(subject.target, ("use_cache", "cache"))
    is_read = any(len(re.findall(rf"\b{name}\b", subject.code)) > 1 for name in arguments)
    return is_read or any(map(_HELD.search, held))


@dataclass
class _Decoding:
    """One way to use their cache."""

    harness: Harness
    empty: Callable[[], Any]
    places: bool  # whether it is told the positions, where that is optional
    cache: Any = None
    is_sure: bool = False  # that this is the call that their cache is made for
    called: str = ""

    def feed(self, start: int, stop: int) -> Any:
        kept, harness = ["source"] if start else ["source", "pairs"], self.harness
        forms = {group: form for group, form in harness.forms.items() if group in kept}
        batch = harness.batch()._replace(ids=harness.batch().ids[:, start:stop])
        given = harness.but(with_labels=False, forms=forms).arguments(batch, start, self.places)
        values = {"use_cache": True, "cache": self.cache}
        given |= {name: values[role] for name, role in harness.roles.items() if role in values}
        result, self.called = call(harness.model, given), describe(harness.model, given)
        # What comes back beside the logits, a loss and other vectors is the cache.
        fields = result if isinstance(result, Mapping) else getattr(result, "__dict__", {})
        parts = result if isinstance(result, tuple) else fields.values()
        returned = [x for x in parts if (x.ndim > 3 if isinstance(x, Tensor) else x is not None)]
        returned = [x for x in returned if not isinstance(x, int | float)]
        self.cache, roles = [*returned, self.cache][0], set(harness.roles.values())
        self.is_sure = bool(returned or ("cache" not in roles and roles & {"use_cache", "offset"}))
        return harness.logits_in(result, given, 1, 1)[0] if start else None

    def steps(self, stop: int = TOKENS) -> Tensor:
        self.harness.reset(1, sets_up=True)
        self.cache = self.empty()
        self.feed(0, _PROMPT)
        return torch.cat([self.feed(one, one + 1) for one in range(_PROMPT, stop)])

    def remembers(self, logits: Tensor) -> bool:
        """Whether another prompt would have given other logits."""
        other = self.harness.batch()
        other.ids[:, 0] = other.ids[:, 1]
        changed = replace(self, harness=self.harness.but(batch=lambda: other))
        return not changed.steps().equal(logits)


def _empty_caches(harness: Harness) -> Iterator[Callable[[], Any]]:
    def build(kind: type, heads: int) -> Any:
        return Subject(kind, MODEL | {"batch": 1, "heads": heads}).target

    names = sorted(set(re.findall(r"\b[A-Z]\w*Cache\b", harness.subject.code)))
    kinds = filter(None, (global_of(harness.model.forward, name) for name in names))
    makers: list[Callable[[], Any]] = [partial(build, *one) for one in product(kinds, (4, 2))]
    makers = [lambda: None, *makers, list, dict]
    for make in makers if "cache" in harness.roles.values() else makers[:1]:
        yield make
        yield partial(lambda one: [one() for _ in range(MODEL["layers"])], make)


@torch.no_grad()
def check_cache(harness: Harness) -> Check:
    whole = harness.run(harness.batch())[0]
    told = (True, False) if {"offset", "positions"} & {*harness.roles.values()} else (True,)
    ways = [_Decoding(harness, *one) for one in product(_empty_caches(harness), told)]
    try:
        ran = try_each(ways, _Decoding.steps)
    except CallError as error:
        if not ways[0].is_sure or set(harness.masks) & set(harness.required):
            raise
        return failed(
            "cache", "It takes a prompt, but raises on the next token.", "", error.evidence
        )
    for way, logits in ran:
        if not differs(logits, whole[_PROMPT:], OTHER_SHAPE).any():
            return Check("cache", "passed", f"{way.called} gives the logits of the uncached pass.")
    for way, logits in ran:
        if way.is_sure or way.remembers(logits):
            logits, labels = torch.cat([whole[:_PROMPT], logits]), ("cached", "uncached")
            wrong = differs(logits, whole, OTHER_SHAPE)
            shown = {"call": way.called, **side_by_side(logits, whole, wrong, ["position"], labels)}
            return failed("cache", "A token at a time, it gives other logits.", _cause(way), shown)
    raise CallError(ran[0][0].called, "No cache that was tried both ran and remembered.")


def _cause(way: _Decoding) -> str:
    """By the first operand of the first attention that is not as in the uncached pass."""

    def operands(tape: Tape) -> list[Tensor]:
        sides = [x for n in tape.nodes if n.sides and n.sides[1].node.sources for x in n.sides]
        rows = [x.read() for x in sides[:3]] + [x.read().mT for x in sides[3:4]]
        return [one.flatten(0, 1) for one in rows]

    def are_among(rows: Tensor, others: Tensor) -> Any:
        return rows.size(1) == others.size(1) and close(rows[:, None], others).all(2).any(1).all()

    way.steps(TOKENS - 1)
    harness, step = way.harness, partial(way.feed, TOKENS - 1, TOKENS)
    last = operands(Tape(step, harness.subject.weights, [harness.batch().ids[:, -1:]]))
    if harness.two_stacks or len(last) < 4:
        return ""
    (q, k, weights, v), (all_q, all_k, _, all_v) = last, operands(harness.tape)
    if not are_among(q, all_q):
        return "cache-positions"
    if not (are_among(all_k, k) and are_among(all_v, v)):
        return "cache-contents"
    return "cache-mask" if ((weights > 0).sum(dim=1) != TOKENS).any() else ""
