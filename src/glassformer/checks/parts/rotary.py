"""Rotary positions by themselves: a function that turns rows, or one that makes the tables."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.arguments import guess
from glassformer.checks.calling import CallError, result_text, roles_of, settings_for
from glassformer.checks.diagnosis import TOLERANCE, close
from glassformer.checks.inside.comparison import Comparison
from glassformer.checks.inside.rotation import check_frequencies, matrices_of, read_rotation, turns
from glassformer.checks.parts.handed import EXTRAS, other_arguments
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject

_HEADS, _TOKENS, _D_K = 3, 6, 16


def check_rotary(thing: Any) -> tuple[list[Check], list[str]]:
    sizes = {"d_k": _D_K, "d_model": _D_K, "heads": 1, "max_length": _TOKENS, "length": _TOKENS}
    subject = Subject(thing, sizes, in_order=("d_k", "max_length"))
    d_k = subject.stated("d_k") or subject.stated("d_model") or _D_K
    roles = roles_of(subject.target, ("q", "k", "x", *sizes, *EXTRAS), ["x"])
    if "x" in roles.values() and {"d_k", "d_model"} & set(roles.values()):  # as in table(dim, end)
        roles = roles_of(subject.target, ("q", "k", "x", *sizes, *EXTRAS), ["length"])
    inputs = [name for name, role in roles.items() if role in ("q", "k", "x")]
    # From (head, token, K) to their axes
    arrange = guess(
        "axes",
        [lambda x: x[None], lambda x: x.transpose(0, 1)[None], lambda x: x] if inputs else [None],
    )

    def run(x: Tensor) -> tuple[list[Tensor], str]:
        given = settings_for(subject.target, roles, sizes) | {one: arrange(x) for one in inputs}  # type: ignore[misc]
        return subject.run(given | other_arguments(subject.target, given, _TOKENS, d_k))

    def turn(which: int, x: Tensor) -> Tensor:
        result = run(x)[0][which].float()
        return (
            result[0].transpose(0, 1)
            if result.shape[1:3] == (_TOKENS, _HEADS)
            else result.view_as(x)
        )

    x = torch.randn(_HEADS, _TOKENS, d_k)
    (results, called), found = run(x), Comparison(TOLERANCE)
    if arrange and results[0].shape == arrange(x).shape:
        q, k = (
            matrices_of(partial(turn, n), x.shape) for n in (0, min(len(inputs), len(results)) - 1)
        )
        if turns(q) or turns(k):
            read_rotation(q, k, found, subject.code)
        else:
            found.fail("rotary", "Nothing is turned.", "positions-not-added", None, "")
    else:
        _check_table(results, called, found, subject.code)
    return list(found.checks.values()), [
        *subject.remarks,
        f"It was called as {called}.",
        *found.notes,
    ]


def _check_table(results: list[Tensor], called: str, found: Comparison, code: str) -> None:
    """Cosines and sines, apart, stacked or as complex numbers; or the angles themselves."""
    table = results[0].squeeze()
    if len(results) == 2 or (table.ndim == 3 and 2 in table.shape):
        parts = results if len(results) == 2 else table.unbind(table.shape.index(2))
        table = torch.complex(
            *sorted((x.squeeze().float() for x in parts), key=lambda x: -float(x.flatten()[0]))
        )
    elif table.ndim == 1:
        table = torch.arange(_TOKENS)[:, None] * table
    if table.ndim != 2 or len(table) < 3 or (not table.is_complex() and table[0].any()):
        raise CallError(called, f"{result_text(tuple(results))}, which is no table of angles.")
    table = (table if table.is_complex() else torch.exp(1j * table))[:_TOKENS]
    angles = (table[1] / table[0]).angle()
    ours = torch.exp(1j * angles * torch.arange(len(table))[:, None])
    is_rounded = results[0].dtype in (torch.bfloat16, torch.float16)
    if close(
        *(torch.view_as_real(x) for x in (table / table[0].sgn(), ours)),
        0.03 if is_rounded else TOLERANCE,
    ).all():
        twice = [a for a, b in (angles.chunk(2), (angles[::2], angles[1::2])) if a.equal(b)]
        check_frequencies(next(iter(twice), angles).float() * angles[0].sign(), found, code, None)
    else:
        found.fail(
            "rotary", "It is not cos and sin of position · frequency.", "", None, "", call=called
        )
