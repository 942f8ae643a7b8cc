"""A norm by itself: LayerNorm or RMSNorm, as a module or as a function."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.arguments import guess
from glassformer.checks.calling import CallError, name_of, roles_of, settings_for
from glassformer.checks.diagnosis import TOLERANCE
from glassformer.checks.inside.norm import FIRST_ROW, compare_norm
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject

_BATCH, _TOKENS = 2, 14


def check_layer_norm(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, {"d_model": len(FIRST_ROW)}, in_order=("d_model",))
    target, held = subject.target, [one.data for one in subject.weights.values()]
    roles = roles_of(target, ("x", "gamma", "beta", "eps", "d_model"), ("x", "gamma", "beta"))
    shape = getattr(target, "normalized_shape", None)
    stated = shape[-1] if isinstance(shape, tuple) else subject.stated("d_model")
    width = next((x.numel() for x in held if x.numel() > 1), stated or len(FIRST_ROW))
    if width < 3:
        outcome = f"A row of {width} is too short for a mistake to show."
        raise CallError(name_of(target), outcome, "Verify a wider one, or its class.")
    starts = {"gamma": 1.0, "beta": 0.0}
    handed = {
        name: torch.full([width], starts[role]) for name, role in roles.items() if role in starts
    }
    vectors = [*held, *handed.values()]
    neutral, calls = [one.clone() for one in vectors], list[str]()
    sizes = {"eps": 1e-5, "d_model": (width,) if any("shape" in name for name in roles) else width}
    # NumPy code often takes one sentence as a matrix, where axis=1 is the right axis.
    takes_rows = subject.is_numpy and guess("rows", [False, True])

    def theirs(x: Tensor, *others: Tensor) -> Tensor:
        for vector, value in zip(vectors, others or neutral, strict=True):
            vector.copy_(value)
        given = x.flatten(0, 1) if takes_rows else x
        arguments = {name: given for name, role in roles.items() if role == "x"} | handed
        result, called = subject.result(arguments | settings_for(target, roles, sizes), given.shape)
        calls.append(called)
        return result.view_as(x)

    checks, remarks = compare_norm(theirs, (_BATCH, _TOKENS, width), neutral, TOLERANCE)
    evidence = {"call": calls[0]}
    if width == len(FIRST_ROW):
        evidence["first row"] = "  ".join(map(str, FIRST_ROW))
    checks = [
        replace(x, evidence=evidence | x.evidence) if x.status == "failed" else x for x in checks
    ]
    remarks[:1] = [f"It is {name}." for name in remarks[:1]]
    remarks += ["It takes (token, width), with no batch axis."] if takes_rows else []
    return checks, subject.remarks + remarks + ([] if vectors else ["It has no γ or β."])
