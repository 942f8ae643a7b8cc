"""The sizes of a Transformer and the mechanisms that it uses. The defaults are the paper's."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from glassformer.errors import ConfigError

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"encoder_layers": 4, "decoder_layers": 4, "d_model": 128, "d_ff": 256, "heads": 4},
    "small": {"encoder_layers": 6, "decoder_layers": 6, "d_model": 256, "d_ff": 1024, "heads": 4},
    "base": {"encoder_layers": 6, "decoder_layers": 6, "d_model": 512, "d_ff": 2048, "heads": 8},
    "big": {"encoder_layers": 6, "decoder_layers": 6, "d_model": 1024, "d_ff": 4096, "heads": 16},
}

_MAY_BE_ZERO = {"encoder_layers", "decoder_layers", "segments", "zero_start_id"}


@dataclass(frozen=True, kw_only=True)
class Config:
    """With no decoder layers a model is encoder-only; with no encoder layers, decoder-only."""

    # Sizes
    vocab_size: int  # the vocabulary that the logits range over
    source_vocab_size: int | None = None  # if the source has an embedding of its own
    encoder_layers: int = 4
    decoder_layers: int = 4
    d_model: int = 128
    d_ff: int = 256
    heads: int = 4
    d_head: int | None = None  # d_model / heads if not given
    max_length: int = 512  # tokens that a stack reads at once
    dropout: float = 0.1

    # From ids to vectors
    scale_embeddings: bool = True  # by √d_model
    positions: Literal["sinusoidal", "sinusoidal_halves", "learned", "relative"] = "sinusoidal"
    relative_buckets: int = 32
    relative_max_distance: int = 128
    segments: int = 0  # rows of a segment table, of which row 0 is added to every token
    embedding_norm: bool = False
    zero_start_id: int | None = None  # a start token that the decoder reads as a fixed zero vector

    # Layers
    norm: Literal["layer", "rms"] = "layer"
    norm_placement: Literal["post", "pre"] = "post"
    norm_eps: float = 1e-5
    final_norm: bool | None = None  # after each stack; if not given, only with pre-norm
    scale_scores: bool = True  # by 1 / √d_head
    attention_bias: bool = False
    activation: Literal["relu", "gelu", "gelu_tanh", "swish"] = "relu"
    gated: bool = False
    feed_forward_bias: bool = True

    # From vectors to logits
    output_transform: bool = False  # a dense layer, the activation and a norm come first
    scale_output: bool = False  # by 1 / √d_model
    tie_output: bool = True
    output_bias: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            _check(field.name, getattr(self, field.name), field.type)
        if not self.encoder_layers and not self.decoder_layers:
            raise ConfigError(
                "encoder_layers and decoder_layers are both 0: a model needs a layer."
            )
        if self.d_head is None and self.d_model % self.heads:
            raise ConfigError(
                f"d_model ({self.d_model}) is not a multiple of heads ({self.heads}). "
                "Change one of them, or set d_head."
            )
        if not 0 <= self.dropout < 1:
            raise ConfigError(f"dropout must be at least 0 and below 1, not {self.dropout}.")
        if not self.norm_eps >= 0:
            raise ConfigError(f"norm_eps must be at least 0, not {self.norm_eps}.")
        if self.source_vocab_size and not self.is_encoder_decoder:
            raise ConfigError("source_vocab_size needs an encoder and a decoder. Use vocab_size.")
        if self.zero_start_id is not None and self.zero_start_id >= self.vocab_size:
            raise ConfigError(f"zero_start_id must be below vocab_size ({self.vocab_size}).")
        if not 4 <= self.relative_buckets < 2 * self.relative_max_distance:
            raise ConfigError("relative_buckets must be from 4 to below 2 × relative_max_distance.")

    @property
    def d_k(self) -> int:
        """The width of one head."""
        return self.d_head or self.d_model // self.heads

    @property
    def is_encoder_decoder(self) -> bool:
        return bool(self.encoder_layers and self.decoder_layers)

    @property
    def has_final_norm(self) -> bool:
        return self.norm_placement == "pre" if self.final_norm is None else self.final_norm


def _check(name: str, value: object, kind: Any) -> None:
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise ConfigError(f"{name} must be one of {', '.join(get_args(kind))}, not {value!r}.")
    elif kind is float:
        if not isinstance(value, int | float):
            raise ConfigError(f"{name} must be a number, not {value!r}.")
    elif kind in (bool, bool | None):
        if not isinstance(value, kind):
            raise ConfigError(f"{name} must be true or false, not {value!r}.")
    elif value is not None or kind is int:
        least = 0 if name in _MAY_BE_ZERO else 1
        if type(value) is not int or value < least:
            raise ConfigError(f"{name} must be a whole number of {least} or more, not {value!r}.")
