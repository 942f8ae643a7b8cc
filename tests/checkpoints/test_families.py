"""Each family against a tiny transformers model whose every weight is random."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.text.imported import encode_literally
from tests.checkpoints.peers import (
    BUILDERS,
    ENGLISH,
    GERMAN,
    edit_json,
    largest_differences,
    varied_lines,
    write_peer,
)

VARIANTS = [
    *((family, {}) for family in BUILDERS),
    *((family, {"tie_word_embeddings": False}) for family in BUILDERS),
    ("marian", {"separate_vocabs": True}),
    ("marian", {"d_model": 9, "activation_function": "relu", "scale_embedding": False}),
    ("bart", {"scale_embedding": True, "activation_function": "gelu_new"}),
    ("t5", {"feed_forward_proj": "gated-gelu"}),
    ("t5", {"feed_forward_proj": "gated-silu", "layer_norm_epsilon": 0.1}),
    ("bert", {"hidden_act": "relu", "type_vocab_size": 1, "layer_norm_eps": 0.1}),
    ("gpt2", {"scale_attn_weights": False, "n_inner": 7}),
]


def assert_same(folder, peer, tolerance=1e-4):
    checkpoint = load_checkpoint(folder)
    assert max(largest_differences(checkpoint, peer, ENGLISH[:3], GERMAN[:3])) < tolerance
    return checkpoint


def rewrite_tensors(folder, change):
    path = folder / "model.safetensors"
    save_file({name: one.clone() for name, one in change(load_file(path)).items()}, path)


@pytest.mark.parametrize(("family", "changes"), VARIANTS, ids=str)
def test_logits_and_attention_equal_transformers(family, changes, tmp_path):
    assert_same(tmp_path, write_peer(family, tmp_path, **changes)[0])


@pytest.mark.parametrize("family", BUILDERS)
@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_weights_with_every_alias(family, zipped, tmp_path):
    peer, _ = write_peer(family, tmp_path)
    (tmp_path / "model.safetensors").unlink()
    path = tmp_path / "pytorch_model.bin"
    torch.save(peer.state_dict(), path, _use_new_zipfile_serialization=zipped)
    config = assert_same(tmp_path, peer).config
    assert config.tie_output and not config.source_vocab_size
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


def test_half_precision_is_widened(tmp_path):
    peer, _ = write_peer("t5", tmp_path)
    peer.bfloat16().save_pretrained(tmp_path)
    assert_same(tmp_path, peer.float())


@pytest.mark.parametrize("alias", ["lm_head", "model.encoder.embed_tokens"])
def test_a_tied_table_under_any_one_alias(alias, tmp_path):
    peer, _ = write_peer("bart", tmp_path)
    rewrite_tensors(
        tmp_path, lambda old: {n.replace("model.shared", alias): one for n, one in old.items()}
    )
    assert assert_same(tmp_path, peer).config.tie_output


def test_an_output_matrix_of_its_own_counts_whatever_the_config_says(tmp_path):
    peer, _ = write_peer("t5", tmp_path)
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


@pytest.mark.parametrize("family", BUILDERS)
@pytest.mark.parametrize("older_files", [False, True])
def test_token_ids_equal_transformers(family, older_files, tmp_path):
    _, peer = write_peer(family, tmp_path)
    lines = [*varied_lines(200), ">>de<< The ferry."]
    if older_files:
        (tmp_path / "tokenizer.json").unlink(missing_ok=True)
        if family == "t5":  # the peer's tiny tokenizer lacks SentencePiece's normaliser
            lines = [*ENGLISH, *GERMAN, "The <extra_id_0> leaves <extra_id_1>.</s>"]
    checkpoint = load_checkpoint(tmp_path)
    for line in lines:
        assert checkpoint.source_tokenizer.encode(line) == peer(line).input_ids, line
        assert checkpoint.target_tokenizer.encode(line) == peer(text_target=line).input_ids, line
    for line in GERMAN:
        ids = checkpoint.target_tokenizer.encode(line)
        assert checkpoint.target_tokenizer.decode(ids) == peer.decode(ids, skip_special_tokens=True)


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


@pytest.mark.parametrize(("family", "changes"), [*VARIANTS[:5], VARIANTS[10]], ids=str)
def test_an_import_saves_and_reloads_as_ours(family, changes, tmp_path):
    peer, _ = write_peer(family, tmp_path / "theirs", **changes)
    before = load_checkpoint(tmp_path / "theirs")
    save_folder(before, tmp_path / "ours")
    assert_same(tmp_path / "ours", peer)
    after = load_folder(tmp_path / "ours")
    assert (after.config, after.decoding) == (before.config, before.decoding)
    for side in ("source_tokenizer", "target_tokenizer"):
        old, new = getattr(before, side), getattr(after, side)
        assert (old.special_ids, old.unknown_id) == (new.special_ids, new.unknown_id)
        for line in varied_lines(50):
            ids = old.encode(line)
            assert (new.encode(line), new.decode(ids)) == (ids, old.decode(ids))
