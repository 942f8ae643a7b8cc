"""Each family against a tiny transformers model whose every weight is random."""

import json

import pytest
import torch
from safetensors.torch import load_file

from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.checkpoints.huggingface.importing import read_config
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import ModelError
from glassformer.text.imported import encode_literally
from tests.checkpoints.peers import (
    BUILDERS,
    DECODERS,
    ENCODERS,
    ENGLISH,
    GERMAN,
    WITH_CODES,
    assert_same,
    assert_same_tokens,
    edit_json,
    open_peer,
    rewrite_tensors,
    varied_lines,
    write_peer,
)

# Untied unless they say otherwise
ROTARY = ("gpt_neox", "llama", "mistral", "qwen2", "qwen3", "mixtral", "qwen3_moe")
REPLAYED = ("gemma2", "gemma3_text", "mixtral", "qwen3_moe")  # the others are too narrow here
WINDOW = {"use_sliding_window": True, "sliding_window": 5}
ALTERNATING = ["sliding_attention", "full_attention", "sliding_attention"]
SEPARATE = ("marian", {"separate_vocabs": True})
LATER_WINDOW = ("qwen3", WINDOW | {"max_window_layers": 1})
VARIANTS = [
    *((family, {}) for family in BUILDERS),
    *((family, {"tie_word_embeddings": family in ROTARY}) for family in BUILDERS),
    SEPARATE,
    ("marian", {"d_model": 9, "activation_function": "relu", "scale_embedding": False}),
    ("bart", {"scale_embedding": True, "activation_function": "gelu_new"}),
    ("t5", {"feed_forward_proj": "gated-gelu"}),
    ("t5", {"feed_forward_proj": "gated-silu", "layer_norm_epsilon": 0.1}),
    ("bert", {"hidden_act": "relu", "type_vocab_size": 1, "layer_norm_eps": 0.1}),
    ("gpt2", {"scale_attn_weights": False, "n_inner": 7}),
    ("m2m100", {"scale_embedding": False, "activation_function": "gelu", "pad_token_id": 0}),
    ("roberta", {"hidden_act": "relu", "layer_norm_eps": 0.1, "pad_token_id": 3}),
    ("distilbert", {"activation": "relu", "sinusoidal_pos_embds": True}),
    ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False, "rotary_pct": 1.0}),
    ("gpt_neox", {"hidden_act": "gelu_fast", "layer_norm_eps": 0.1, "rotary_emb_base": 50}),
    ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1}),
    ("llama", {"head_dim": 6, "num_key_value_heads": 4, "rms_norm_eps": 0.1, "hidden_act": "gelu"}),
    ("mistral", {"sliding_window": None, "head_dim": 8}),
    ("qwen2", {"sliding_window": 5, "max_window_layers": 0}),  # not in use
    ("qwen2", WINDOW | {"max_window_layers": 0}),
    ("qwen2", WINDOW | {"max_window_layers": 3}),
    ("qwen2", WINDOW | {"layer_types": ALTERNATING}),
    LATER_WINDOW,
    ("qwen3", {"attention_bias": True, "rms_norm_eps": 0.1}),
    ("gemma2", {"attn_logit_softcapping": None, "final_logit_softcapping": None}),
    ("gemma2", {"attention_bias": True, "hidden_activation": "silu", "rms_norm_eps": 0.1}),
    ("mbart", {"scale_embedding": True, "normalize_before": False, "activation_function": "relu"}),
    ("qwen3_moe", WINDOW | {"norm_topk_prob": True, "mlp_only_layers": [1], "head_dim": 8}),
    ("qwen3_moe", {"decoder_sparse_step": 2, "attention_bias": True}),
    ("qwen3_moe", {"decoder_sparse_step": 4}),  # no layer has experts
]


@pytest.mark.parametrize(("family", "changes"), VARIANTS, ids=str)
def test_logits_attention_and_greedy_tokens_equal_transformers(family, changes, tmp_path):
    peer, _ = write_peer(family, tmp_path, **changes)
    assert_same(tmp_path, peer)
    if family not in ENCODERS:
        assert_same_tokens(tmp_path, peer, replayed=family in REPLAYED)


@pytest.mark.parametrize(
    ("family", "without", "changes", "expected"),
    [
        ("mistral", ["sliding_window"], {}, {"window": 4096}),
        ("mistral", [], {"sliding_window": None}, {"window": None}),
        ("mistral", [], {"layer_types": ALTERNATING}, {"window": 7, "window_layers": (0, 2)}),
        ("qwen2", ["layer_types"], WINDOW | {"max_window_layers": 2}, {"window_layers": (2,)}),
        ("qwen2", ["layer_types"], WINDOW, {"window": None}),
        ("qwen2", ["layer_types"], {"sliding_window": 5, "max_window_layers": 0}, {"window": None}),
        ("qwen3", ["head_dim"], {}, {"d_k": 128}),
        ("qwen3", ["num_key_value_heads"], {"num_attention_heads": 64}, {"groups": 32}),
        ("qwen3", [], {"num_key_value_heads": None}, {"groups": 4}),
    ],
    ids=str,
)
def test_absent_and_null_keys(family, without, changes, expected, tmp_path):
    write_peer(family, tmp_path)
    edit_json(tmp_path / "config.json", without, **changes)
    _, config = read_config(JsonFile(tmp_path / "config.json"), family)
    assert {name: getattr(config, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"sliding_window": 5}),
        ("llama", {"layer_types": ALTERNATING}),
        ("llama", {"is_causal": False}),
        ("llama", {"hidden_act": "relu2"}),
        ("qwen2", {"layer_types": ["chunked_attention"] * 3}),
        ("qwen2", {"layer_types": ["full_attention"]}),
        ("qwen3", {"dual_chunk_attention_config": {"chunk_size": 8}}),
        ("qwen3", {"per_layer_config": {"1": {"intermediate_size": 8}}}),
        ("gpt_neox", {"is_causal": False}),
        ("roberta", {"position_embedding_type": "relative_key"}),
        ("roberta", {"is_decoder": True}),
        ("roberta", {"pad_token_id": None}),
        ("m2m100", {"d_model": 9}),
    ],
    ids=str,
)
def test_a_mechanism_that_we_lack_is_refused_by_name(family, changes, tmp_path):
    write_peer(family, tmp_path)
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(ModelError, match=f"sets {next(iter(changes))} to"):
        load_checkpoint(tmp_path)


@pytest.mark.parametrize("family", BUILDERS)
@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_weights_with_every_alias(family, zipped, tmp_path):
    peer, _ = write_peer(family, tmp_path)
    (tmp_path / "model.safetensors").unlink()
    path = tmp_path / "pytorch_model.bin"
    torch.save(peer.state_dict(), path, _use_new_zipfile_serialization=zipped)
    config = assert_same(tmp_path, peer).config
    assert config.tie_output == (family not in ROTARY) and not config.source_vocab_size
    assert family != "marian" or config.positions == "sinusoidal_halves"


def test_shards_in_both_formats(tmp_path):
    peer, _ = write_peer("marian", tmp_path)
    (tmp_path / "model.safetensors").unlink()
    peer.save_pretrained(tmp_path, max_shard_size="20KB")
    assert_same(tmp_path, peer)

    index = tmp_path / "model.safetensors.index.json"
    places = json.loads(index.read_bytes())["weight_map"]
    assert len(set(places.values())) > 1
    for shard in set(places.values()):
        torch.save(load_file(tmp_path / shard), tmp_path / f"{shard}.bin")
    index = index.rename(tmp_path / "pytorch_model.bin.index.json")
    edit_json(index, weight_map={name: f"{shard}.bin" for name, shard in places.items()})
    assert_same(tmp_path, peer)


@pytest.mark.parametrize(
    ("family", "dtype"),
    [("t5", torch.bfloat16), ("llama", torch.bfloat16), ("gpt_neox", torch.float16)],
)
def test_half_precision_is_widened(family, dtype, tmp_path):
    write_peer(family, tmp_path)[0].to(dtype).save_pretrained(tmp_path)
    transformer = assert_same(tmp_path, open_peer(tmp_path)[0]).transformer
    assert {one.dtype for one in transformer.parameters()} == {torch.float32}


@pytest.mark.parametrize("alias", ["lm_head", "model.encoder.embed_tokens"])
def test_a_tied_table_under_any_one_alias(alias, tmp_path):
    peer, _ = write_peer("bart", tmp_path)
    rewrite_tensors(
        tmp_path, lambda old: {n.replace("model.shared", alias): one for n, one in old.items()}
    )
    assert assert_same(tmp_path, peer).config.tie_output


@pytest.mark.parametrize("family", ["t5", "mt5"])
def test_an_output_matrix_of_its_own_counts_whatever_the_config_says(family, tmp_path):
    peer, _ = write_peer(family, tmp_path)
    peer.lm_head.weight = torch.nn.Parameter(torch.randn_like(peer.lm_head.weight))
    rewrite_tensors(tmp_path, lambda old: old | {"lm_head.weight": peer.lm_head.weight.data})
    assert not assert_same(tmp_path, peer).config.tie_output


def test_older_names(tmp_path):
    bert, _ = write_peer("bert", tmp_path / "bert")
    rewrite_tensors(
        tmp_path / "bert",
        lambda old: {
            name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): one
            for name, one in (old | {"bert.pooler.dense.bias": torch.ones(12)}).items()
        },
    )
    assert_same(tmp_path / "bert", bert)
    gpt2, _ = write_peer("gpt2", tmp_path / "gpt2")
    rewrite_tensors(
        tmp_path / "gpt2",
        lambda old: {
            name.removeprefix("transformer."): one
            for name, one in (old | {"h.0.attn.bias": torch.ones(1, 1, 4, 4)}).items()
        },
    )
    assert_same(tmp_path / "gpt2", gpt2)


@pytest.mark.parametrize(
    ("family", "buffers"),
    [
        ("llama", ["model.layers.0.self_attn.rotary_emb.inv_freq"]),
        ("gpt_neox", [f"gpt_neox.layers.0.attention.{one}" for one in ("bias", "masked_bias")]),
        ("m2m100", ["model.encoder.embed_positions.weights"]),
        ("roberta", ["roberta.embeddings.position_ids", "roberta.pooler.dense.bias"]),
    ],
)
def test_stored_buffers_are_skipped(family, buffers, tmp_path):
    peer, _ = write_peer(family, tmp_path)
    rewrite_tensors(tmp_path, lambda old: old | {name: torch.ones(4) for name in buffers})
    assert_same(tmp_path, peer)


def test_the_logits_bias_may_be_absent(tmp_path):
    peer, _ = write_peer("bart", tmp_path)
    peer.final_logits_bias.zero_()
    rewrite_tensors(tmp_path, lambda old: {n: t for n, t in old.items() if "logits" not in n})
    assert_same(tmp_path, peer)


def test_a_stored_position_table_that_is_no_sinusoid_is_used(tmp_path):
    peer, _ = write_peer("marian", tmp_path)
    tables = {name: one.normal_() for name, one in peer.state_dict().items() if "positions" in name}
    rewrite_tensors(tmp_path, lambda old: old | tables)
    assert_same(tmp_path, peer)


def test_a_zero_start_vector_stays_zero_in_training(tmp_path):
    peer, _ = write_peer("marian", tmp_path)
    peer.model.shared.weight.data[-1] = 0
    peer.save_pretrained(tmp_path)
    assert assert_same(tmp_path, peer).config.zero_start_id == peer.config.pad_token_id


@pytest.mark.parametrize(
    ("family", "older_files"),
    [
        *((family, False) for family in BUILDERS if family not in WITH_CODES),
        *((family, True) for family in ("bart", "t5", "bert", "gpt2", "roberta", "distilbert")),
    ],
)
def test_token_ids_equal_transformers(family, older_files, tmp_path):
    _, peer = write_peer(family, tmp_path)
    lines = [*varied_lines(200), ">>de<< The ferry."]
    if older_files:
        (tmp_path / "tokenizer.json").unlink()
        if family == "t5":  # the peer's tiny tokenizer lacks SentencePiece's normaliser
            lines = [*ENGLISH, *GERMAN, "The <extra_id_0> leaves <extra_id_1>.</s>"]
    checkpoint = load_checkpoint(tmp_path)
    for line in lines:
        assert checkpoint.source_tokenizer.encode(line) == peer(line).input_ids, line
        assert checkpoint.target_tokenizer.encode(line) == peer(text_target=line).input_ids, line
    for line in GERMAN:
        ids = checkpoint.target_tokenizer.encode(line)
        assert checkpoint.target_tokenizer.decode(ids) == peer.decode(ids, skip_special_tokens=True)
    if family in (*ENCODERS, *DECODERS, "bart"):
        for first, second in zip(lines[:20], lines[20:], strict=False):
            theirs = peer(first, second, return_token_type_ids=True)
            ours = checkpoint.source_tokenizer.encode_pair(first, second, literal=False)
            assert ours == (theirs.input_ids, theirs.token_type_ids)


def test_a_token_that_only_the_options_list_is_added(tmp_path):
    _, tokenizer = write_peer("qwen3", tmp_path)
    added = {str(len(tokenizer)): {"content": "<think>", "special": False}}
    edit_json(tmp_path / "tokenizer_config.json", added_tokens_decoder=added)
    assert load_checkpoint(tmp_path).source_tokenizer.encode("<think>") == [len(tokenizer)]


def test_separate_vocabularies_give_each_side_its_ids(tmp_path):
    _, peer = write_peer("marian", tmp_path, separate_vocabs=True)
    checkpoint = load_checkpoint(tmp_path)
    assert checkpoint.source_tokenizer.encode(ENGLISH[0]) == peer(ENGLISH[0]).input_ids
    assert checkpoint.target_tokenizer.encode(GERMAN[0]) == peer(text_target=GERMAN[0]).input_ids


@pytest.mark.parametrize("family", BUILDERS)
def test_streamed_pieces_add_up_to_the_text(family, tmp_path):
    write_peer(family, tmp_path)
    checkpoint = load_checkpoint(tmp_path)
    tokenizer, size = checkpoint.target_tokenizer, checkpoint.config.vocab_size
    noise = torch.randint(size, (100, 20), generator=torch.Generator().manual_seed(0)).tolist()
    if family in (*WITH_CODES, "llama", "mistral", "mixtral", "gemma2", "gemma3_text"):
        noise = []  # it would be mostly codes or stray bytes, in longer runs than a stream recalls
    for ids in [*map(tokenizer.encode, varied_lines(100)), *noise]:
        pieces = list(tokenizer.stream(ids))
        assert "".join(pieces) == tokenizer.decode(ids)
        assert len(pieces) - len(ids) in (0, 1)
    ids = tokenizer.encode(GERMAN[1])
    rest = "".join(tokenizer.stream(ids[6:], after=ids[:6]))
    assert tokenizer.decode(ids[:6]) + rest == tokenizer.decode(ids)
    assert all(map(tokenizer.piece, range(size)))


def test_byte_level_pieces_are_readable(tmp_path):
    write_peer("gpt2", tmp_path)
    tokenizer = load_checkpoint(tmp_path).target_tokenizer
    pieces = [tokenizer.piece(one) for one in tokenizer.encode("the ä 🙂<|endoftext|>")]
    assert "".join(pieces) == "the▁ä▁<0xF0><0x9F><0x99><0x82><|endoftext|>"


@pytest.mark.parametrize("family", ["marian", "bart", "t5"])
def test_a_marker_in_a_document_can_stay_text(family, tmp_path):
    write_peer(family, tmp_path)
    checkpoint = load_checkpoint(tmp_path)
    tokenizer, end = checkpoint.source_tokenizer, checkpoint.decoding.end_id
    assert tokenizer.encode("the </s> tag").count(end) == 2
    literal = encode_literally(tokenizer, "the </s> tag")
    assert literal.count(end) == 1 and literal[-1] == end
    assert tokenizer.decode(literal).endswith("tag")


def test_a_special_token_without_a_row_is_read_as_text(tmp_path):
    _, peer = write_peer("gpt2", tmp_path)
    plain = peer("a [PAD]").input_ids
    peer.add_special_tokens({"pad_token": "[PAD]"})
    peer.save_pretrained(tmp_path)
    assert load_checkpoint(tmp_path).source_tokenizer.encode("a [PAD]") == plain


@pytest.mark.parametrize(
    ("family", "changes"), [*VARIANTS[: len(BUILDERS)], SEPARATE, LATER_WINDOW], ids=str
)
def test_an_import_saves_and_reloads_as_ours(family, changes, tmp_path):
    peer, _ = write_peer(family, tmp_path / "theirs", **changes)
    before = load_checkpoint(tmp_path / "theirs")
    save_folder(before, tmp_path / "ours")
    assert_same(tmp_path / "ours", peer)
    after = load_folder(tmp_path / "ours")
    assert (after.config, after.decoding) == (before.config, before.decoding)
    assert after.languages == before.languages
    for side in ("source_tokenizer", "target_tokenizer"):
        old, new = getattr(before, side), getattr(after, side)
        assert (old.special_ids, old.unknown_id) == (new.special_ids, new.unknown_id)
        for line in varied_lines(50):
            ids = old.encode(line)
            assert (new.encode(line), new.decode(ids)) == (ids, old.decode(ids))
