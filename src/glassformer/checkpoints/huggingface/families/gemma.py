"""Gemma 2 and 3: Llama with norms on both sides of a sublayer, and a window in most layers."""

from dataclasses import replace
from typing import Any, ClassVar

from torch import Tensor

from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS
from glassformer.checkpoints.huggingface.families.llama import (
    LlamaLayout,
    with_window,
    written_layer_types,
)
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.rotary_settings import with_rotary, written_rotary
from glassformer.checkpoints.huggingface.weight_files import LazyTensors
from glassformer.core.config import Config
from glassformer.errors import warn

_FULL, _SLIDING = "full_attention", "sliding_attention"


class GemmaLayout(LlamaLayout):
    generation_defaults: ClassVar = {"eos_token_id": 1}
    renames: ClassVar = {
        **LlamaLayout.renames,
        "self_attention.update_norm": "post_attention_layernorm",  # in Llama, the next one's name
        "feed_forward.norm": "pre_feedforward_layernorm",
        "feed_forward.update_norm": "post_feedforward_layernorm",
    }
    defaults: ClassVar = {
        "hidden_size": 2304,
        "intermediate_size": 9216,
        "num_hidden_layers": 26,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
    }

    def layers(self, settings: JsonFile, period: int) -> Config:
        """Unless layer_types says otherwise, one layer in `period` has no window."""
        settings.require(use_bidirectional_attention=False)
        config = self.layout(settings)
        kinds = [
            _SLIDING if (index + 1) % period else _FULL for index in range(config.decoder_layers)
        ]
        settings = settings.with_defaults({"layer_types": kinds})
        return replace(
            with_window(config, settings, settings.typed("sliding_window", int | None, 4096)),
            scale_embeddings=True,
            norm_placement="both",
            d_scale=settings.get("query_pre_attn_scalar", 256.0),
            attention_bias=settings.get("attention_bias", False),
            activation=settings.choice("hidden_activation", "gelu_pytorch_tanh", ACTIVATIONS),
            tie_output=settings.get("tie_word_embeddings", True),
        )

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        """Gains are stored minus one. Half precision would round the sum."""
        return tensor.float() + 1 if our_name.endswith("norm.weight") else tensor

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        return {
            "sliding_window": config.window or config.max_length,  # null is not allowed
            "layer_types": written_layer_types(config),
            "final_logit_softcapping": config.logit_cap and float(config.logit_cap),
        }

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        return parts[0] - 1 if our_name.endswith("norm.weight") else parts[0]


class Gemma2(GemmaLayout):
    class_prefix = "Gemma2"
    architectures = ("Gemma2ForCausalLM",)
    defaults: ClassVar = GemmaLayout.defaults | {
        "vocab_size": 256000,
        "max_position_embeddings": 8192,
    }

    def config(self, settings: JsonFile) -> Config:
        return replace(
            self.layers(settings, period=2),
            score_cap=settings.typed("attn_logit_softcapping", float | None, 50.0),
            logit_cap=settings.typed("final_logit_softcapping", float | None, 30.0),
        )

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        cap = {"attn_logit_softcapping": config.score_cap and float(config.score_cap)}
        return super().written_settings(config, pad_id) | cap


class Gemma3Text(GemmaLayout):
    class_prefix = "Gemma3Text"
    architectures: ClassVar[tuple[str, ...]] = ("Gemma3ForCausalLM",)
    defaults: ClassVar = GemmaLayout.defaults | {
        "vocab_size": 262208,
        "max_position_embeddings": 131072,
    }

    def config(self, settings: JsonFile) -> Config:
        _warn_of_idle_cap(settings, "attn_logit_softcapping")
        if (period := settings.get("sliding_window_pattern", 6)) < 1:
            settings.refuse("sliding_window_pattern", "It must be 1 or more")
        ropes = settings.section("rope_parameters")
        for key in ropes.values.keys() - {_FULL, _SLIDING}:
            ropes.refuse(key, f"In Gemma 3 the keys there are {_FULL} and {_SLIDING}")
        plain = settings.with_values(_rope({}))
        config = replace(
            self.layers(plain, period),
            qk_norm=True,
            logit_cap=settings.typed("final_logit_softcapping", float),
        )
        sliding = ropes.section(_SLIDING)
        for key in sliding.values.keys() - {"rope_type", "rope_theta"}:
            sliding.refuse(key, "Layers with a window take only rope_type and rope_theta")
        sliding.require(rope_type="default")
        window_base = sliding.get("rope_theta", settings.get("rope_local_base_freq", 10000.0))
        if config.window and not config.window_layers:  # every layer has the window
            return replace(config, rotary_base=window_base)
        full = ropes.section(_FULL).values | settings.section("rope_scaling").values
        scaled = settings.with_values(_rope(full))
        config = with_rotary(config, scaled, settings.get("rope_theta", 1e6))
        return replace(config, rotary_window_base=window_base if config.window else None)

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        base = float(config.rotary_window_base or config.rotary_base)
        ropes = {
            _FULL: written_rotary(config),
            _SLIDING: {"rope_type": "default", "rope_theta": base},
        }
        return super().written_settings(config, pad_id) | {"rope_parameters": ropes}


class Gemma3(Gemma3Text):
    """The language model of a Gemma 3 that also has an encoder of pictures."""

    class_prefix = "Gemma3"
    architectures = ("Gemma3ForConditionalGeneration",)
    unused = rf"{Gemma3Text.unused}|(vision_tower|multi_modal_projector)\..*"

    def config(self, settings: JsonFile) -> Config:
        text = settings.section("text_config")
        text.require(model_type="gemma3_text", per_layer_config={})
        _warn_of_idle_cap(text, "final_logit_softcapping")
        tied = settings.get("tie_word_embeddings", True)
        return replace(super().config(text), logit_cap=None, tie_output=tied)

    def plain_name(self, stored_name: str) -> str:
        name = stored_name.removeprefix(self.wrapper).removeprefix("language_model.")
        return super().plain_name(name)

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        if any(name.startswith("vision_tower.") for name in stored):
            warn(f"{origin} reads only text here: its vision_tower is left out.", counts=False)
        return config


def _rope(parameters: dict[str, Any]) -> dict[str, Any]:
    """The keys of a model whose layers all turn alike."""
    return {"rope_parameters": parameters, "rope_scaling": {}}


def _warn_of_idle_cap(settings: JsonFile, key: str) -> None:
    if key in settings.values:
        warn(f"{settings.path} sets {key}. As in transformers, this Gemma 3 does not apply it.")
