"""Everything that a model folder holds, in memory."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.errors import ConfigError, ModelError
from glassformer.text.tokenizer import Tokenizer


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How a model's output is searched for, unless the user asks otherwise."""

    start_id: int | None = None  # the decoder's first input, in an encoder–decoder
    end_id: int | None = None
    banned_ids: tuple[int, ...] = ()
    max_tokens: int | None = None  # if not given, the limit grows with the source

    beam: int = 1
    length_penalty: float = 1.0  # α
    # A score is log P divided by ((5 + length) / 6)^α, as in the paper, or by length^α.
    length_form: Literal["paper", "power"] = "paper"

    temperature: float = 0.0  # 0 searches; above 0 samples
    top_k: int = 0  # 0 keeps every token
    top_p: float = 1.0

    def __post_init__(self) -> None:
        rules = [
            ("beam", self.beam >= 1, "1 or more"),
            ("max_tokens", self.max_tokens is None or self.max_tokens >= 1, "1 or more"),
            ("length_penalty", abs(self.length_penalty) <= 10, "between -10 and 10"),
            ("temperature", 0 <= self.temperature < math.inf, "0 or more"),
            ("top_k", self.top_k >= 0, "0 (no limit) or more"),
            ("top_p", 0 < self.top_p <= 1, "above 0 and at most 1"),
        ]
        for name, holds, allowed in rules:
            if not holds:
                raise ConfigError(f"{name} must be {allowed}, not {getattr(self, name)}.")

    def but(self, **asked: Any) -> "Decoding":
        """These settings with the user's on top. None means that the user did not say."""
        return replace(self, **{key: value for key, value in asked.items() if value is not None})


@dataclass(kw_only=True)
class Checkpoint:
    transformer: Transformer
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer  # the same object, unless the vocabularies are separate
    decoding: Decoding
    prefix: str = ""  # put before each source, for models that take an instruction
    prose: bool = True  # whether sources are sentences, so that longer text can be split
    name: str = "the model"

    @property
    def config(self) -> Config:
        return self.transformer.config

    def require(self, possible: object, action: str) -> None:
        """Refuse what this kind of model cannot do, and say what it can."""
        if possible:
            return
        if self.config.is_encoder_decoder:
            kind, abilities = "an encoder–decoder", "translate, generate, evaluate and explain"
        elif self.config.decoder_layers:
            kind, abilities = "decoder-only", "generate, evaluate and explain"
        else:
            kind, abilities = "encoder-only", "explain and heads"
        raise ModelError(f"Cannot {action} with {self.name}: it is {kind}. Use {abilities}.")
