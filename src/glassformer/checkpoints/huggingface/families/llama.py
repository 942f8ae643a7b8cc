"""Llama and SmolLM2: pre-norm with RMSNorm, rotary positions, grouped heads and a gate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS, Family
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.rotary_settings import with_rotary
from glassformer.checkpoints.weights import MOST_LAYERS
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer


class LlamaLayout(Family):
    """The names of settings and tensors that the folders of its relatives have too."""

    sequence_classifier = Classifier("score", "last", bias=False)
    token_classifier = Classifier("score")
    tokenizer_files = ((pipelines.PIPELINE,),)
    defaults: ClassVar[dict[str, float]]  # those in which these families differ

    wrapper = "model."
    renames: ClassVar = {
        "decoder_embedder.tokens": "embed_tokens",
        "decoder.layers": "layers",
        "self_attention.norm": "input_layernorm",
        "self_attention.sublayer.w_([qkvo])": r"self_attn.\1_proj",
        "self_attention.sublayer": "self_attn",
        "feed_forward.norm": "post_attention_layernorm",
        "feed_forward.sublayer.w_1": "mlp.gate_proj",  # their gate is the activated branch
        "feed_forward.sublayer.w_gate": "mlp.up_proj",
        "feed_forward.sublayer.w_2": "mlp.down_proj",
        "decoder.final_norm": "norm",
        "output_head.w_out": "lm_head",
    }
    unused = r"(.*\.)?rotary_emb\.inv_freq|lm_head\.weight"

    def layout(self, settings: JsonFile) -> Config:
        settings = settings.with_defaults(self.defaults)
        settings.require(is_causal=True)
        if settings.get("num_hidden_layers", 32) > MOST_LAYERS:  # before anybody lists them
            settings.refuse("num_hidden_layers", f"It opens up to {MOST_LAYERS:,} layers")
        config = Config(
            vocab_size=settings.typed("vocab_size", int),
            encoder_layers=0,
            decoder_layers=settings.get("num_hidden_layers", 32),
            d_model=settings.get("hidden_size", 4096),
            d_ff=settings.typed("intermediate_size", int),
            heads=settings.get("num_attention_heads", 32),
            kv_heads=settings.typed("num_key_value_heads", int | None),
            d_head=settings.typed("head_dim", int | None),
            max_length=settings.typed("max_position_embeddings", int),
            dropout=0.0,
            scale_embeddings=False,
            norm="rms",
            norm_placement="pre",
            norm_eps=settings.get("rms_norm_eps", 1e-6),
            activation=settings.choice("hidden_act", "silu", ACTIVATIONS),
            gated=True,
            feed_forward_bias=False,
            tie_output=settings.get("tie_word_embeddings", False),
            output_bias=False,
        )
        return with_rotary(config, settings, settings.get("rope_theta", 10000.0))

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        return pipelines.for_both_sides(pipelines.whole_pipeline(folder, options), options)


def with_window(config: Config, settings: JsonFile, window: int | None, first: int = 0) -> Config:
    """The window is in the layers that layer_types names, or else from layer `first` on."""
    depth = config.decoder_layers
    layers = range(max(first, 0), depth if window is not None else 0)
    if (kinds := settings.typed("layer_types", list[str])) is None:
        return _windowed(config, window, layers)
    if len(kinds) != depth or set(kinds) - {"full_attention", "sliding_attention"}:
        reason = f"It must give full_attention or sliding_attention for each of {depth} layers"
        settings.refuse("layer_types", reason)
    named = [index for index, kind in enumerate(kinds) if kind == "sliding_attention"]
    if named and window is None:
        settings.refuse("layer_types", "The model has no sliding window")
    return _windowed(config, window, named)


def written_layer_types(config: Config) -> list[str]:
    layers = range(config.decoder_layers)
    windowed = (config.window_layers or layers) if config.window else ()
    return ["sliding_attention" if index in windowed else "full_attention" for index in layers]


def _windowed(config: Config, window: int | None, layers: Sequence[int]) -> Config:
    only_in = () if len(layers) == config.decoder_layers else tuple(layers)
    return replace(config, window=window, window_layers=only_in) if layers else config


class Llama(LlamaLayout):
    class_prefix = "Llama"
    architectures = ("LlamaForCausalLM", "LLaMAForCausalLM")
    generation_defaults: ClassVar = {"eos_token_id": 2}
    defaults: ClassVar = {
        "vocab_size": 32000,
        "intermediate_size": 11008,
        "max_position_embeddings": 2048,
    }

    def config(self, settings: JsonFile) -> Config:
        config = with_window(self.layout(settings), settings, None)
        if settings.get("sliding_window", config.max_length) < config.max_length:
            settings.refuse("sliding_window", "A Llama with a window has the model_type mistral")
        return replace(
            config,
            attention_bias=settings.get("attention_bias", False),
            feed_forward_bias=settings.get("mlp_bias", False),
        )
