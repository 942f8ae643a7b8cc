"""What a run is asked to do, and the settings that steer it."""

import math
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from glassformer.core.config import PRESETS, Config
from glassformer.errors import ConfigError, InputError, did_you_mean
from glassformer.generation.generate import checked_seed
from glassformer.text.lines import read_lines
from glassformer.typecheck import checked

MODEL_KEYS = (
    *PRESETS["tiny"],
    *("d_head", "scale_embeddings", "positions", "norm", "norm_placement"),
    *("attention_bias", "activation", "gated", "tie_output"),
    *("kv_heads", "qk_norm", "window", "window_layers", "parallel_residual"),
    *("feed_forward_bias", "output_bias", "norm_eps", "d_scale", "score_cap", "logit_cap"),
    *("layer_scale", "d_expert"),
    *(one.name for one in fields(Config) if one.name.startswith(("rotary_", "expert"))),
)
TASKS = ("translation", "lm", "classify", "chat")
TOKENIZER_KEYS = ("tokenizer", "vocab_size", "shared_vocab")


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """How a model is trained. `defaults.py` chooses what the user leaves out."""

    max_length: int
    dropout: float
    batch_tokens: int
    accumulate: int
    optimizer: Literal["muon", "adam", "paper"]
    learning_rate: float
    warmup: int
    weight_decay: float
    label_smoothing: float
    clip: float
    valid_steps: int
    patience: int
    save_seconds: float
    # These defaults are what a stored plan means if it does not name them.
    word_dropout: float = 0.0
    adam_ratio: float = 0.4
    balancing_loss: float = 0.01
    head_ratio: float = 1.0
    bias_ratio: float = 1.0
    embedding_ratio: float = 1.0
    both_directions: float = 0.0


_TYPES: dict[str, Any] = {
    **{one.name: one.type for one in fields(Config) if one.name in MODEL_KEYS},
    **{one.name: one.type for one in fields(Hyperparameters)},
    "tokenizer": Literal["subword", "word", "character"],
    "vocab_size": int,
    "shared_vocab": bool,
    "pooling": Literal["first", "last", "mean", "max"],
    "prose": bool,
    "stand_ins": bool,
}
_LEAST = {"max_length": 2, "batch_tokens": 1, "accumulate": 1, "valid_steps": 1, "vocab_size": 4}


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `train`. A run is resumed only by the ones that started it."""

    file: Path
    target_file: Path | None = None
    valid: Path | None = None
    valid_target: Path | None = None
    columns: str | None = None
    encoding: str | None = None
    task: str | None = None
    preset: str | None = None
    minutes: float | None = None
    steps: int | None = None
    epochs: int | None = None
    seed: int = 0
    init: str | None = None
    lora: int | None = None
    vectors: Path | None = None
    prefix: str | None = None
    watch: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def stand_ins(self) -> bool:
        return bool(self.settings.get("stand_ins", True))

    def __post_init__(self) -> None:
        checked_seed(self.seed)
        for name in ("minutes", "steps", "epochs"):
            limit = getattr(self, name)
            if limit is not None and not 0 < limit < math.inf:
                raise ConfigError(f"--{name} must be above 0, not {limit}.")
        if self.task not in (None, *TASKS):
            raise ConfigError(f"--task is one of {', '.join(TASKS)}, not '{self.task}'.")
        if self.lora is not None and not (type(self.lora) is int and self.lora > 0):
            raise ConfigError(f"--lora takes a rank of 1 or more, such as 8, not {self.lora!r}.")
        if self.lora and self.init is None:
            raise ConfigError("--lora adapts a trained model. Name one with --init.")
        if self.vectors and self.task == "classify":
            raise ConfigError(
                "--vectors is not for --task classify. Start from a model with --init."
            )
        if self.preset not in (None, *PRESETS):
            raise ConfigError(f"--preset is one of {', '.join(PRESETS)}, not '{self.preset}'.")
        if self.valid_target and not self.valid:
            raise ConfigError("--valid-target needs --valid, the file of its sources.")
        fixed = [key for key in self.settings if key in (*MODEL_KEYS, *TOKENIZER_KEYS)]
        fixed += [f"--{name}" for name in ("preset", "vectors") if getattr(self, name)]
        if self.init is not None and fixed:
            raise ConfigError(f"--init keeps the model's shape and vocabulary. Drop {fixed[0]}.")


def read_settings(config_file: Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a TOML file, and `overrides` on top, each checked and of its proper type."""
    stored: dict[str, Any] = {}
    if config_file is not None:
        try:
            stored = tomllib.loads("\n".join(read_lines(config_file)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{config_file} is not TOML of KEY = VALUE lines: {error}.") from error
    return {key: _checked(key, value) for key, value in {**stored, **overrides}.items()}


def _checked(key: str, value: Any) -> Any:
    if key not in _TYPES:
        hint = did_you_mean(key, _TYPES) or f" The settings are: {', '.join(_TYPES)}."
        if key in {one.name for one in fields(Request)}:
            hint = f" Use --{key.replace('_', '-')}."
        raise ConfigError(f"There is no setting '{key}'.{hint}")
    kind = _TYPES[key]
    if kind in (float, float | None):
        with suppress(TypeError, ValueError):
            value = float(value)  # Python reads forms such as .5 that JSON does not
    elif key in ("window_layers", "expert_layers") and isinstance(value, str):
        value = re.findall(r"[^\[\], ]+", value)
    value = checked(key, value, kind, strict=False)
    value = list(value) if isinstance(value, tuple) else value  # as a stored plan has it
    if kind in (int, float) and not _LEAST.get(key, 0) <= value < math.inf:
        raise ConfigError(f"{key} must be {_LEAST.get(key, 0)} or more, not {value}.")
    if key in ("dropout", "word_dropout", "label_smoothing", "both_directions") and value >= 1:
        raise ConfigError(f"{key} must be below 1, not {value}.")
    if key == "embedding_ratio" and not value:
        raise ConfigError(f"{key} must be above 0.")
    return value
