"""Carrying their feed-forward networks and experts into ours, and comparing the two."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.checks import catalogue
from glassformer.checks.diagnosis import Comparison, Trial, close, diagnose, multiple
from glassformer.checks.inside.sublayers import FoundSublayer, feeders
from glassformer.checks.inside.tape import Node, UnknownLayoutError
from glassformer.checks.mistaken_pass import NETWORK, Reference
from glassformer.core.config import Config
from glassformer.core.experts import Experts
from glassformer.core.layers import FeedForward
from glassformer.core.tap import Tap

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(nn, name)() for name in ("ReLU", "SiLU", "GELU", "ELU", "SELU", "Mish")},
    **{name: getattr(nn, name)() for name in ("Sigmoid", "Tanh", "Softplus", "Hardswish")},
    **{f"leaky ReLU {a}": nn.LeakyReLU(a) for a in (0.01, 0.1, 0.2, 0.25)},
    "GELU by tanh": partial(functional.gelu, approximate="tanh"),
    "quick GELU": lambda x: x * torch.sigmoid(1.702 * x),
    "squared ReLU": lambda x: x.relu().square(),
}


def compare_feed_forward(sublayer: FoundSublayer, added: Tensor, found: Comparison) -> Tensor:
    """Returns its update. Experts have no one product that gives it, so `added` stands in."""
    if not sublayer.writers:
        raise UnknownLayoutError(f"The map at {sublayer.readers[0].line} is in no network of ours.")
    if len(sublayer.writers) == 1 and feeders(sublayer.writers[0].sides[0]) == sublayer.readers:
        _compare_network(sublayer.writers[0], found)
        return sublayer.writers[0].view.rows(added.size(1))
    _compare_experts(sublayer, added, found)
    return added


def _compare_network(writer: Node, found: Comparison) -> None:
    readers = feeders(writer.sides[0])
    x, theirs = readers[0].sides[0].read()[:1].float(), writer.sides[0].read()[:1].float()
    weights = [one.sides[1].read()[0].float() for one in readers]
    splits = [weights, weights[::-1]][: len(weights)]  # which of two has the activation?
    if len(weights) == 1 and len(fused := weights[0]) == 2 * theirs.size(2):
        splits = [[*fused.chunk(2)], [fused[0::2], fused[1::2]]]
        splits += [one[::-1] for one in splits]
    if len(weights) > 2 or len(splits[0][0]) != theirs.size(2) or x.size(1) != theirs.size(1):
        raise UnknownLayoutError(f"The products before {writer.line} are no network of ours.")
    gated = len(splits[0]) == 2
    config = Config(vocab_size=1, d_model=x.size(2), heads=1, d_ff=theirs.size(2), gated=gated)
    network, step = FeedForward(config), NETWORK.steps["gated" if gated else "activated"]

    def trial(split: list[Tensor], name: str) -> Trial:
        def run(tap: Tap) -> None:
            for linear, weight in zip(network.children(), split, strict=False):
                linear.weight, linear.bias = nn.Parameter(weight), None  # type: ignore[assignment]
            vars(network)["activation"] = _ACTIVATIONS[name]
            network(x, tap.scope(NETWORK.name))

        feature = f"a {'gated ' if gated else ''}feed-forward ({name})"
        reference = Reference(run, activation=_ACTIVATIONS[name])
        return Trial(theirs, reference, step.name, found.tolerance, (feature,))

    trials = [trial(split, name) for name in _ACTIVATIONS for split in splits]
    finding = diagnose(trials, catalogue.FEED_FORWARD, most=1)
    claim = f"f(x W_1){' ⊙ (x W_gate)' if gated else ''} for a usual activation f"
    found.add(finding.check("feed-forward", claim, ("batch", "row")), writer, step.role)
    found.features += finding.remarks


def _compare_experts(sublayer: FoundSublayer, added: Tensor, found: Comparison) -> None:
    def is_shared(linear: Node) -> bool:
        return "shared" in linear.weight_name

    inner = feeders(*(one.sides[0] for one in sublayer.writers))
    routers = [one for one in sublayer.readers if one not in inner and not is_shared(one)]
    x, last = sublayer.read.rows(added.size(1)), sublayer.writers[-1]
    if not routers and (len(sublayer.writers) > 2 or last.view.like.size(1) < len(added)):
        found.fail("experts", "No share weighs them.", "experts-not-weighted", last, "update")
    if len(routers) != 1:
        raise UnknownLayoutError(f"The networks at {last.line} have not one router.")
    router, x = routers[0], routers[0].sides[0].rows(x.size(1))
    outputs: dict[object, Tensor] = {}  # of each expert: a row for each token, 0 if it is not run
    for writer in sublayer.writers:
        _compare_network(writer, found)
        inputs, w_2 = feeders(writer.sides[0])[0].sides[0].read(), writer.sides[1]
        for n, (rows, results) in enumerate(zip(inputs, writer.view.read(), strict=True)):
            token, row = (x[:, None] == rows).all(dim=2).nonzero().T
            key = is_shared(writer), w_2.node.weights, w_2.like.storage_offset(), n
            outputs.setdefault(key, torch.zeros_like(added))[token] = results[row].float()
    # What they add is a sum of those rows, whose factors are the shares.
    stacked = torch.stack(list(outputs.values()), dim=2)
    shares = (stacked.double().pinverse() @ added.double()[..., None]).float()
    if not close(added, (stacked @ shares)[..., 0], 10 * found.tolerance).all():
        found.fail("experts", "The update is no sum of the experts' results.", "", last, "update")
        return
    shares = shares[:, [not key[0] for key in outputs], 0]  # type: ignore[index]
    is_chosen = shares.abs() > found.tolerance / 10
    ranked = shares.where(is_chosen, -torch.inf).topk(int(is_chosen.sum(dim=1).max()))
    weight = router.sides[1].read()[0].float()
    sizes: dict[str, Any] = {"experts": len(weight), "experts_per_token": ranked.values.size(1)}
    ours = Experts(Config(vocab_size=1, d_model=x.size(1), heads=1, d_ff=1, **sizes))
    ours.w_router.weight = nn.Parameter(weight)
    reference = Reference(lambda tap: ours(x[None], tap.scope(NETWORK.name)))
    theirs = ranked.values.nan_to_num(neginf=0)[None]
    if (total := multiple(theirs.sum(dim=2), torch.ones(1, len(x)))) > 1.01:
        theirs, found.notes = theirs / total, [*found.notes, f"Its shares add up to {total:.3g}."]
    trial = Trial(theirs, reference, NETWORK.steps["shares"].name, 10 * found.tolerance)
    finding = diagnose([trial], catalogue.ROUTER, most=2)
    check = finding.check("experts", "the router's highest shares", ("batch", "token"))
    chosen = reference.replay()[NETWORK.steps["chosen"].name].flatten().tolist()
    pairs = set(zip(chosen, ranked.indices.flatten().tolist(), strict=True))
    found.add(check, router, "shares")
    if finding.passed and len(pairs) > min(len(set(chosen)), len(ranked.indices.unique())):
        found.fail("experts", "A token's shares go to other experts.", "", router, "chosen")
    shared = " beside shared ones" if len(outputs) > shares.size(1) else ""
    found.features.append(f"experts ({theirs.size(2)} of {len(weight)} for each token{shared})")
    found.notes += finding.remarks
