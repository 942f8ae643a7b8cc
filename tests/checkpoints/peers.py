"""Tiny folders that transformers writes, with every weight random and real tokenizer files."""

import copy
import io
import json
import random
import re
import subprocess
import sys
from functools import partial
from importlib import import_module

import sentencepiece
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from glassformer import kernels
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.loading import load_checkpoint, open_checkpoint
from glassformer.core.tap import Probe
from glassformer.inference.decoders import Engine
from glassformer.inference.search import search

transformers.logging.disable_progress_bar()

ENGLISH = [
    "The old ferry leaves the harbour at seven, doesn't it?",
    "My sister keeps three goats and a very loud rooster.",
    "We waited for the rain to stop; it never did!",
    "Nobody knows why the library closes early on Fridays.",
    "A quick jump over 12 boxes amazed the judges.",
]
GERMAN = [
    "Die alte Fähre verlässt den Hafen um sieben, oder?",
    "Meine Schwester hält drei Ziegen und einen sehr lauten Hahn.",
    "Wir warteten auf das Ende des Regens; es kam nie!",
    "Niemand weiß, warum die Bücherei freitags früher schließt.",
]
_ODDITIES = [
    *("naïve café", "Ｆｕｌｌ ｗｉｄｔｈ", "ﬁne ½ ™", "e\u0301", "İstanbul", "ǅ", "Привет, мир"),
    *(
        "今日は雨です。",
        "한국어",
        "مرحبا",
        "नमस्ते",
        "ภาษาไทย",
        "🙂",
        "👩‍👩‍👧",
        "\u00a0",
        "\u200b",
        "\u2581",
    ),
    *(
        "  ",
        "\t",
        "\n",
        "\r",
        "\x07",
        "\ufffd",
        "don't",
        " . ",
        " ' ",
        "3.14",
        "1,000,000",
        "x" * 120,
    ),
    *("</s>", "<s>", "<pad>", "<unk>", "[MASK]", "[SEP]", "<extra_id_0>", "<|endoftext|>"),
    *("<b>&amp;</b>", "a_b(c[0])", "user@example.org", "„so“", "—", "…", "##ing", "ALL CAPS"),
]


def varied_lines(count, seed=0):
    """Words of two languages, mixed with other scripts, odd spaces and special tokens."""
    rng, words = random.Random(seed), " ".join(ENGLISH + GERMAN).split()
    return [
        "".join(
            rng.choice(_ODDITIES if rng.random() < 0.3 else words) + rng.choice([" "] * 4 + [""])
            for _ in range(rng.randint(1, 14))
        )
        for _ in range(count)
    ]


def _sentencepiece(lines, **options):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=proto,
        vocab_size=90,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **options,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    scored = [(processor.id_to_piece(i), processor.get_score(i)) for i in range(len(processor))]
    return proto.getvalue(), scored


def byte_pairs(folder, special):
    learner = tokenizers.ByteLevelBPETokenizer()
    lines = [*ENGLISH, *GERMAN, *["今日は雨です。" * 3] * 3]
    learner.train_from_iterator(lines, 330, special_tokens=special, show_progress=False)
    return dict(zip(("vocab", "merges"), learner.save_model(str(folder)), strict=True))


def _marian(folder, separate_vocabs=False, **changes):
    sides = {}
    for side, lines in (("source", ENGLISH), ("target", GERMAN)):
        proto, scored = _sentencepiece(lines)
        (folder / f"{side}.spm").write_bytes(proto)
        sides[side] = {piece for piece, _ in scored[3:]}
    if not separate_vocabs:
        sides["source"] = sides["target"] = sides["source"] | sides["target"]
    sizes = {}
    for side, name in (("source", "vocab.json"), ("target", "target_vocab.json")):
        pieces = ["</s>", "<unk>", ">>de<<", *sorted(sides[side]), "<pad>"]
        sizes[side] = len(pieces)
        if side == "source" or separate_vocabs:
            (folder / name).write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")]
    second = str(folder / "target_vocab.json") if separate_vocabs else None
    tokenizer = transformers.MarianTokenizer(*files, second, separate_vocabs=separate_vocabs)
    settings = {
        "vocab_size": sizes["source"],
        "decoder_vocab_size": sizes["target"],
        "share_encoder_decoder_embeddings": not separate_vocabs,
        "pad_token_id": min(sizes.values()) - 1,
        "decoder_start_token_id": sizes["target"] - 1,
        "activation_function": "swish",
        "scale_embedding": True,
    }
    config = transformers.MarianConfig(**_BART_SIZES | settings | changes)
    model = transformers.MarianMTModel(config)
    model.generation_config.bad_words_ids = [[config.decoder_start_token_id]]
    return model, tokenizer


_BART_SIZES = {
    "d_model": 12,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 3,
    "decoder_attention_heads": 3,
    "encoder_ffn_dim": 20,
    "decoder_ffn_dim": 20,
    "max_position_embeddings": 96,
}


def _bart(folder, **changes):
    files = byte_pairs(folder, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    tokenizer = transformers.BartTokenizer(**files)
    config = transformers.BartConfig(**_BART_SIZES | {"vocab_size": len(tokenizer)} | changes)
    return transformers.BartForConditionalGeneration(config), tokenizer


def _t5(folder, kind="T5", **changes):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    proto, scored = _sentencepiece(ENGLISH + GERMAN, **ids)
    (folder / "spiece.model").write_bytes(proto)
    sentinels = [(f"<extra_id_{index}>", 0.0) for index in (1, 0)]
    tokenizer = transformers.T5Tokenizer(
        scored + sentinels, extra_ids=2, clean_up_tokenization_spaces=True
    )
    sizes = {"d_model": 12, "d_kv": 5, "d_ff": 20, "num_layers": 3, "num_decoder_layers": 2}
    buckets = {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10}
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(tokenizer) + 3,
        num_heads=3,
        decoder_start_token_id=0,
        **sizes | buckets | changes,
    )
    return getattr(transformers, f"{kind}ForConditionalGeneration")(config), tokenizer


def _word_pieces(folder):
    learner = tokenizers.BertWordPieceTokenizer()
    # Unless they are listed, the ## pieces get their ids, and so break ties, in a random order.
    words = re.findall(r"\w+", learner.normalize(" ".join(ENGLISH + GERMAN)))
    inner = sorted({f"##{letter}" for word in words for letter in word[1:]})
    first = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *inner]
    learner.train_from_iterator(ENGLISH + GERMAN, 150, special_tokens=first, show_progress=False)
    return learner.save_model(str(folder))[0]


_SIZES = {
    "hidden_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 20,
}


def _bert(folder, **changes):
    tokenizer = transformers.BertTokenizer(_word_pieces(folder))
    config = transformers.BertConfig(vocab_size=len(tokenizer), **_SIZES | changes)
    return transformers.BertForMaskedLM(config), tokenizer


def _distilbert(folder, **changes):
    tokenizer = transformers.DistilBertTokenizer(_word_pieces(folder))
    sizes = {"dim": 12, "n_layers": 2, "n_heads": 3, "hidden_dim": 20}
    config = transformers.DistilBertConfig(vocab_size=len(tokenizer), **sizes | changes)
    return transformers.DistilBertForMaskedLM(config), tokenizer


_FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]


def _roberta(folder, **changes):
    tokenizer = transformers.RobertaTokenizer(**byte_pairs(folder, [*_FAIRSEQ, "<mask>"]))
    config = transformers.RobertaConfig(vocab_size=len(tokenizer), **_SIZES | changes)
    return transformers.RobertaForMaskedLM(config), tokenizer


def _xlm_roberta(folder, **changes):
    _, scored = _sentencepiece(ENGLISH + GERMAN)
    pieces = [*((token, 0.0) for token in _FAIRSEQ), *scored[3:], ("<mask>", 0.0)]
    tokenizer = transformers.XLMRobertaTokenizer(pieces)
    config = transformers.XLMRobertaConfig(
        vocab_size=len(tokenizer), type_vocab_size=1, **_SIZES | changes
    )
    return transformers.XLMRobertaForMaskedLM(config), tokenizer


def _spaced_pairs(special):
    """Byte pairs over characters with ▁ for a space, as a converted SentencePiece model has."""
    learner = tokenizers.SentencePieceBPETokenizer()
    size = 110 + len(special)
    learner.train_from_iterator(ENGLISH + GERMAN, size, special_tokens=special, show_progress=False)
    model = json.loads(learner.to_str())["model"]
    return {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}


def _fairseq_translator(size, changes):
    config = transformers.M2M100Config(vocab_size=size, **_BART_SIZES | changes)
    return transformers.M2M100ForConditionalGeneration(config)


def _m2m100(folder, language_codes="m2m100", **changes):
    proto, scored = _sentencepiece(ENGLISH + GERMAN)
    pieces = [*_FAIRSEQ, *sorted(piece for piece, _ in scored[3:])]
    files = folder / "vocab.json", folder / "sentencepiece.bpe.model"
    files[0].write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
    files[1].write_bytes(proto)
    tokenizer = transformers.M2M100Tokenizer(
        *map(str, files), src_lang="en", tgt_lang="de", language_codes=language_codes
    )
    return _fairseq_translator(len(pieces) + 108, changes), tokenizer


def _nllb(folder, legacy_behaviour=False, **changes):
    tokenizer = transformers.NllbTokenizer(
        **_spaced_pairs(_FAIRSEQ),
        src_lang="eng_Latn",
        tgt_lang="deu_Latn",
        legacy_behaviour=legacy_behaviour,
    )
    return _fairseq_translator(len(tokenizer) + 2, changes), tokenizer


def _mbart(folder, module, kind, **changes):
    proto, scored = _sentencepiece(ENGLISH + GERMAN)
    (folder / "sentencepiece.bpe.model").write_bytes(proto)
    codes = import_module(f"transformers.models.{module}.tokenization_{module}")
    last = [*codes.FAIRSEQ_LANGUAGE_CODES, "<mask>"]
    pieces = [*((one, 0.0) for one in _FAIRSEQ), *scored[3:], *((one, 0.0) for one in last)]
    tokenizer = getattr(transformers, kind)(pieces, src_lang="en_XX", tgt_lang="de_DE")
    start = tokenizer.convert_tokens_to_ids("de_DE" if module == "mbart" else "</s>")
    settings = {"vocab_size": len(tokenizer), "decoder_start_token_id": start}
    config = transformers.MBartConfig(**_BART_SIZES | settings | changes)
    return transformers.MBartForConditionalGeneration(config), tokenizer


def _llama_tokenizer(folder):
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    return transformers.LlamaTokenizer(**_spaced_pairs(special), add_bos_token=True)


def _qwen_tokenizer(folder):
    files = byte_pairs(folder, ["<|endoftext|>"])
    return transformers.Qwen2Tokenizer(**files, extra_special_tokens=["<|im_start|>", "<|im_end|>"])


def _neox_tokenizer(folder):
    return transformers.GPTNeoXTokenizer(**byte_pairs(folder, ["<|endoftext|>", "<|padding|>"]))


def _rotary_decoder(kind, make_tokenizer, folder, **changes):
    tokenizer = make_tokenizer(folder)
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 3}
    sizes |= {"intermediate_size": 20, "max_position_embeddings": 128}
    sizes |= {"vocab_size": len(tokenizer) + 3, "eos_token_id": tokenizer.eos_token_id}
    if kind != "gpt_neox":
        sizes["num_key_value_heads"] = 2
    config = transformers.AutoConfig.for_model(kind, **sizes | changes)
    return transformers.AutoModelForCausalLM.from_config(config), tokenizer


def _gemma_tokenizer(folder):
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    special += [f"<0x{byte:02X}>" for byte in range(256)]
    return transformers.GemmaTokenizer(**_spaced_pairs(special), add_bos_token=True)


# The replay takes these widths, and every text is longer than the window.
_GEMMA = {"intermediate_size": 24, "head_dim": 8, "sliding_window": 5, "query_pre_attn_scalar": 20}
_gemma2 = partial(
    _rotary_decoder,
    "gemma2",
    _gemma_tokenizer,
    attn_logit_softcapping=2.0,
    final_logit_softcapping=5.0,
    **_GEMMA,
)
_gemma3_text = partial(
    _rotary_decoder,
    "gemma3_text",
    _gemma_tokenizer,
    layer_types=["sliding_attention", "full_attention", "sliding_attention"],
    rope_parameters={
        "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 300.0},
    },
    **_GEMMA,
)


def _gemma3(folder):
    text, tokenizer = _gemma3_text(folder)
    config = transformers.Gemma3Config(
        text_config=text.config.to_dict(),
        vision_config=_SIZES | {"image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
    )
    return transformers.Gemma3ForConditionalGeneration(config), tokenizer


def _gpt2(folder, **changes):
    tokenizer = transformers.GPT2Tokenizer(**byte_pairs(folder, ["<|endoftext|>"]))
    sizes = {"n_embd": 12, "n_layer": 2, "n_head": 3, "n_positions": 96}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **sizes | changes
    )
    return transformers.GPT2LMHeadModel(config), tokenizer


# With more than ten experts, the order of their names is not that of their numbers.
_EXPERTS = {"intermediate_size": 24, "num_experts": 11, "num_experts_per_tok": 3}
BUILDERS = {
    "marian": _marian,
    "bart": _bart,
    "t5": _t5,
    "bert": _bert,
    "gpt2": _gpt2,
    "m2m100": _m2m100,
    "nllb": _nllb,
    "roberta": _roberta,
    "xlm-roberta": _xlm_roberta,
    "distilbert": _distilbert,
    "gpt_neox": partial(_rotary_decoder, "gpt_neox", _neox_tokenizer),
    "llama": partial(_rotary_decoder, "llama", _llama_tokenizer),
    "mistral": partial(_rotary_decoder, "mistral", _llama_tokenizer, sliding_window=7),
    "qwen2": partial(_rotary_decoder, "qwen2", _qwen_tokenizer),
    "qwen3": partial(_rotary_decoder, "qwen3", _qwen_tokenizer, head_dim=24),
    "mbart": partial(_mbart, module="mbart", kind="MBartTokenizer"),
    "mbart50": partial(_mbart, module="mbart50", kind="MBart50Tokenizer"),
    "mt5": partial(_t5, kind="MT5"),
    "mixtral": partial(_rotary_decoder, "mixtral", _llama_tokenizer, sliding_window=7, **_EXPERTS),
    "qwen3_moe": partial(
        _rotary_decoder, "qwen3_moe", _qwen_tokenizer, moe_intermediate_size=16, **_EXPERTS
    ),
    "gemma2": _gemma2,
    "gemma3_text": _gemma3_text,
}
# These have tests of their own.
_OTHER_BUILDERS = {"gemma3": _gemma3}
ENCODERS = ("bert", "roberta", "xlm-roberta", "distilbert")
DECODERS = (
    "gpt2",
    "gpt_neox",
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "gemma2",
    "mixtral",
    "qwen3_moe",
)
WITH_CODES = ("m2m100", "nllb", "mbart", "mbart50")


def write_peer(family, folder, head=None, **changes):
    """Returns transformers' model and tokenizer, both saved in `folder`.

    `head` is the end of a class's name, such as SequenceClassification, or else Bare.
    """
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model, tokenizer = (BUILDERS | _OTHER_BUILDERS)[family](folder, **copy.deepcopy(changes))
    if head:
        kind = "AutoModel" if head == "Bare" else f"AutoModelFor{head}"
        model = getattr(transformers, kind).from_config(model.config)
    randomise(model, kept="embed_positions" if family == "marian" else None)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def randomise(model, deviation=0.2, kept=None):
    model.eval().set_attn_implementation("eager")
    for part in model.modules():  # T5's stacks have configs of their own
        if hasattr(part, "config"):
            part.config._attn_implementation = "eager"
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if not (kept and kept in name):
                tensor.add_(deviation * torch.randn_like(tensor))
    return model


def write_modules(folder, pooling, *kinds):
    """What sentence-transformers adds to a folder. `kinds` follow the encoder."""
    paths = {"Transformer": ""} | {kind: f"{at}_{kind}" for at, kind in enumerate(kinds, 1)}
    modules = [{"type": f"sentence_transformers.models.{x}", "path": paths[x]} for x in paths]
    (folder / "1_Pooling").mkdir(exist_ok=True)
    files = {"modules.json": modules, "1_Pooling/config.json": pooling}
    files |= {"sentence_bert_config.json": {}, "config_sentence_transformers.json": {}}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def edit_json(path, without=(), **changes):
    kept = {key: one for key, one in json.loads(path.read_bytes()).items() if key not in without}
    path.write_text(json.dumps(kept | changes))


class _Weights:
    def __contains__(self, name):
        return name.endswith(".weights")


@torch.inference_mode()
def largest_differences(checkpoint, peer, sources, targets):
    """On a padded batch: between the logits, as a share of the largest, and attention weights."""
    config = checkpoint.config
    ids, mask = _padded([checkpoint.source_tokenizer.encode(text) for text in sources])
    if config.pooling == "last":  # transformers finds the last token by its id
        ids[~mask] = peer.config.pad_token_id
    inputs, real = {"input_ids": ids, "attention_mask": mask}, mask
    arguments = [ids]
    if config.is_encoder_decoder:
        rows = list(map(checkpoint.target_tokenizer.encode, targets))
        if config.num_labels:  # transformers works this out for itself
            rows = [checkpoint.source_tokenizer.encode(text)[:-1] for text in sources]
        target_ids, real = _padded([[checkpoint.decoding.start_id, *row] for row in rows])
        arguments.append(target_ids)
        inputs |= {} if config.num_labels else {"decoder_input_ids": target_ids}
    theirs = peer(**inputs, output_attentions=True)
    ours = {}
    probe = Probe(_Weights(), lambda name, tensor: ours.setdefault(name, tensor))
    masks = {"mask": mask} | ({"target_mask": real} if config.is_encoder_decoder else {})
    written_out = checkpoint.transformer(*arguments, **masks, tap=probe)
    fused = checkpoint.transformer(*arguments, **masks)
    rows = real if config.pooling == "none" else slice(None)
    expected = theirs.logits.view_as(fused)[rows]
    logits = max(relative_gap(one[rows], expected) for one in (written_out, fused))

    stacks = {"encoder.{}.self" if config.encoder_layers else "decoder.{}.self": "attentions"}
    if config.is_encoder_decoder:
        stacks = {
            "encoder.{}.self": "encoder_attentions",
            "decoder.{}.self": "decoder_attentions",
            "decoder.{}.cross": "cross_attentions",
        }
    gaps = []
    for stack, key in stacks.items():
        queries = mask if stack.startswith("encoder") else real
        for layer, weights in enumerate(theirs[key]):
            gap = ours.pop(f"{stack.format(layer)}_attention.weights") - weights
            gaps.append(gap.transpose(1, 2)[queries].abs().max().item())
    assert not ours
    return logits, max(gaps)


def relative_gap(ours, theirs):
    return ((ours - theirs).abs().max() / theirs.abs().max()).item()


def _padded(rows):
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)
    return ids, torch.arange(ids.size(1)) < torch.tensor(list(map(len, rows)))[:, None]


def peer_output(peer, source, **settings):
    """What transformers writes for one source, without the start token or the prompt."""
    ids = torch.tensor([source])
    output = peer.generate(ids, attention_mask=torch.ones_like(ids), **settings)[0].tolist()
    return output[1 if peer.config.is_encoder_decoder else len(source) :]


def assert_same(folder, peer, tolerance=2e-5):
    checkpoint = load_checkpoint(folder)
    assert max(largest_differences(checkpoint, peer, ENGLISH[:3], GERMAN[:3])) < tolerance
    return checkpoint


def assert_same_tokens(folder, peer, replayed=False):
    """Fifty greedy ones, on the fast path. No pair repeats, so a loop hides no difference."""
    checkpoint = open_checkpoint(folder, torch.device("cpu"), "fp32")
    if replayed and kernels.library:
        assert Engine(checkpoint.transformer).passes
    preprocessor = Preprocessor(checkpoint)
    source = preprocessor.source_ids("The old ferry")
    decoding = preprocessor.decoding.override(
        min_tokens=50, max_tokens=50, no_repeat_ngram=2, end_at_limit=False
    )
    assert search(checkpoint.transformer, [source], decoding)[0][0].ids == peer_output(
        peer,
        source,
        min_new_tokens=50,
        max_new_tokens=50,
        no_repeat_ngram_size=2,
        forced_bos_token_id=decoding.first_id,
        forced_eos_token_id=None,
    )


def rewrite_tensors(folder, change):
    path = folder / "model.safetensors"
    save_file({name: one.clone() for name, one in change(load_file(path)).items()}, path)


def open_peer(folder):
    """transformers' model and tokenizer for a downloaded folder."""
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    model = kind.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


_MEASURE_LOADING = """
import re, sys
from glassformer.checkpoints.loading import load_checkpoint

def memory(key):
    return 1024 * int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

before = memory("VmRSS")
parameters = list(load_checkpoint(sys.argv[1]).transformer.parameters())
sum(one.data.sum() for one in parameters)  # a weight that is only mapped would not count
print(memory("VmHWM") - before, sum(one.nbytes for one in parameters))
"""


def loading_memory(model):
    """In bytes: how far a new process grows at its peak, and the float32 weights. Linux only."""
    output = subprocess.check_output([sys.executable, "-c", _MEASURE_LOADING, str(model)])
    return tuple(map(int, output.split()))
