"""Arguments that a part's caller would make for it: tables of angles, positions, weights."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.arguments import guess, overrides
from glassformer.checks.calling import is_required, parameters_of
from glassformer.checks.names import role_of
from glassformer.checks.weights import redrawn
from glassformer.core.config import Config
from glassformer.core.rotary import frequencies

EXTRAS = ("rotation", "cos", "sin", "positions", "offset", "use_cache", "cache")


def other_arguments(target: Any, given: Mapping[str, Any], tokens: int, d_k: int) -> dict[str, Any]:
    """For the rest of its required arguments, and for optional tables. Their form is guessed."""
    config = Config(vocab_size=1, d_head=max(d_k, 2), positions="rotary")
    positions = torch.arange(tokens)
    half = positions[:, None] * frequencies(config)
    widths = half, torch.cat([half, half], dim=1), half.repeat_interleave(2, dim=1)
    shapes = (tokens, -1), (1, tokens, -1), (1, 1, tokens, -1), (1, tokens, 1, -1), (tokens, 1, -1)
    angles = [x.view(shape) for shape, x in product(shapes, widths)]
    found: dict[str, Any] = {}
    for one in parameters_of(target):
        role = role_of(one.name, EXTRAS)
        is_wanted = is_required(one) or (role in EXTRAS[:3] and one.default is None)
        if one.name in given or one.name in overrides() or not is_wanted:
            continue
        if role in ("cos", "sin"):
            found[one.name] = getattr(torch, role)(guess("angles", angles))
        elif role == "positions":
            found[one.name] = guess(one.name, [positions, positions[None], None])
        elif role in ("offset", "use_cache", "cache"):
            found[one.name] = 0 if role == "offset" else None
        else:
            tables: list[Any] = [torch.polar(1 + 0 * x, x) for x in angles[::3]]
            tables += [torch.stack([half.cos(), half.sin()], dim=-1), *angles[:3]]
            tables += [(x.cos(), x.sin()) for x in angles]
            plain = [None, d_k**-0.5, d_k**0.5, tokens]
            found[one.name] = guess(one.name, tables + plain if role else plain + tables)
    return found


def weights_for(name: str, code: str, width: int) -> Any:
    """A matrix for one projection or for three, by itself or with its bias."""
    if role_of(name, ["beta"]):
        return torch.zeros(guess(name, [1, 3]) * width)
    keys = list(dict.fromkeys(re.findall(rf"\b{name}\[[\"'](\w+)", code)))
    forms = [keys] if keys else [None, ["w", "b"], ["weight", "bias"], ()]
    sizes = (width, width), (width, 3 * width), (3 * width, width)
    form, size = guess(name, list(product(forms, sizes)))

    def drawn(key: str) -> Tensor:
        return redrawn(key, torch.empty(max(size) if role_of(key, ["beta"]) else size))

    if form is None:
        return drawn("w")
    return {key: drawn(key) for key in form} if form else (drawn("w"), drawn("b"))
