"""Following their residual stream from end to end, and comparing all that is on the way."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.checks.diagnosis import TOLERANCE, close, multiple
from glassformer.checks.inside.attention import TheirAttention
from glassformer.checks.inside.comparison import Comparison
from glassformer.checks.inside.ends import compare_embedding, compare_head
from glassformer.checks.inside.feed_forward import compare_feed_forward
from glassformer.checks.inside.norm import compare_norm
from glassformer.checks.inside.sublayers import (
    FoundSublayer,
    Link,
    UnknownLayoutError,
    feeders,
    links_before,
)
from glassformer.checks.inside.tape import Stretch, Tape, View
from glassformer.checks.report import Check, side_by_side

_POSITIONS = ("sinusoidal positions", "learned positions", "rotary positions", "a bias by distance")
_WIRING = "A sublayer differs from Add & Norm."


def start_comparison(tape: Tape) -> Comparison:
    is_rounded = any(one.numbers.dtype in (torch.bfloat16, torch.float16) for one in tape.nodes)
    return Comparison(0.03 if is_rounded else TOLERANCE)


def compare(tape: Tape, causal: bool | None, heads: int | None) -> tuple[list[Check], list[str]]:
    """A whole model, or layers from vectors to vectors. If `causal` is None, either will do."""
    found, kind = start_comparison(tape), ""
    try:
        kind = _Follower(tape, found, heads).follow(causal)
    except (UnknownLayoutError, RuntimeError, ValueError, IndexError) as error:
        if not found.failures:  # after a mistake, nothing need fit together
            reason = error if isinstance(error, UnknownLayoutError) else "Its shapes are not ours."
            found.add(Check("architecture", "not run", f"It cannot be compared further. {reason}"))
    checks, notes = list(found.checks.values()), list(dict.fromkeys(found.notes))
    if found.failures:
        step = found.failures[0].evidence.get("step", "the first")
        notes.insert(0, f"The first step at which it is no known Transformer is {step}.")
    elif all(one.status == "passed" for one in checks):
        *some, last = dict.fromkeys(found.features or ["nothing unusual"])
        features = f"{', '.join(some)} and {last}" if some else last
        checks.append(Check("architecture", "passed", f"This is exactly a {kind} with {features}."))
    return checks, notes


class _Follower:
    def __init__(self, tape: Tape, found: Comparison, heads: int | None) -> None:
        inputs = [one for one in tape.nodes if one.kind == "input"]
        if not inputs or not tape.output.node.sources:
            raise UnknownLayoutError("No table of embeddings was seen to be looked up.")
        self.output, self.found, self.heads = tape.output, found, heads
        self.is_model, self.width = (
            not tape.inputs[0].is_floating_point(),
            inputs[0].view.like.size(-1),
        )
        self.lengths = [one.size(1) for one in tape.inputs]
        self.memories: list[View] = []

    def follow(self, causal: bool | None) -> str:
        """Returns what it is, as "pre-norm decoder"."""
        end = compare_head(self.output, self.width, self.found) if self.is_model else self.output
        start, links = links_before(end)
        if not links:
            raise UnknownLayoutError("No sublayer was seen in it as it ran.")
        self.memories = [x.memory for link in links for x in link.sublayers if x.memory]
        name = "encoder" if causal is False else "decoder" if causal else "stack"
        if self.memories:
            self._stack("encoder", *links_before(self.memories[0]), False)
        placement = self._stack(name, start, links, causal)
        kind = "encoder–decoder" if self.memories else name if self.is_model else "layer"
        return f"{placement} {kind}".strip()

    def _stack(self, name: str, start: View, links: Sequence[Link], causal: bool | None) -> str:
        found, earlier, layer = self.found, len(self.found.features), -1
        found.place = name
        entered = (
            compare_embedding(start, self.width, found) if self.is_model else feeders(start)[0].view
        )
        starts_normed = self._is_norm(entered, start, "norm")
        before: list[bool] = []
        after: list[bool] = []
        places = []
        for link in links:
            if not link.sublayers[0].read.read().isfinite().all():
                raise UnknownLayoutError("NaN has reached this sublayer.")
            added = link.total.view.rows(self.width) - (
                link.fork.view.rows(self.width) if link.fork else 0
            )
            updates, normed = [], []
            for one in link.sublayers:
                kind = (
                    "cross_attention"
                    if one.memory
                    else "self_attention"
                    if one.mixes
                    else "feed_forward"
                )
                layer = max(layer + (kind == "self_attention"), 0)
                found.place = f"{name}.{layer}.{kind}"
                normed.append(
                    self._is_joined(link) and self._is_norm(link.fork.view, one.read, "norm")
                )  # type: ignore[union-attr]
                updates.append(self._update(one, added, causal))
            before.append(all(normed))
            if (
                self.is_model or len(links) > 1 or link.fork
            ):  # a lone part may leave it to its caller
                self._check_sum(link, added, torch.stack(updates).sum(dim=0), before[-1])
            after.append(self._is_norm(link.total.view, link.end, "norm", link is links[-1]))
            places.append(found.place)
        if self.is_model and not any(one in _POSITIONS for one in found.features[earlier:]):
            found.place = name
            found.fail("order", "Word order is ignored.", "positions-not-added", None, "position")
        elif self.is_model:
            found.ok("order")
        if any(one.name == "residuals" for one in found.failures) or not links[0].fork:
            return ""
        return self._placement(links, places, starts_normed, before, after)

    def _update(self, one: FoundSublayer, added: Tensor, causal: bool | None) -> Tensor:
        if not one.mixes:
            return compare_feed_forward(one, added, self.found)
        theirs = TheirAttention(one, self.lengths, self.width, self.heads)
        theirs.compare(self.found, causal and not one.memory)
        if one.memory and not one.memory.rows(self.width).equal(self.memories[0].rows(self.width)):
            self.found.fail(
                "heads", "It does not read the encoder's output.", "", theirs.scores, "k"
            )
        return theirs.update

    @staticmethod
    def _is_joined(link: Link) -> bool:
        return link.fork is not None and link.fork.sources == link.sublayers[0].read.node.sources

    def _is_norm(self, start: View, end: View, role: str, is_last: bool = False) -> bool:
        """Whether anything is done between the two. If so, it must be a norm."""
        shape = 1, *start.rows(self.width).shape
        x, vectors = torch.randn(shape), Stretch([start], end).weights
        stretch = Stretch([start, *vectors], end)

        def theirs(*values: Tensor) -> Tensor:
            return stretch(*values).reshape(1, -1, self.width)[:, : shape[1]] / factor

        factor = 1.0
        if multiple(theirs(x), x):
            return False
        if is_last and abs((size := float(theirs(x).square().mean().sqrt())) - 1) > 0.1:
            factor = size  # some scale what the head reads
        # The gains of two norms in a row cannot be told apart.
        is_one = len({one.node.name.rpartition(".")[0] for one in vectors}) == 1
        values = [one.read() for one in vectors if is_one]
        checks, remarks = compare_norm(theirs, shape, values, self.found.tolerance)
        for check in checks:
            self.found.add(replace(check, name="norms"), stretch.nodes[-1], role)
        self.found.features += remarks[:1]
        return True

    def _check_sum(self, link: Link, added: Tensor, update: Tensor, is_pre_norm: bool) -> None:
        def is_norm_of(y: Tensor, x: Tensor) -> bool:
            norms = functional.layer_norm, functional.rms_norm
            return any(multiple(y, norm(x, [self.width], eps=1e-5)) for norm in norms)

        found, cause = self.found, ""
        if not self._is_joined(link) or link.fork is None:
            cause = "stale-residual" if link.fork else "missing-residual"
        elif (factor := multiple(added, update) or 0) > 0:
            if abs(factor - 1) > 0.01:
                found.notes.append(f"An update is multiplied by {factor:.3g} before it is added.")
            found.features += ["sublayers side by side"] if len(link.sublayers) > 1 else []
            return found.ok("residuals")
        elif is_norm_of(added, update):
            if is_pre_norm:
                return found.features.append("a norm of each update")
            cause = "norm-before-add"
        elif is_norm_of(link.total.view.rows(self.width) - update, link.fork.view.rows(self.width)):
            cause = "norm-on-residual"
        shown = {} if cause else side_by_side(added, update, ~close(added, update), ["token"])
        return found.fail("residuals", _WIRING, cause, link.total, "sum", **shown)

    def _placement(
        self,
        links: Sequence[Link],
        places: Sequence[str],
        starts_normed: bool,
        before: Sequence[bool],
        after: Sequence[bool],
    ) -> str:
        """Whether each sublayer has a norm `before` it, or each one `after` its sum."""
        # Only their functions' edges tell n(x) + F(n(x)) from post-norm with a norm of the input.
        first, last = links[0], links[-1]
        opens_normed = starts_normed and first.total.calls[0] in first.fork.calls  # type: ignore[union-attr]
        closes_normed = after[-1] and last.total.calls[0] in last.end.node.calls
        is_pre = any(before) or (opens_normed and not closes_normed)
        on_stream = [opens_normed and not before[0], *after[:-1]]
        for n, link in enumerate(links):
            self.found.place = places[n]
            if is_pre and on_stream[n]:
                self.found.fail("residuals", _WIRING, "norm-on-residual", link.total, "sum")
            elif not (before[n] or (starts_normed and not n) if is_pre else after[n]):
                if self.is_model or len(links) > 1:
                    self.found.fail("residuals", _WIRING, "missing-norm", link.total, "norm")
        if is_pre and self.is_model and not after[-1]:
            self.found.notes.append(
                "No norm follows its last layer, though pre-norm usually has one."
            )
        return "pre-norm" if is_pre else "post-norm" if after[-1] else ""
