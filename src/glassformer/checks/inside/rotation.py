"""Rotary positions, read from what a function does to unit vectors."""

import math
import re
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from glassformer.checks.arguments import overrides
from glassformer.checks.diagnosis import close
from glassformer.checks.inside.comparison import Comparison
from glassformer.checks.inside.tape import Node
from glassformer.checks.report import side_by_side
from glassformer.core.config import Config
from glassformer.core.rotary import Rotary

_USUAL_BASES = 1010, 2e7  # half the exponent acts as a base of 100, and twice as one of 10⁸


def matrices_of(turn: Callable[[Tensor], Tensor], shape: Sequence[int]) -> Tensor:
    """(head, position, K, K): the matrix by which `turn` multiplies each row, but for a factor."""
    found = torch.stack([turn(unit.expand(*shape)) for unit in torch.eye(shape[-1])], dim=-1)
    return torch.div(found, found[0, 0, :, 0].norm())


def turns(matrices: Tensor) -> bool:
    return not close(matrices, matrices[:1, :1]).all()


def read_rotation(
    q: Tensor, k: Tensor, found: Comparison, code: str, node: Node | None = None
) -> tuple[list[int], Rotary]:
    """From their matrices for Q and for K: a head's columns in our order, and our rotation."""
    # A matrix that all of Q and K share changes no score, so each is seen from position 0.
    start, (positions, width) = q[0, 0], q.shape[1:3]
    both = start.T @ torch.cat([q, k[:, :positions]])
    step = both[0, 1]
    partners = (step - step.diag().diag()).abs().max(dim=0)
    pairs = [
        (a, b) for a, b in enumerate(partners.indices.tolist()) if partners.values[a] and a < b
    ]
    angles = torch.tensor([math.atan2(step[b, a], step[a, a]) for a, b in pairs] or [0.0])
    neighbours = all(b == a + 1 for a, b in pairs)
    if backwards := angles[0] < 0:
        pairs, angles = [(b, a) for a, b in pairs], -angles
    order = [a for a, _ in pairs] + [b for _, b in pairs]
    order += [column for column in range(width) if column not in order]
    rotary = Rotary(Config(vocab_size=1, positions="rotary"))
    rotary.frequencies = angles
    ours = matrices_of(lambda x: rotary(x[None], torch.arange(positions)[None])[0], q.shape[:3])[:1]
    theirs = both[..., order, :][..., order]

    def same(first: Tensor, second: Tensor) -> bool:
        return bool(close(first, second, found.tolerance).all())

    a, b = step.diag()[order[: 2 * len(pairs)]].abs().view(2, -1)
    is_flipped = same(start, start.round()) and start.min() < -0.5
    symptoms = {
        "rotary-on-one-side": turns(q) != turns(k),
        "rotary-wrong-axis": not same(q, q[:1]),
        "rotary-sin-cos-swapped": is_flipped and same(start.diag(), torch.zeros(width)),
        "rotary-wrong-sign": is_flipped or same(theirs.abs(), ours.abs()) > same(theirs, ours),
        "rotary-pairs-mixed": not same(a, b),
        "": not same(theirs, ours),
    }
    if (cause := next((name for name, shows in symptoms.items() if shows), None)) is not None:
        wrong, shown = ~close(theirs, ours, found.tolerance), {}
        if wrong[0].any():
            shown = side_by_side(theirs[0], ours[0], wrong[0], ["position", "matrix row"])
        summary = "Q and K do not both turn by position · frequency."
        found.fail("rotary", summary, cause, node, "q_rotated", **shown)
    else:
        pairing = "neighbouring columns" if neighbours else "the two halves of a head"
        part = f", in {2 * len(pairs)} of its {width} columns" if 2 * len(pairs) < width else ""
        way = " It turns them the other way round, which is as good." if backwards else ""
        found.notes.append(f"Its rotation pairs {pairing}{part}.{way}")
        check_frequencies(angles, found, code, node)
    return order, rotary


def check_frequencies(angles: Tensor, found: Comparison, code: str, node: Node | None) -> None:
    """An odd base is a choice if their code names it, and else the trace of a wrong exponent."""
    pairs, falls = len(angles), bool((angles[1:] < angles[:-1]).all() and angles[-1] > 0)
    base = float(angles[0] / angles[1]) ** pairs if falls and pairs > 1 else 10000.0
    lines = "\n".join(re.findall(r"(?im)^.*(?:theta|base|rope|\*\*).*$", f"{code}\n{overrides()}"))
    named = map(float, re.findall(r"\b\d+(?:_\d+)*\.?\d*(?:e\d+)?", lines))
    is_meant = _USUAL_BASES[0] < base < _USUAL_BASES[1] or any(
        abs(x / base - 1) < 0.02 for x in named
    )
    exponents = -torch.arange(pairs) / pairs
    if falls and is_meant:
        found.ok("rotary")
        is_plain = torch.allclose(angles, base**exponents, rtol=0.02)
        slowed = "" if is_plain else ", and its frequencies are scaled, as for longer texts"
        found.notes.append(f"Its rotary base is {float(f'{base:.3g}'):,.0f}{slowed}.")
    else:
        shown = side_by_side(angles, 10000**exponents, ~close(angles, 10000**exponents), [])
        summary = "The angles for one step in position are not base^(−2i/d_k)."
        found.fail("rotary", summary, "rotary-wrong-frequencies", node, "q_rotated", **shown)
