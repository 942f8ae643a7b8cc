"""RoBERTa: BERT with byte-level tokens, and with positions that count on from the padding's id."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.bert import Bert
from glassformer.checkpoints.huggingface.families.family import FileSets, first_position
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer


class Roberta(Bert):
    class_prefix = "Roberta"
    architectures = ("RobertaForMaskedLM",)
    sequence_classifier = Classifier("classifier.out_proj", "first", "classifier.dense", "tanh")
    tokenizer_files: ClassVar[FileSets] = ((pipelines.PIPELINE,), pipelines.BYTE_PAIRS)
    default_vocab_size = 50265
    overrules_tokenizer = True

    wrapper = "roberta."
    renames: ClassVar = {
        **Bert.renames,
        "output_head.w_hidden": "lm_head.dense",
        "output_head.norm": "lm_head.layer_norm",
        "output_head.w_out": "lm_head.decoder",
    }
    unused = r"(pooler|lm_head)\..*|embeddings\.(position|token_type)_ids"
    logits_bias = "lm_head.bias"

    def config(self, settings: JsonFile) -> Config:
        config = super().config(settings)
        length = config.max_length - first_position(settings)
        return replace(config, max_length=length, output_activation="gelu")

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        return tensor[first_position(settings) :] if "positions" in our_name else tensor

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        return pipelines.for_both_sides(pipelines.roberta_pipeline(folder, options), options)

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        return {"max_position_embeddings": config.max_length + (pad_id or 0) + 1}

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        skipped = first_position(settings) if "positions" in our_name else 0
        return functional.pad(parts[0], (0, 0, skipped, 0)) if skipped else parts[0]

    def written_options(self, checkpoint: Checkpoint) -> dict[str, Any]:
        tokenizer = checkpoint.source_tokenizer
        pieces = map(tokenizer.piece, tokenizer.encode(""))
        return dict(zip(("cls_token", "sep_token"), pieces, strict=False))
