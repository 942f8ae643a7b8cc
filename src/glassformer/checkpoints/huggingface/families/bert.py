"""BERT: encoder-only, with a segment table and a head that predicts masked words."""

from pathlib import Path
from typing import ClassVar

from torch import Tensor

from glassformer.checkpoints.huggingface.classifier import ANSWER_SPAN, Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS, Family, FileSets
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.weight_files import LazyTensors
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer


class Bert(Family):
    architectures: ClassVar[tuple[str, ...]] = ("BertForMaskedLM", "BertForPreTraining")
    class_prefix = "Bert"
    sequence_classifier = Classifier("classifier", "first", "pooler.dense", "tanh")
    token_classifier = Classifier("classifier")
    span_head = ANSWER_SPAN
    has_bare_encoder = True
    tokenizer_files: ClassVar[FileSets] = ((pipelines.PIPELINE,), (pipelines.WORD_PIECES,))
    default_vocab_size = 30522

    wrapper = "bert."
    renames: ClassVar = {
        "encoder_embedder.tokens": "embeddings.word_embeddings",
        "encoder_embedder.positions": "embeddings.position_embeddings",
        "encoder_embedder.segments": "embeddings.token_type_embeddings",
        "encoder_embedder.norm": "embeddings.LayerNorm",
        "layers": "layer",
        "self_attention.sublayer.w_q": "attention.self.query",
        "self_attention.sublayer.w_k": "attention.self.key",
        "self_attention.sublayer.w_v": "attention.self.value",
        "self_attention.sublayer.w_o": "attention.output.dense",
        "self_attention.norm": "attention.output.LayerNorm",
        "feed_forward.sublayer.w_1": "intermediate.dense",
        "feed_forward.sublayer.w_2": "output.dense",
        "feed_forward.norm": "output.LayerNorm",
        "output_head.w_hidden": "cls.predictions.transform.dense",
        "output_head.norm": "cls.predictions.transform.LayerNorm",
        "output_head.w_out": "cls.predictions.decoder",
    }
    unused = r"(pooler|cls)\..*|embeddings\.position_ids"
    logits_bias = "cls.predictions.bias"  # a second name for that of the last layer

    def config(self, settings: JsonFile) -> Config:
        settings.require(
            position_embedding_type="absolute", is_decoder=False, add_cross_attention=False
        )
        return Config(
            vocab_size=settings.get("vocab_size", self.default_vocab_size),
            encoder_layers=settings.get("num_hidden_layers", 12),
            decoder_layers=0,
            d_model=settings.get("hidden_size", 768),
            d_ff=settings.get("intermediate_size", 3072),
            heads=settings.get("num_attention_heads", 12),
            max_length=settings.get("max_position_embeddings", 512),
            dropout=settings.get("hidden_dropout_prob", 0.1),
            scale_embeddings=False,
            positions="learned",
            segments=settings.get("type_vocab_size", 2),
            embedding_norm=True,
            norm_eps=settings.get("layer_norm_eps", 1e-12),
            attention_bias=True,
            activation=settings.choice("hidden_act", "gelu", ACTIVATIONS),
            output_transform=True,
            tie_output=settings.get("tie_word_embeddings", True),
        )

    def plain_name(self, stored_name: str) -> str:
        name = super().plain_name(stored_name)
        return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        predicts_words = not (config.num_labels or config.headless)
        if predicts_words and (bias := stored.pop(self.logits_bias, None)):
            stored.setdefault(self.their_name("output_head.w_out.bias", config), bias)
        return config

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        return pipelines.for_both_sides(pipelines.word_piece_pipeline(folder, options), options)

    def stored(self, tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
        if config.num_labels or config.headless:
            return tensors
        bias = self.their_name("output_head.w_out.bias", config)
        # transformers ties the two names only along with the matrix.
        tensors[self.logits_bias] = tensors.pop(bias) if config.tie_output else tensors[bias]
        return tensors
