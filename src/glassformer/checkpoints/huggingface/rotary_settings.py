"""From transformers' settings for rotary positions, in the old or the new spelling, to ours."""

import math
from dataclasses import replace
from typing import Any

from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.errors import ConfigError

_OLD, _NEW = "rope_scaling", "rope_parameters"
_ORIGINAL = "original_max_position_embeddings"
_COMMON_KEYS = ("rope_type", "type", "rope_theta", "partial_rotary_factor")
_YARN_GAINS = ("attention_factor", "mscale", "mscale_all_dim")
_KEYS = {
    "default": (),
    "linear": ("factor",),
    "llama3": ("factor", _ORIGINAL, "low_freq_factor", "high_freq_factor"),
    "yarn": ("factor", _ORIGINAL, "beta_slow", "beta_fast", "truncate", *_YARN_GAINS),
}


def with_rotary(
    config: Config, settings: JsonFile, base: float, fraction: float | None = None
) -> Config:
    """`base` and `fraction` are from a family's old keys. With no fraction, whole heads turn."""
    settings.require(rope_interleaved=False)
    rope = settings.section(_OLD if settings.values.get(_OLD) else _NEW)
    kind_key = "rope_type" if "rope_type" in rope.values else "type"
    known = rope.choice(kind_key, "default", _KEYS)
    kind = rope.get(kind_key, "default")
    for key in rope.values:
        if key not in (*_COMMON_KEYS, *known):
            rope.refuse(key, f"That key has no meaning for the rope_type {kind}")
    if fraction is None:
        for place in (settings, rope):
            place.require(partial_rotary_factor=1)
    fraction = rope.get("partial_rotary_factor", 1.0 if fraction is None else fraction)
    config = replace(
        config,
        positions="rotary",
        rotary_base=rope.get("rope_theta", base),
        rotary_fraction=fraction,
        **_scaling(kind, rope, settings, config.max_length),
    )
    if (columns := int(config.d_k * fraction)) % 2:
        raise ConfigError(f"rotary positions turn pairs, but it asks for {columns} columns a head.")
    return config


def _scaling(kind: str, rope: JsonFile, settings: JsonFile, max_length: int) -> dict[str, Any]:
    if kind == "default":
        return {}
    original = settings.get(_ORIGINAL, rope.get(_ORIGINAL, max_length))
    factor = rope.typed("factor", float)
    if factor is None:
        if kind != "yarn" or original < 1:
            rope.refuse("factor", f"The rope_type {kind} needs a factor")
        factor = max_length / original
    ours = {"rotary_scaling": kind, "rotary_factor": factor}
    if kind == "llama3":
        ours["rotary_original_length"] = original
        ours["rotary_slow_turns"] = rope.get("low_freq_factor", 1.0)
        ours["rotary_fast_turns"] = rope.get("high_freq_factor", 4.0)
    if kind == "yarn":
        if not rope.typed("truncate", bool | None, True):
            rope.refuse("truncate", "It runs only models with true there")
        ours["rotary_original_length"] = original
        ours["rotary_slow_turns"] = rope.get("beta_slow", 0.0) or 1.0
        ours["rotary_fast_turns"] = rope.get("beta_fast", 0.0) or 32.0
        ours["rotary_gain"] = rope.typed("attention_factor", float, _yarn_gain(rope, factor))
    return ours


def _yarn_gain(rope: JsonFile, factor: float) -> float | None:
    """The two mscales count only together. None leaves YaRN its usual gain."""
    above, below = rope.get("mscale", 0.0), rope.get("mscale_all_dim", 0.0)
    growth = 0.1 * math.log(max(factor, 1))
    return (1 + above * growth) / (1 + below * growth) if above and below else None


def written_rotary(config: Config) -> dict[str, Any]:
    """The way back: a value for rope_parameters."""
    kind = "default" if config.rotary_scaling == "none" else config.rotary_scaling
    slow, fast = float(config.rotary_slow_turns), float(config.fast_turns)
    values = {
        "factor": float(config.rotary_factor),
        _ORIGINAL: config.rotary_original_length or int(config.max_length / config.rotary_factor),
        "low_freq_factor": slow,
        "high_freq_factor": fast,
        "beta_slow": slow,
        "beta_fast": fast,
        "attention_factor": float(config.turn_gain),
    }
    rope = {"rope_type": kind, "rope_theta": float(config.rotary_base)}
    return rope | {key: one for key, one in values.items() if key in _KEYS[kind]}
