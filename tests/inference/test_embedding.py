"""Bare encoders against transformers, with the pooling worked out here."""

import pytest
import torch

from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import ConfigError, GlassformerWarning, InputError, ModelError
from glassformer.inference import encoding
from glassformer.inference.embedding import embed
from tests.checkpoints.peers import (
    ENCODERS,
    ENGLISH,
    edit_json,
    relative_gap,
    write_modules,
    write_peer,
)

POOLINGS = {
    "mean": lambda states: states.mean(dim=0),
    "cls": lambda states: states[0],
    "max": lambda states: states.amax(dim=0),
    "lasttoken": lambda states: states[-1],
}
TEXTS = [*ENGLISH, "", "The"]
POOLING, OPTIONS = "1_Pooling/config.json", "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"


def expected(peer, tokenizer, texts, mode="mean", **options):
    """One text at a time, so that no padding is near."""
    inputs = (tokenizer(text, return_tensors="pt", **options) for text in texts)
    return torch.stack([POOLINGS[mode](peer(**one).last_hidden_state[0]) for one in inputs])


@pytest.mark.parametrize("family", ENCODERS)
def test_without_modules_a_text_is_the_mean_of_its_tokens(family, tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "_BATCH_TOKENS", 120)
    monkeypatch.setattr(encoding, "_REPLAYED_TOKENS", 120)
    peer, tokenizer = write_peer(family, tmp_path, "Bare")
    ours = embed(load_checkpoint(tmp_path), iter(TEXTS))
    assert relative_gap(ours, expected(peer, tokenizer, TEXTS)) < 2e-5
    assert not ours.is_inference()


@pytest.mark.parametrize(
    ("mode", "pooling"),
    [
        ("cls", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}),
        ("max", {"pooling_mode_max_tokens": True}),
        ("lasttoken", {"pooling_mode": "lasttoken"}),
        ("mean", {"pooling_mode": ["mean"], "include_prompt": True}),
    ],
    ids=str,
)
def test_the_modules_say_how_to_pool(mode, pooling, tmp_path):
    peer, tokenizer = write_peer("bert", tmp_path, "Bare")
    theirs = expected(peer, tokenizer, TEXTS, mode)
    write_modules(tmp_path, pooling, "Pooling")
    assert relative_gap(embed(load_checkpoint(tmp_path), TEXTS), theirs) < 2e-5
    write_modules(tmp_path, pooling, "Pooling", "Normalize")
    edit_json(tmp_path / "config.json", architectures=["BertForMaskedLM"])
    unit = theirs / theirs.norm(dim=1, keepdim=True)
    assert relative_gap(embed(load_checkpoint(tmp_path), TEXTS), unit) < 2e-5


def test_prompts_case_and_length(tmp_path):
    peer, tokenizer = write_peer("roberta", tmp_path, "Bare")
    write_modules(tmp_path, {}, "Pooling")
    edit_json(tmp_path / OPTIONS, max_seq_length=20, do_lower_case=True)
    edit_json(tmp_path / PROMPTS, prompts={"query": "Q ", "passage": "P "})
    edit_json(tmp_path / PROMPTS, default_prompt_name="passage")
    checkpoint, texts = load_checkpoint(tmp_path), ["The", ENGLISH[0]]
    for prompt, asked in [("p ", {}), ("q ", {"prompt_name": "query"}), ("", {"prefix": ""})]:
        with pytest.warns(GlassformerWarning, match=r"first 20 tokens .* text 2 has \d\d\."):
            ours = embed(checkpoint, texts, **asked)
        lowered = [prompt + text.lower() for text in texts]
        theirs = expected(peer, tokenizer, lowered, truncation=True, max_length=20)
        assert relative_gap(ours, theirs) < 2e-5
    assert embed(checkpoint, []).shape == (0, 12)
    with pytest.raises(ConfigError, match="Its prompts are query, passage"):
        embed(checkpoint, texts, prompt_name="title")
    for wrong, message in [("text", "a list"), (["a", None], "Text 2"), (["\ud800"], "UTF-8")]:
        with pytest.raises(InputError, match=message):
            embed(checkpoint, wrong)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        (POOLING, {"pooling_mode": ["mean", "max"]}, "pooling_mode to"),
        (POOLING, {"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}, "max_tokens"),
        (POOLING, {"pooling_mode_weightedmean_tokens": True}, "weightedmean"),
        (POOLING, {"include_prompt": False}, "include_prompt to"),
        (PROMPTS, {"default_prompt_name": "query"}, "default_prompt_name to"),
        (PROMPTS, {"truncate_dim": 4}, "truncate_dim to"),
        (OPTIONS, {"max_seq_length": 1}, "max_seq_length to"),
        (None, {}, "lists sentence_transformers.models.Dense"),
    ],
    ids=str,
)
def test_what_we_lack_is_refused_by_name(file, changes, message, tmp_path):
    write_peer("bert", tmp_path, "Bare")
    write_modules(tmp_path, {}, "Pooling", "Normalize" if file else "Dense")
    if file:
        edit_json(tmp_path / file, **changes)
    with pytest.raises(ModelError, match=message):
        load_checkpoint(tmp_path)


def test_a_model_with_a_head_does_not_embed(tmp_path):
    write_peer("bert", tmp_path)
    with pytest.raises(ModelError, match="Cannot embed"):
        embed(load_checkpoint(tmp_path), TEXTS)


def test_a_pre_hook_on_the_model_is_called(tmp_path):
    write_peer("bert", tmp_path, "Bare")
    checkpoint, calls = load_checkpoint(tmp_path), []
    checkpoint.transformer.register_forward_pre_hook(lambda *_: calls.append(1))
    embed(checkpoint, ["The"])
    assert calls == [1]
