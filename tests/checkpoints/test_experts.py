"""The two ways in which a folder stores a mixture's experts."""

import pytest
from safetensors.torch import load_file

from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import ModelError
from tests.checkpoints.peers import assert_same, edit_json, open_peer, rewrite_tensors, write_peer

TENTH = "model.layers.1.mlp.experts.10.up_proj.weight"


@pytest.mark.parametrize("family", ["mixtral", "qwen3_moe"])
@pytest.mark.parametrize("apart", [True, False])
def test_experts_apart_or_stacked(family, apart, tmp_path):
    peer, _ = write_peer(family, tmp_path)
    peer.save_pretrained(tmp_path, save_original_format=apart)
    assert any(".experts.10." in one for one in load_file(tmp_path / "model.safetensors")) == apart
    assert assert_same(tmp_path, peer).config.experts == 11


@pytest.mark.parametrize("family", ["mixtral", "qwen3_moe"])
@pytest.mark.parametrize("key", ["num_experts", "num_local_experts"])
def test_either_key_counts_the_experts_and_absent_keys_have_their_defaults(family, key, tmp_path):
    write_peer(family, tmp_path)
    absent = ["num_experts", "num_local_experts", "rope_parameters", "rms_norm_eps"]
    edit_json(tmp_path / "config.json", [*absent, "norm_topk_prob"], **{key: 11})
    assert_same(tmp_path, open_peer(tmp_path)[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda old: {n: one for n, one in old.items() if n != TENTH}, "lacks .*experts.10.up"),
        (lambda old: old | {TENTH.replace("10", "11"): old[TENTH]}, "not use: .*experts.11.up"),
        (lambda old: old | {TENTH.replace("experts.10.", ""): old[TENTH]}, "not use: .*mlp.up"),
        (lambda old: old | {TENTH: old[TENTH][1:]}, "experts.10.up.* shape"),
    ],
)
def test_an_expert_that_does_not_fit_is_named(change, message, tmp_path):
    write_peer("qwen3_moe", tmp_path)
    rewrite_tensors(tmp_path, change)
    with pytest.raises(ModelError, match=message):
        load_checkpoint(tmp_path)


@pytest.mark.parametrize(("kind", "reason"), [("olmoe", "across all"), ("mpnet", "relative")])
def test_a_near_relative_is_refused_with_what_it_needs(kind, reason, tmp_path):
    (tmp_path / "config.json").write_text(f'{{"model_type": "{kind}"}}')
    with pytest.raises(ModelError, match=f"'{kind}', which .*{reason}"):
        load_checkpoint(tmp_path)
