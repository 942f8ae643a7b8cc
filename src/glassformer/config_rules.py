"""Which settings of a Config are impossible, or would have no effect."""

import math
from typing import Any

from glassformer.errors import ConfigError

_MAY_BE_ZERO = {"encoder_layers", "decoder_layers", "dropout", "norm_eps", "num_labels"}
_MAY_BE_ZERO |= {"segments", "zero_start_id", "sinusoid_offset", "experts", "vocab_size"}
_MAY_BE_ZERO |= {"lora_rank"}


def check_config(config: Any, defaults: dict[str, object]) -> None:
    for name, value in vars(config).items():
        zero = name in _MAY_BE_ZERO
        if type(value) in (int, float) and not (0 < value < math.inf or (zero and value == 0)):
            raise ConfigError(f"{name} must be {'0 or more' if zero else 'above 0'}, not {value}.")
    for holds, message in _rules(config):
        if not holds:
            raise ConfigError(message)
    changed = [name for name, default in defaults.items() if getattr(config, name) != default]
    for names, holds, needed in _needs(config):
        if not holds and (idle := [name for name in changed if name.startswith(names)]):
            raise ConfigError(f"{idle[0]} needs {needed}.")


def _rules(c: Any) -> list[tuple[object, str]]:
    depth = max(c.encoder_layers, c.decoder_layers)
    media, has_tokens = c.encoder_input != "tokens", c.encoder_input == "tokens" or c.decoder_layers
    return [
        (c.vocab_size or not has_tokens, "vocab_size must be above 0, not 0."),
        (has_tokens or c.num_labels or c.headless, "An encoder of pictures or sound alone needs "
         "num_labels or headless=true."),
        (not media or c.positions == "learned", "Pictures and sound need positions=learned."),
        (not c.image_size % c.patch_size, "image_size must be a multiple of patch_size."),
        (not c.audio_frames % 2, "audio_frames must be even."),
        (not c.experts or c.experts_per_token <= c.experts,
         f"experts_per_token ({c.experts_per_token}) must be at most experts ({c.experts})."),
        (depth, "encoder_layers and decoder_layers are both 0: a model needs a layer."),
        (c.d_head or not c.d_model % c.heads,
         f"d_model ({c.d_model}) is not a multiple of heads ({c.heads}). "
         "Change one of them, or set d_head."),
        (not c.heads % c.groups, f"heads ({c.heads}) is not a multiple of kv_heads ({c.groups})."),
        (c.dropout < 1, f"dropout must be below 1, not {c.dropout}."),
        (c.zero_start_id is None or c.zero_start_id < c.vocab_size,
         f"zero_start_id must be below vocab_size ({c.vocab_size})."),
        (4 <= c.relative_buckets < 2 * c.relative_max_distance,
         "relative_buckets must be from 4 to below 2 × relative_max_distance."),
        (c.positions != "rotary" or (c.rotary_pairs and c.rotary_fraction <= 1),
         f"rotary_fraction must be at most 1, and turn at least 2 of a head's {c.d_k} columns."),
        (min(c.rotary_base, c.rotary_window_base or 2) > 1, "A rotary_base must be above 1."),
        (c.rotary_slow_turns < c.fast_turns,
         f"rotary_slow_turns must be below rotary_fast_turns ({c.fast_turns})."),
        (all(0 <= layer < depth for layer in c.window_layers + c.expert_layers),
         f"window_layers and expert_layers must be from 0 to {depth - 1}."),
    ]  # fmt: skip


def _needs(c: Any) -> list[tuple[tuple[str, ...], object, str]]:
    """Settings whose names start so, whether they can act, and what they need to."""
    blends = ("rotary_original_length", "rotary_slow_turns", "rotary_fast_turns")
    media = c.encoder_input != "tokens"
    return [
        (("source_vocab_size",), c.is_encoder_decoder and not media, "two stacks that read tokens"),
        (("encoder_input",), c.encoder_layers, "encoder_layers"),
        (("channels",), media, "encoder_input=image or audio"),
        (("image_", "patch_"), c.encoder_input == "image", "encoder_input=image"),
        (("audio_",), c.encoder_input == "audio", "encoder_input=audio"),
        (("segments",), not media, "encoder_input=tokens"),
        (("experts_", "expert_", "d_expert"), c.experts, "experts"),
        (("lora_scale",), c.lora_rank, "a lora_rank"),
        (("d_scale",), c.scale_scores, "scale_scores=true"),
        (("key_bias",), c.attention_bias, "attention_bias=true"),
        (("rotary_window_base",), c.window_layers, "window_layers"),
        (("sinusoid_",), c.positions.startswith("sinusoidal"), "sinusoidal positions"),
        (("sinusoid_endpoint",), c.d_model > 2, "a d_model above 2"),
        (("rotary_",), c.positions == "rotary", "positions=rotary"),
        (("rotary_factor",), c.rotary_scaling != "none", "a rotary_scaling"),
        (blends, c.rotary_scaling in ("llama3", "yarn"), "rotary_scaling=llama3 or yarn"),
        (("window_layers",), c.window, "a window"),
        (("parallel_residual",), c.norm_placement != "post", "norm_placement=pre or both"),
        (("num_labels", "headless"), not c.tie_output, "tie_output=false"),
        (("num_labels", "logit_cap", "output_transform"), not c.headless, "headless=false"),
        (("pooling",), c.num_labels or c.headless, "num_labels or headless=true"),
        (("pooling",), c.pooling != "first_and_mean" or c.encoder_input == "image", "an image"),
        (("output_function",), c.num_labels, "num_labels"),
        (("output_function",), c.output_function != "span" or (c.num_labels, c.pooling)
         == (2, "none"), "num_labels=2 and no pooling, to be span"),
        (("unit_length",), c.headless, "headless=true"),
        (("output_activation",), c.output_transform, "output_transform"),
    ]  # fmt: skip
