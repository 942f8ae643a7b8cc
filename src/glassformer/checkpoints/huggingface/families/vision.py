"""ViT and DINOv2: pre-norm encoders that read a picture's patches after a class token."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS, Family
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.weight_files import LazyTensors, split_lazily
from glassformer.core.config import Config
from glassformer.text.tokenizer import EmptyTokenizer, Tokenizer

_POSITIONS = "embeddings.position_embeddings"
# The names of transformers' modules, which it may save in place of those of the published files
_MODULE_NAMES = {
    "q_proj": "attention.query",
    "k_proj": "attention.key",
    "v_proj": "attention.value",
    "o_proj": "output.dense",
}


class VisionLayout(Family):
    architectures = ()
    has_bare_encoder = True
    tokenizer_files = ((),)
    renames: ClassVar = {
        "media_embedder.w_patch": "embeddings.patch_embeddings.projection",
        "media_embedder.class_token.weight": "embeddings.cls_token",
        "media_embedder.positions.weight": _POSITIONS,
        "layers": "layer",
        "self_attention.sublayer.w_([qkvo])": r"attention.\1_proj",
        **_MODULE_NAMES,
        "encoder.final_norm": "layernorm",
    }
    unused = r"embeddings\.mask_token|pooler\..*"

    def layout(self, settings: JsonFile, patch_size: int, norm_eps: float) -> Config:
        if (channels := settings.get("num_channels", 3)) not in (1, 3):
            settings.refuse("num_channels", "It reads grey pictures, or red, green and blue")
        return Config(
            vocab_size=0,
            encoder_layers=settings.get("num_hidden_layers", 12),
            decoder_layers=0,
            d_model=settings.get("hidden_size", 768),
            heads=settings.get("num_attention_heads", 12),
            dropout=settings.get("hidden_dropout_prob", 0.0),
            encoder_input="image",
            channels=channels,
            image_size=_side(settings, "image_size", 224),
            patch_size=_side(settings, "patch_size", patch_size),
            scale_embeddings=False,
            positions="learned",
            attention_bias=settings.get("qkv_bias", True),
            attention_output_bias=True,
            norm_placement="pre",
            norm_eps=settings.get("layer_norm_eps", norm_eps),
            activation=settings.choice("hidden_act", "gelu", ACTIVATIONS),
            pooling="first",
            headless=True,
            tie_output=False,
        )

    @property
    def classifiers(self) -> dict[str, Classifier]:
        assert self.sequence_classifier is not None
        return {f"{self.class_prefix}ForImageClassification": self.sequence_classifier}

    def plain_name(self, stored_name: str) -> str:
        name = super().plain_name(stored_name)
        for module, published in _MODULE_NAMES.items():
            name = name.replace(module, published)
        return name

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        if _POSITIONS in stored:
            side = config.image_size // config.patch_size
            stored[_POSITIONS] = partial(_resized_positions, stored[_POSITIONS], side)
        return config

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        if tensor.dim() == 4:  # a convolution's kernel is a linear map of the flattened patch
            return tensor.flatten(1)
        return tensor.flatten(0, 1) if tensor.dim() == 3 else tensor

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        tokenizer = EmptyTokenizer()
        return tokenizer, tokenizer

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        if our_name == "media_embedder.w_patch.weight":
            side = settings.get("patch_size", 0)
            return torch.unflatten(parts[0], 1, (-1, side, side))
        is_table = our_name.startswith(("media_embedder.class_token", "media_embedder.positions"))
        return parts[0][None] if is_table else parts[0]

    def module_name(self, name: str, config: Config) -> str:
        for module, published in _MODULE_NAMES.items():
            name = name.replace(f"attention.{published}", f"attention.{module}")
        return name


class Vit(VisionLayout):
    class_prefix = "ViT"
    sequence_classifier = Classifier("classifier", "first")
    image_processor = "ViTImageProcessor"
    wrapper = "vit."
    renames: ClassVar = {
        **VisionLayout.renames,
        "self_attention.norm": "layernorm_before",
        "feed_forward.norm": "layernorm_after",
        "feed_forward.sublayer.w_1": "intermediate.dense",
        "feed_forward.sublayer.w_2": "output.dense",
    }

    def config(self, settings: JsonFile) -> Config:
        d_ff = settings.get("intermediate_size", 3072)
        return replace(self.layout(settings, patch_size=16, norm_eps=1e-12), d_ff=d_ff)

    def plain_name(self, stored_name: str) -> str:
        name = super().plain_name(stored_name).replace("layers.", "encoder.layer.")
        return name.replace("mlp.fc1", "intermediate.dense").replace("mlp.fc2", "output.dense")

    def module_name(self, name: str, config: Config) -> str:
        name = super().module_name(name, config).replace("encoder.layer.", "layers.")
        return name.replace("intermediate.dense", "mlp.fc1").replace("output.dense", "mlp.fc2")


class Dinov2(VisionLayout):
    class_prefix = "Dinov2"
    sequence_classifier = Classifier("classifier", "first_and_mean")
    image_processor = "BitImageProcessor"
    wrapper = "dinov2."
    renames: ClassVar = {
        **VisionLayout.renames,
        "self_attention.norm": "norm1",
        "self_attention.scale": "layer_scale1.lambda1",
        "feed_forward.norm": "norm2",
        "feed_forward.scale": "layer_scale2.lambda1",
        "feed_forward.sublayer.w_gate": "mlp.up_proj",
        "feed_forward.sublayer.w_": "mlp.fc",
    }

    def config(self, settings: JsonFile) -> Config:
        config = self.layout(settings, patch_size=14, norm_eps=1e-6)
        if not 0 < (ratio := settings.get("mlp_ratio", 4.0)) < 1000:
            settings.refuse("mlp_ratio", "It must be between 0 and 1,000")
        config = replace(config, d_ff=int(config.d_model * ratio), layer_scale=True)
        if not settings.get("use_swiglu_ffn", False):
            return config
        d_ff = 8 * math.ceil(2 * config.d_ff // 3 / 8)  # as many weights as without the gate
        return replace(config, d_ff=d_ff, gated=True, activation="swish")

    def plain_name(self, stored_name: str) -> str:
        name = super().plain_name(stored_name).replace("mlp.gate_proj", "mlp.fc1")
        return name.replace("mlp.down_proj", "mlp.fc2").replace("mlp.weights_out", "mlp.fc2")

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        for name in [one for one in stored if ".weights_in." in one]:
            halves = (name.replace("weights_in", half) for half in ("fc1", "up_proj"))
            stored.update(zip(halves, split_lazily(stored.pop(name), dim=0), strict=True))
        return super().amended(config, stored, origin)

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        ratio = config.d_ff / config.d_model
        ratio = round(1.5 * ratio) if config.gated else int(ratio) if ratio.is_integer() else ratio
        return {"mlp_ratio": ratio, "use_swiglu_ffn": config.gated}

    def stored(self, tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
        tensors["embeddings.mask_token"] = torch.zeros(
            1, config.d_model
        )  # only pretraining uses it
        for name in [one for one in tensors if ".up_proj." in one]:
            halves = [tensors.pop(name.replace("up_proj", half)) for half in ("fc1", "up_proj")]
            tensors[name.replace("up_proj", "weights_in")] = torch.cat(halves)
            tensors[name.replace("up_proj", "weights_out")] = tensors.pop(
                name.replace("up_proj", "fc2")
            )
        return tensors

    def module_name(self, name: str, config: Config) -> str:
        name = super().module_name(name, config)
        gated = name.replace("mlp.fc1", "mlp.gate_proj").replace("mlp.fc2", "mlp.down_proj")
        return gated if config.gated else name


def _side(settings: JsonFile, key: str, default: int) -> int:
    size: int | tuple[int, int] = settings.typed(key, int | tuple[int, int], default)
    if isinstance(size, tuple) and size[0] != size[1]:
        settings.refuse(key, "It must be a square")
    return size[0] if isinstance(size, tuple) else size


def _resized_positions(read: Callable[[], Tensor], side: int) -> Tensor:
    """The stored grid, for pictures of `side` patches a side. The class token keeps its own."""
    table = read()  # (1, 1 + patches, D)
    stored_side = math.isqrt(table.size(1) - 1)
    if stored_side == side or not table.is_floating_point():
        return table
    grid = table[:, 1:].float().mT.unflatten(2, (stored_side, stored_side))
    grid = functional.interpolate(grid, (side, side), mode="bicubic", align_corners=False)
    return torch.cat([table[:, :1].float(), grid.flatten(2).mT], dim=1)
