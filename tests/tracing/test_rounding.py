import math
import random
from decimal import ROUND_HALF_UP, Decimal

import torch

from glassformer.tracing.rounding import rounded


def test_sums_of_products_round_as_decimal_arithmetic_does():
    rng = random.Random(0)

    def draw():
        return Decimal(rng.randint(-400, 400)) / 20

    sums = [[(draw(), draw()) for _ in range(3)] for _ in range(3000)]
    floats = [sum(float(a) * float(b) for a, b in terms) for terms in sums]
    exact = [sum(a * b for a, b in terms) for terms in sums]
    expected = [float(one.quantize(Decimal("0.01"), ROUND_HALF_UP)) for one in exact]
    assert rounded(torch.tensor(floats, dtype=torch.float64), 2).tolist() == expected
    assert [round(one, 2) for one in floats] != expected


def test_infinity_stays_and_zero_has_no_sign():
    assert str(rounded(torch.tensor([-math.inf, -0.001]), 2).tolist()) == "[-inf, 0.0]"


def test_a_large_number_gains_no_digits():
    assert rounded(torch.tensor(1000.0), 10).item() == 1000
