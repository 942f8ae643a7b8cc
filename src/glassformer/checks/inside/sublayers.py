"""The sublayers on a tape, and the residual stream that joins them."""

from collections.abc import Iterable
from dataclasses import dataclass

from glassformer.checks.inside.tape import Kind, Node, UnknownLayoutError, View, ancestors


def feeders(*views: View) -> list[Node]:
    return sorted({x for one in views for x in one.node.sources}, key=lambda one: one.index)


class FoundSublayer:
    """The products from which `ends` follow, back to the readers."""

    def __init__(self, ends: Iterable[Node]) -> None:
        before = ancestors(list(ends), lambda one: one.kind != "reader" and bool(one.sources))
        self.products = [one for one in before if one.kind != "other"]
        self.readers, self.writers = self.of_kind("reader"), self.of_kind("writer")
        self.mixes = self.of_kind("mix")
        # An expert reads only some of the rows. In cross-attention, V comes from the memory.
        reads = sorted((one.sides[0] for one in self.readers), key=lambda x: -x.like.numel())
        values = [x.sides[0] for x in feeders(*(mix.sides[1] for mix in self.mixes)) if x.sides]
        own = [x for x in reads if values and x.node.sources != values[0].node.sources]
        is_cross = own and {x.kind for x in feeders(self.mixes[0].sides[1])} == {"reader"}
        self.read: View = own[0] if is_cross else reads[0]
        self.memory: View | None = values[0] if is_cross else None
        while self.read.node.name in ("index", "index_select") and self.read.node.kind == "other":
            self.read = self.read.node.operands[0]
        self.kind = f"{'cross' if is_cross else 'self'}_attention" if values else "feed_forward"

    def of_kind(self, kind: Kind) -> list[Node]:
        return [one for one in self.products if one.kind == kind]


@dataclass(frozen=True)
class Link:
    """From `fork` the stream goes both round and through the sublayers, and meets in `total`."""

    fork: Node | None
    sublayers: list[FoundSublayer]  # several, if they work side by side
    total: Node
    end: View  # where the next link starts
    is_joined: bool  # whether the fork is where the sublayers read, and no earlier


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
        read = sublayers[0].read
        total = next(x for x in since_products(end.node) if x.sources == end.node.sources)
        shared = set(since_products(total)).intersection(since_products(read.node))
        fork = max(shared, key=lambda one: one.index, default=None)
        is_joined = fork is not None and fork.sources == read.node.sources
        if not (is_joined or all(one.mixes or one.writers for one in sublayers)):
            raise UnknownLayoutError(f"The linear map at {written[-1].line} is in no sublayer.")
        links.insert(0, Link(fork, sublayers, total, end, is_joined))
        end = fork.view if fork and is_joined else read
    return end, links
