"""What no single pass shows: pairs of inputs that must, or must not, give the same logits."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from glassformer.checks.behaviour.harness import Harness, ProbeBatch
from glassformer.checks.diagnosis import failed
from glassformer.checks.inside.tape import ancestors
from glassformer.checks.report import Check, side_by_side

# As shares of the largest logit. Inputs of one shape are computed alike, to the last bit or
# nearly; with another shape float32 sums in another order, which sharp attention magnifies.
SAME_SHAPE, OTHER_SHAPE = 2e-5, 1e-3


def differs(first: Tensor, second: Tensor, tolerance: float) -> Tensor:
    first, second = (one.nan_to_num(1e30, 1e30, -1e30) for one in (first, second))
    return (first - second).abs() > tolerance * first.abs().masked_fill(first.abs() > 1e8, 0).max()


class Contrast(NamedTuple):
    """The last sentences of two batches are compared, at some positions."""

    inputs: Callable[[Harness, ProbeBatch], tuple[ProbeBatch, ProbeBatch]]
    positions: slice
    must_differ: bool
    rule: str
    advice: str

    def check(self, harness: Harness) -> Check:
        first, second = self.inputs(harness, harness.batch())
        a, b = (harness.run(x)[-1, : first.ids.size(1)][self.positions] for x in (first, second))
        is_same_shape = first.source.shape == second.source.shape
        moved = differs(a, b, SAME_SHAPE if is_same_shape else OTHER_SHAPE)
        if moved.any() == self.must_differ:
            return Check("", "passed", f"{self.rule[0].upper()}{self.rule[1:]}.")
        shown = side_by_side(a, b, moved | self.must_differ, ["position"], ("logits A", "logits B"))
        evidence = {"input A": str(first), "input B": str(second), **shown}
        return Check("", "failed", f"It is not true that {self.rule}.", evidence, (), self.advice)


def _changed(harness: Harness, batch: ProbeBatch, part: slice) -> tuple[ProbeBatch, ProbeBatch]:
    ids = batch.ids.clone()
    ids[:, part] = harness.batch(shift=1).ids[:, part]
    return batch, ProbeBatch(ids, batch.source if harness.two_stacks else ids)


def _padded(harness: Harness, batch: ProbeBatch) -> tuple[ProbeBatch, ProbeBatch]:
    short = batch.source[:, :-3]
    both = short, nn.functional.pad(short, (0, 3), value=harness.pad)
    a, b = (ProbeBatch(batch.ids if harness.two_stacks else ids, ids) for ids in both)
    return a, b


# fmt: off
CONTRASTS = {
    "future": Contrast(
        lambda harness, batch: _changed(harness, batch, slice(4, None)), slice(4), False,
        "no token changes the logits before it",
        "Look at the causal mask. If this model is meant to see ahead, verify it as 'encoder'."),
    "context": Contrast(
        lambda harness, batch: _changed(harness, batch, slice(-1)), slice(-1, None), True,
        "earlier tokens change the last token's logits",
        "Look for an inverted mask, or for attention whose result is dropped."),
    "source": Contrast(
        lambda harness, batch: (batch, batch._replace(source=harness.batch(shift=1).source)),
        slice(None), True, "another source gives other logits",
        "Cross-attention must take its keys and values from the encoder's output."),
    "padding": Contrast(
        _padded, slice(None), False, "padding the first stack's sentence changes nothing",
        "Hide padded keys in every attention. If the pad id is another, keep it as `pad_id`."),
    "batch": Contrast(
        lambda harness, _: (ProbeBatch(*(x[2:] for x in harness.batch(3))), harness.batch(3)),
        slice(None), False, "a sentence gets the same logits alone and in a batch",
        "Look for a step that takes the batch axis for another: batch_first, a reshape in place "
        "of a transpose, a softmax or a norm over axis 0, or positions cut by x.size(0)."),
}
# fmt: on


def dropout(harness: Harness) -> Check:
    first, again = harness.run(harness.batch()), harness.logits(harness.batch())
    if first.nan_to_num().equal(again.nan_to_num()):
        return Check("dropout", "passed", "After eval(), the same input gives the same logits.")
    drawn = [x for x in harness.tape.nodes if x.line and re.search("bern|drop|rand", x.name)]
    cause = "dropout-left-on" if any(re.search("bern|drop", x.name) for x in drawn) else ""
    shown = {"line": drawn[-1].line} if drawn else {}
    return failed("dropout", "After eval(), the same input gives other logits.", cause, shown)


def logits(harness: Harness) -> Check:
    x = harness.run(batch := harness.batch(2))
    if x.isnan().any():
        summary, advice = "Ordinary tokens give NaN.", "Look for a query that sees no key."
    elif x.min() >= 0 and any(torch.allclose(x.sum(n), torch.ones(1), 1e-4) for n in range(3)):
        summary = "The output is already a softmax."
        advice = "Return the logits. CrossEntropyLoss takes a softmax itself."
    else:
        kind = "log-probabilities" if x.logsumexp(2).abs().max() < 1e-4 else "logits"
        return Check("logits", "passed", f"It gives {kind}, as CrossEntropyLoss needs.")
    return Check("logits", "failed", summary, {"input": str(batch)}, advice=advice)


def empty_row(harness: Harness) -> Check:
    batch = harness.batch(2)
    batch.source[1] = harness.pad
    if not harness.run(batch).isnan().any():
        return Check("empty row", "passed", "A row of nothing but padding gives no NaN.")
    summary = "A padded row gives NaN, which would spread to every weight."
    advice = "The softmax of a row of −∞ is NaN. Hide scores with torch.finfo(scores.dtype).min."
    return Check("empty row", "failed", summary, {"input": str(batch)}, advice=advice)


def sharing(harness: Harness) -> Check:
    """A weight under two names that is also used twice. An alias or a tied embedding is neither."""
    weights, names = harness.subject.weights, dict[Tensor, list[str]]()
    operations = {id(x.arguments): x.operands for x in harness.tape.nodes if x.sources}
    views = (x for operands in operations.values() for x in operands)
    uses = Counter((x.node.name, x.like.storage_offset()) for x in views if x.node.name in weights)
    for name, parameter in harness.model.named_parameters(remove_duplicate=False):
        names.setdefault(parameter, []).append(name)
    for same in (names.get(weights[name], []) for (name, _), n in uses.items() if n > 1):
        if len(same) > 1 and not re.search("(?i)emb|pos|wte|wpe|rel|lm_head", "".join(same)):
            advice = "[layer] * n repeats one object. Build each layer anew, or use copy.deepcopy."
            evidence = {"one tensor": _some(same)}
            return Check("sharing", "failed", "Layers share weights.", evidence, advice=advice)
    return Check("sharing", "passed", "No two layers hold the same weights.")


def gradients(harness: Harness) -> Check:
    model, x = harness.model, harness.logits(harness.batch(2))
    trained = {name: one for name, one in harness.subject.weights.items() if one.requires_grad}
    if not trained:
        return Check("gradients", "not run", "All of its parameters are frozen.")
    registered, found = set(model.parameters()), dict[str, Tensor | None]()
    claim = f"Gradients reach its {len(trained)} parameters."
    if hasattr(model.forward, "__wrapped__") and not x.requires_grad:
        way = ancestors([harness.tape.output.node], lambda _: True)
        found = {one.name: torch.ones(1) for one in way}
        claim = "It is written for inference and takes none, but it uses every parameter."
    elif x.requires_grad:
        backward = partial(torch.autograd.grad, x, [*trained.values()], allow_unused=True)
        try:
            slopes = backward(torch.randn_like(x))
        except RuntimeError as error:
            return Check("gradients", "failed", "The backward pass raises.", {"error": str(error)})
        found = dict(zip(trained, slopes, strict=True))
    # A vector's gradient may be 0 by rights: the keys' bias moves all of a query's scores alike.
    busy = {k for k, v in found.items() if v is not None and (v.squeeze().ndim < 2 or v.norm())}
    # So may an expert's, if no token chose it.
    if any(one.name in ("topk", "sort", "argmax") for one in harness.tape.nodes):
        busy |= {k for k in trained if re.sub(r"\d", "", k) in {re.sub(r"\d", "", x) for x in busy}}
    if not (idle := [k for k, v in trained.items() if k not in busy or v not in registered]):
        return Check("gradients", "passed", claim)
    summary = f"{len(idle)} of its {len(trained)} parameters would never learn."
    advice = "Look for a layer that is unused or in a plain list, and for detach() or no_grad."
    return Check("gradients", "failed", summary, {"parameters": _some(idle)}, advice=advice)


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
