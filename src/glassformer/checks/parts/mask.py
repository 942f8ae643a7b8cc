"""A function that makes a mask: causal, for padding, or both."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks import catalogue, mask_forms
from glassformer.checks.arguments import fill
from glassformer.checks.calling import CallError, name_of, result_text, try_each
from glassformer.checks.diagnosis import Trial, diagnose
from glassformer.checks.mask_forms import ADDED, HIDES, KEEPS, additive, causal_mask
from glassformer.checks.mistaken_pass import STACK, SUBLAYER, Reference
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.tap import Tap

_TOKENS, _STEP = 5, SUBLAYER.steps["masked"].name
_REAL = torch.arange(_TOKENS) < torch.tensor([[3], [4]])  # two sentences, with padding
_CAUSAL_NAME = re.compile("(?i)(?!.*pad).*(causal|subseq|future|ahead|pe[ea]k|tgt|trg|target)")


def check_mask(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, {"pad": 0, "max_length": _TOKENS, "length": _TOKENS})
    results = [result for _, result in try_each(_inputs(subject), partial(_masks, subject))]
    # The two sentences differ in their padding alone, so masks that differ have found it.
    masks, called = next((one for one in results if any(map(_sees_padding, one[0]))), results[0])
    is_causal = len(masks) == 1 and bool(_CAUSAL_NAME.match(name_of(subject.target)))
    checks, remarks = [], subject.remarks
    for index, mask in enumerate(masks):
        title = f"mask {index}" if len(masks) > 1 else "mask"
        if not mask.any() and any(other.any() for other in masks):
            remarks.append(f"Mask {index} is all zeros.")
        elif mask.isnan().any():
            advice = "0 × ∞ is NaN. Put −∞ in place with masked_fill or where."
            checks.append(Check(title, "failed", "It holds NaN.", {"call": called}, advice=advice))
        else:
            pool = *catalogue.MASK, *catalogue.WRITTEN_MASK
            finding = diagnose(list(_trials(mask, is_causal, called)), pool)
            kind, encoding = finding.trial.evidence["read as"].split(", ")
            checks.append(finding.check(title, f"a {kind} mask", ("batch", "query")))
            remarks += [f"It makes a {kind} mask: {encoding}."] if finding.passed else []
    return checks, remarks


def _sees_padding(mask: Tensor) -> bool:
    return not torch.equal(*mask.nan_to_num())


def _inputs(subject: Subject) -> Iterator[dict[str, Any]]:
    sizes = {"lengths": _REAL.sum(1), "length": _TOKENS, "batch": 2, "heads": 1, "device": "cpu"}
    pads = (0, 1, 2) if (stated := subject.stated("pad")) is None else [stated]
    ids = [(pad, (torch.arange(_TOKENS) + pad + 3).masked_fill(~_REAL, pad)) for pad in pads]
    for pad, x in [*ids, (pads[0], _TOKENS), (pads[0], torch.randn(2, _TOKENS, 8))]:
        yield fill(subject.target, {"pad": pad, **sizes, "ids": x, "target": x, "x": x}, ["x"])


def _masks(subject: Subject, given: dict[str, Any]) -> tuple[list[Tensor], str]:
    tensors, masks = subject.run(given), []
    for mask in [one for one in tensors if one.ndim > 1] or tensors:  # not a count, or lengths
        mask = mask[:, None] if mask.shape == _REAL.shape else mask
        mask = mask[:, 0] if mask.ndim == 4 else mask
        if mask.shape[:2] == (_TOKENS, _TOKENS) and mask.ndim == 3:  # the batch comes last
            mask = mask.movedim(2, 0)
        try:
            masks.append(mask[..., :].expand(len(_REAL), _TOKENS, _TOKENS).float())
        except (RuntimeError, IndexError):
            outcome = f"{result_text(tensors)}, which is no mask for {_TOKENS} tokens."
            raise CallError(subject.called, outcome) from None
    return masks, subject.called


def _trials(mask: Tensor, is_causal: bool, called: str) -> Iterator[Trial]:
    causal, padding = causal_mask(_TOKENS).expand_as(mask), _REAL[:, None].expand_as(mask)
    kinds, rows = {"causal": causal}, torch.tensor(True)
    if _sees_padding(mask):
        kinds = {} if is_causal else {"padding": padding}
        kinds["causal and padding"] = causal & padding
        rows = _REAL[..., None]  # what a padding token sees is never used, so it may be anything
    # A number that is added to a whole row changes no weight.
    readings = {ADDED: mask_forms.with_minus_infinity(mask - mask.amax() * (mask.amax() <= 1))}
    if ((mask == 0) | (mask == 1)).all():
        readings = {KEEPS: additive(mask == 1), HIDES: additive(mask == 0)}

    def run(seen: Tensor, tap: Tap) -> None:
        tap(_STEP, tap.scope(STACK)("mask", additive(seen)).masked_fill(~rows, 0))

    for kind, (encoding, theirs) in product(kinds, readings.items()):
        evidence = {"call": called, "read as": f"{kind}, {encoding}"}
        ours = partial(run, kinds[kind])
        yield Trial(theirs.masked_fill(~rows, 0), Reference(ours), _STEP, evidence=evidence)
