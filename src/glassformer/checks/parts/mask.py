"""A function that makes a mask: causal, for padding, or both."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks import catalogue
from glassformer.checks.calling import (
    CallError,
    name_of,
    result_text,
    roles_of,
    settings_for,
    try_each,
)
from glassformer.checks.diagnosis import Trial, diagnose
from glassformer.checks.mask_forms import (
    ADDED,
    HIDES,
    KEEPS,
    additive,
    causal_mask,
    with_minus_infinity,
)
from glassformer.checks.mistaken_pass import STACK, SUBLAYER, Reference
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.tap import Tap

_TOKENS, _PAD_IDS = 5, (0, 1, 2)
_REAL = torch.arange(_TOKENS) < torch.tensor([[3], [4]])  # two sentences, with padding
_CAUSAL_NAME = re.compile("causal|subsequent|future|look_?ahead|peek|peak|tgt|trg|target", re.I)
_POOL = (*catalogue.MASK, *catalogue.WRITTEN_MASK)


def check_mask(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, {"pad": 0, "max_length": _TOKENS, "length": _TOKENS})
    ran = try_each(_inputs(subject), lambda arguments: _masks(subject, arguments))
    # The two sentences differ in their padding alone, so masks that differ have found it.
    results = [result for _, result in ran]
    masks, called = next((one for one in results if any(map(_sees_padding, one[0]))), results[0])
    name = name_of(subject.target)
    is_causal = len(masks) == 1 and bool(_CAUSAL_NAME.search(name)) and "pad" not in name.lower()
    checks, remarks = [], list(subject.remarks)
    for index, mask in enumerate(masks):
        title = f"mask {index}" if len(masks) > 1 else "mask"
        if not mask.any() and any(other.any() for other in masks):
            remarks.append(f"Mask {index} is all zeros.")
        elif mask.isnan().any():
            advice = "0 × ∞ is NaN. Put −∞ in place with masked_fill or where."
            checks.append(Check(title, "failed", "It holds NaN.", {"call": called}, advice=advice))
        else:
            finding = diagnose(_trials(mask, is_causal, called), _POOL, rivals=True)
            kind = finding.trial.evidence["read as"].partition(",")[0]
            checks.append(finding.check(title, f"a {kind} mask", ("batch", "query")))
            remarks += finding.remarks if finding.passed else []
    return checks, remarks


def _sees_padding(mask: Tensor) -> bool:
    return not torch.equal(*mask.nan_to_num())


def _inputs(subject: Subject) -> Iterator[dict[str, Any]]:
    target, stated = subject.target, subject.stated("pad")
    sizes = {"length": _TOKENS, "batch": len(_REAL), "heads": 1, "device": "cpu"}
    roles = roles_of(target, ("pad", "lengths", "length", "ids", "target", *sizes), ("unknown",))
    inputs = [name for name, role in roles.items() if role in ("ids", "target", "unknown")]
    lengths = {name: _REAL.sum(dim=1) for name, role in roles.items() if role == "lengths"}
    for pad in _PAD_IDS if stated is None else [stated]:
        settings = settings_for(target, roles, sizes | {"pad": pad}) | lengths
        ids = (torch.arange(_TOKENS) + pad + len(_PAD_IDS)).masked_fill(~_REAL, pad)
        yield settings | dict.fromkeys(inputs, ids)
    yield settings | dict.fromkeys(inputs, _TOKENS)
    yield settings | dict.fromkeys(inputs, torch.randn(len(_REAL), _TOKENS, 8))


def _trials(mask: Tensor, is_causal: bool, called: str) -> list[Trial]:
    causal, padding = causal_mask(_TOKENS).expand_as(mask), _REAL[:, None].expand_as(mask)
    kinds, rows = {"causal": causal}, torch.tensor(True)
    if _sees_padding(mask):
        kinds = {} if is_causal else {"padding": padding}
        kinds["causal and padding"] = causal & padding
        # What a padding token sees is never used, so people hide or keep it as they please.
        rows = _REAL[..., None]
    return [
        _trial(reading, encoding, kind, kinds[kind], rows, called)
        for kind, (encoding, reading) in product(kinds, _readings(mask))
    ]


def _masks(subject: Subject, arguments: dict[str, Any]) -> tuple[list[Tensor], str]:
    tensors, called = subject.run(arguments)
    masks = []
    for mask in [one for one in tensors if one.ndim > 1] or tensors:  # not a count, or lengths
        if mask.shape == (len(_REAL), _TOKENS):
            mask = mask[:, None]
        if mask.shape[:2] == (_TOKENS, _TOKENS) and mask.ndim == 3:  # the batch comes last
            mask = mask.movedim(2, 0)
        if mask.ndim == 4:
            mask = mask[:, 0]
        whole = len(_REAL), _TOKENS, _TOKENS
        sizes = zip(reversed(mask.shape), reversed(whole), strict=False)
        if not (0 < mask.ndim < 4 and all(size in (1, full) for size, full in sizes)):
            outcome = f"{result_text(tuple(tensors))}, which is no mask for {_TOKENS} tokens."
            raise CallError(called, outcome)
        masks.append(mask.expand(whole).float())
    return masks, called


def _readings(mask: Tensor) -> list[tuple[str, Tensor]]:
    """As masks to add to the scores."""
    if ((mask == 0) | (mask == 1)).all():
        return [(KEEPS, additive(mask == 1)), (HIDES, additive(mask == 0))]
    # A number that is added to a whole row changes no weight.
    largest = mask.amax()
    return [(ADDED, with_minus_infinity(mask - largest if 0 < largest <= 1 else mask))]


def _trial(
    theirs: Tensor, encoding: str, kind: str, seen: Tensor, rows: Tensor, called: str
) -> Trial:
    step = SUBLAYER.steps["masked"].name

    def run(tap: Tap) -> None:
        mask = tap.scope(STACK)("mask", additive(seen))
        tap(step, mask.masked_fill(~rows, 0))

    evidence = {"call": called, "read as": f"{kind}, {encoding}"}
    remark = f"It makes a {kind} mask: {encoding}."
    return Trial(
        theirs.masked_fill(~rows, 0), Reference(run), step, remarks=(remark,), evidence=evidence
    )
