"""Qwen2: Llama with biases on Q, K and V, and an optional window in its later layers."""

from dataclasses import replace
from typing import Any, ClassVar

from glassformer.checkpoints.huggingface.families.llama import (
    LlamaLayout,
    with_window,
    written_layer_types,
)
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config


class QwenLayout(LlamaLayout):
    """What Qwen3 has too."""

    defaults: ClassVar = {
        "vocab_size": 151936,
        "intermediate_size": 22016,
        "max_position_embeddings": 32768,
        "num_key_value_heads": 32,
    }

    def layout(self, settings: JsonFile) -> Config:
        settings.require(dual_chunk_attention_config=None)
        used = settings.get("use_sliding_window", False)
        window = settings.typed("sliding_window", int | None, 4096) if used else None
        first = settings.get("max_window_layers", 28)
        return with_window(super().layout(settings), settings, window, first)

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        window = {"use_sliding_window": bool(config.window), "sliding_window": config.window}
        return window | {"layer_types": written_layer_types(config)}


class Qwen2(QwenLayout):
    class_prefix = "Qwen2"
    architectures = ("Qwen2ForCausalLM",)
    overrules_tokenizer = True

    def config(self, settings: JsonFile) -> Config:
        return replace(self.layout(settings), attention_bias=True, attention_output_bias=False)
