"""GPT-NeoX and Pythia: part of each head turns, and the two sublayers run side by side."""

from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS, Family
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.rotary_settings import with_rotary, written_rotary
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer

_HEADS = 64


class GptNeox(Family):
    class_prefix = "GPTNeoX"
    architectures = ("GPTNeoXForCausalLM",)
    sequence_classifier = Classifier("score", "last", bias=False)
    token_classifier = Classifier("classifier")
    tokenizer_files = ((pipelines.PIPELINE,),)
    generation_defaults: ClassVar = {"eos_token_id": 2}

    wrapper = "gpt_neox."
    renames: ClassVar = {
        "decoder_embedder.tokens": "embed_in",
        "decoder.layers": "layers",
        "self_attention.norm": "input_layernorm",
        "self_attention.sublayer.w_[qkv]": "attention.query_key_value",
        "self_attention.sublayer.w_o": "attention.dense",
        "feed_forward.norm": "post_attention_layernorm",
        "feed_forward.sublayer.w_1": "mlp.dense_h_to_4h",
        "feed_forward.sublayer.w_2": "mlp.dense_4h_to_h",
        "decoder.final_norm": "final_layer_norm",
        "output_head.w_out": "embed_out",
    }
    unused = r".*\.attention\.(masked_)?bias|(.*\.)?rotary_emb\.inv_freq|embed_out\.weight"

    def config(self, settings: JsonFile) -> Config:
        settings.require(is_causal=True)
        config = Config(
            vocab_size=settings.get("vocab_size", 50432),
            encoder_layers=0,
            decoder_layers=settings.get("num_hidden_layers", 44),
            d_model=settings.get("hidden_size", 6144),
            d_ff=settings.get("intermediate_size", 24576),
            heads=settings.get("num_attention_heads", _HEADS),
            max_length=settings.get("max_position_embeddings", 2048),
            dropout=settings.get("hidden_dropout", 0.0),
            scale_embeddings=False,
            norm_placement="pre",
            norm_eps=settings.get("layer_norm_eps", 1e-5),
            parallel_residual=settings.get("use_parallel_residual", True),
            attention_bias=settings.get("attention_bias", True),
            activation=settings.choice("hidden_act", "gelu", ACTIVATIONS),
            tie_output=settings.get("tie_word_embeddings", False),
            output_bias=False,
        )
        base, fraction = settings.get("rotary_emb_base", 10000.0), settings.get("rotary_pct", 0.25)
        return with_rotary(config, settings, base, fraction)

    def plain_name(self, stored_name: str) -> str:
        return super().plain_name(stored_name).replace("lm_head.", "embed_out.")

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        """One matrix holds Q, K and V of head 0, then those of head 1, and so on."""
        heads = settings.get("num_attention_heads", _HEADS)
        for index, part in enumerate((".w_q.", ".w_k.", ".w_v.")):
            if part in our_name and not len(tensor) % (3 * heads):  # else the shape check tells
                return tensor.reshape(heads, 3, -1, *tensor.shape[1:])[:, index].flatten(0, 1)
        return tensor

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        pipeline = pipelines.whole_pipeline(folder, options)
        pipelines.add_prefix_space(pipeline, options)
        return pipelines.for_both_sides(pipeline, options)

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        fraction = {"partial_rotary_factor": float(config.rotary_fraction)}
        return {"rope_parameters": written_rotary(config) | fraction}

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        heads = settings.get("num_attention_heads", _HEADS)
        return torch.stack([one.unflatten(0, (heads, -1)) for one in parts], dim=1).flatten(0, 2)
