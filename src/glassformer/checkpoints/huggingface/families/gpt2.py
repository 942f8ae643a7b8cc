"""GPT-2: decoder-only and pre-norm, with learned positions."""

from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS, Family
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer


class Gpt2(Family):
    architectures = ("GPT2LMHeadModel", "GPT2Model")
    class_prefix = "GPT2"
    sequence_classifier = Classifier("score", "last", bias=False)
    token_classifier = Classifier("classifier")
    tokenizer_files = ((pipelines.PIPELINE,), pipelines.BYTE_PAIRS)
    generation_defaults: ClassVar = {"eos_token_id": 50256}

    wrapper = "transformer."
    stores_transposed = True
    renames: ClassVar = {
        "decoder_embedder.tokens": "wte",
        "decoder_embedder.positions": "wpe",
        "decoder.layers": "h",
        "self_attention.norm": "ln_1",
        "self_attention.sublayer.w_[qkv]": "attn.c_attn",
        "self_attention.sublayer.w_o": "attn.c_proj",
        "feed_forward.norm": "ln_2",
        "feed_forward.sublayer.w_1": "mlp.c_fc",
        "feed_forward.sublayer.w_2": "mlp.c_proj",
        "decoder.final_norm": "ln_f",
        "output_head.w_out": "lm_head",
    }
    unused = r"h\.\d+\.attn\.(masked_)?bias|lm_head\.weight"  # that bias is the causal mask

    def config(self, settings: JsonFile) -> Config:
        settings.require(
            scale_attn_by_inverse_layer_idx=False, add_cross_attention=False, is_causal=True
        )
        d_model = settings.get("n_embd", 768)
        return Config(
            vocab_size=settings.get("vocab_size", 50257),
            encoder_layers=0,
            decoder_layers=settings.get("n_layer", 12),
            d_model=d_model,
            d_ff=settings.get("n_inner", 4 * d_model),
            heads=settings.get("n_head", 12),
            max_length=settings.get("n_positions", 1024),
            dropout=settings.get("resid_pdrop", 0.1),
            scale_embeddings=False,
            positions="learned",
            norm_placement="pre",
            norm_eps=settings.get("layer_norm_epsilon", 1e-5),
            scale_scores=settings.get("scale_attn_weights", True),
            attention_bias=True,
            activation=settings.choice("activation_function", "gelu_new", ACTIVATIONS),
            tie_output=settings.get("tie_word_embeddings", True),
            output_bias=False,
        )

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        """Matrices are stored transposed, and those of Q, K and V side by side."""
        if ".sublayer." not in our_name:
            return tensor
        for index, part in enumerate((".w_q.", ".w_k.", ".w_v.")):
            if part in our_name:
                tensor = tensor.tensor_split(3, dim=-1)[index]
        return tensor.t()

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        pipeline = pipelines.byte_level_pipeline(folder, options, ["<|endoftext|>"])
        return pipelines.for_both_sides(pipeline, options)

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        return torch.cat(parts).t() if ".sublayer." in our_name else parts[0]
