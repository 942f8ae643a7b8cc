"""Rounding as a person does it: a half goes away from zero."""

import math

import torch
from torch import Tensor

# In binary, 0.7 × 0.35 falls just short of 0.245. This much short still counts as the half.
_BINARY_ERROR = 2e-13


def rounded(x: Tensor, decimals: int) -> Tensor:
    size, unit = x.double().abs(), math.pow(10, decimals)
    slack = (_BINARY_ERROR * unit * size.clamp(min=1)).clamp(max=1e-4)
    units = torch.floor(size * unit + 0.5 + slack)
    return units * x.sign() / unit + 0.0  # adding 0 turns −0 into 0
