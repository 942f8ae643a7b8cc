"""mT5: the layers of T5 1.1, with a vocabulary for a hundred languages."""

from dataclasses import replace

from glassformer.checkpoints.huggingface.families.t5 import T5
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config

_DEFAULTS = {
    "vocab_size": 250112,
    "num_layers": 8,
    "d_ff": 1024,
    "num_heads": 6,
    "feed_forward_proj": "gated-gelu",
}


class Mt5(T5):
    architectures = ("MT5ForConditionalGeneration", "MT5Model", "T5ForConditionalGeneration")
    class_prefix = "MT5"

    def config(self, settings: JsonFile) -> Config:
        return replace(super().config(settings.with_defaults(_DEFAULTS)), scale_output=False)
