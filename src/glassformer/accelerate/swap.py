"""The one way in which a kernel gets into a model."""

from collections.abc import Mapping

from torch import nn


def swap(model: nn.Module, subclasses: Mapping[type[nn.Module], type[nn.Module]]) -> None:
    """Turn each module of these classes into its subclass, in place. Its parameters stay.

    A subclass runs its kernel on what the kernel accepts, and leaves the rest to `super()`.
    A subclass that somebody else wrote has its own forward pass, and is left alone.
    """
    for module in model.modules():
        if quick := subclasses.get(plain_class(module)):
            module.__class__ = quick


def plain_class(module: nn.Module) -> type[nn.Module]:
    """What it was before any swap."""
    classes = type(module).__mro__
    return next(one for one in classes if not one.__module__.startswith("glassformer.accelerate."))


def modules_of(model: nn.Module) -> list[nn.Module]:
    """As `model.modules()`, which takes longer than a short sentence does."""
    found = [model]
    for module in found:
        if module._modules:
            found += [child for child in module._modules.values() if child is not None]
    return found
