"""The kernels for decoding, against torch and NumPy."""

import os
import random
import shutil
import sys
from functools import reduce

import numpy as np
import pytest
import torch
from torch.nn import functional

import glassformer as gf
from glassformer import kernels
from glassformer.accelerate.precision import prepare
from glassformer.inference.ranking import best, log_probabilities, top
from glassformer.inference.stepper import close_gaps
from glassformer.kernels.linear import Int8Matrix, linear
from tests.helpers import KINDS, random_checkpoint

CPU = torch.device("cpu")
seeds = pytest.mark.parametrize("seed", range(20))


def test_the_kernels_are_there_wherever_they_can_be():
    """Without them the other tests here would pass on torch's own, or be skipped."""
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if not (sys.platform == "linux" and has_avx2 and shutil.which(os.environ.get("CC", "cc"))):
        pytest.skip("the kernels need Linux, AVX2 and a C compiler")
    assert kernels.library is not None


def product(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    inner, outputs = rng.choice([3, 8, 40, 128, 200, 2048]), rng.choice([1, 4, 7, 16, 37, 600])
    x = torch.randn(rng.choice([1, 2, 3, 7, 70]), 4, inner)[:, ::3]  # not contiguous
    x[0, 0] *= seed % 2  # a row of zeros
    return x, torch.randn(outputs, inner) / inner**0.5, torch.randn(outputs) if seed % 3 else None


@seeds
def test_float_products(kernel_path, seed):
    x, weight, bias = product(seed)
    torch.testing.assert_close(linear(x, weight, bias), functional.linear(x, weight, bias))


@seeds
def test_int8_products_are_integer_arithmetic_row_by_row(kernel_path, seed):
    x, weight, bias = product(seed)
    x, weight = (x.sign(), weight.sign()) if seed % 4 == 0 else (x, weight)  # the extremes

    # On a coarse grid the transform is exact, so both sides round the same numbers.
    x, weight = ((one * 1024).round() / 1024 for one in (x, weight))
    hadamard = reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 6) / 8

    def integers(rows, largest):
        rows = rows.copy()
        for start in range(0, rows.shape[-1] - 63, 64):
            rows[..., start : start + 64] = rows[..., start : start + 64] @ hadamard
        scales = np.maximum(np.abs(rows).max(-1, keepdims=True), 1e-30) / largest
        return np.round(rows * (1 / scales)).astype(np.int64), scales

    largest = 63 if kernel_path in ("avx2", "avx512") else 127
    (a, a_scales), (b, b_scales) = integers(x.numpy(), 127), integers(weight.numpy(), largest)
    expected = a @ b.T * a_scales * b_scales.T + (0 if bias is None else bias.numpy())
    matrix = Int8Matrix(weight, bias)
    np.testing.assert_allclose(matrix(x), expected, atol=1e-5, rtol=1e-5)
    assert torch.equal(matrix(x)[-1:], matrix(x[-1:]))


@pytest.mark.parametrize("inner", [5, 40, 64, 200])
def test_int8_does_not_round_what_lies_along_its_direction(kernel_path, inner):
    torch.manual_seed(inner)
    direction = functional.normalize(torch.randn(inner), dim=0)
    x, weight = torch.randn(37, inner), torch.randn(75, inner)
    usual = (Int8Matrix(weight, None)(x) - x @ weight.T).norm()
    x, weight = x + 100 * torch.randn(37, 1) * direction, weight + 30 * direction
    assert (Int8Matrix(weight, None, direction)(x) - x @ weight.T).norm() < 1.2 * usual


@pytest.mark.filterwarnings("ignore:int8 is emulated")
@pytest.mark.parametrize("kind", KINDS)
def test_int8_bears_inputs_and_weights_that_share_a_large_part(kernel_path, kind):
    """As in Pythia. It moves all of a token's logits alike, so it changes no probability."""

    def error(size):
        transformer = random_checkpoint(kind, d_model=64, tie_output=False).transformer
        common, stack = torch.randn(64), "encoder" if kind == "encoder" else "decoder"
        getattr(transformer, stack).layers[-1].feed_forward.norm.bias.data += size * common
        weight = transformer.output_head.w_out.weight.data
        weight -= torch.outer(weight @ common, common) / common.dot(common) - size / 20 * common
        ids = [torch.randint(13, (3, 20))] * (1 + (kind == "encoder-decoder"))
        with torch.inference_mode():
            exact = transformer(*ids).log_softmax(dim=-1)
        prepare(transformer, CPU, "int8")
        with torch.inference_mode():
            return (transformer(*ids).log_softmax(dim=-1) - exact).norm()

    assert error(20) < 2 * error(0)


@pytest.mark.parametrize("rows", [15, 16, 17, 31, 32, 33, 48, 49, 257, 530])
def test_int8_rows_are_the_same_in_any_company(kernel_path, rows):
    torch.manual_seed(rows)
    x, matrix = torch.randn(rows, 192), Int8Matrix(torch.randn(75, 192), torch.randn(75))
    assert torch.equal(matrix(x), torch.cat([matrix(part) for part in x.split(5)]))


@seeds
def test_ranking(kernel_path, seed):
    torch.manual_seed(seed)
    logits, totals = 5 * torch.randn(6, 7 + seed**3), torch.randn(2, 3)
    logits[0, -3:] += 30
    logits[1, :4] = totals[1, 1] = -torch.inf
    assert torch.equal(best(logits), logits.argmax(1))
    log_p = logits.log_softmax(dim=1)
    torch.testing.assert_close(log_probabilities(logits), log_p)
    expected = (log_p.view(2, 3, -1) + totals[..., None]).flatten(1).topk(6)
    torch.testing.assert_close(top(log_p, totals, 6), tuple(expected))


def test_the_best_of_a_large_batch_is_the_first_of_its_equals(kernel_path):
    scores = torch.randint(5000, (70, 4099), generator=torch.Generator().manual_seed(0)).float()
    scores[0], scores[1, -1] = -torch.inf, 5000
    assert torch.equal(best(scores), scores.argmax(1))


def test_closing_gaps_moves_only_the_last_rows():
    assert close_gaps([0, 2, 3, 5, 6]) == [0, 6, 2, 3, 5]


@pytest.mark.filterwarnings("ignore:int8 is emulated")
@pytest.mark.parametrize("precision", ["int8", "bf16", "fp16"])
def test_the_starter_at_a_lower_precision(precision):
    model, plain = gf.load(device="cpu", precision=precision), gf.load(device="cpu")
    assert model.translate("I am tired.") == plain.translate("I am tired.")
    ids = torch.tensor([[300, 301, 2]])
    with torch.inference_mode():
        error = (model.transformer(ids, ids) - plain.transformer(ids, ids)).abs().mean()
    assert 0 < error < 0.2
    assert model.trace("I am tired.")["logits"].dtype == torch.float32


def test_a_loaded_model_still_trains():
    transformer, ids = gf.load(device="cpu").transformer, torch.tensor([[300, 301, 2]])
    transformer(ids, ids).sum().backward()
    assert all(parameter.grad is not None for parameter in transformer.parameters())


def test_an_overflow_in_fp16_is_an_error():
    checkpoint = random_checkpoint()
    checkpoint.transformer.encoder.layers[0].feed_forward.sublayer.w_2.weight.data *= 1e6
    prepare(checkpoint.transformer, CPU, "fp16")
    with pytest.raises(gf.GlassformerError, match="overflow fp16"):
        gf.Model(checkpoint).translate("a")
