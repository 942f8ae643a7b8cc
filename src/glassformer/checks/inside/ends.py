"""The two ends of a model: from ids to the stream, and from the stream to logits."""

import math

import torch
from torch import Tensor

from glassformer.checks import catalogue
from glassformer.checks.diagnosis import Trial, close, diagnose, multiple
from glassformer.checks.inside.comparison import Comparison
from glassformer.checks.inside.sublayers import FoundSublayer, feeders, since_products
from glassformer.checks.inside.tape import Stretch, View
from glassformer.checks.mistaken_pass import PART_TABLE, STACK, Reference
from glassformer.checks.report import Check
from glassformer.core.positions import sinusoids

SINUSOIDS = "sin and cos of p / 10000^(2i/d)"


def sinusoid_trial(table: Tensor, tolerance: float, *remarks: str, **evidence: str) -> Trial:
    """`table` is (batch, position, width)."""
    ours = sinusoids(torch.arange(table.size(1)), table.size(2)).float().expand_as(table)
    reference = Reference(lambda tap: tap.scope(STACK)("position", ours), table=PART_TABLE)
    return Trial(
        table, reference, PART_TABLE.find("position")[0].name, tolerance, remarks, evidence
    )


def compare_embedding(end: View, width: int, found: Comparison) -> View:
    """Returns the last tensor that is embedding · factor + positions. A norm may follow it."""
    lookups = [one.view for one in feeders(end)]
    x = torch.randn_like(lookups[0].rows(width))
    zeros = [0 * x for _ in lookups]
    for node in reversed(since_products(end.node)):
        embed = Stretch(lookups, node.view)
        if node.view.like.numel() == x.numel():
            table = embed(*zeros).reshape(x.shape)
            if factor := multiple(embed(x, *zeros[1:]).reshape(x.shape) - table, x):
                break
    else:
        raise AssertionError("The lookup itself is such a tensor.")
    learned = embed.weights
    refill = Stretch([*lookups, *learned], node.view)
    fixed, of_ones = (refill(*zeros, *(0 * w.read() + n for w in learned)) for n in (0, 1))

    def is_factor(value: float) -> bool:
        return math.isclose(factor, value, rel_tol=0.01)

    if any(map(is_factor, (width, 1 / width, width**-0.5))):
        summary = f"The embeddings are multiplied by {factor:.4g}, where d_model is {width}."
        found.fail("embedding", summary, "embeddings-wrong-scale", node, "embedding_scaled")
    elif not is_factor(width**0.5):
        how = "not multiplied by" if is_factor(1) else f"multiplied by {factor:.4g}, and not by"
        found.notes.append(f"Unlike the paper's, its embeddings are {how} √d_model.")
    if fixed.any() and not is_factor(1) and is_factor(float(fixed.max())):
        summary = f"The positions are multiplied by {factor:.4g} too."
        found.fail("embedding", summary, "scaled-after-positions", node, "sum")
    elif fixed.any():
        trial = sinusoid_trial(fixed.reshape(1, *x.shape), found.tolerance)
        finding = diagnose([trial], catalogue.POSITIONS)
        found.add(finding.check("embedding", SINUSOIDS, ("batch", "position")), node, "position")
        found.notes += finding.remarks
        found.features.append("sinusoidal positions")
    elif len(table.unique(dim=0)) == len(table):
        found.features.append("learned positions")
        if not is_factor(1) and is_factor(float(of_ones.max())):
            found.notes.append("It scales after adding positions, which a learned table can undo.")
    elif len(table.unique(dim=0)) > 1:
        found.fail("embedding", "Two positions get the same vector.", "", node, "position")
    found.ok("embedding")
    return node.view


def compare_head(logits: View, width: int, found: Comparison) -> View:
    """Returns what the head reads, or `logits` if they are the stream and there is no head."""
    last, *others = reversed(feeders(logits))
    if others or (last.kind != "reader" and last.view.like.size(2) == width):
        return logits
    if last.kind != "reader":
        found.add(Check("output", "not run", "Its head has several layers."), last)
        return FoundSublayer([last]).read
    finish, ours = Stretch([last.view], logits), last.view.read().float().flatten(0, 1)
    theirs = logits.rows(logits.like.size(-1))
    ours = ours[:, : theirs.size(1)]  # a vocabulary may be padded
    if cap := finish.cap:
        ours = cap * torch.tanh(ours / cap)
        found.features.append("a soft cap of the logits")
    factor = multiple(*(one - one.mean(dim=1, keepdim=True) for one in (theirs, ours))) or 0
    if factor > 0 or close(theirs, ours.softmax(dim=1)).all():  # which has a check of its own
        found.ok("output")
    else:
        found.fail(
            "output", "The logits are not what the last linear map gave.", "", last, "logits"
        )
    return last.sides[0]
