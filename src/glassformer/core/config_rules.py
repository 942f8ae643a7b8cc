"""Which settings are impossible, or would have no effect. There are no equations here."""

import math
from typing import Any

from glassformer.errors import ConfigError

_MAY_BE_ZERO = {"encoder_layers", "decoder_layers", "dropout", "norm_eps", "num_labels"}
_MAY_BE_ZERO |= {"segments", "zero_start_id", "sinusoid_offset"}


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
    return [
        (depth, "encoder_layers and decoder_layers are both 0: a model needs a layer."),
        (c.d_head or not c.d_model % c.heads,
         f"d_model ({c.d_model}) is not a multiple of heads ({c.heads}). "
         "Change one of them, or set d_head."),
        (not c.heads % c.groups, f"heads ({c.heads}) is not a multiple of kv_heads ({c.groups})."),
        (c.dropout < 1, f"dropout must be below 1, not {c.dropout}."),
        ((c.zero_start_id or 0) < c.vocab_size,
         f"zero_start_id must be below vocab_size ({c.vocab_size})."),
        (4 <= c.relative_buckets < 2 * c.relative_max_distance,
         "relative_buckets must be from 4 to below 2 × relative_max_distance."),
        (c.positions != "rotary" or (c.rotary_pairs and c.rotary_fraction <= 1),
         f"rotary_fraction must be at most 1, and turn at least 2 of a head's {c.d_k} columns."),
        (c.rotary_base > 1, f"rotary_base must be above 1, not {c.rotary_base}."),
        (c.rotary_slow_turns < c.fast_turns,
         f"rotary_slow_turns must be below rotary_fast_turns ({c.fast_turns})."),
        (all(0 <= layer < depth for layer in c.window_layers),
         f"window_layers must be from 0 to {depth - 1}."),
    ]  # fmt: skip


def _needs(c: Any) -> list[tuple[tuple[str, ...], object, str]]:
    """Settings whose names start so, whether they can act, and what they need to."""
    blends = ("rotary_original_length", "rotary_slow_turns", "rotary_fast_turns")
    return [
        (("source_vocab_size",), c.is_encoder_decoder, "an encoder and a decoder. Use vocab_size"),
        (("sinusoid_",), c.positions.startswith("sinusoidal"), "sinusoidal positions"),
        (("sinusoid_endpoint",), c.d_model > 2, "a d_model above 2"),
        (("rotary_",), c.positions == "rotary", "positions=rotary"),
        (("rotary_factor",), c.rotary_scaling != "none", "a rotary_scaling"),
        (blends, c.rotary_scaling in ("llama3", "yarn"), "rotary_scaling=llama3 or yarn"),
        (("window_layers",), c.window, "a window"),
        (("parallel_residual",), c.norm_placement == "pre", "norm_placement=pre"),
        (("num_labels",), not c.tie_output, "tie_output=false"),
        (("pooling", "output_function"), c.num_labels, "num_labels"),
        (("output_activation",), c.output_transform, "output_transform"),
    ]
