"""Muon (Jordan et al., 2024): momentum, with each matrix's update made near-orthogonal.

`torch.optim.Muon` works in bfloat16 on one matrix at a time, which is slow on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from glassformer.kernels.products import product

_MOMENTUM = 0.95
_ITERATIONS = 5
_A, _B, _C = 3.4445, -4.7750, 2.0315


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move the singular values of each of (count, rows, columns) towards 1, by Newton–Schulz."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalise(matrices.mT).mT
    x: Tensor = matrices.contiguous() / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    spare = torch.empty_like(x)  # fresh memory for each product would cost as much as the product
    gram, factor = x.new_empty(2, len(x), x.size(1), x.size(1))
    for _ in range(_ITERATIONS):
        product(x, x.mT, out=gram, symmetric=True)
        product(gram, gram, gram, beta=_B, alpha=_C, out=factor, symmetric=True)
        x, spare = product(factor, x, x, beta=_A, out=spare), x
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]  # one stacked momentum serves the whole group
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            *_, rows, columns = matrices[0].shape  # stacked experts are so many matrices
            nesterov = gradients.lerp_(momentum, _MOMENTUM).view(-1, rows, columns)
            updates = orthogonalise(nesterov).reshape(gradients.shape)
            rate = group["lr"] * max(1, rows / columns) ** 0.5
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)
