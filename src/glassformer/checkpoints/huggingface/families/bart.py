"""BART: the paper's layers, with learned positions and a norm after the embedding."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from torch import Tensor
from torch.nn import functional

from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS, Family, FileSets
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.weight_files import LazyTensors
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer

_SKIPPED_POSITIONS = 2


class BartLayout(Family):
    """The names of settings and tensors that Marian's and M2M100's folders have too."""

    overrules_tokenizer = True

    wrapper = "model."
    has_shared_table = True
    renames: ClassVar = {
        "_embedder.tokens": ".embed_tokens",
        "_embedder.positions": ".embed_positions",
        "_embedder.norm": ".layernorm_embedding",
        "self_attention": "self_attn",
        "cross_attention": "encoder_attn",
        "attn.sublayer.w_o": "attn.out_proj",
        "attn.sublayer.w_([qkv])": r"attn.\1_proj",
        "attn.norm": "attn_layer_norm",
        "feed_forward.sublayer.w_": "fc",
        "feed_forward.norm": "final_layer_norm",
        "output_head.w_out.weight": "lm_head.weight",
        "output_head.w_out.bias": "final_logits_bias",
    }
    unused = r"(en|de)coder\.version|lm_head\.weight|final_logits_bias"

    def layout(self, settings: JsonFile, default_vocab_size: int) -> Config:
        d_ff = settings.get("encoder_ffn_dim", 4096)
        heads = settings.get("encoder_attention_heads", 16)
        for key, default, size in (("ffn_dim", 4096, d_ff), ("attention_heads", 16, heads)):
            if settings.get(f"decoder_{key}", default) != size:
                settings.refuse(f"decoder_{key}", f"It must equal encoder_{key}, which is {size}")
        return Config(
            vocab_size=settings.get("vocab_size", default_vocab_size),
            encoder_layers=settings.get("encoder_layers", 12),
            decoder_layers=settings.get("decoder_layers", 12),
            d_model=settings.get("d_model", 1024),
            d_ff=d_ff,
            heads=heads,
            max_length=settings.get("max_position_embeddings", 1024),
            dropout=settings.get("dropout", 0.1),
            scale_embeddings=settings.get("scale_embedding", False),
            attention_bias=True,
            activation=settings.choice("activation_function", "gelu", ACTIVATIONS),
            tie_output=settings.get("tie_word_embeddings", True),
        )

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        if config.num_labels:
            return config
        return replace(config, output_bias="final_logits_bias" in stored)

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        return tensor.flatten() if our_name == "output_head.w_out.bias" else tensor

    def stored(self, tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
        return {name: x[None] if name == "final_logits_bias" else x for name, x in tensors.items()}


class Bart(BartLayout):
    architectures = ("BartForConditionalGeneration", "BartModel")
    class_prefix = "Bart"
    sequence_classifier: ClassVar[Classifier | None] = Classifier(
        "classification_head.out_proj",
        "last",
        "classification_head.dense",
        "tanh",
        default_labels=3,
    )
    tokenizer_files: ClassVar[FileSets] = ((pipelines.PIPELINE,), pipelines.BYTE_PAIRS)
    generation_defaults: ClassVar = {
        "decoder_start_token_id": 2,
        "eos_token_id": 2,
        "forced_eos_token_id": 2,
    }
    prose = False  # most are summarisers, which must see their text whole

    def config(self, settings: JsonFile) -> Config:
        settings.require(normalize_before=False, add_final_layer_norm=False)
        settings.require(normalize_embedding=True, static_position_embeddings=False)
        return replace(self.layout(settings, 50265), positions="learned", embedding_norm=True)

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        if "positions" in our_name:
            return tensor[_SKIPPED_POSITIONS:]
        return super().converted(our_name, tensor, settings)

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        is_table = "positions" in our_name
        return functional.pad(parts[0], (0, 0, _SKIPPED_POSITIONS, 0)) if is_table else parts[0]

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        return pipelines.for_both_sides(pipelines.roberta_pipeline(folder, options), options)
