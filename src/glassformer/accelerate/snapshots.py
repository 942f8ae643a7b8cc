"""The weights that a pass used, kept for a trace that outlives them.

Until a user is handed the model nothing can change them, so a snapshot holds the model's own.
From then on it holds copies, and shares each with the snapshot before if the values are the same.
"""

import weakref

import torch
from torch import Tensor, nn

from glassformer.devices import free_memory
from glassformer.errors import ModelError

_private = weakref.WeakSet[nn.Module]()
_lent = weakref.WeakKeyDictionary[nn.Module, "weakref.ref[Snapshot]"]()  # by a private model
_latest = weakref.WeakKeyDictionary[nn.Module, "Snapshot"]()  # of any other


class Snapshot:
    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors  # empty if there was no room for copies

    def __getitem__(self, path: str) -> Tensor:
        if not self.tensors:
            raise ModelError(
                "This trace holds its steps but no weights: they may have changed since, and "
                "there was no memory for a copy. Load the model again, and trace it without "
                "taking its `transformer`."
            )
        return self.tensors[path]


def snapshot(model: nn.Module) -> Snapshot:
    if model not in _private:
        _latest[model] = Snapshot(_copies(model, _latest.get(model, Snapshot({})).tensors))
        return _latest[model]
    if (lent := _lent_by(model)) is None:
        lent = Snapshot(_by_path(model, {one: plain(one) for one in model.parameters()}))
        _lent[model] = weakref.ref(lent)
    return lent


def keep_private(model: nn.Module) -> None:
    """A promise to call `hand_out` before anybody may change the weights."""
    _private.add(model)


def hand_out(model: nn.Module) -> None:
    if model in _private:
        if (lent := _lent_by(model)) is not None:
            lent.tensors, _latest[model] = _copies(model, {}), lent
        _private.discard(model)


def plain(tensor: Tensor, copy: bool = False) -> Tensor:
    """On the CPU, and no narrower than NumPy and the views can take."""
    dtype = torch.float32 if tensor.itemsize == 2 else tensor.dtype
    return tensor.detach().to("cpu", dtype, copy=copy)


def _lent_by(model: nn.Module) -> Snapshot | None:
    return _lent[model]() if model in _lent else None


@torch.inference_mode(False)
def _copies(model: nn.Module, earlier: dict[str, Tensor]) -> dict[str, Tensor]:
    """torch counts no edit through `.data` or NumPy, so the values themselves are compared."""
    copies = {
        one: earlier[path]
        for path, one in model.named_parameters()
        if path in earlier and _same(plain(one), earlier[path])
    }
    changed = [one for one in model.parameters() if one not in copies]
    if sum(one.numel() * max(4, one.itemsize) for one in changed) > free_memory() / 2:
        return {}
    return _by_path(model, copies | {one: plain(one, copy=True) for one in changed})


def _same(first: Tensor, second: Tensor) -> bool:
    return first.dtype == second.dtype and torch.equal(first, second)


def _by_path(model: nn.Module, tensors: dict[nn.Parameter, Tensor]) -> dict[str, Tensor]:
    """Tied weights stay one tensor."""
    return {path: tensors[one] for path, one in model.named_parameters(remove_duplicate=False)}
