"""Tiny folders that transformers writes, with every weight random and real tokenizer files."""

import io
import json
import random
import subprocess
import sys

import sentencepiece
import tokenizers
import torch
import transformers

from glassformer.core.tap import Probe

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


def _byte_pairs(folder, special):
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
    files = _byte_pairs(folder, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    tokenizer = transformers.BartTokenizer(**files)
    config = transformers.BartConfig(**_BART_SIZES | {"vocab_size": len(tokenizer)} | changes)
    return transformers.BartForConditionalGeneration(config), tokenizer


def _t5(folder, **changes):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    proto, scored = _sentencepiece(ENGLISH + GERMAN, **ids)
    (folder / "spiece.model").write_bytes(proto)
    sentinels = [(f"<extra_id_{index}>", 0.0) for index in (1, 0)]
    tokenizer = transformers.T5Tokenizer(
        scored + sentinels, extra_ids=2, clean_up_tokenization_spaces=True
    )
    sizes = {"d_model": 12, "d_kv": 5, "d_ff": 20, "num_layers": 3, "num_decoder_layers": 2}
    buckets = {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10}
    config = transformers.T5Config(
        vocab_size=len(tokenizer) + 3,
        num_heads=3,
        decoder_start_token_id=0,
        **sizes | buckets | changes,
    )
    return transformers.T5ForConditionalGeneration(config), tokenizer


def _bert(folder, **changes):
    learner = tokenizers.BertWordPieceTokenizer()
    learner.train_from_iterator(ENGLISH + GERMAN, 150, show_progress=False)
    tokenizer = transformers.BertTokenizer(learner.save_model(str(folder))[0])
    sizes = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3}
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), intermediate_size=20, **sizes | changes
    )
    return transformers.BertForMaskedLM(config), tokenizer


def _gpt2(folder, **changes):
    tokenizer = transformers.GPT2Tokenizer(**_byte_pairs(folder, ["<|endoftext|>"]))
    sizes = {"n_embd": 12, "n_layer": 2, "n_head": 3, "n_positions": 96}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **sizes | changes
    )
    return transformers.GPT2LMHeadModel(config), tokenizer


BUILDERS = {"marian": _marian, "bart": _bart, "t5": _t5, "bert": _bert, "gpt2": _gpt2}


def write_peer(family, folder, **changes):
    """Returns transformers' model and tokenizer, both saved in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model, tokenizer = BUILDERS[family](folder, **changes)
    model.eval().set_attn_implementation("eager")
    for part in model.modules():  # T5's stacks have configs of their own
        if hasattr(part, "config"):
            part.config._attn_implementation = "eager"
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if not (family == "marian" and "embed_positions" in name):
                tensor.add_(0.2 * torch.randn_like(tensor))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


class _Weights:
    def __contains__(self, name):
        return name.endswith(".weights")


@torch.inference_mode()
def largest_differences(checkpoint, peer, sources, targets):
    """Between our logits and the peer's, and between our attention weights, on a padded batch."""
    config = checkpoint.config
    ids, mask = _padded([checkpoint.source_tokenizer.encode(text) for text in sources])
    inputs, real = {"input_ids": ids, "attention_mask": mask}, mask
    arguments = [ids]
    if config.is_encoder_decoder:
        start = checkpoint.decoding.start_id
        rows = [[start, *checkpoint.target_tokenizer.encode(text)] for text in targets]
        inputs["decoder_input_ids"], real = _padded(rows)
        arguments.append(inputs["decoder_input_ids"])
    theirs = peer(**inputs, output_attentions=True)
    ours = {}
    probe = Probe(_Weights(), lambda name, tensor: ours.setdefault(name, tensor))
    written_out = checkpoint.transformer(*arguments, mask=mask, tap=probe)
    fused = checkpoint.transformer(*arguments, mask=mask)
    logits = max((one - theirs.logits)[real].abs().max().item() for one in (written_out, fused))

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


def _padded(rows):
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)
    return ids, torch.arange(ids.size(1)) < torch.tensor(list(map(len, rows)))[:, None]


def peer_output(peer, source, **settings):
    """What transformers writes for one source, without the start token or the prompt."""
    ids = torch.tensor([source])
    output = peer.generate(ids, attention_mask=torch.ones_like(ids), **settings)[0].tolist()
    return output[1 if peer.config.is_encoder_decoder else len(source) :]


def open_peer(folder):
    """transformers' model and tokenizer for a downloaded folder."""
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    model = kind.from_pretrained(folder, attn_implementation="eager")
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
