"""What Gemma's folders do differently from Llama's."""

import pytest
import torch

from glassformer.checkpoints.huggingface.importing import read_config
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import GlassformerWarning, ModelError
from tests.checkpoints.peers import (
    assert_same,
    assert_same_tokens,
    edit_json,
    open_peer,
    write_peer,
)

OLD_KEYS = {
    "sliding_window_pattern": 2,
    "rope_theta": 300.0,
    "rope_local_base_freq": 20.0,
    "rope_scaling": {"rope_type": "linear", "factor": 4.0},
}


@pytest.mark.parametrize(
    ("family", "old"),
    [
        ("gemma2", {"rope_theta": 300.0, "hidden_act": "relu"}),
        ("gemma3_text", OLD_KEYS),
        ("gemma3_text", OLD_KEYS | {"sliding_window_pattern": 6}),  # a window in every layer
        ("gemma3_text", OLD_KEYS | {"sliding_window_pattern": 1}),  # and in none
        ("gemma3_text", {"sliding_window_pattern": 3}),
    ],
    ids=str,
)
def test_older_keys(family, old, tmp_path):
    write_peer(family, tmp_path)
    newer = ["layer_types", "rope_parameters", "_sliding_window_pattern"]
    edit_json(tmp_path / "config.json", newer, **old)
    assert_same(tmp_path, open_peer(tmp_path)[0])


def test_one_is_added_to_a_gain_after_widening(tmp_path):
    write_peer("gemma3_text", tmp_path)[0].to(torch.bfloat16).save_pretrained(tmp_path)
    assert_same(tmp_path, open_peer(tmp_path)[0])


def test_gemma_3_applies_no_cap_to_its_scores_and_says_so(tmp_path):
    caps = {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0}
    peer, _ = write_peer("gemma3_text", tmp_path, **caps)
    with pytest.warns(GlassformerWarning, match="attn_logit_softcapping"):
        assert assert_same(tmp_path, peer).config.logit_cap == 2


@pytest.mark.parametrize("original_names", [True, False])
def test_the_language_model_inside_a_gemma_3_with_eyes(original_names, tmp_path):
    peer, _ = write_peer("gemma3", tmp_path)
    peer.save_pretrained(tmp_path, save_original_format=original_names)
    with pytest.warns(GlassformerWarning, match="vision_tower is left out"):
        assert_same(tmp_path, peer)
        assert_same_tokens(tmp_path, peer)


def test_a_nested_config_may_leave_out_the_defaults(tmp_path):
    text = '{"hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 7}'
    (tmp_path / "config.json").write_text(f'{{"model_type": "gemma3", "text_config": {text}}}')
    _, config = read_config(JsonFile(tmp_path / "config.json"), "gemma3")
    assert (config.heads, config.groups, config.d_k, config.vocab_size) == (8, 4, 256, 262208)
    assert (config.window, config.window_layers) == (4096, (0, 1, 2, 3, 4, 6))
    assert (config.rotary_base, config.rotary_window_base, config.tie_output) == (1e6, 1e4, True)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ({"sliding_window_pattern": 0}, "sliding_window_pattern"),
        ({"hidden_activation": "mish"}, "hidden_activation"),
        ({"rope_parameters": {"rope_theta": 5.0}}, "rope_theta"),
        ({"rope_parameters": {"sliding_attention": {"rope_type": "linear"}}}, "rope_type"),
        ({"rope_parameters": {"full_attention": {"rope_type": "dynamic"}}}, "rope_type"),
    ],
    ids=str,
)
def test_what_we_lack_is_refused_by_name(changes, key, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gemma3_text"}')
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(ModelError, match=f"{key} to"):
        load_checkpoint(tmp_path)
