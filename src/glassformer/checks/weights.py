"""Giving their module weights with which any mistake shows, and leaving it as it was."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from glassformer.checks.names import role_of

_undo = ContextVar[ExitStack]("undo")


def modules_in(model: nn.Module) -> dict[str, nn.Module]:
    """By name, with those in plain lists, which torch does not know of."""
    found = dict(model.named_modules())
    for path, module in list(found.items()):
        for name, held in vars(module).items():
            items = (
                held.items()
                if type(held) is dict
                else enumerate(held)
                if type(held) in (list, tuple)
                else ()
            )
            for key, one in items:
                if isinstance(one, nn.Module) and one not in found.values():
                    found |= dict(one.named_modules(prefix=f"{path}.{name}.{key}".lstrip(".")))
    return found


def _arrays_of(holder: Any) -> dict[str, Tensor]:
    held = getattr(holder, "__dict__", {})
    held = held | held.get("_parameters", {}) | held.get("_buffers", {})
    arrays = {name: x for name, x in held.items() if isinstance(x, Tensor | np.ndarray)}
    return {
        k: torch.as_tensor(x)
        for k, x in arrays.items()
        if x.dtype != object and not nn.parameter.is_lazy(x)
    }


class Snapshot:
    """An object's attributes and numbers. A copy would not do: its lambdas would call the original."""

    def __init__(self, thing: Any) -> None:
        holders = modules_in(thing).values() if isinstance(thing, nn.Module) else [thing]
        spaces = [
            vars(one) for one in holders if hasattr(one, "__dict__") and not isinstance(one, type)
        ]
        spaces += [x for one in spaces for x in one.values() if isinstance(x, dict | list)]
        self._containers = [(one, copy.copy(one)) for one in spaces]
        arrays = {x for one in holders for x in _arrays_of(one).values()}
        self._arrays = [(x, x.data, x.data.clone(), x.is_leaf) for x in arrays]

    def restore(self) -> None:
        for container, content in self._containers:
            container.clear()
            container.extend(content) if isinstance(container, list) else container.update(content)
        for array, data, numbers, was_leaf in self._arrays:
            array.data = data
            if was_leaf and not array.is_leaf:  # a cache that a pass has written to
                array.detach_()
            if not data.equal(numbers):
                data.copy_(numbers)


@contextmanager
def borrowing() -> Iterator[None]:
    """Whatever `borrow` is given within the block is put back at its end."""
    with ExitStack() as stack:
        stack.callback(_undo.reset, _undo.set(stack))
        yield


def borrow(thing: Any) -> dict[str, Tensor]:
    """Puts it in eval mode and in float32, draws its weights anew, and returns them by name."""
    _undo.get().callback(Snapshot(thing).restore)
    if not isinstance(thing, nn.Module):
        return {k: redrawn(k, x) for k, x in _arrays_of(thing).items() if x.is_floating_point()}
    thing.eval()
    modules = modules_in(thing)
    if any(one.dtype != torch.float32 for one in thing.parameters()):
        for array in (x for one in modules.values() for x in _arrays_of(one).values()):
            array.data = array.data.float() if array.is_floating_point() else array.data
    weights: dict[Tensor, str] = {}
    for path, module in modules.items():
        for name, one in module.named_parameters(path, recurse=False):
            # Sinusoids and masks may be kept as frozen parameters.
            if not nn.parameter.is_lazy(one) and (one.requires_grad or one.max() not in (0, 1)):
                weights.setdefault(one, name)
    return {name: redrawn(name, one) for one, name in weights.items()}


def redrawn(name: str, weight: Tensor) -> Tensor:
    """Matrices become random, shifts 0 and gains 1, so that only matrices need be carried over."""
    data, sizes = weight.data, weight.squeeze().shape[-2:]
    if role_of(name.rpartition(".")[2], ["beta"]):
        data.zero_()
    elif len(sizes) == 2:
        data.normal_(std=max(min(sizes), 16) ** -0.5)
    elif data.min() != data.max() or (not sizes and not data.any()):
        data.fill_(1)
    return weight
