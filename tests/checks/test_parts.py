from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import glassformer as gf
from tests.checks import planted
from tests.checks import sound_parts as sound
from tests.checks.reports import explanations, report, with_status

IN_SCORES = (
    *("no-scaling", "scaled-without-root", "scaled-by-length", "scaled-by-heads", "scaled-up"),
    *("scaled-after-softmax", "softmax-wrong-axis", "no-softmax"),
    *("k-v-swapped", "keys-as-values", "q-k-swapped"),
)
IN_MASKING = ("mask-ignored", "mask-too-weak", "mask-after-softmax")
IN_MASK = ("mask-inverted", "mask-off-by-one", "mask-transposed")
IN_HEADS = (
    *("scaled-by-d-model", "heads-split-without-transpose", "heads-merged-without-transpose"),
    *("missing-w-o", "projection-reused"),
)
IN_NORM = (
    *("unbiased-variance", "epsilon-outside-root"),
    *("norm-wrong-axis", "norm-without-root", "no-epsilon"),
)


def additive_mask(size, bugs):
    return torch.where(
        planted.causal_mask(size, bugs=bugs), 0, -1e-9 if "mask-too-weak" in bugs else -1e9
    )


def builds_its_mask(bugs):
    class CausalAttention(planted.MultiHeadAttention):
        def forward(self, x):
            return super().forward(x, x, x)

    return CausalAttention(12, 3, bugs=bugs, causal=True)


def with_bugs(thing, **fixed):
    return lambda bugs: partial(thing, bugs=bugs, **fixed)


PLANTED = [
    ("attention", with_bugs(planted.attention), IN_SCORES + IN_MASKING),
    ("multi-head", with_bugs(planted.MultiHeadAttention), IN_SCORES + IN_MASKING + IN_HEADS),
    ("multi-head", builds_its_mask, IN_MASKING + IN_MASK),
    ("multi-head", with_bugs(planted.AttentionBlock), ["missing-residual"]),
    ("layer-norm", with_bugs(planted.LayerNorm), IN_NORM),
    ("positions", with_bugs(planted.positions), ["wrong-exponent"]),
    ("mask", with_bugs(additive_mask), [*IN_MASK, "mask-too-weak"]),
    ("mask", with_bugs(planted.causal_mask), ["mask-off-by-one"]),
]


@pytest.mark.parametrize(
    ("kind", "make", "bug"), [(kind, make, bug) for kind, make, bugs in PLANTED for bug in bugs]
)
def test_a_planted_mistake_is_named_once(kind, make, bug):
    found = report(make([bug]), kind)
    assert explanations(found) == [{bug}]
    assert len(with_status(found, "failed")) == 1


@pytest.mark.parametrize(("kind", "make"), [one[:2] for one in PLANTED])
def test_the_same_code_passes_without_its_mistake(kind, make):
    assert with_status(gf.verify(make([]), kind).as_json(), "not run") == []


def test_several_mistakes_are_named_together():
    bugs = {"no-scaling", "softmax-wrong-axis", "heads-merged-without-transpose"}
    found = report(planted.MultiHeadAttention(12, 3, bugs={*bugs, "mask-ignored"}), "multi-head")
    assert explanations(found)[:2] == [bugs, {"mask-ignored"}]


def test_one_wide_head_is_named():
    found = report(planted.MultiHeadAttention(12, 3, bugs=["heads-not-split"]), "multi-head")
    assert explanations(found) == [{"heads-not-split", "scaled-by-d-model"}]


SOUND = [
    ("attention", F.scaled_dot_product_attention, "true means keep"),
    ("attention", sound.attention_returning_weights, "true means keep"),
    ("attention", sound.numpy_attention, "takes (token, d_k)"),
    ("attention", sound.batched_numpy_attention, "true means hide"),
    ("attention", sound.bmm_attention, "takes (batch, token, d_k)"),
    ("attention", sound.heads_last_attention, "takes (batch, token, head, d_k)"),
    ("attention", sound.attention_for_64, "d_k = 64 only"),
    ("attention", sound.TemperatureAttention, "added to the scores"),
    ("attention", sound.Head, "single head"),
    ("multi-head", nn.MultiheadAttention, "takes (token, batch, width)"),
    ("multi-head", nn.MultiheadAttention(16, 4, 0.5, False, batch_first=True), "true means hide"),
    ("multi-head", sound.ListedLinears, "W_O in linears.3"),
    ("multi-head", sound.CausalSelfAttention, "It is causal"),
    ("multi-head", sound.FusedByHead, "W_K in qkv_proj"),
    ("multi-head", sound.ModulePerHead, "3 heads, with W_Q in heads.0.query"),
    ("multi-head", sound.TensorPerRole, "W_V in W_V"),
    ("multi-head", sound.numpy_multi_head, "takes (token, width)"),
    ("multi-head", sound.NumpyMultiHead, "W_O in Wo"),
    ("multi-head", lambda: sound.ListedLinears(2, 10), "2 heads"),
    ("positions", sound.AddedPositions, "batch first"),
    ("positions", sound.AddedPositions(6, sequence_first=True), "sequence first"),
    ("positions", sound.positions_in_halves, "half of the columns"),
    ("positions", sound.positions_as_lists, "It matches"),
    ("positions", sound.LearnedPositions, "learned"),
    ("positions", nn.Embedding(20, 6), "learned"),
    ("layer-norm", nn.LayerNorm, "ε is 1e-05"),
    ("layer-norm", nn.LayerNorm(512, eps=1e-6, bias=False), "ε is 1e-06"),
    ("layer-norm", nn.LayerNorm(7, elementwise_affine=False), "It is LayerNorm"),
    ("layer-norm", F.layer_norm, "ε is 1e-05"),
    ("layer-norm", nn.RMSNorm, "RMSNorm"),
    ("layer-norm", sound.numpy_layer_norm, "ε is 1e-12"),
    ("layer-norm", sound.bare_layer_norm, "ε is 0.0003"),
    ("mask", nn.Transformer.generate_square_subsequent_mask, "causal mask: added"),
    ("layer-norm", sound.matrix_layer_norm, "no batch axis"),
    ("positions", sound.one_position, "It matches"),
    ("multi-head", sound.SmallSharedMatrices, "W_Q in queries"),
    ("mask", lambda seq: seq != 1, "padding mask: true means keep"),
    ("mask", sound.subsequent_mask, "causal mask: true means keep"),
    ("mask", sound.look_ahead_mask, "causal mask: true means hide"),
    ("mask", sound.padding_mask, "padding mask: true means hide"),
    ("mask", sound.mask_from_lengths, "padding mask: true means keep"),
    ("mask", sound.both_masks, "mask 1: It matches a causal and padding mask"),
]


@pytest.mark.parametrize(("kind", "thing", "remark"), SOUND)
def test_a_sound_part_passes_and_its_convention_is_told(kind, thing, remark):
    assert remark in " ".join(str(gf.verify(thing, kind)).split())


def test_the_unbiased_deviation_is_shown_on_a_row_that_can_be_checked_by_hand():
    def norm(x):
        return (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-6)

    found = report(norm, "layer-norm")
    assert explanations(found) == [{"unbiased-variance", "epsilon-outside-root"}]
    evidence = found["checks"][0]["evidence"]
    assert evidence["yours"].split() == ["-0.378", "-0.756", "1.134"]
    assert evidence["ours"].split() == ["-0.463", "-0.926", "1.389"]


@pytest.mark.parametrize(
    ("kind", "thing"),
    [
        ("attention", lambda q, k, v, mask=None: (q @ k.mT / 1.7).softmax(-1) @ v),
        ("attention", lambda q, k, v: (q @ k.mT).sigmoid() @ v),
        ("layer-norm", lambda x: x / x.abs().amax(-1, keepdim=True)),
        ("positions", lambda max_len, d_model: planted.positions(max_len, d_model) ** 3),
        ("mask", lambda size: torch.eye(size)),
    ],
)
def test_an_unknown_mistake_fails_with_no_guess(kind, thing):
    first, *later = report(thing, kind)["checks"]
    assert (first["status"], list(first["explanations"])) == ("failed", [])
    assert "No catalogued mistake" in first["advice"]
    assert all(check["status"] == "not run" for check in later)


def test_a_mask_that_can_be_read_in_two_ways_gets_both_causes():
    found = report(lambda size: torch.ones(size, size).triu(), "mask")
    assert sorted(map(sorted, explanations(found))) == [["mask-off-by-one"], ["mask-transposed"]]


def test_a_mask_is_inverted_if_its_name_promises_the_opposite():
    def attention(q, k, v, keep=None):
        return planted.attention(q, k, v, None if keep is None else ~keep)

    assert explanations(report(attention, "attention")) == [{"mask-inverted"}]


def test_a_softmax_that_is_right_only_without_a_batch_fails():
    def attention(q, k, v):
        return (q @ k.mT / q.size(-1) ** 0.5).softmax(dim=1) @ v

    assert explanations(report(attention, "attention")) == [{"softmax-wrong-axis"}]


def test_positions_that_are_never_added_are_named():
    class Forgetful(sound.AddedPositions):
        def forward(self, x):
            super().forward(x)
            return x

    assert explanations(report(Forgetful, "positions")) == [{"positions-not-added"}]


def test_a_mask_times_infinity_fails():
    found = report(lambda n: torch.ones(n, n).triu(1) * -torch.inf, "mask")
    assert "0 × ∞" in found["checks"][0]["advice"]


def test_minus_infinity_after_the_softmax_is_named():
    def attention(q, k, v, mask=None):
        weights = (q @ k.mT / q.size(-1) ** 0.5).softmax(-1)
        return (weights if mask is None else weights.masked_fill(mask == 0, -torch.inf)) @ v

    assert explanations(report(attention, "attention")) == [{"mask-after-softmax"}]


def test_a_gain_that_is_never_applied_fails():
    def norm(x, gamma, beta):
        return F.layer_norm(x, x.shape[-1:]) + beta

    assert with_status(report(norm, "layer-norm"), "failed") == ["gain and shift"]


def test_a_call_that_raises_later_is_not_run_rather_than_passed():
    def attention(q, k, v, mask=None):
        assert mask is None, "no masks yet"
        return planted.attention(q, k, v)

    found = report(attention, "attention")
    assert with_status(found, "not run") == ["mask"]
    assert "no masks yet" in found["checks"][1]["evidence"]["outcome"]


def test_a_learned_gain_is_no_mistake():
    class Gated(sound.Head):
        def __init__(self):
            super().__init__(8, 8)
            self.gate = nn.Parameter(torch.full((8,), 0.5))

        def forward(self, x):
            return self.gate * super().forward(x)

    assert with_status(report(Gated, "multi-head"), "passed") == ["output"]
