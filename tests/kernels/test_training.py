"""The kernels for training, against torch's own operations and gradients."""

import copy
import random

import pytest
import torch
from torch.nn import functional

import glassformer as gf
from glassformer.accelerate.training import prepare_for_training
from glassformer.core.attention import Attention
from glassformer.kernels import products
from glassformer.kernels.products import product
from glassformer.training.batches import NO_LABEL, Batch
from glassformer.training.loss import Objective

seeds = pytest.mark.parametrize("seed", range(16))


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@seeds
def test_products_of_any_shape_and_layout(kernel_path, seed, monkeypatch):
    if seed % 2:  # as for a large vocabulary
        monkeypatch.setattr(products, "_LARGE", 100)
        monkeypatch.setattr(products, "_BLOCK", 100)
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rows, inner, columns = (rng.choice([1, 5, 16, 47, 128, 257, 600]) for _ in range(3))
    batch = rng.choice([(), (), (2,), (5,)])

    def matrix(height, width):
        layouts = [
            torch.randn(*batch, height, width + 3)[..., :width],
            torch.randn(*batch, width, height).mT,
            torch.randn(*batch, 2 * height, 2 * width)[..., ::2, ::2],
        ]
        return rng.choice(layouts)

    a, b = matrix(rows, inner), matrix(inner, columns)
    addend = rng.choice([None, torch.randn(columns), matrix(rows, columns)])
    expected = 0.5 * a.double() @ b.double() + (0 if addend is None else -2 * addend)
    error = (product(a, b, addend, alpha=0.5, beta=-2) - expected).abs()
    lengths = a.norm(dim=-1)[..., None] * b.norm(dim=-2)[..., None, :]
    rounding = 2**-8 if kernel_path == "amx" else 5e-5  # bfloat16 keeps fewer bits
    assert (error <= rounding * lengths + 1e-6).all()


@pytest.mark.parametrize("shape", [(1, 128, 40), (5, 128, 300), (4, 96, 96), (3, 40, 64)])
def test_a_symmetric_product_is_the_whole_one(kernel_path, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    gram = product(x, x.mT, out=torch.full((*shape[:2], shape[1]), torch.nan), symmetric=True)
    torch.testing.assert_close(gram, product(x, x.mT))
    squared = product(gram, gram, gram, beta=-2, symmetric=True)
    assert relative_error(squared, gram @ gram - 2 * gram) < 5e-3


@pytest.mark.parametrize("size", [1e-12, 1.0, 1e12])
def test_products_neither_overflow_nor_lose_a_small_row(kernel_path, size):
    a = torch.full((4, 512), size)  # parallel vectors give the largest sums
    a[1] *= -1e-3
    a[2, 1:] = 0  # and a lone value the largest integer
    a[3] = 0
    rounding = 8e-3 if kernel_path == "amx" else 2e-3
    for left in (a, a.T.contiguous().T):
        torch.testing.assert_close(product(left, a.T), a @ a.T, rtol=rounding, atol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_products_pass_on_what_is_not_finite(kernel_path, bad):
    a = torch.ones(2, 40)
    a[0, 7] = bad
    assert product(a, torch.ones(40, 3)).isfinite().tolist() == [[False] * 3, [True] * 3]


def test_a_frozen_rms_norm_and_its_gradient(kernel_path):
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.RMSNorm(24, eps=0.1)).requires_grad_(False)
    plain[0].weight.normal_()
    prepare_for_training(quick := copy.deepcopy(plain))
    x, d_y = torch.randn(3, 5, 2, 24).transpose(1, 2).requires_grad_(), torch.randn(3, 2, 5, 24)
    assert kernel_path == "no kernels" or "RMSNormFunction" in quick(x).grad_fn.name()
    found, expected = ((m(x), torch.autograd.grad(m(x), x, d_y)) for m in (quick, plain))
    torch.testing.assert_close(found, expected)


@seeds
def test_attention_and_its_gradients(kernel_path, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    queries, keys, width = (rng.choice(sizes) for sizes in ([1, 4, 9], [1, 8, 17, 90], [8, 24, 32]))
    q, k, v = (
        torch.randn(5, tokens, heads, width).transpose(1, 2).requires_grad_()
        for tokens, heads in [(queries, 4), *[(keys, rng.choice([1, 2, 4]))] * 2]
    )
    shape = rng.choice([(5, 1, 1, keys), (1, 4, queries, keys)])
    M = torch.randn(shape).masked_fill(torch.rand(shape) < 0.4, -torch.inf)
    scale, d_out = rng.random() < 0.5, torch.randn(q.shape)
    prepare_for_training(quick := Attention(scale))
    found, expected = (
        (out := attention.fused(q, k, v, M), *torch.autograd.grad(out, (q, k, v), d_out))
        for attention in (quick, Attention(scale))
    )
    assert ("_Attention" in found[0].grad_fn.name()) == (kernel_path != "no kernels")
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=1e-4)


def test_dropout_is_fair_independent_and_the_same_going_back(kernel_path):
    torch.manual_seed(0)
    prepare_for_training(dropout := torch.nn.Dropout(0.3))
    x = torch.ones(1000, 128, requires_grad=True)
    y = dropout(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / 0.7], abs=1e-3)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    gone, again = y == 0, dropout(x) == 0
    assert gone.float().mean() == pytest.approx(0.3, abs=0.005)
    for other in (again, gone.roll(1, 0), gone.roll(1, 1)):
        assert (gone & other).float().mean() == pytest.approx(0.09, abs=0.004)
    assert dropout.eval()(x) is x


@pytest.mark.parametrize(
    "variant", [{}, {"positions": "relative", "gated": True, "attention_bias": True}]
)
def test_a_whole_step_has_the_plain_gradients(kernel_path, variant):
    torch.manual_seed(0)
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 32, "d_ff": 50, "heads": 2}
    # A smooth activation: at ReLU's corner the smallest difference changes a gradient.
    plain = gf.Transformer(
        gf.Config(vocab_size=301, dropout=0, activation="gelu", **sizes, **variant)
    )
    prepare_for_training(quick := copy.deepcopy(plain))
    ids, target_ids, labels = torch.randint(301, (3, 50, 11))
    mask = torch.arange(11) < torch.randint(1, 12, (50, 1))
    labels[::2, 8:] = NO_LABEL
    loss, _ = Objective(quick, 0.1)(Batch(ids, target_ids, mask, labels))
    logits = plain(ids, target_ids, mask=mask).transpose(1, 2)
    expected = functional.cross_entropy(logits, labels, label_smoothing=0.1, reduction="sum")
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    loss.backward()
    expected.backward()
    rounding = 2e-2 if kernel_path == "amx" else 2e-3
    for (name, ours), theirs in zip(quick.named_parameters(), plain.parameters(), strict=True):
        if not name.endswith("w_k.bias"):  # which the softmax cancels
            assert relative_error(ours.grad, theirs.grad) < rounding, name
