"""The sublayers on a tape, and the residual stream that joins them."""

from collections.abc import Iterable
from dataclasses import dataclass

from glassformer.checks.inside.tape import Kind, Node, View, ancestors


class UnknownLayoutError(Exception):
    """They have products for which our model has no place, so there is nothing to compare."""


def feeders(*views: View) -> list[Node]:
    return sorted({x for one in views for x in one.node.sources}, key=lambda one: one.index)


def value_side(mix: Node) -> int:
    return int(any(one.kind == "scores" for one in mix.sides[0].node.sources))


class FoundSublayer:
    """The products from which `ends` follow, back to the readers."""

    def __init__(self, ends: Iterable[Node]) -> None:
        before = ancestors(list(ends), lambda one: one.kind != "reader" and bool(one.sources))
        self.products = [one for one in before if one.kind != "other"]
        self.readers, self.mixes, self.writers = map(self.of_kind, ("reader", "mix", "writer"))
        # An expert reads only some of the rows.
        reads = sorted((one.sides[0] for one in self.readers), key=lambda x: -x.like.numel())
        self.read, self.memory = reads[0], None
        if other := next((x for x in reads if x.node.sources != reads[0].node.sources), None):
            values = feeders(*(mix.sides[value_side(mix)] for mix in self.mixes))
            is_memory = any(
                x.sides[0].node.sources == other.node.sources for x in values if x.sides
            )
            self.read, self.memory = (reads[0], other) if is_memory else (other, reads[0])

    def of_kind(self, kind: Kind) -> list[Node]:
        return [one for one in self.products if one.kind == kind]


@dataclass(frozen=True)
class Link:
    """From `fork` the stream goes both round and through the sublayers, and meets in `total`."""

    fork: Node | None
    sublayers: list[FoundSublayer]  # several, if they work side by side
    total: Node
    end: View  # where the next link starts


def since_products(node: Node) -> list[Node]:
    way = ancestors([node], lambda one: one.kind == "other" and bool(one.sources))
    return [one for one in way if one.sources]


def links_before(end: View) -> tuple[View, list[Link]]:
    """The stream as it enters a stack, and the links from there to `end`."""
    links: list[Link] = []
    while written := [one for one in feeders(end) if one.kind != "input"]:
        earlier = FoundSublayer(written[-1:]).read.node.sources
        groups: dict[bool, list[Node]] = {}  # attention's heads, and any experts with their router
        for one in (one for one in written if one not in earlier):
            groups.setdefault(bool(FoundSublayer([one]).mixes), []).append(one)
        sublayers = [FoundSublayer(ends) for ends in groups.values()]
        if not all(one.mixes or one.writers for one in sublayers):
            raise UnknownLayoutError(f"The linear map at {written[-1].line} is in no sublayer.")
        read = sublayers[0].read
        total = next(x for x in since_products(end.node) if x.sources == end.node.sources)
        shared = set(since_products(total)).intersection(since_products(read.node))
        fork = max(shared, key=lambda one: one.index, default=None)
        links.insert(0, Link(fork, sublayers, total, end))
        end = fork.view if fork and fork.sources == read.node.sources else read
    return end, links
