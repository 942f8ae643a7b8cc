"""Giving their module weights with which any mistake shows, and then leaving it as it was."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter

from glassformer.checks.arguments import attempt
from glassformer.checks.names import role_of


def _holders(thing: Any) -> dict[str, Any]:
    """A module's modules by name, with those in plain lists, which torch does not know of."""
    found = dict(thing.named_modules()) if isinstance(thing, nn.Module) else {"": thing}
    for path, module in list(found.items()):
        for name, held in getattr(module, "__dict__", {}).items():
            for n, one in enumerate(held if type(held) in (list, tuple) else ()):
                if isinstance(one, nn.Module) and one not in found.values():
                    found |= one.named_modules(prefix=f"{path}.{name}.{n}".lstrip("."))
    return found


def _arrays(thing: Any) -> dict[Tensor, str]:
    found: dict[Tensor, str] = {}
    for path, holder in _holders(thing).items():
        held = getattr(holder, "__dict__", {})
        for name, x in {**held, **held.get("_parameters", {}), **held.get("_buffers", {})}.items():
            is_lazy = isinstance(x, UninitializedParameter | UninitializedBuffer)
            if isinstance(x, Tensor | np.ndarray) and x.dtype != object and not is_lazy:
                found.setdefault(torch.as_tensor(x), f"{path}.{name}".lstrip("."))
    return found


class Snapshot:
    """An object's attributes and numbers. A copy won't do: its lambdas would call the original."""

    def __init__(self, thing: Any) -> None:
        spaces = [getattr(one, "__dict__", {}) for one in _holders(thing).values()]
        spaces += [x for one in spaces for x in one.values() if isinstance(x, dict | list)]
        self._containers = [(one, copy.copy(one)) for one in spaces]
        self._arrays = [(x, x.data, x.data.clone(), x.is_leaf) for x in _arrays(thing)]

    def restore(self) -> None:
        for container, content in self._containers:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(content)
        for array, data, numbers, was_leaf in self._arrays:
            array.data = data if data.equal(numbers) else data.copy_(numbers)
            if was_leaf and not array.is_leaf:  # a cache that a pass has written to
                array.detach_()


def borrow(thing: Any) -> dict[str, Tensor]:
    """Puts it in eval mode and in float32, draws its weights anew, and returns them by name."""
    for layer in (x for x in _holders(thing).values() if isinstance(x, nn.Module)):
        if isinstance(layer, nn.LazyLinear):
            layer(torch.zeros(layer.out_features))
        if any(one.is_meta for one in layer.parameters(recurse=False)):  # it has only shapes
            layer.to_empty(device="cpu", recurse=False)
    attempt.get().undo.callback(Snapshot(thing).restore)
    arrays = {x: name for x, name in _arrays(thing).items() if x.is_floating_point() and x.numel()}
    if isinstance(thing, nn.Module):
        is_float32 = all(one.dtype == torch.float32 for one in thing.eval().parameters())
        for array in () if is_float32 else arrays:
            array.data = array.data.float()
        # Sinusoids and masks may be kept as frozen parameters.
        arrays = {x: name for x, name in arrays.items() if isinstance(x, nn.Parameter)}
        arrays = {x: name for x, name in arrays.items() if x.requires_grad or x.max() not in (0, 1)}
    return {name: redrawn(name, x) for x, name in arrays.items()}


def redrawn(name: str, weight: Tensor) -> Tensor:
    """Matrices become random, shifts 0 and gains 1, so that only matrices need be carried over."""
    data, sizes = weight.data, weight.squeeze().shape[-2:]
    if role_of(name.rpartition(".")[2], ["beta"]):
        data.zero_()
    elif len(sizes) == 2:
        data.normal_(std=max(min(sizes), 16) ** -0.5)
    elif (data.numel() > 2 and data.any()) or (not sizes and not data.any()):
        data.fill_(1)
    return weight
