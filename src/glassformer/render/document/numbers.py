"""Numbers as a document prints them."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from glassformer.render.grid import number
from glassformer.tracing.rounding import rounded

MOST_DECIMALS = 10


def round_to(value: float, decimals: int) -> float:
    return rounded(torch.tensor(value, dtype=torch.float64), decimals).item()


def printed(value: float, decimals: int) -> str:
    return _with_minus_sign(round_to(value, decimals), decimals)


def printed_rows(matrix: Tensor, decimals: int) -> list[list[str]]:
    rows = rounded(matrix, decimals).tolist()
    return [[_with_minus_sign(value, decimals) for value in row] for row in rows]


def brief(value: float, decimals: int = MOST_DECIMALS) -> str:
    """Without the zeros at its end, and without digits beyond those that a float holds."""
    exponent = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    text = printed(value, max(0, min(decimals, 13 - exponent)))
    return text.rstrip("0").rstrip(".") if "." in text else text


def in_full(setting: float) -> str:
    return np.format_float_positional(setting, trim="-")


def fewest_decimals(suffice: Callable[[int], bool], least: int, most: int = MOST_DECIMALS) -> int:
    return next((decimals for decimals in range(least, most) if suffice(decimals)), most)


def exact_decimals(values: Tensor) -> int:
    """As many as it takes to print every value in full."""
    return fewest_decimals(lambda n: agree(rounded(values, n), values, MOST_DECIMALS), 0)


def agree(first: Tensor, second: Tensor, decimals: int) -> bool:
    return torch.equal(rounded(first, decimals), rounded(second, decimals))


def _with_minus_sign(value: float, decimals: int) -> str:
    return number(value, decimals).replace("-", "−")
