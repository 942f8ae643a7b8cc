"""A key-value cache: a token at a time, the model must give what it gives for the whole text."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.arguments import MODEL
from glassformer.checks.behaviour.harness import TOKENS, Harness
from glassformer.checks.behaviour.probes import OTHER_SHAPE, differs
from glassformer.checks.calling import CallError, call, describe, global_of, try_each
from glassformer.checks.diagnosis import close, failed
from glassformer.checks.inside.tape import Tape
from glassformer.checks.report import Check, side_by_side
from glassformer.checks.subject import Subject

_PROMPT = 4  # tokens that are given at once, before the rest come one by one
_HELD = re.compile("kv_?cache|cached?_?(k|keys?)$|^(k|key)_?cache|past_k")


def has_cache(harness: Harness) -> bool:
    names = (name for one in harness.model.modules() for name in (*vars(one), *one._buffers))
    return bool(harness.takes_cache) or any(map(_HELD.search, names))


@dataclass
class _Decoding:
    """One way to use their cache."""

    harness: Harness
    empty: Callable[[], Any]
    with_places: bool
    cache: Any = None
    called: str = ""

    def feed(self, start: int, stop: int, forgets: bool = False) -> Any:
        if forgets or not start:
            self.harness.reset(1, sets_up=True)
            self.cache = self.empty()
        kept = ["source"] if start else ["source", "pairs"]
        forms = {group: form for group, form in self.harness.forms.items() if group in kept}
        harness, batch = self.harness.but(with_labels=False, forms=forms), self.harness.batch()
        given = harness.arguments(
            batch._replace(ids=batch.ids[:, start:stop]), start, self.with_places
        )
        values = {"use_cache": True, "cache": self.cache}
        given |= {name: values[role] for name, role in harness.roles.items() if role in values}
        result, self.called = call(harness.model, given), describe(harness.model, given)
        # What comes back beside the logits and any loss is the cache.
        parts = tuple(result.values()) if isinstance(result, Mapping) else result
        parts = [
            getattr(result, "past_key_values", None),
            *(parts[1:] if type(parts) is tuple else ()),
        ]
        self.cache = next((x for x in parts if x is not None and getattr(x, "ndim", 1)), self.cache)
        return harness.logits_in(result, given, 1, 1)[0] if start else None

    def steps(self, stop: int = TOKENS) -> Tensor:
        self.feed(0, _PROMPT)
        return torch.cat([self.feed(one, one + 1) for one in range(_PROMPT, stop)])


def _empty_caches(harness: Harness) -> Iterator[Callable[[], Any]]:
    def build(kind: type, heads: int) -> Any:
        return Subject(kind, MODEL | {"batch": 1, "heads": heads}).target

    names = sorted(set(re.findall(r"\b[A-Z]\w*Cache\b", harness.subject.code)))
    kinds = filter(None, (global_of(harness.model.forward, name) for name in names))
    makers = [lambda: None, *(partial(build, *one) for one in product(kinds, (4, 2))), list, dict]
    for make in makers if "cache" in harness.roles.values() else makers[:1]:
        yield make
        yield partial(lambda one: [one() for _ in range(MODEL["layers"])], make)


@torch.no_grad()
def check_cache(harness: Harness) -> Check:
    whole, roles = harness.run(harness.batch())[0], set(harness.roles.values())
    ways = [_Decoding(harness, *one) for one in product(_empty_caches(harness), (True, False))]
    for way, logits in (ran := try_each(ways, _Decoding.steps)):
        if not differs(logits, whole[_PROMPT:], OTHER_SHAPE).any():
            return Check("cache", "passed", f"{way.called} gives the logits of the uncached pass.")
    remembering = [(x, y) for x, y in ran if not y[-1:].equal(x.feed(TOKENS - 1, TOKENS, True))]
    way, logits = (remembering or ran)[0]
    if (
        not remembering
        and way.cache is None
        and ("cache" in roles or not roles & {"use_cache", "offset"})
    ):
        raise CallError(way.called, "It remembered nothing, so its cache was not found.")
    logits = torch.cat([whole[:_PROMPT], logits])
    wrong, labels = differs(logits, whole, OTHER_SHAPE), ("cached", "uncached")
    evidence = {"call": way.called, **side_by_side(logits, whole, wrong, ["position"], labels)}
    return failed("cache", "A token at a time, it gives other logits.", _cause(way), evidence)


def _cause(way: _Decoding) -> str:
    """By the first operand of the first attention that is not as in the uncached pass."""
    way.steps(TOKENS - 1)
    ids = way.harness.batch().ids[:, -1:]
    last = Tape(partial(way.feed, TOKENS - 1, TOKENS), way.harness.subject.weights, [ids])
    operands = []
    for tape in last, way.harness.tape:
        sides = [x for n in tape.nodes if n.sides and n.sides[1].node.sources for x in n.sides]
        if len(sides) < 4 or way.harness.two_stacks:
            return ""
        operands.append(
            [x.flatten(0, 1) for x in (*(x.read() for x in sides[:3]), sides[3].read().mT)]
        )
    (q, k, weights, v), (all_q, all_k, _, all_v) = operands

    def are_among(rows: Tensor, others: Tensor) -> bool:
        return rows.size(1) == others.size(1) and bool(
            close(rows[:, None], others).all(2).any(1).all()
        )

    if not are_among(q, all_q):
        return "cache-positions"
    if not (are_among(all_k, k) and are_among(all_v, v)):
        return "cache-contents"
    return "cache-mask" if ((weights > 0).sum(dim=1) != TOKENS).any() else ""
