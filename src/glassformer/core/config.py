"""A Transformer's sizes and mechanisms. The defaults are the paper's mechanisms, at a tiny size."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from glassformer.config_rules import check_config
from glassformer.typecheck import checked

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"encoder_layers": 4, "decoder_layers": 4, "d_model": 128, "d_ff": 256, "heads": 4},
    "small": {"encoder_layers": 6, "decoder_layers": 6, "d_model": 256, "d_ff": 1024, "heads": 4},
    "base": {"encoder_layers": 6, "decoder_layers": 6, "d_model": 512, "d_ff": 2048, "heads": 8},
    "big": {"encoder_layers": 6, "decoder_layers": 6, "d_model": 1024, "d_ff": 4096, "heads": 16},
}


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

    # From a picture or a sound to vectors: see media.py
    encoder_input: Literal["tokens", "image", "audio"] = "tokens"
    channels: int = 3  # the colours of a pixel, or the frequency bands of a frame of sound
    image_size: int = 224  # pixels along each side
    patch_size: int = 16
    audio_frames: int = 3000

    # From ids to vectors
    scale_embeddings: bool = True  # by √d_model
    segments: int = 0  # rows of a table that says which text of a pair a token is in
    embedding_norm: bool = False
    zero_start_id: int | None = None  # a start token that the decoder reads as a fixed zero vector

    # Word order: see positions.py and rotary.py
    positions: Literal["sinusoidal", "sinusoidal_halves", "learned", "relative", "rotary"] = (
        "sinusoidal"
    )
    sinusoid_offset: int = 0  # the position of the first token
    sinusoid_endpoint: bool = False  # the slowest wave's rate is 1/10000 itself
    relative_buckets: int = 32
    relative_max_distance: int = 128
    rotary_base: float = 10000.0
    rotary_window_base: float | None = None  # if window_layers have their own, and no scaling
    rotary_fraction: float = 1.0  # of a head's columns that turn
    rotary_scaling: Literal["none", "linear", "llama3", "yarn"] = "none"  # to read longer texts
    rotary_factor: float = 1.0  # so many times longer
    rotary_original_length: int | None = None  # than this; max_length / rotary_factor if not given
    rotary_slow_turns: float = 1.0  # pairs that turn less often in that length are slowed in full
    rotary_fast_turns: float | None = None  # and those that turn more often, not at all
    rotary_gain: float | None = None  # of the turned columns; if not given, the scaling's own

    # Attention
    kv_heads: int | None = None  # fewer than heads, if groups of them share keys and values
    qk_norm: bool = False  # a norm of each head's queries and keys
    window: int | None = None  # self-attention sees this many tokens, the query's own included
    window_layers: tuple[int, ...] = ()  # if only these have the window
    scale_scores: bool = True  # by 1 / √d_head
    d_scale: float | None = None  # stands for d_head in that
    score_cap: float | None = None  # a soft limit to the scaled scores
    attention_bias: bool = False
    key_bias: bool = True  # false leaves out that of W_K alone
    attention_output_bias: bool | None = None  # if W_O differs from the other three

    # The rest of a layer
    norm: Literal["layer", "rms"] = "layer"
    norm_placement: Literal["post", "pre", "both"] = "post"  # both: pre, and of each update too
    norm_eps: float = 1e-5
    final_norm: bool | None = None  # after each stack; if not given, only with pre-norm
    parallel_residual: bool = False  # the feed-forward reads the layer's input, as attention does
    layer_scale: bool = False  # each column of an update is multiplied by a learned number
    activation: Literal["relu", "gelu", "gelu_tanh", "swish"] = "relu"
    gated: bool = False
    feed_forward_bias: bool = True

    # Several feed-forward networks, of which each token uses a few: see experts.py
    experts: int = 0
    experts_per_token: int = 2
    d_expert: int | None = None  # d_ff if not given
    expert_layers: tuple[int, ...] = ()  # if only these have experts
    expert_renormalize: bool = True  # the chosen experts' shares add up to 1

    # Adapters on the layers' linear maps, but not on experts: see lora.py
    lora_rank: int = 0
    lora_scale: float = 2.0  # s, which is lora_alpha / r in peft

    # From vectors to logits
    num_labels: int = 0  # a classifier's logits range over these, not over the vocabulary
    pooling: Literal["none", "first", "last", "mean", "max", "first_and_mean"] = "none"
    output_transform: bool = False  # first a dense layer, an activation and, for words, a norm
    output_activation: Literal["relu", "gelu", "tanh"] | None = None  # if not the layers' own
    scale_output: bool = False  # by 1 / √d_model
    tie_output: bool = True
    output_bias: bool = True
    logit_cap: float | None = None  # a soft limit to the logits
    output_function: Literal["softmax", "sigmoid", "none", "span"] = "softmax"
    headless: bool = False  # there are no logits: the model gives vectors
    unit_length: bool = False  # and those are divided by their length

    def __post_init__(self) -> None:
        for field in fields(self):
            value = checked(field.name, getattr(self, field.name), field.type)
            object.__setattr__(self, field.name, value)
        check_config(self, _defaults())

    def of_layer(self, index: int) -> "Config":
        """The settings of one layer, where the layers differ in their rotation or their experts."""
        changes: dict[str, Any] = {}
        if self.rotary_window_base and index in self.window_layers:
            changes |= _defaults(("rotary_",)) | {"rotary_fraction": self.rotary_fraction}
            changes |= {"rotary_base": self.rotary_window_base}
        if self.expert_layers and index not in self.expert_layers:
            changes |= _defaults(("expert", "d_expert"))
        return replace(self, **changes) if changes else self

    @property
    def encoder_length(self) -> int:
        """The most rows that the encoder reads. A picture or a sound always gives so many."""
        if self.encoder_input == "image":
            return 1 + (self.image_size // self.patch_size) ** 2
        return self.audio_frames // 2 if self.encoder_input == "audio" else self.max_length

    @property
    def media_shape(self) -> tuple[int, ...]:
        """Of one picture's pixels, or of one sound's spectrogram."""
        side, is_image = self.image_size, self.encoder_input == "image"
        return (self.channels, side, side) if is_image else (self.channels, self.audio_frames)

    @property
    def d_pooled(self) -> int:
        return 2 * self.d_model if self.pooling == "first_and_mean" else self.d_model

    @property
    def d_k(self) -> int:
        """The width of one head."""
        return self.d_head or self.d_model // self.heads

    @property
    def groups(self) -> int:
        """The number of key-value heads."""
        return self.kv_heads or self.heads

    @property
    def rotary_pairs(self) -> int:
        """The pairs of columns that turn in each head."""
        return int(self.d_k * self.rotary_fraction) // 2

    @property
    def fast_turns(self) -> float:
        return self.rotary_fast_turns or (32.0 if self.rotary_scaling == "yarn" else 4.0)

    @property
    def turn_gain(self) -> float:
        """YaRN lengthens what it turns, which keeps the softmax sharp over more keys."""
        yarn = 1 + 0.1 * math.log(max(self.rotary_factor, 1))
        return self.rotary_gain or (yarn if self.rotary_scaling == "yarn" else 1)

    @property
    def is_encoder_decoder(self) -> bool:
        return bool(self.encoder_layers and self.decoder_layers)

    @property
    def has_final_norm(self) -> bool:
        return self.norm_placement != "post" if self.final_norm is None else self.final_norm

    @property
    def has_attention_output_bias(self) -> bool:
        given = self.attention_output_bias
        return self.attention_bias if given is None else given


def _defaults(starts: tuple[str, ...] = ("",)) -> dict[str, Any]:
    return {one.name: one.default for one in fields(Config) if one.name.startswith(starts)}
