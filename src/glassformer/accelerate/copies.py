"""Modules that decode from a copy of their weights: in 8 bits, or with an adapter merged in."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.accelerate.spill import release_if_spilled
from glassformer.core.lora import LoRALinear
from glassformer.core.tap import Tap
from glassformer.kernels.linear import Int8Matrix


class CopiedWeights(nn.Module):
    """Makes its copy again once the weights have changed."""

    weight: Any
    bias: Any
    exposed = False  # whether a user may hold the weights
    _versions: list[object] | None = None
    _digest: Tensor | None = None

    def make_copy(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        tensors = (x for x in self._parameters.values() if x is not None)
        versions: list[object] = [vars(self).get("scale")]
        versions += [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in tensors]
        if versions != self._versions:
            self.make_copy()
            self._versions = versions

    def compare_values(self) -> None:
        """torch counts no edit through `.data` or NumPy. Only reading the weights shows those."""
        tensors = (x.detach() for x in self._parameters.values() if x is not None)
        sums = (x if x.dim() == 1 else x @ torch.arange(x.size(-1)).cos().to(x) for x in tensors)
        digest = torch.cat([one.flatten() for one in sums]).cpu()
        if self._digest is not None and not torch.equal(digest, self._digest):
            self._versions = None
        self._digest = digest


class Int8Weights(CopiedWeights):
    direction: Tensor | None = None  # in which its inputs mostly point
    _int8: list[Int8Matrix]

    def make_copy(self) -> None:
        after_rows = partial(release_if_spilled, self.weight)
        self._int8 = [Int8Matrix(*one, self.direction, after_rows) for one in matrices_of(self)]

    def quantised(self) -> list[Int8Matrix]:
        self.refresh()
        return self._int8


class MergedWeights(CopiedWeights, LoRALinear):
    _merged: Tensor

    def make_copy(self) -> None:
        self._merged = merged_weight(self).to(self.weight.dtype)

    def merged(self) -> Tensor:
        self.refresh()
        return self._merged

    def drop_copy(self) -> bool:
        """Whether it had one."""
        self._versions = None
        return vars(self).pop("_merged", None) is not None


class HalfKeys:
    """Marks an attention that reads its keys and values in 16 bits."""


def matrices_of(module: Any) -> list[tuple[Tensor, Tensor | None]]:
    """A linear map's weight and bias, or each expert's."""
    weight = merged_weight(module) if isinstance(module, LoRALinear) else module.weight
    bias = module.bias
    if weight.dim() == 2:
        return [(weight, bias)]
    return [(one, None if bias is None else bias[expert]) for expert, one in enumerate(weight)]


def merged_weight(linear: LoRALinear) -> Tensor:
    """W + s A B, worked out in at least float32."""
    dtype = torch.promote_types(linear.weight.dtype, torch.float32)
    w, a, b = (x.detach().to(dtype) for x in (linear.weight, linear.lora_a, linear.lora_b))
    with torch.autocast(w.device.type, enabled=False):
        return torch.addmm(w, b, a, alpha=linear.scale)


def wants_adapter(tap: Tap, name: str) -> bool:
    return tap.wants(f"{name}_base", f"{name}_down", f"{name}_up")
