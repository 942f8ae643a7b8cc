"""Rotary positions, read from what a function does to unit vectors."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.arguments import attempt, fill, guess
from glassformer.checks.calling import CallError, parameters_of, result_text, roles_of
from glassformer.checks.diagnosis import Comparison, close
from glassformer.checks.inside.tape import Node
from glassformer.checks.names import role_of
from glassformer.checks.report import Check, side_by_side
from glassformer.checks.subject import Subject
from glassformer.core.config import Config
from glassformer.core.rotary import Rotary, frequencies

_HEADS, _TOKENS, _D_K = 3, 6, 16  # for a part by itself
_TURNS_SOME = re.compile("(rope|rotary)_(pct|percent|fraction|factor|dim)")
_USUAL_BASES = 1010, 2e7  # half the exponent acts as a base of 100, and twice as one of 10⁸


def matrices_of(turn: Callable[[Tensor], Tensor], shape: Sequence[int]) -> Tensor:
    """(head, position, K, K): the matrix by which `turn` multiplies each row, but for a factor."""
    found = torch.stack([turn(unit.expand(*shape)) for unit in torch.eye(shape[-1])], dim=-1)
    return torch.div(found, found[0, 0, :, 0].norm())


def turns(matrices: Tensor) -> bool:
    return not close(matrices, matrices[:1, :1]).all()


def read_rotation(
    q: Tensor, k: Tensor, found: Comparison, code: str, node: Node | None
) -> tuple[list[int], Rotary]:
    """From their matrices for Q and for K: a head's columns in our order, and our rotation."""
    # A matrix that all of Q and K share changes no score, so each is seen from position 0.
    start, (positions, width) = q[0, 0], q.shape[1:3]
    both = start.T @ torch.cat([q, k])
    step = both[0, 1]
    sizes, partners = (step - step.diag().diag()).abs().max(dim=0)
    pairs = [(a, b) for a, b in enumerate(partners.tolist()) if sizes[a] and a < b] or [(0, 1)]
    pairing = "neighbouring columns" if pairs[-1][1] == pairs[-1][0] + 1 else "two halves"
    is_backwards = step[pairs[0][::-1]] < 0
    a, b = map(list, zip(*(one[::-1] if is_backwards else one for one in pairs), strict=True))
    order = a + b + [column for column in range(width) if column not in a + b]
    rotary = Rotary(Config(vocab_size=1, positions="rotary"))
    rotary.frequencies = torch.atan2(step[b, a], step[a, a])
    ours = matrices_of(lambda x: rotary(x[None], torch.arange(positions)[None])[0], q.shape[:3])[0]
    theirs = both[..., order, :][..., order]

    def same(first: Tensor, second: Tensor) -> bool:
        return bool(close(first, second, found.tolerance).all())

    is_flipped = same(start, start.round()) and start.min() < -0.5
    symptoms = {
        "rotary-on-one-side": turns(q) != turns(k),
        "rotary-wrong-axis": not same(q, q[:1]),
        "rotary-sin-cos-swapped": is_flipped and same(start.diag(), torch.zeros(width)),
        "rotary-wrong-sign": is_flipped or same(theirs.abs(), ours.abs()) > same(theirs, ours),
        "rotary-pairs-mixed": not same(step[a, a], step[b, b]),
        "": not same(theirs, ours),
    }
    if (cause := next((name for name, shows in symptoms.items() if shows), None)) is not None:
        pair = [0, 0, len(a), len(a)], [0, len(a), 0, len(a)]
        blocks = {"Q": q[0, 1][order][:, order], "K": k[0, 1][order][:, order], "ours": ours[1]}
        evidence = {k: " ".join(f"{n:z6.3f}" for n in x[pair]) for k, x in blocks.items()}
        summary = "Q and K do not both turn as they should. Here is a pair's matrix at position 1."
        found.fail("rotary", summary, cause, node, "q_rotated", **evidence)
    else:
        way = ", the other way round, which is as good" if is_backwards else ""
        found.notes.append(f"It turns {2 * len(a)} of {width} columns, as {pairing}{way}.")
        _check_frequencies(rotary.frequencies, found, code, node)
    return order, rotary


def _check_frequencies(angles: Tensor, found: Comparison, code: str, node: Node | None) -> None:
    """An odd base is a choice if their code names it, and else the trace of a wrong exponent."""
    if len(angles) == 1 and angles[0] > 0 and _TURNS_SOME.search(code):
        return found.add(Check("rotary", "not run", "With one pair, its frequencies do not show."))
    exponents = -torch.arange(len(angles)) / len(angles)
    is_falling = len(angles) > 1 and 1.01 > angles[0] > angles[-1] > 0 > angles.diff().max()
    base = float(angles[0] / angles[1]) ** len(angles) if is_falling else 0
    lines = re.findall(r"(?im)^.*(?:theta|base|rope|\*\*).*$", f"{code}\n{attempt.get().settings}")
    numbers = map(float, re.findall(r"\d+(?:e\d+)?", str(lines).replace("_", "")))
    is_named = any(abs(one - base) < base / 50 for one in numbers)
    if base and (is_named or _USUAL_BASES[0] < base < _USUAL_BASES[1]):
        slowed = "" if angles.allclose(base**exponents, 0.02) else ", with scaled frequencies"
        found.notes.append(f"Its rotary base is {float(f'{base:.3g}'):,.0f}{slowed}.")
        return found.ok("rotary")
    shown = side_by_side(angles, 10000**exponents, angles.isfinite(), [])
    summary = "The angles for one step in position are not base^(−2i/d_k)."
    return found.fail("rotary", summary, "rotary-wrong-frequencies", node, "q_rotated", **shown)


def with_tables(target: Any, given: dict[str, Any], tokens: int, d_k: int) -> dict[str, Any]:
    """With what a part's caller would make for it: tables in a form that is guessed, and more."""
    positions = torch.arange(tokens)
    half = positions[:, None] * frequencies(Config(vocab_size=1, d_head=d_k))
    widths = half, torch.cat([half, half], dim=1), half.repeat_interleave(2, dim=1)
    shapes = (tokens,), (1, tokens), (1, 1, tokens), (1, tokens, 1), (tokens, 1)
    angles = [x.view(*shape, x.size(1)) for shape, x in product(shapes, widths)]
    for one in (one for one in parameters_of(target) if one.name not in given):
        role = role_of(one.name, ("rotation", "cos", "sin", "positions", "offset", "cache"))
        if role in ("cos", "sin"):
            given[one.name] = getattr(torch, role)(guess("angles", angles))
        elif role == "positions" and one.default is one.empty:
            given[one.name] = guess(one.name, [positions, positions[None]])
        elif one.default is one.empty or (role == "rotation" and one.default is None):
            tables: list[Any] = [torch.exp(1j * x) for x in angles[::3]]
            tables += [torch.view_as_real(tables[0]), *widths]
            tables += [(x.cos(), x.sin()) for x in angles]
            plain = [0] if role == "offset" else [None, d_k**-0.5, d_k**0.5, tokens]
            values = tables + plain if role == "rotation" else plain[:1] if role else plain + tables
            given[one.name] = guess(one.name, values)
    return given


def check_rotary(thing: Any) -> tuple[list[Check], list[str]]:
    """A function that turns rows, or one that makes the tables for it."""
    sizes = {"d_k": _D_K, "d_model": _D_K, "heads": 1, "max_length": _TOKENS, "length": _TOKENS}
    subject, found = Subject(thing, sizes, in_order=("d_k", "max_length")), Comparison()
    d_k, target = subject.stated("d_k") or subject.stated("d_model") or _D_K, subject.target
    order = ["length" if {"d_k", "d_model"} & {*roles_of(target, sizes).values()} else "x"]
    inputs = [x for x in roles_of(target, [*"qkx", *sizes], order).values() if x in ("q", "k", "x")]
    axes = guess("axes", [(1, 2), (2, 1), (0, 1), (2, 0)])  # of heads and tokens

    def run(x: Tensor) -> list[Tensor]:
        x = x[None].movedim((1, 2), axes) if axes[0] else x
        given = fill(target, dict.fromkeys("qkx", x) | sizes | {"rotary_base": 1e4}, order)
        return subject.run(with_tables(target, given, _TOKENS, d_k))

    def turn(which: int, x: Tensor) -> Tensor:
        return run(x)[which].float().movedim(axes, (-3, -2)).reshape(x.shape)

    results = run(x := torch.randn(_HEADS, _TOKENS, d_k))
    if inputs and results[0].numel() == x.numel():
        last = min(len(inputs), len(results)) - 1
        q, k = (matrices_of(partial(turn, which), x.shape) for which in (0, last))
    else:
        q = k = _matrices_of_table(results, subject.called)
        found.tolerance = max(found.tolerance, 4 * torch.finfo(results[0].dtype).eps)
    read_rotation(q, k, found, subject.code, None)
    found.notes.insert(0, f"It was called as {subject.called}.")
    return [*found.checks.values()], subject.remarks + found.notes


def _matrices_of_table(results: list[Tensor], called: str) -> Tensor:
    """From cosines and sines, apart, stacked or as complex numbers; or from the angles."""
    table = results[0].squeeze()
    if len(results) == 2 or (table.ndim == 3 and 2 in table.shape):
        parts = results if len(results) == 2 else table.unbind(table.shape.index(2))
        cos, sin = sorted((x.squeeze().float() for x in parts), key=lambda x: -float(x[0].sum()))
        table = torch.complex(cos, sin)
    table = torch.arange(_TOKENS)[:, None] * table if table.ndim == 1 else table
    if table.ndim != 2 or len(table) < 3 or (not table.is_complex() and table[0].any()):
        raise CallError(called, f"{result_text(results)}, which is no table of angles.")
    table = (table if table.is_complex() else torch.exp(1j * table))[:_TOKENS].to(torch.complex64)
    halves = table.chunk(2, dim=1), (table[:, ::2], table[:, 1::2])  # each pair may be there twice
    table = next((a for a, b in halves if a.equal(b)), table)
    cos, sin = table.real.diag_embed(), table.imag.diag_embed()
    return torch.cat([torch.cat([cos, -sin], dim=2), torch.cat([sin, cos], dim=2)], dim=1)[None]
