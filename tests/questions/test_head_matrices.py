"""A head's QK and OV matrices give the scores and the update of a pass."""

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.steps.table import step_table
from tests.questions.hooks import Pair
from tests.questions.test_any_architecture import drawn_model


def scale_of(x, config):
    x = x - x.mean(-1, keepdim=True) if config.norm == "layer" else x
    return (x.square().mean(-1, keepdim=True) + config.norm_eps).sqrt()


@pytest.mark.parametrize("seed", range(16))
def test_they_give_a_traces_scores_and_update(seed):
    newer = {"qk_norm": True, "norm": "rms"} if seed % 4 == 1 else {"qk_norm": False}
    model, options = drawn_model(seed, **newer)
    config, trace = model.config, model.trace("a c d", **options)
    for sublayer in step_table(config).sublayers.values():
        if "heads" not in (steps := sublayer.steps):
            continue
        seen = {role: trace[step.name] for role, step in steps.items()}
        kind, total = "cross" if sublayer.kind == "cross_attention" else sublayer.stack, 0
        for head in range(config.heads):
            distance = 2 if "q_rotated" in steps else 0
            one = model.head_matrices(f"{kind}.{sublayer.layer}.{head}", distance=distance)
            x, y = trace[one.query_step], trace[one.key_step]
            if f"the scale of {steps['norm'].name}" in one.left_out:
                x, y = x / scale_of(x, config), y / (1 if kind == "cross" else scale_of(y, config))
            scores = (x @ one.W_Q + one.b_Q) @ (y @ one.W_K + one.b_K).T
            if config.qk_norm:
                q, k = seen["q"][head], seen["k"][head * config.groups // config.heads]
                scores = scores / scale_of(q, config) / scale_of(k, config).T
            expected = seen.get("scaled", seen["scores"])[head]
            if distance:
                scores, expected = scores.diagonal(-2), expected.diagonal(-2)
            torch.testing.assert_close(scores, expected, atol=1e-4, rtol=1e-4)
            total = total + seen["weights"][head] @ (y @ one.OV + one.b_V @ one.W_O)
        if "update_norm" in steps:
            total = total / scale_of(seen["update"], config)
            if f"{sublayer.name}.b_O" in trace.parameters:
                continue  # the bias is then no constant
        rest = trace[sublayer.addend.name] - total  # the biases, which belong to no head
        torch.testing.assert_close(rest, rest[:1].expand_as(rest), atol=1e-4, rtol=0)


def test_gpt2_against_its_weights_in_numpy(tmp_path):
    pair = Pair("gpt2", tmp_path)
    layer, config = pair.layers("decoder")[1], pair.ours.config
    width, own = config.d_model, slice(config.d_k, 2 * config.d_k)
    norm = (np.eye(width) - 1 / width) * layer.ln_1.weight.detach().numpy()
    q, k, v = (norm @ x[:, own] for x in np.split(layer.attn.c_attn.weight.detach().numpy(), 3, 1))
    found = pair.ours.head_matrices("1.1")
    assert np.allclose(found.QK, q @ k.T / config.d_k**0.5, atol=1e-5)
    assert np.allclose(found.OV, v @ layer.attn.c_proj.weight.detach().numpy()[own], atol=1e-5)
    found.W_O.zero_()
    assert pair.ours.head_matrices("1.1").W_O.any()
    with pytest.raises(gf.GlassformerError, match="no rotary"):
        pair.ours.head_matrices("1.1", distance=1)


def test_what_cannot_be_folded_is_refused():
    with pytest.raises(gf.GlassformerError, match="cannot be folded"):
        drawn_model(1, qk_norm=True, norm="layer")[0].head_matrices("0.0")
