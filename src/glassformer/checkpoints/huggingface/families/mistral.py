"""Mistral: Llama with a sliding window."""

from typing import Any, ClassVar

from glassformer.checkpoints.huggingface.families.llama import LlamaLayout, with_window
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config


class Mistral(LlamaLayout):
    class_prefix = "Mistral"
    architectures = ("MistralForCausalLM",)
    generation_defaults: ClassVar = {"eos_token_id": 2}
    defaults: ClassVar = {
        "vocab_size": 32000,
        "intermediate_size": 14336,
        "max_position_embeddings": 131072,
        "num_key_value_heads": 8,
    }

    def config(self, settings: JsonFile) -> Config:
        window = settings.typed("sliding_window", int | None, 4096)
        return with_window(self.layout(settings), settings, window)

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        return {"sliding_window": config.window}
