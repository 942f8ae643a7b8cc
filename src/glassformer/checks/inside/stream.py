"""Following their residual stream from end to end, and comparing all that is on the way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.checks.diagnosis import Comparison, close, multiple
from glassformer.checks.inside.attention import TheirAttention
from glassformer.checks.inside.feed_forward import compare_feed_forward
from glassformer.checks.inside.sublayers import FoundSublayer, Link, feeders, links_before
from glassformer.checks.inside.tape import Stretch, Tape, UnknownLayoutError, View
from glassformer.checks.norm import compare_norm
from glassformer.checks.positions import compare_embedding
from glassformer.checks.report import Check, side_by_side

NO_ATTENTION = "No attention was seen in it."
_WIRING, _UPDATE_NORM = "A sublayer differs from Add & Norm.", "a norm of each update"


def compare(tape: Tape, causal: bool | None, heads: int | None) -> tuple[list[Check], list[str]]:
    """A whole model, or layers from vectors to vectors. If `causal` is None, either will do."""
    with _if_comparable(found := Comparison(tape.tolerance)):
        kind = _Follower(tape, found, heads).follow(causal)
    checks, notes = list(found.checks.values()), list(dict.fromkeys(found.notes))
    if found.failures:
        step = found.failures[0].evidence["step"]
        notes.insert(0, f"The first step at which it is no known Transformer is {step}.")
    elif all(one.status == "passed" for one in checks):
        features = " and ".join(", ".join(dict.fromkeys(found.features)).rsplit(", ", 1))
        claim = f"This is exactly a {kind}{' with ' if features else ''}{features}."
        checks.append(Check("architecture", "passed", claim))
    return checks, notes


@contextmanager
def _if_comparable(found: Comparison) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, IndexError) as error:
        reason = error if isinstance(error, UnknownLayoutError) else "Its shapes are not ours."
        if not found.failures:  # after a mistake, nothing need fit together
            summary = f"{found.place or 'It'} cannot be compared with ours. {reason}"
            found.add(Check("architecture", "not run", summary))


class _Follower:
    def __init__(self, tape: Tape, found: Comparison, heads: int | None) -> None:
        self.is_model = not tape.inputs[0].is_floating_point()
        if not tape.output.node.sources:
            raise UnknownLayoutError("No table of embeddings was seen to be looked up.")
        for node in (one for one in tape.nodes if one.sources and not one.sides):
            if re.search("mm|convolution|rnn|attention", node.name):
                raise UnknownLayoutError(f"We cannot look inside {node.name}, at {node.line}.")
        if self.is_model and not any(one.kind == "scores" for one in tape.nodes):
            raise UnknownLayoutError(NO_ATTENTION)
        self.output, self.found, self.heads = tape.output, found, heads
        self.width = next(one for one in tape.nodes if one.kind == "input").view.like.size(-1)
        self.lengths = [one.size(1) for one in tape.inputs]

    def follow(self, causal: bool | None) -> str:
        """Returns what it is, as "pre-norm decoder"."""
        last, *others = reversed(feeders(self.output))
        is_wide = last.kind == "reader" or last.view.like.size(-1) != self.width
        head = FoundSublayer([last]) if self.is_model and is_wide and not others else None
        start, links = links_before(head.read if head else self.output)
        if not links:
            raise UnknownLayoutError("No sublayer was seen in it as it ran.")
        self.memory = next((x.memory for link in links for x in link.sublayers if x.memory), None)
        if self.memory:
            self._stack("encoder", *links_before(self.memory), False)
        name = "encoder" if causal is False else "decoder" if causal else "stack"
        placement = self._stack(name, start, links, causal)
        self._head(head) if head else None
        name = "encoder–decoder" if self.memory else name
        return placement + (name if self.is_model else "layer")

    def _stack(self, name: str, start: View, links: list[Link], causal: bool | None) -> str:
        found, earlier, layer = self.found, len(self.found.features), -1
        found.place, before, after, places = name, list[bool](), list[bool](), list[str]()
        sums = feeders(start)[0].view
        sums = compare_embedding(start, self.width, found) if self.is_model else sums
        starts_normed, is_lone = self._is_norm(sums, start), not self.is_model and len(links) == 1
        for link in links:
            fork, updates = link.fork and link.fork.view, list[Tensor]()
            added = link.total.view.rows(self.width) - (fork.rows(self.width) if fork else 0)
            for one in link.sublayers:
                layer = max(layer + (one.kind == "self_attention"), 0)
                found.place = f"{name}.{layer}.{one.kind}"
                is_normed = bool(fork and link.is_joined and self._is_norm(fork, one.read))
                with _if_comparable(found):
                    updates.append(self._update(one, added, causal))
            if not added.abs().max() < 1e6:
                raise UnknownLayoutError("Its numbers are NaN, or vast.")
            update = torch.stack(updates).sum(0) if len(updates) == len(link.sublayers) else added
            # OLMo 2 has a norm of each update, and of Q and K, in place of a norm of each input.
            is_olmo = not any(before) and "a norm of Q and K" in " ".join(found.features)
            if fork or not is_lone:  # a part by itself may leave its residual to its caller
                self._check_sum(link, added, update, may_norm=is_normed or is_olmo)
            before.append(is_normed)
            after.append(self._is_norm(link.total.view, link.end, may_scale=link is links[-1]))
            places.append(found.place)
        found.place, features = name, " ".join(found.features[earlier:])
        if "positions" in features or "distance" in features:
            found.ok("order")
        elif self.is_model and all(one.status == "passed" for one in found.checks.values()):
            found.fail("order", "Word order is ignored.", "positions-not-added", None, "position")
        if not links[0].fork or any(one.name == "residuals" for one in found.failures):
            return ""
        if features.count(_UPDATE_NORM) == len(links) and not any(before + after[:-1]):
            found.notes.append("It normalises each update and not each input, as OLMo 2 does.")
            return ""
        # Only their functions' edges tell n(x) + F(n(x)) from post-norm with a norm of the input.
        opens = starts_normed and links[0].total.calls[0] in links[0].fork.calls
        closes = after[-1] and links[-1].total.calls[0] in links[-1].end.node.calls
        is_pre = any(before) or (opens and not closes)
        for n, link in enumerate(links):
            found.place = places[n]
            if is_pre and (after[n - 1] if n else opens and not before[0]):
                found.fail("residuals", _WIRING, "norm-on-residual", link.total, "sum")
            elif not (is_lone or (before[n] or (starts_normed and not n) if is_pre else after[n])):
                found.fail("residuals", _WIRING, "missing-norm", link.total, "norm")
        if is_pre and self.is_model and not after[-1]:
            found.notes.append("No norm follows its last layer, though pre-norm usually has one.")
        return "pre-norm " if is_pre else "post-norm " if after[-1] else ""

    def _update(self, one: FoundSublayer, added: Tensor, causal: bool | None) -> Tensor:
        if not one.mixes:
            return compare_feed_forward(one, added, self.found)
        theirs = TheirAttention(one, self.lengths, self.width, self.heads)
        theirs.compare(self.found, False if one.memory else causal)
        if one.memory and self.memory and not one.memory.rows(1).equal(self.memory.rows(1)):
            self.found.fail("heads", "It reads another memory.", "", theirs.scores, "k")
        return theirs.update

    def _is_norm(self, start: View, end: View, may_scale: bool = False) -> bool:
        """Whether anything is done between the two. If so, it must be a norm."""
        x, vectors = torch.randn(1, *start.rows(self.width).shape), Stretch([start], end).weights
        stretch, factor = Stretch([start, *vectors], end), 1.0

        def theirs(*values: Tensor) -> Tensor:
            return stretch(*values).reshape(1, -1, self.width)[:, : x.size(1)] / factor

        if multiple(theirs(x), x):
            return False
        if may_scale and abs((size := float(theirs(x).std())) - 1) > 0.1:
            factor = float(theirs(1e3 * x).square().mean().sqrt()) or size  # as T5's head needs
        # The gains of two norms in a row cannot be told apart.
        is_one = len({one.node.name.rpartition(".")[0] for one in vectors}) == 1
        values, own = [one.read() for one in vectors if is_one], Comparison(self.found.tolerance)
        for check in compare_norm(theirs, x.shape, values, own):
            self.found.add(replace(check, name="norms"), stretch.nodes[-1], "norm")
        self.found.features += own.features
        return True

    def _check_sum(self, link: Link, added: Tensor, update: Tensor, may_norm: bool) -> None:
        def is_norm_of(y: Tensor, x: Tensor) -> bool:
            norms = functional.layer_norm, functional.rms_norm
            return any(multiple(y, norm(x, [self.width], eps=1e-5)) for norm in norms)

        found, total, cause = self.found, link.total.view.rows(self.width), ""
        if not link.is_joined:
            cause = "stale-residual" if link.fork else "missing-residual"
        elif (factor := multiple(added, update)) > 0:
            if abs(factor - 1) > 0.01:
                found.notes.append(f"Updates are multiplied by {factor:.3g}.")
            found.features += ["sublayers side by side"] if len(link.sublayers) > 1 else []
            return found.ok("residuals")
        elif is_norm_of(added, update) and may_norm:
            found.features.append(_UPDATE_NORM)
            return found.ok("residuals")
        elif is_norm_of(added, update) or is_norm_of(total - update, total - added):
            cause = "norm-before-add" if is_norm_of(added, update) else "norm-on-residual"
        shown = {} if cause else side_by_side(added, update, ~close(added, update), ["token"])
        return found.fail("residuals", _WIRING, cause, link.total, "sum", **shown)

    def _head(self, head: FoundSublayer) -> None:
        last, found, theirs = head.products[-1], self.found, self.output.read()[0]
        found.place, cap = "", Stretch([last.view], self.output).cap
        ours = last.view.read().float().flatten(0, 1)[:, : theirs.size(1)]  # it may be padded
        ours = cap * torch.tanh(ours / cap) if cap else ours
        found.features += ["a soft cap of the logits"] if cap else []
        found.notes += ["Only the last map of its head is compared."] if head.writers else []
        factor = multiple(*(one - one.mean(dim=1, keepdim=True) for one in (theirs, ours)))
        if factor > 0 or close(theirs, ours.softmax(dim=1)).all():  # which has a check of its own
            return found.ok("output")
        return found.fail("output", "The logits are not what the head gave.", "", last, "logits")
