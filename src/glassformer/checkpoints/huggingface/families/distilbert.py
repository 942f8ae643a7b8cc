"""DistilBERT: BERT without the segment table, and under other names."""

from pathlib import Path
from typing import ClassVar

from glassformer.checkpoints.huggingface.classifier import ANSWER_SPAN, Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS, Family
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer


class DistilBert(Family):
    class_prefix = "DistilBert"
    architectures = ("DistilBertForMaskedLM",)
    sequence_classifier = Classifier("classifier", "first", "pre_classifier", "relu")
    token_classifier = Classifier("classifier")
    span_head = ANSWER_SPAN
    has_bare_encoder = True
    tokenizer_files = ((pipelines.PIPELINE,), (pipelines.WORD_PIECES,))

    wrapper = "distilbert."
    renames: ClassVar = {
        "encoder_embedder.tokens": "embeddings.word_embeddings",
        "encoder_embedder.positions": "embeddings.position_embeddings",
        "encoder_embedder.norm": "embeddings.LayerNorm",
        "encoder.layers": "transformer.layer",
        "self_attention.sublayer.w_o": "attention.out_lin",
        "self_attention.sublayer.w_([qkv])": r"attention.\1_lin",
        "self_attention.norm": "sa_layer_norm",
        "feed_forward.sublayer.w_": "ffn.lin",
        "feed_forward.norm": "output_layer_norm",
        "output_head.w_hidden": "vocab_transform",
        "output_head.norm": "vocab_layer_norm",
        "output_head.w_out": "vocab_projector",
    }
    unused = r"vocab_.*|embeddings\.position_ids"

    def config(self, settings: JsonFile) -> Config:
        return Config(
            vocab_size=settings.get("vocab_size", 30522),
            encoder_layers=settings.get("n_layers", 6),
            decoder_layers=0,
            d_model=settings.get("dim", 768),
            d_ff=settings.get("hidden_dim", 3072),
            heads=settings.get("n_heads", 12),
            max_length=settings.get("max_position_embeddings", 512),
            dropout=settings.get("dropout", 0.1),
            scale_embeddings=False,
            positions="learned",  # with sinusoidal_pos_embds too, the stored table counts
            embedding_norm=True,
            norm_eps=1e-12,
            attention_bias=True,
            activation=settings.choice("activation", "gelu", ACTIVATIONS),
            output_transform=True,
            tie_output=settings.get("tie_word_embeddings", True),
        )

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        return pipelines.for_both_sides(pipelines.word_piece_pipeline(folder, options), options)
