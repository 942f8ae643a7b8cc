"""Each fast path against the plain one."""

import copy
import os
import platform
import random
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import glassformer as gf
from glassformer.inference import kernels
from glassformer.inference.precision import prepare
from glassformer.inference.ranking import best, top
from glassformer.inference.search import search
from glassformer.inference.stepper import close_gaps
from tests.helpers import random_checkpoint

CPU = torch.device("cpu")
seeds = pytest.mark.parametrize("seed", range(20))


@pytest.fixture(params=["one thread", "three threads", "no kernels"])
def path(request, monkeypatch):
    if request.param == "no kernels":
        monkeypatch.setattr(kernels, "library", None)
    elif kernels.library is None:
        pytest.skip("the C kernels are not built here")
    before = torch.get_num_threads()
    torch.set_num_threads(3 if request.param == "three threads" else 1)
    with torch.inference_mode():
        yield request.param
    torch.set_num_threads(before)


@pytest.mark.skipif(
    not (os.environ.get("CI") and sys.platform == "linux" and platform.machine() == "x86_64"),
    reason="elsewhere the kernels are optional",
)
def test_ci_has_the_kernels():
    assert kernels.library is not None


def product(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    inner, outputs = rng.choice([3, 8, 40, 128, 2048]), rng.choice([1, 4, 7, 16, 37, 600])
    x = torch.randn(rng.choice([1, 2, 3, 7, 70]), 4, inner)[:, ::3]  # not contiguous
    x[0, 0] *= seed % 2  # a row of zeros
    return x, torch.randn(outputs, inner) / inner**0.5, torch.randn(outputs) if seed % 3 else None


@seeds
def test_float_products(path, seed):
    x, weight, bias = product(seed)
    torch.testing.assert_close(kernels.linear(x, weight, bias), functional.linear(x, weight, bias))


@seeds
def test_int8_products_are_integer_arithmetic_row_by_row(path, seed):
    x, weight, bias = product(seed)
    x, weight = (x.sign(), weight.sign()) if seed % 4 == 0 else (x, weight)  # the extremes

    def integers(rows, largest):
        scales = np.maximum(np.abs(rows).max(-1, keepdims=True), 1e-30) / largest
        return np.round(rows / scales).astype(np.int64), scales

    (a, a_scales), (b, b_scales) = integers(x.numpy(), 127), integers(weight.numpy(), 63)
    expected = a @ b.T * a_scales * b_scales.T + (0 if bias is None else bias.numpy())
    matrix = kernels.Int8Matrix(weight, bias)
    np.testing.assert_allclose(matrix(x), expected, atol=1e-5, rtol=1e-5)
    assert torch.equal(matrix(x)[-1:], matrix(x[-1:]))


@seeds
def test_rms_norm(path, seed):
    x, (gamma, *_), _ = product(seed)
    expected = functional.rms_norm(x, gamma.shape, gamma, 1e-3)
    torch.testing.assert_close(kernels.rms_norm(x, gamma, 1e-3), expected)


@seeds
def test_attention(path, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    queries, keys, width = (
        rng.choice([1, 4, 9]),
        rng.choice([1, 3, 8, 17, 90]),
        rng.choice([8, 32, 64, 96]),
    )
    q = 3 * torch.randn(5, queries, 3, width).transpose(1, 2)
    k, v = torch.randn(2, 5, 3, 100, width)[:, :, :, :keys]  # as in a cache with room to spare
    shape = rng.choice([None, (5, 1, 1, keys), (1, 3, queries, keys), (5, 3, queries, keys)])
    mask = shape and torch.randn(shape).masked_fill(torch.rand(shape) < 0.4, -torch.inf)
    scale = rng.choice([None, 1.0])
    expected = functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)
    torch.testing.assert_close(
        kernels.attention(q, k, v, mask, scale=scale), expected, atol=5e-5, rtol=0
    )


@seeds
def test_ranking(seed):
    torch.manual_seed(seed)
    scores = torch.randn(5, 7 + seed**3)
    scores[0, -3:] += 10
    scores[1, :7] += 10
    assert torch.equal(best(scores), scores.argmax(1))
    torch.testing.assert_close(top(scores, 6), tuple(scores.topk(6)))


def test_closing_gaps_moves_only_the_last_rows():
    assert close_gaps([0, 2, 3, 5, 6]) == [0, 6, 2, 3, 5]


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("variant", [{}, {"positions": "relative", "norm": "rms"}])
def test_a_prepared_model_searches_as_the_plain_one(path, beam, variant):
    checkpoint = random_checkpoint(d_model=64, d_ff=16, tie_output=False, **variant)
    quick = copy.deepcopy(checkpoint.transformer)
    prepare(quick, CPU)
    sources = [checkpoint.source_tokenizer.encode(text) for text in ("a bad egg", "he", "cafe")]
    decoding = checkpoint.decoding.but(beam=beam, max_tokens=8)
    plain, found = (search(one, sources, decoding, 1) for one in (checkpoint.transformer, quick))
    for (theirs,), (ours,) in zip(plain, found, strict=True):
        assert ours.ids == theirs.ids
        assert ours.score == pytest.approx(theirs.score, abs=1e-3)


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
