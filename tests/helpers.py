"""Small random models, and ways to run the command line."""

import random
import subprocess
import sys

import torch

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.text.tokenizer import END_ID, START_ID
from glassformer.text.vocabulary import CharacterTokenizer

KINDS = ("encoder-decoder", "encoder", "decoder")
COMMAND = (sys.executable, "-m", "glassformer")


def random_config(seed, kind=None, **fixed):
    """Every axis of the config is drawn, unless it is fixed."""
    rng = random.Random(seed)
    kind = kind or rng.choice(KINDS)

    def flip():
        return rng.random() < 0.5

    drawn = {
        "vocab_size": rng.randint(6, 14),
        "source_vocab_size": rng.randint(6, 14) if kind == "encoder-decoder" and flip() else None,
        "encoder_layers": 0 if kind == "decoder" else rng.randint(1, 2),
        "decoder_layers": 0 if kind == "encoder" else rng.randint(1, 3),
        "d_model": rng.choice([3, 5, 8, 12]),
        "d_ff": rng.randint(2, 16),
        "heads": rng.randint(1, 4),
        "d_head": rng.randint(1, 5),
        "max_length": 64,
        "scale_embeddings": flip(),
        "positions": rng.choice(["sinusoidal", "sinusoidal_halves", "learned", "relative"]),
        "relative_buckets": 8,
        "relative_max_distance": 12,
        "segments": rng.choice([0, 0, 2]),
        "embedding_norm": flip(),
        "zero_start_id": rng.choice([None, START_ID]),
        "norm": rng.choice(["layer", "rms"]),
        "norm_placement": rng.choice(["post", "pre"]),
        "final_norm": rng.choice([None, True, False]),
        "scale_scores": flip(),
        "attention_bias": flip(),
        "activation": rng.choice(["relu", "gelu", "gelu_tanh", "swish"]),
        "gated": flip(),
        "feed_forward_bias": flip(),
        "output_transform": flip(),
        "scale_output": flip(),
        "tie_output": flip(),
        "output_bias": flip(),
    }
    if random.Random(f"rotary {seed}").random() < 0.4 and (drawn | fixed)["d_head"] > 1:
        drawn["positions"] = "rotary"
    drawn |= fixed
    drawn |= _later_mechanisms(random.Random(f"later {seed}"), drawn) | fixed
    return Config(**drawn | _newest_mechanisms(random.Random(f"newest {seed}"), drawn) | fixed)


def random_lora(seed):
    """The settings of one model in three. Adapters add steps to every layer, so tests opt in."""
    return {"lora_rank": 1 + seed % 4, "lora_scale": (2.0, 0.5)[seed % 2]} if seed % 3 == 1 else {}


def _later_mechanisms(rng, drawn):
    """What came after 2017, as far as it suits the rest."""
    heads, depth = drawn["heads"], max(drawn["encoder_layers"], drawn["decoder_layers"])
    later = {
        "kv_heads": rng.choice([None, *(n for n in range(1, heads) if not heads % n)]),
        "qk_norm": rng.random() < 0.3,
        "attention_output_bias": rng.choice([None, None, True, False]),
        "parallel_residual": drawn["norm_placement"] == "pre" and rng.random() < 0.5,
    }
    later |= {"norm_eps": rng.choice([1e-5, 1e-3])}
    if rng.random() < 0.4:
        later |= {"window": rng.choice([2, 3, 6, 19])}
        later |= {"window_layers": rng.choice([(), (rng.randrange(depth),)])}
    if drawn["positions"].startswith("sinusoidal") and rng.random() < 0.3:
        later |= {"sinusoid_offset": 2, "sinusoid_endpoint": True}
    if drawn["positions"] == "rotary":
        scaling = rng.choice(["none", "linear", "llama3", "yarn"])
        later |= {"rotary_base": rng.choice([50, 10000]), "rotary_scaling": scaling}
        later |= {"rotary_factor": 1 if scaling == "none" else 4}
        later |= {"rotary_fraction": rng.choice([1, 0.5]) if drawn["d_head"] >= 4 else 1}
        if scaling in ("llama3", "yarn") and rng.random() < 0.5:
            later |= {"rotary_original_length": 40, "rotary_gain": 1.2}
            later |= {"rotary_slow_turns": 0.5, "rotary_fast_turns": 3}
    return later


def _newest_mechanisms(rng, drawn):
    """Those of Gemma, of mixtures of experts, of DINOv2 and of Whisper's layers."""
    depth = max(drawn["encoder_layers"], drawn["decoder_layers"])
    newest = {
        "score_cap": rng.choice([None, None, None, 2.0]),
        "logit_cap": None if drawn.get("headless") else rng.choice([None, None, None, 3.0]),
        "layer_scale": rng.random() < 0.2,
        "d_scale": rng.choice([None, None, 7.0]) if drawn["scale_scores"] else None,
        "key_bias": not drawn["attention_bias"] or rng.random() < 0.7,
    }
    if drawn["norm_placement"] == "pre" and drawn["d_ff"] % 5 < 2:
        newest["norm_placement"] = "both"
    if drawn["positions"] == "rotary" and drawn.get("window_layers"):
        newest["rotary_window_base"] = rng.choice([None, 20, 20])
    if drawn.get("experts", rng.random() < 0.3):
        experts = drawn.get("experts") or rng.choice([2, 3, 5])
        newest |= {"experts": experts, "experts_per_token": rng.randint(1, min(3, experts))}
        newest |= {"d_expert": rng.choice([None, 8]), "expert_renormalize": rng.random() < 0.6}
        newest |= {"expert_layers": rng.choice([(), (), (rng.randrange(depth),)])}
    return newest


def random_media_config(seed, encoder_input, **fixed):
    """A picture's classifier or bare encoder, or a sound's encoder–decoder."""
    rng = random.Random(f"media {seed}")
    fixed = {"encoder_input": encoder_input, "positions": "learned", "segments": 0} | fixed
    if encoder_input == "audio":
        sound = {"channels": rng.choice([4, 5]), "audio_frames": rng.choice([6, 10])}
        return random_config(seed, "encoder-decoder", source_vocab_size=None, **sound | fixed)
    picture = {"channels": rng.choice([1, 3]), "image_size": 6, "patch_size": rng.choice([2, 3])}
    picture |= {"vocab_size": 0, "zero_start_id": None}
    picture["pooling"] = rng.choice(["first", "first_and_mean"])
    draw = random_bare_encoder if rng.random() < 0.3 else random_classifier
    return draw(seed, **picture | fixed)


def random_bare_encoder(seed, **fixed):
    rng = random.Random(f"bare {seed}")
    head = {"headless": True, "tie_output": False, "output_transform": False}
    head |= {"pooling": rng.choice(["none", "first", "mean", "max"])}
    return random_config(seed, "encoder", unit_length=rng.random() < 0.6, **head | fixed)


def random_inputs(config, rows=1, length=5):
    """What a model of any kind is called with."""
    first = torch.randint(6, (rows, length))
    if config.encoder_input != "tokens":
        first = torch.randn(rows, *config.media_shape)
    return [first, torch.randint(6, (rows, length))] if config.is_encoder_decoder else [first]


def random_classifier(seed, kind="encoder", **fixed):
    rng = random.Random(f"labels {seed}")
    head = {
        "num_labels": rng.randint(2, 5),
        "tie_output": False,
        "pooling": rng.choice(["none", "first" if kind == "encoder" else "last"]),
        "output_transform": (transform := rng.random() < 0.6),
        "output_activation": rng.choice(["tanh", "relu"]) if transform else None,
        "output_function": rng.choice(["softmax", "softmax", "sigmoid", "none"]),
    }
    return random_config(seed, kind, **head | fixed)


def random_transformer(config, seed=0):
    """Biases and gains are random too: zeros and ones would hide mistakes."""
    torch.manual_seed(seed)
    transformer = Transformer(config).eval()
    with torch.no_grad():
        for parameter in transformer.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return transformer


def random_checkpoint(kind="encoder-decoder", alphabet="abcdefgh .", seed=0, **sizes):
    """An untrained character model of the paper's architecture."""
    translates = kind == "encoder-decoder"
    tokenizer = CharacterTokenizer(list(dict.fromkeys(alphabet)), sentences=translates)
    layers = {"encoder_layers": 2 * (kind != "decoder"), "decoder_layers": 2 * (kind != "encoder")}
    small = {"d_model": 8, "d_ff": 12, "heads": 2, "max_length": 64}
    config = Config(vocab_size=len(tokenizer), **layers | small | sizes)
    decoding = Decoding(start_id=START_ID, end_id=END_ID, banned_ids=(0, START_ID))
    return Checkpoint(
        transformer=random_transformer(config, seed),
        source_tokenizer=tokenizer,
        target_tokenizer=tokenizer,
        decoding=decoding if translates else Decoding(banned_ids=(0, START_ID, END_ID)),
    )


def run_process(*arguments, **options):
    """The command in a process of its own. The `cli` fixture is much quicker."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, timeout=300, **options
    )


SMALL = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "d_ff": 32, "heads": 2}


def set_flags(**settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
