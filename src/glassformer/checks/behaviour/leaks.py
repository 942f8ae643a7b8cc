"""What a model's logits must depend on, and what they must not."""

import re

from torch import Tensor

from glassformer.checks.behaviour.harness import TOKENS
from glassformer.checks.behaviour.probes import Probes, RunPair
from glassformer.checks.catalogue import CAUSES
from glassformer.checks.report import Check


def repeatable(probes: Probes) -> Check:
    batch = probes.batch()
    first = probes.run(batch)
    again = probes.harness.logits(batch, probes.convention).detach()
    twice = RunPair((batch, batch), (first, again))
    if not twice.differs:
        return Check("dropout", "passed", "After eval(), the same input gives the same logits.")
    summary = "After eval(), the same input gives other logits each time."
    if any(re.search("bernoulli|dropout", one.name) for one in probes.tape.nodes if one.line):
        return Check("dropout", "failed", summary, twice.evidence, [[CAUSES["dropout-left-on"]]])
    advice = "Look for noise that is added, and for layers that are made in forward."
    return Check("dropout", "failed", summary, twice.evidence, advice=advice)


def future(probes: Probes) -> Check:
    leaks = [one for since in range(TOKENS - 1, 0, -1) if (one := probes.future(since)).differs]
    if not leaks:
        return Check("future", "passed", "No token changes the logits before it.")
    advice = "Look at the causal mask: is it passed to every layer, and applied to the scores?"
    if not leaks[0].moved[:, 0].any():
        advice = "The leak reaches only a few tokens back. Look at the causal mask's diagonal."
    if not probes.convention.two_stacks:
        advice += " If this model is meant to see ahead, verify it as 'encoder'."
    summary = "The future leaks: a token changes the logits before it."
    return Check("future", "failed", summary, leaks[0].evidence, advice=advice)


def padding(probes: Probes) -> Check:
    contrast, pad = probes.padding(), probes.convention.pad
    where = "the source" if probes.convention.two_stacks else "a sentence"
    if not contrast.differs:
        return Check("padding", "passed", f"Padding {where} with id {pad} changes nothing.")
    advice = "Hide padded keys in self-attention"
    if probes.convention.two_stacks:
        advice += " and in cross-attention"
    advice += "." if probes.harness.masks else ". If the pad id is another, keep it as `pad_id`."
    summary = f"Padding leaks: padding {where} with id {pad} changes the logits."
    return Check("padding", "failed", summary, contrast.evidence, advice=advice)


def batch_rows(probes: Probes) -> Check:
    contrast = probes.rows()
    if not contrast.differs:
        return Check("batch", "passed", "A sentence gets the same logits alone and in a batch.")
    return Check(
        "batch", "failed", "Batch rows leak: a sentence gets other logits as the last of a batch.",
        contrast.evidence,
        advice="Look for a step that takes the batch axis for another: batch_first, a reshape in "
        "place of a transpose, a softmax or a norm over axis 0, or positions cut by x.size(0).",
    )  # fmt: skip


def context(probes: Probes) -> Check:
    contrast = probes.context()
    if contrast.differs:
        return Check("context", "passed", "Earlier tokens change the last token's logits.")
    return Check(
        "context", "failed", "The context is ignored: other tokens leave the last logits alone.",
        contrast.evidence,
        advice="Look for an inverted mask, or for attention whose result is dropped.",
    )  # fmt: skip


def source(probes: Probes) -> Check:
    contrast = probes.source()
    if contrast.differs:
        return Check("source", "passed", "Another source gives other logits.")
    return Check(
        "source", "failed", "The source is ignored: another source gives the same logits.",
        contrast.evidence,
        advice="Cross-attention must take its keys and values from the encoder's output.",
    )  # fmt: skip


def empty_row(probes: Probes) -> Check:
    batch, pad = probes.batch(2), probes.convention.pad
    (batch.ids if batch.source is None else batch.source)[1] = pad
    if not probes.run(batch).isnan().any():
        return Check("empty row", "passed", "A row of nothing but padding gives no NaN.")
    return Check(
        "empty row", "failed", "A padded row gives NaN, which would spread to every weight.",
        {"input": str(batch)},
        advice="The softmax of a row that is all −∞ is NaN. Hide scores with "
        "torch.finfo(scores.dtype).min instead.",
    )  # fmt: skip


def output(probes: Probes) -> Check:
    batch = probes.batch(2)
    logits = probes.run(batch)
    evidence = {"input": str(batch)}
    if logits.isnan().any():
        advice = "Look for a query whose keys are all hidden, and for a division by 0."
        return Check("logits", "failed", "Ordinary tokens give NaN.", evidence, advice=advice)
    for axis, over in ((2, "row"), (1, "column of a sentence"), (0, "cell across the batch")):
        if (logits >= 0).all() and _are_ones(logits.sum(axis)):
            return Check(
                "logits", "failed",
                f"The output is already a softmax: each {over} is shares that add up to 1.",
                evidence,
                advice="Return the logits. CrossEntropyLoss takes a softmax itself, and a second "
                "one flattens the gradients.",
            )  # fmt: skip
    if _are_ones(logits.exp().sum(dim=2)):
        summary = "It gives log-probabilities, which suit NLLLoss and CrossEntropyLoss alike."
        return Check("logits", "passed", summary)
    return Check("logits", "passed", "It gives logits, with no softmax applied.")


def _are_ones(sums: Tensor) -> bool:
    return bool(((sums - 1).abs() < 1e-4).all())
