"""The sections of `patch --by path`."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from glassformer.render.answers.blocks import GraphBlock, Legend, Section, TableBlock, table
from glassformer.render.answers.graph import Link, graph
from glassformer.render.answers.wording import Data, attention_name
from glassformer.steps.table import StepTable

_DRAWN, _LISTED, _WRITERS, _FEEDERS = 60, 12, 3, 8
_PORTS = {"q": "Q", "k": "K", "v": "V"}
_LOGITS = "logits"


class _Part(NamedTuple):
    level: int  # in the order of the pass
    head: int
    name: str


class _Edge(NamedTuple):
    sender: _Part
    receiver: _Part
    port: str
    data: Data

    @property
    def restored(self) -> float:
        return float(self.data["restored"])

    @property
    def target(self) -> str:
        return f"{self.receiver.name} {self.port}".strip()


def sections(answer: Data, steps: StepTable) -> list[Section]:
    edges = [
        _Edge(
            _part(one["sender"], steps),
            _part(one["receiver"], steps),
            _PORTS.get(steps[one["receiver"]["step"]].role, ""),
            one,
        )
        for one in answer["edges"]
    ]
    direct = [one for one in edges if one.receiver.name == _LOGITS]
    writers = [one.sender for one in direct if one.sender.head >= 0 and one.restored > 0][:_WRITERS]
    names = "9.6 is head 6 of layer 9, and FF 3 is the feed-forward network of layer 3."
    if steps.find(sublayer="cross_attention"):
        names = "cross.3.1 is head 1 of layer 3's cross-attention; FF is a feed-forward network."
    strongest = Section(
        "The strongest edges",
        f"Gradients estimated what each of {answer['considered']:,} edges would restore, and the "
        f"{len(edges):,} with the largest estimates were patched. Where the two numbers differ "
        f"much, the model is far from linear, and the estimates may have missed an edge. {names} "
        "The graph leaves out the weaker edges, so a box there may seem to lead nowhere.",
        [_listed(edges)],
        [_drawn(edges[:_DRAWN])],
    )
    writing = Section(
        "What writes the answer",
        "The edges that lead straight to the logits, with no later head or network between.",
        [_listed(direct)],
    )
    if not 0 < len(direct) < len(edges):
        return [strongest]
    return [strongest, writing, *_feeders(edges, writers)]


def _part(node: Data, steps: StepTable) -> _Part:
    step, names = steps[node["step"]], list(steps.sublayers)
    if step.part == "head":
        return _Part(2 * len(names), -1, _LOGITS)
    level, has_two = 2 * names.index(step.owner), len({x.stack for x in steps.values()}) > 1
    if node["head"] is not None:
        kind = f"{attention_name(steps.sublayers[step.owner])}." if has_two else ""
        return _Part(level, node["head"], f"{kind}{step.layer}.{node['head']}")
    stack = f"{step.stack} " if has_two else ""
    if step.sublayer == "feed_forward":
        return _Part(level, -1, f"{stack}FF {step.layer}")
    return _Part(level - 1, -1, f"{stack}input")


def _listed(edges: Sequence[_Edge]) -> TableBlock:
    shown, has_spread = edges[:_LISTED], edges[:1] and edges[0].data["spread"] is not None
    rows = [
        [
            one.sender.name,
            one.target,
            f"{one.restored:+z.3f}",
            *([f"{one.data['spread']:.3f}"] if has_spread else []),
            f"{one.data['attribution']:+z.3f}",
        ]
        for one in shown
    ]
    headings = ["<from", "<to", "restored", *(["spread"] if has_spread else []), "estimate"]
    cut = f"The top {_LISTED} of {len(edges):,}" if len(edges) > _LISTED else ""
    return table(headings, rows, cut)


def _feeders(edges: Sequence[_Edge], writers: Sequence[_Part]) -> list[Section]:
    shares: dict[tuple[str, str], dict[_Part, float]] = {}
    for one in edges:
        if one.receiver in writers:
            shares.setdefault((one.sender.name, one.port), {})[one.receiver] = one.restored
    if not shares:
        return []
    ranked = sorted(shares.items(), key=lambda one: -abs(sum(one[1].values())))
    rows = [
        [*named, *(f"{own[x]:+z.3f}" if x in own else "·" for x in writers)]
        for named, own in ranked[:_FEEDERS]
    ]
    cut = f"The top {_FEEDERS} of {len(ranked):,}" if len(ranked) > _FEEDERS else ""
    note = (
        "A column for each of the heads that write most for the answer, and the share that the "
        "edge into its Q, K or V restores. An edge with a dot was not among those patched."
    )
    headings = ["<from", "<into", *(one.name for one in writers)]
    return [Section("What those heads read", note, [table(headings, rows, cut)])]


def _drawn(edges: Sequence[_Edge]) -> GraphBlock:
    parts = sorted({part for one in edges for part in (one.sender, one.receiver)})
    levels = [[x.name for x in level] for _, level in groupby(parts, lambda one: one.level)]
    ports = {one.receiver.name: list(_PORTS.values()) for one in edges if one.port}
    links = [
        Link(
            one.sender.name,
            one.receiver.name,
            one.port,
            one.restored,
            f"{one.sender.name} → {one.target}: {one.restored:+z.3f}",
        )
        for one in edges
    ]
    values = [one.restored for one in edges]
    legend = Legend.signed("share restored", values, "moves further away", "comes back")
    return graph(
        f"The {len(edges):,} strongest, from the input upwards", levels, ports, links, legend
    )
