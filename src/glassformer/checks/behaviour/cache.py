"""A key-value cache: a token at a time, the model must give what it gives for the whole text."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.arguments import MODEL, code_of
from glassformer.checks.behaviour.harness import TOKENS, Harness
from glassformer.checks.behaviour.probes import OTHER_SHAPE, Probes, differs
from glassformer.checks.calling import CallError, call, describe, global_of, try_each
from glassformer.checks.catalogue import CAUSES
from glassformer.checks.diagnosis import UNEXPLAINED, close
from glassformer.checks.inside.tape import Tape
from glassformer.checks.report import Check, side_by_side
from glassformer.checks.subject import Subject

_PROMPT = 4  # tokens that are given at once, before the rest come one by one
_HELD = re.compile("kv_?cache|cached?_?(k|v|keys?|values?)$|^(k|v|key|value)_?cache|past_k")


def has_cache(harness: Harness) -> bool:
    takes_one = not {"use_cache", "cache"}.isdisjoint(harness.roles.values())
    return takes_one or bool(harness.setup) or _holds_cache(harness)


def _holds_cache(harness: Harness) -> bool:
    modules = harness.model.modules()
    return any(_HELD.search(name) for one in modules for name in (*vars(one), *one._buffers))


@dataclass
class _Decoding:
    """One way to use their cache."""

    probes: Probes
    empty: Callable[[], Any]
    gives_places: bool
    cache: Any = None
    called: str = ""

    def feed(self, start: int, stop: int, forgets: bool = False) -> Any:
        harness, convention, batch = (
            self.probes.harness,
            self.probes.convention,
            self.probes.batch(),
        )
        if forgets or not start:
            harness.reset(1, sets_up=True)
            self.cache = self.empty()
        batch = replace(batch, ids=batch.ids[:, start:stop])
        forms = {
            k: v
            for k, v in convention.forms.items()
            if k == "source" or (k == "pairs" and not start)
        }
        arguments = harness.arguments(batch, replace(convention, with_labels=False, forms=forms))
        arguments |= harness.places(start, stop, self.gives_places)
        values = {"use_cache": True, "cache": self.cache}
        arguments |= {name: values[role] for name, role in harness.roles.items() if role in values}
        result, self.called = call(harness.model, arguments), describe(harness.model, arguments)
        # What comes back beside the logits and any loss is the cache.
        parts = (
            result.values()
            if isinstance(result, Mapping)
            else result
            if type(result) is tuple
            else ()
        )
        kept = [getattr(result, "past_key_values", None), *list(parts)[1:]]
        self.cache = next((x for x in kept if x is not None and getattr(x, "ndim", 1)), self.cache)
        return harness.logits_in(result, batch, convention)[0] if start else None

    def steps(self, stop: int = TOKENS) -> Tensor:
        self.feed(0, _PROMPT)
        return torch.cat([self.feed(one, one + 1) for one in range(_PROMPT, stop)])


def _empty_caches(harness: Harness) -> Iterator[Callable[[], Any]]:
    yield lambda: None
    if "cache" in harness.roles.values():
        layers, forward = range(MODEL["layers"]), harness.model.forward
        for name in dict.fromkeys(re.findall(r"\b[A-Z]\w*Cache\b", code_of(forward))):
            for heads in ("heads", "kv_heads") if (kind := global_of(forward, name)) else ():
                build = partial(Subject, kind, MODEL | {"batch": 1, "heads": MODEL[heads]})
                yield lambda build=build: build().target  # type: ignore[misc]
                yield lambda build=build: [build().target for _ in layers]  # type: ignore[misc]
        yield from (list, dict, lambda: [None for _ in layers], lambda: [{} for _ in layers])


@torch.no_grad()
def check_cache(probes: Probes) -> Check:
    harness, whole = probes.harness, probes.run(probes.batch())[0]
    ways = [_Decoding(probes, *one) for one in product(_empty_caches(harness), (True, False))]
    ran = try_each(ways, _Decoding.steps)
    for way, logits in ran:
        if not differs(logits, whole[_PROMPT:], OTHER_SHAPE).any():
            summary = "A token at a time, it gives the logits of the uncached pass"
            return Check("cache", "passed", f"{summary}, as {way.called}.")
    remembering = [(x, y) for x, y in ran if not y[-1:].equal(x.feed(TOKENS - 1, TOKENS, True))]
    roles = set(harness.roles.values())
    is_sure = ran[0][0].cache is not None or (
        "cache" not in roles and roles & {"use_cache", "offset"}
    )
    if not (remembering or is_sure):
        raise CallError(ran[0][0].called, "It remembered nothing, so its cache was not found.")
    way, logits = (remembering or ran)[0]
    logits = torch.cat([whole[:_PROMPT], logits])
    wrong = differs(logits, whole, OTHER_SHAPE)
    shown = side_by_side(logits, whole, wrong, ["position"], ("cached", "uncached"))
    causes = [[CAUSES[name]]] if (name := _cause(way)) else []
    summary = "A token at a time, it gives other logits than the uncached pass."
    return Check(
        "cache",
        "failed",
        summary,
        {"call": way.called, **shown},
        causes,
        "" if causes else UNEXPLAINED,
    )


def _cause(way: _Decoding) -> str:
    """By the first operand of the first attention that is not as in the uncached pass."""
    whole, harness = way.probes.tape, way.probes.harness
    way.steps(TOKENS - 1)
    last = Tape(partial(way.feed, TOKENS - 1, TOKENS), harness.weights, [whole.inputs[0][:, -1:]])
    pairs = [[x for x in one.nodes if x.sides and x.sides[1].node.sources] for one in (last, whole)]
    if len(whole.inputs) > 1 or not all(len(one) > 1 for one in pairs):
        return ""
    (q, k), (all_q, all_k) = ([x.rows(x.like.size(2)) for x in one[0].sides] for one in pairs)
    v, all_v = (one[1].sides[1].read().mT.flatten(0, 1).float() for one in pairs)

    def are_among(rows: Tensor, others: Tensor) -> bool:
        return rows.size(1) == others.size(1) and bool(
            close(rows[:, None], others).all(2).any(1).all()
        )

    if not are_among(q, all_q):
        return "cache-positions"
    if not (are_among(all_k, k) and are_among(all_v, v)):
        return "cache-contents"
    seen = (pairs[0][1].sides[0].read() > 0).sum(dim=2)
    return "cache-mask" if (seen != TOKENS).any() else ""
