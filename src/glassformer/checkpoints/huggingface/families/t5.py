"""T5 and Flan-T5: pre-norm with RMSNorm, relative positions, no biases and unscaled scores."""

from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.family import (
    ACTIVATIONS,
    Family,
    their_activation,
)
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.subword import open_processor
from glassformer.text.tokenizer import Tokenizer

_FEED_FORWARD = ACTIVATIONS | {f"gated-{name}": ours for name, ours in ACTIVATIONS.items()}
_FEED_FORWARD["gated-gelu"] = "gelu_tanh"


class T5(Family):
    architectures: ClassVar[tuple[str, ...]] = (
        "T5ForConditionalGeneration",
        "T5WithLMHeadModel",
        "T5Model",
    )
    class_prefix = "T5"
    sequence_classifier = Classifier(
        "classification_head.out_proj", "last", "classification_head.dense", "tanh"
    )
    token_classifier = Classifier("classifier", encoder_only=True)
    tokenizer_files = ((pipelines.PIPELINE,), ("spiece.model",))
    generation_defaults: ClassVar = {"decoder_start_token_id": 0, "eos_token_id": 1}
    overrules_tokenizer = True

    wrapper = "transformer."
    wraps_only_classifiers = has_shared_table = True
    renames: ClassVar = {
        "_embedder.tokens": ".embed_tokens",
        "position_bias.table": "block.0.layer.0.SelfAttention.relative_attention_bias",
        "layers": "block",
        "self_attention.sublayer.w_": "layer.0.SelfAttention.",
        "self_attention": "layer.0",
        "cross_attention.sublayer.w_": "layer.1.EncDecAttention.",
        "cross_attention": "layer.1",
        r"^(encoder.*)feed_forward": r"\1layer.1",
        r"^(decoder.*)feed_forward": r"\1layer.2",
        "sublayer.w_1": "DenseReluDense.wi",
        "sublayer.w_gate": "DenseReluDense.wi_1",
        "sublayer.w_2": "DenseReluDense.wo",
        r"\.norm": ".layer_norm",
        "final_norm": "final_layer_norm",
        "output_head.w_out": "lm_head",
    }
    unused = r".*EncDecAttention\.relative_attention_bias\.weight"

    def config(self, settings: JsonFile) -> Config:
        layers, tied = settings.get("num_layers", 6), settings.get("tie_word_embeddings", True)
        return Config(
            vocab_size=settings.get("vocab_size", 32128),
            encoder_layers=layers,
            decoder_layers=settings.get("num_decoder_layers", layers),
            d_model=settings.get("d_model", 512),
            d_ff=settings.get("d_ff", 2048),
            heads=settings.get("num_heads", 8),
            d_head=settings.get("d_kv", 64),
            max_length=settings.get("n_positions", 512),
            dropout=settings.get("dropout_rate", 0.1),
            scale_embeddings=False,
            positions="relative",
            relative_buckets=settings.get("relative_attention_num_buckets", 32),
            relative_max_distance=settings.get("relative_attention_max_distance", 128),
            norm="rms",
            norm_placement="pre",
            norm_eps=settings.get("layer_norm_epsilon", 1e-6),
            scale_scores=False,
            activation=settings.choice("feed_forward_proj", "relu", _FEED_FORWARD),
            gated=settings.get("feed_forward_proj", "relu").startswith("gated-"),
            feed_forward_bias=False,
            scale_output=settings.get("scale_decoder_outputs", tied),
            tie_output=tied,
            output_bias=False,
        )

    def takes_any_task(self, config: Config) -> bool:
        """Flan-T5 lists T5's prefixes too, but only the first T5, which has no gate, needs one."""
        return config.gated

    def plain_name(self, stored_name: str) -> str:
        return super().plain_name(stored_name).replace(".wi_0.", ".wi.")  # its name beside a gate

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        if pipeline := pipelines.stored_pipeline(folder):
            pipelines.split_at_spaces(pipeline)
            return pipelines.for_both_sides(pipeline, options)
        proto = (folder / "spiece.model").read_bytes()
        processor = open_processor(proto)
        pieces = [processor.id_to_piece(index) for index in range(len(processor))]
        pieces += [
            f"<extra_id_{index}>" for index in reversed(range(options.get("extra_ids", 100)))
        ]
        tokenizer = RenumberedTokenizer(proto, pieces)
        return tokenizer, tokenizer

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        name = their_activation(config)
        gated = "gated-gelu" if config.activation == "gelu_tanh" else f"gated-{name}"
        return {"feed_forward_proj": gated if config.gated else name}

    def written_options(self, checkpoint: Checkpoint) -> dict[str, Any]:
        if not isinstance(tokenizer := checkpoint.source_tokenizer, RenumberedTokenizer):
            return {}
        extra_ids = len(tokenizer) - len(tokenizer.processor)
        return {"tokenizer_class": "T5Tokenizer", "extra_ids": extra_ids}

    def sentencepiece_files(self, tokenizer: RenumberedTokenizer) -> dict[str, Any]:
        return {"spiece.model": tokenizer.proto}

    def stored(self, tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
        return {self.module_name(name, config): one for name, one in tensors.items()}

    def module_name(self, name: str, config: Config) -> str:
        return name.replace(".wi.", ".wi_0.") if config.gated else name
