"""Whatever is exported, transformers must read it whole and give our numbers."""

import warnings
from dataclasses import replace

import peft
import pytest
import torch
import transformers

from glassformer.checkpoints.checkpoint import ChatTemplate, Checkpoint, Decoding
from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.checkpoints.huggingface.export import export_checkpoint
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.checkpoints.lora import adapters_of, with_lora
from glassformer.core.config import Config
from glassformer.errors import GlassformerWarning, ModelError
from glassformer.inference.search import search
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.vocabulary import CharacterTokenizer, WordTokenizer
from tests.checkpoints.media_peers import chirp, noise_image, write_vision_peer, write_whisper_peer
from tests.checkpoints.peers import (
    BUILDERS,
    ENGLISH,
    GERMAN,
    WITH_CODES,
    edit_json,
    peer_output,
    relative_gap,
    varied_lines,
    write_modules,
    write_peer,
)
from tests.checkpoints.test_export import trained_like
from tests.helpers import random_transformer

FAMILIES = [name for name in BUILDERS if name != "marian"]
LLAMA = {"norm_placement": "pre", "norm": "rms", "feed_forward_bias": False, "output_bias": False}
LLAMA |= {"activation": "swish", "gated": True, "positions": "rotary", "scale_embeddings": False}
LLAMA3 = {"rope_type": "llama3", "factor": 4.0, "rope_theta": 50.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 3.0, "original_max_position_embeddings": 40}
WINDOWED = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}


def read_by_transformers(folder, lacking=()):
    name = transformers.AutoConfig.from_pretrained(folder).architectures[0]
    peer, report = getattr(transformers, name).from_pretrained(
        folder, output_loading_info=True, attn_implementation="eager"
    )
    assert not report["unexpected_keys"] and not report["mismatched_keys"]
    assert {key.split(".")[0] for key in report["missing_keys"]} == set(lacking)
    return peer


def inputs_of(checkpoint):
    """Ours, and the same for transformers."""
    config = checkpoint.config
    if config.encoder_input == "tokens":
        first = torch.tensor([checkpoint.source_tokenizer.encode(ENGLISH[1])])
    else:
        first = torch.randn(1, *config.media_shape, generator=torch.Generator().manual_seed(0))
    key = {"tokens": "input_ids", "image": "pixel_values", "audio": "input_features"}
    theirs = {key[config.encoder_input]: first}
    if not config.is_encoder_decoder:
        return [first], theirs
    target = first[0].tolist() if config.num_labels else checkpoint.target_tokenizer.encode("Hahn")
    shifted = torch.tensor([[checkpoint.decoding.start_id, *target[:-1]]])
    return [first, shifted], theirs | ({} if config.num_labels else {"decoder_input_ids": shifted})


@torch.inference_mode()
def assert_same_logits(checkpoint, peer):
    ours, theirs = inputs_of(checkpoint)
    if "decoder_input_ids" in theirs:  # Marian starts from its own token
        start = torch.tensor([[peer.config.decoder_start_token_id]])
        theirs["decoder_input_ids"] = torch.cat([start, ours[1][:, 1:]], dim=1)
    expected, found = checkpoint.transformer(*ours), peer(**theirs)
    if checkpoint.config.output_function == "span":
        logits = torch.stack([found.start_logits, found.end_logits], dim=-1)
    else:
        logits = found.logits[..., : expected.size(-1)].reshape(expected.shape)
    assert relative_gap(logits, expected) < 1e-4


def assert_opens_again(checkpoint, folder):
    again = load_checkpoint(folder)
    assert replace(again.config, d_head=checkpoint.config.d_head) == checkpoint.config
    kept = "decoding label_names languages instructions task_prefixes prefix"
    for field in [*kept.split(), "image", "audio", "speech", "embedding"]:
        assert getattr(again, field) == getattr(checkpoint, field), field
    weights = again.transformer.state_dict()
    torch.testing.assert_close(weights, checkpoint.transformer.state_dict(), atol=1e-6, rtol=0)
    return again


def exported(source, tmp_path):
    """By way of a folder of ours, as after training."""
    checkpoint = load_checkpoint(source)
    save_folder(checkpoint, tmp_path / "ours", tasks=True)
    export_checkpoint(load_folder(tmp_path / "ours"), tmp_path / "out")
    return checkpoint, tmp_path / "out"


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *((family, {}) for family in FAMILIES),
        *((family, {"tie_word_embeddings": False}) for family in ("bert", "bart", "gpt2")),
        ("t5", {"tie_word_embeddings": False, "feed_forward_proj": "gated-gelu"}),
        ("llama", {"rope_parameters": LLAMA3, "attention_bias": True, "mlp_bias": True}),
        ("qwen2", WINDOWED | {"tie_word_embeddings": True}),
        ("qwen3_moe", {"mlp_only_layers": [1], "norm_topk_prob": True}),
        ("nllb", {"legacy_behaviour": True}),
    ],
)
def test_every_family_goes_back_as_it_came(family, changes, tmp_path):
    original, before = write_peer(family, tmp_path / "in", **changes)
    checkpoint, folder = exported(tmp_path / "in", tmp_path)
    peer = read_by_transformers(folder)
    assert type(peer) is type(original)
    assert_same_logits(checkpoint, peer)
    again, tokenizer = assert_opens_again(checkpoint, folder), open_tokenizer(folder)
    for line in varied_lines(20):
        ids = checkpoint.source_tokenizer.encode(line)
        assert again.source_tokenizer.encode(line) == ids
        assert tokenizer(line).input_ids == (
            before(line).input_ids if family in WITH_CODES else ids
        )
    assert tokenizer.pad_token_id is not None
    assert tokenizer.eos_token_id == before.eos_token_id
    if checkpoint.writes_text:
        ids = before(ENGLISH[0]).input_ids
        written = (peer_output(one, ids, max_new_tokens=6) for one in (peer, original))
        assert next(written) == next(written)


def open_tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("family", ["t5", "mbart50"])
def test_a_folder_with_only_sentencepiece_goes_back(family, tmp_path):
    write_peer(family, tmp_path / "in")
    (tmp_path / "in" / "tokenizer.json").unlink()
    checkpoint, folder = exported(tmp_path / "in", tmp_path)
    again = assert_opens_again(checkpoint, folder)
    assert again.source_tokenizer.to_bytes() == checkpoint.source_tokenizer.to_bytes()


def test_of_gemma_3_the_text_model_is_written(tmp_path):
    write_peer("gemma3", tmp_path / "in")
    with pytest.warns(GlassformerWarning, match="vision_tower"):
        checkpoint, folder = exported(tmp_path / "in", tmp_path)
    assert_same_logits(checkpoint, read_by_transformers(folder))


@pytest.mark.parametrize(
    ("family", "head"),
    [
        *((x, "SequenceClassification") for x in ("bert", "roberta", "distilbert", "bart", "t5")),
        *((x, "SequenceClassification") for x in ("gpt2", "llama", "gemma3_text")),
        *((x, "TokenClassification") for x in ("xlm-roberta", "t5", "gpt_neox", "qwen2")),
        ("bert", "QuestionAnswering"),
    ],
)
def test_a_classifier_keeps_its_class_and_its_labels(family, head, tmp_path):
    labels = {} if head == "QuestionAnswering" else {"id2label": {0: "no", 1: "yes", 2: "ölig"}}
    original, before = write_peer(family, tmp_path / "in", head, **labels)
    checkpoint, folder = exported(tmp_path / "in", tmp_path)
    peer = read_by_transformers(folder)
    assert type(peer) is type(original)
    assert_same_logits(checkpoint, peer)
    assert_opens_again(checkpoint, folder)
    if labels:
        assert (peer.config.id2label, peer.config.label2id["yes"]) == (labels["id2label"], 1)
    if family == "bert":
        assert open_tokenizer(folder)(*ENGLISH[:2]) == before(*ENGLISH[:2])


@pytest.mark.parametrize(
    ("family", "head", "changes"),
    [
        ("ViT", "ForImageClassification", {}),
        ("Dinov2", "ForImageClassification", {"use_swiglu_ffn": True, "mlp_ratio": 4}),
        ("Dinov2", "Model", {}),
    ],
)
def test_a_model_of_pictures_goes_back_with_its_processor(family, head, changes, tmp_path):
    original, before = write_vision_peer(family, tmp_path / "in", head, **changes)
    checkpoint, folder = exported(tmp_path / "in", tmp_path)
    assert_opens_again(checkpoint, folder)
    peer = read_by_transformers(folder)
    pixels, expected = (
        one(noise_image(), return_tensors="pt")
        for one in (type(before).from_pretrained(folder), before)
    )
    torch.testing.assert_close(dict(pixels), dict(expected))
    torch.testing.assert_close(peer(**pixels)[0], original(**pixels)[0], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("multilingual", [True, False])
def test_whisper_goes_back_with_its_prompt(multilingual, tmp_path):
    original, before = write_whisper_peer(tmp_path / "in", multilingual)
    checkpoint, folder = exported(tmp_path / "in", tmp_path)
    assert_opens_again(checkpoint, folder)
    peer, processor = (
        read_by_transformers(folder),
        transformers.AutoProcessor.from_pretrained(folder),
    )
    assert_same_logits(checkpoint, peer)
    heard, expected = (
        x(chirp(), sampling_rate=16000, return_tensors="pt") for x in (processor, before)
    )
    torch.testing.assert_close(dict(heard), dict(expected))
    tokens = peer.generate(**heard)
    assert tokens.tolist() == original.generate(**heard).tolist()
    assert processor.batch_decode(tokens) == before.batch_decode(tokens)


def test_an_encoder_of_sentences_keeps_its_modules(tmp_path):
    original, before = write_peer("bert", tmp_path / "in", "Bare")
    write_modules(tmp_path / "in", {"pooling_mode": "max"}, "Pooling", "Normalize")
    prompts = {"prompts": {"query": "q: ", "passage": "p: "}, "default_prompt_name": "passage"}
    edit_json(tmp_path / "in" / "config_sentence_transformers.json", **prompts)
    checkpoint, folder = exported(tmp_path / "in", tmp_path)
    assert assert_opens_again(checkpoint, folder).prefix == "p: "
    inputs = before(ENGLISH[0], return_tensors="pt")
    peer = read_by_transformers(folder, lacking=["pooler"])
    torch.testing.assert_close(peer(**inputs)[0], original(**inputs)[0])


def test_generation_settings_and_instructions_go_back(tmp_path):
    tasks = {"translation_en_to_de": {"prefix": "to German: "}, "short": {"prefix": "shorten: "}}
    write_peer("t5", tmp_path / "in", task_specific_params=tasks)
    settings = {"num_beams": 3, "early_stopping": "never", "length_penalty": 0.5, "max_length": 30}
    settings |= {"min_new_tokens": 4, "eos_token_id": [1, 9], "no_repeat_ngram_size": 2}
    settings |= {
        "bad_words_ids": [[5], [6, 7]],
        "forced_bos_token_id": 8,
        "repetition_penalty": 1.3,
    }
    edit_json(tmp_path / "in" / "generation_config.json", **settings)
    checkpoint, folder = exported(tmp_path / "in", tmp_path)
    assert assert_opens_again(checkpoint, folder).instructions == ("to German: ",)
    ids = checkpoint.source_tokenizer.encode(ENGLISH[0])
    before, after = (peer_output(read_by_transformers(x), ids) for x in (tmp_path / "in", folder))
    assert before == after


def test_a_base_model_keeps_the_chat_template_that_it_was_given(tmp_path):
    write_peer("gpt2", tmp_path / "in")
    source = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}bot:"
    template = ChatTemplate(source=source, special_tokens={"eos_token": "<|endoftext|>"})
    checkpoint = replace(load_checkpoint(tmp_path / "in"), chat_template=template)
    export_checkpoint(checkpoint, tmp_path / "out")
    chat = [{"role": "user", "content": ENGLISH[0]}]
    expected = Preprocessor(checkpoint).chat_ids(chat)
    assert open_tokenizer(tmp_path / "out").apply_chat_template(chat).input_ids == expected
    assert Preprocessor(load_checkpoint(tmp_path / "out")).chat_ids(chat) == expected


def with_head(checkpoint, **head):
    """As training gives one."""
    head = {"output_transform": False, "output_activation": None, "output_bias": True} | head
    config = replace(checkpoint.config, num_labels=3, tie_output=False, headless=False, **head)
    transformer = random_transformer(config)
    body = {k: x for k, x in checkpoint.transformer.state_dict().items() if "output_head" not in k}
    transformer.load_state_dict(body, strict=False)
    return replace(checkpoint, transformer=transformer, label_names=("a", "b", "c"))


@pytest.mark.parametrize(("family", "pooling"), [("bert", "mean"), ("llama", "last")])
def test_a_head_that_no_class_has_is_written_for_each_token(family, pooling, tmp_path):
    write_peer(family, tmp_path / "in")
    checkpoint = with_head(load_checkpoint(tmp_path / "in"), pooling=pooling)
    with pytest.warns(GlassformerWarning, match=f"no class with this head .pooling={pooling}"):
        assert export_checkpoint(checkpoint, tmp_path / "out").endswith("ForTokenClassification")
    ours, theirs = inputs_of(checkpoint)
    logits = read_by_transformers(tmp_path / "out")(**theirs).logits[0]
    pooled = logits.mean(dim=0) if pooling == "mean" else logits[-1]
    torch.testing.assert_close(pooled, checkpoint.transformer(*ours)[0, 0])


def test_a_head_that_its_own_family_lacks_may_suit_a_relative(tmp_path):
    write_peer("distilbert", tmp_path / "in")
    imported = load_checkpoint(tmp_path / "in")
    checkpoint = with_head(
        imported, pooling="first", output_transform=True, output_activation="tanh"
    )
    assert export_checkpoint(checkpoint, tmp_path / "out") == "BertForSequenceClassification"
    assert_same_logits(checkpoint, read_by_transformers(tmp_path / "out"))
    with pytest.raises(ModelError, match="pooling=max"):
        export_checkpoint(with_head(imported, pooling="max"), tmp_path / "max")


def trained_here(kind=SubwordTokenizer, **settings):
    tokenizer = kind.learn(ENGLISH + GERMAN, 400, sentences="encoder_layers" in settings)
    sizes = {"encoder_layers": 0, "decoder_layers": 2, "d_model": 16, "d_ff": 20, "heads": 2}
    config = Config(vocab_size=len(tokenizer), max_length=128, **sizes | settings)
    return Checkpoint(
        transformer=random_transformer(config),
        source_tokenizer=tokenizer,
        target_tokenizer=tokenizer,
        decoding=Decoding(banned_ids=(0, 1, 2), temperature=0.8),
    )


ENCODER = {"encoder_layers": 2, "decoder_layers": 0, "embedding_norm": True, "tie_output": False}
ENCODER |= {"num_labels": 3, "pooling": "first", "output_transform": True}
BOTH = LLAMA | {"norm_placement": "both", "scale_embeddings": True}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("GPT2LMHeadModel", {"norm_placement": "pre", "output_bias": False}),
        ("GPTNeoXForCausalLM", LLAMA | {"norm": "layer", "gated": False, "rotary_fraction": 0.5}),
        ("LlamaForCausalLM", LLAMA | {"kv_heads": 1}),
        ("LlamaForCausalLM", LLAMA | {"scale_embeddings": True, "attention_output_bias": True}),
        ("LlamaForCausalLM", LLAMA | {"rotary_scaling": "yarn", "rotary_factor": 4}),
        ("MistralForCausalLM", LLAMA | {"window": 3}),
        ("Qwen3ForCausalLM", LLAMA | {"qk_norm": True, "window": 3, "window_layers": (0,)}),
        ("MixtralForCausalLM", LLAMA | {"experts": 3, "d_expert": 8}),
        ("Qwen3MoeForCausalLM", LLAMA | {"experts": 3, "qk_norm": True, "expert_layers": (1,)}),
        ("Gemma2ForCausalLM", BOTH | {"score_cap": 2}),
        ("Gemma3ForCausalLM", BOTH | {"qk_norm": True}),
        ("BertForSequenceClassification", ENCODER | {"output_activation": "tanh"}),
    ],
)
def test_a_model_trained_here_becomes_the_family_that_fits(name, settings, tmp_path):
    checkpoint = trained_here(**settings)
    assert export_checkpoint(checkpoint, tmp_path) == name
    peer = read_by_transformers(tmp_path)
    assert_same_logits(checkpoint, peer)
    ids = checkpoint.source_tokenizer.encode(ENGLISH[0])
    assert open_tokenizer(tmp_path)(ENGLISH[0]).input_ids == ids
    assert load_checkpoint(tmp_path).source_tokenizer.encode(ENGLISH[0]) == ids
    if checkpoint.writes_text:
        assert (peer.generation_config.do_sample, peer.generation_config.top_k) == (True, 0)
        greedy = checkpoint.decoding.override(temperature=0, max_tokens=8)
        written = peer_output(peer, ids, do_sample=False, max_new_tokens=8)
        assert written == search(checkpoint.transformer, [ids], greedy)[0][0].ids


@pytest.mark.parametrize("kind", [SubwordTokenizer, CharacterTokenizer])
@pytest.mark.parametrize("settings", [LLAMA, ENCODER | {"output_activation": "tanh"}])
def test_transformers_cuts_and_joins_a_text_as_our_tokenizers_do(kind, settings, tmp_path):
    checkpoint = trained_here(kind, **settings)
    export_checkpoint(checkpoint, tmp_path)
    ours, theirs = checkpoint.source_tokenizer, open_tokenizer(tmp_path)
    for line in varied_lines(200):
        line = line.replace("\u2581", "")  # which it takes for a space
        ids = ours.encode(line)
        assert theirs(line).input_ids == ids, line
        if 0 not in ids:
            assert theirs.decode(ids, skip_special_tokens=True) == ours.decode(ids) == line


@pytest.mark.parametrize(
    ("checkpoint", "kind", "message"),
    [
        ({}, None, "has norm_placement=post, .*output_bias=true.* nearest, gpt2, needs .*=pre"),
        (
            LLAMA | {"output_bias": True},
            None,
            "has output_bias=true.* llama, needs output_bias=false",
        ),
        (LLAMA | {"layer_scale": True}, None, "layer_scale=true"),
        (LLAMA | {"window": 3}, "llama", "has window=3. The family llama needs window=none"),
        (LLAMA, "vit", "The family vit has no class with a decoder"),
        (LLAMA | {"kind": WordTokenizer}, None, "tokenizer=word"),
    ],
)
def test_a_model_that_fits_no_family_is_refused_by_its_settings(
    checkpoint, kind, message, tmp_path
):
    with pytest.raises(ModelError, match=message):
        export_checkpoint(trained_here(**checkpoint), tmp_path, kind)
    assert not any(tmp_path.iterdir())


def adapted(checkpoint):
    with warnings.catch_warnings(action="ignore"):  # of experts
        transformer = with_lora(checkpoint.transformer, 2)
    for one in adapters_of(transformer).values():
        torch.nn.init.normal_(one.lora_b, std=0.2)
    return replace(checkpoint, transformer=transformer)


def assert_same_merged_and_in_peft(checkpoint, folder, base, **options):
    merged = read_by_transformers(folder)
    assert_same_logits(checkpoint, merged)
    settings = peft.PeftConfig.from_pretrained(folder / "adapter")
    assert settings.base_model_name_or_path == str(base)
    assert (folder / "base").exists() == (base == folder / "base")
    model = type(merged).from_pretrained(base, attn_implementation="eager", **options)
    assert_same_logits(checkpoint, peft.PeftModel.from_pretrained(model, folder / "adapter"))


@pytest.mark.parametrize(
    "family",
    ["gpt2", "gpt_neox", "llama", "mixtral", "qwen3_moe", "bert", "distilbert", "bart", "mt5"],
)
def test_a_lora_comes_out_merged_and_as_an_adapter_of_its_original(family, tmp_path):
    write_peer(family, tmp_path / "in", **({"mlp_only_layers": [1]} if "moe" in family else {}))
    checkpoint = adapted(load_checkpoint(tmp_path / "in"))
    export_checkpoint(checkpoint, tmp_path / "out")
    assert_same_merged_and_in_peft(checkpoint, tmp_path / "out", tmp_path / "in")


@pytest.mark.parametrize("family", ["ViT", "Dinov2", "Whisper"])
def test_so_does_one_of_pictures_or_sound(family, tmp_path):
    if family == "Whisper":
        write_whisper_peer(tmp_path / "in")
    else:
        write_vision_peer(family, tmp_path / "in", use_swiglu_ffn=True, mlp_ratio=4)
    checkpoint = adapted(load_checkpoint(tmp_path / "in"))
    export_checkpoint(checkpoint, tmp_path / "out")
    assert_same_merged_and_in_peft(checkpoint, tmp_path / "out", tmp_path / "in")


@pytest.mark.parametrize("family", ["bert", "roberta", "llama"])
def test_an_adapter_brings_its_new_head(family, tmp_path):
    write_peer(family, tmp_path / "in")
    head = {"pooling": "first", "output_transform": True, "output_activation": "tanh"}
    head = {"pooling": "last", "output_bias": False} if family == "llama" else head
    checkpoint = adapted(with_head(load_checkpoint(tmp_path / "in"), **head))
    export_checkpoint(checkpoint, tmp_path / "out")
    assert_same_merged_and_in_peft(checkpoint, tmp_path / "out", tmp_path / "in", num_labels=3)


@pytest.mark.parametrize("case", ["tuned before", "trained here", "translator"])
def test_an_adapter_of_weights_that_are_nowhere_else_gets_them_too(case, tmp_path):
    if case == "tuned before":
        write_peer("gpt2", tmp_path / "in")
        checkpoint = load_checkpoint(tmp_path / "in")
        checkpoint.transformer.decoder.final_norm.weight.data[0] += 1
    else:
        checkpoint = trained_here(**LLAMA) if case == "trained here" else trained_like()
    checkpoint = adapted(checkpoint)
    export_checkpoint(checkpoint, tmp_path / "out")
    assert_same_merged_and_in_peft(checkpoint, tmp_path / "out", tmp_path / "out" / "base")
