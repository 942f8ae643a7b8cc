"""Mixtral and Qwen3-MoE: Mistral and Qwen3, with experts in place of the feed-forward network."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from glassformer.checkpoints.huggingface.families.llama import LlamaLayout, with_window
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.weight_files import LazyTensors, split_lazily
from glassformer.checkpoints.weights import require_names
from glassformer.core.config import Config
from glassformer.errors import ModelError

_MIXTRAL_NAMES = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}


class MixtureLayout(LlamaLayout):
    renames: ClassVar = {**LlamaLayout.renames, "feed_forward.sublayer.w_router": "mlp.gate"}

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        """Stack each layer's experts, under the names that a layer without experts has."""
        for layer in range(config.decoder_layers):
            mlp, count = f"layers.{layer}.mlp", config.of_layer(layer).experts
            fused = [f"{mlp}.experts.gate_up_proj", f"{mlp}.experts.down_proj"]
            if not count:
                continue
            if all(name in stored for name in fused):
                matrices = [*split_lazily(stored.pop(fused[0]), dim=-2), stored.pop(fused[1])]
            else:
                matrices = [
                    _stacked_lazily(stored, f"{mlp}.experts.{{}}.{one}.weight", count, origin)
                    for one in _MIXTRAL_NAMES.values()
                ]
            for name, read in zip(_MIXTRAL_NAMES.values(), matrices, strict=True):
                require_names([], stored.keys() & {f"{mlp}.{name}.weight"}, origin)
                stored[f"{mlp}.{name}.weight"] = read
        return config

    def stored(self, tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
        """Each expert by itself, as in the published files."""
        for name in [name for name, one in tensors.items() if one.dim() == 3]:
            for expert, matrix in enumerate(tensors.pop(name)):
                tensors[name.replace(".mlp.", f".mlp.experts.{expert}.")] = matrix
        return tensors


class Mixtral(MixtureLayout):
    class_prefix = "Mixtral"
    architectures = ("MixtralForCausalLM",)
    generation_defaults: ClassVar = {"eos_token_id": 2}
    defaults: ClassVar = {
        "vocab_size": 32000,
        "intermediate_size": 14336,
        "max_position_embeddings": 131072,
        "num_key_value_heads": 8,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e6,
    }

    def config(self, settings: JsonFile) -> Config:
        window = settings.typed("sliding_window", int)
        return replace(
            with_window(self.layout(settings), settings, window),
            experts=_expert_count(settings, 8),
            experts_per_token=settings.get("num_experts_per_tok", 2),
        )

    def plain_name(self, stored_name: str) -> str:
        name = super().plain_name(stored_name).replace("block_sparse_moe", "mlp")
        return re.sub(r"\bw[123]\b", lambda found: _MIXTRAL_NAMES[found[0]], name)

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        sizes = {
            "num_local_experts": config.experts,
            "intermediate_size": config.d_expert or config.d_ff,
        }
        return sizes | {"sliding_window": config.window}

    def stored(self, tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
        tensors = super().stored(tensors, config)
        for old, new in {"block_sparse_moe": "mlp", **_MIXTRAL_NAMES}.items():
            tensors = {name.replace(new, old): one for name, one in tensors.items()}
        return tensors


class Qwen3Moe(MixtureLayout):
    class_prefix = "Qwen3Moe"
    architectures = ("Qwen3MoeForCausalLM",)
    defaults: ClassVar = {
        "vocab_size": 151936,
        "hidden_size": 2048,
        "num_hidden_layers": 24,
        "intermediate_size": 6144,
        "max_position_embeddings": 32768,
        "num_key_value_heads": 4,
    }

    def config(self, settings: JsonFile) -> Config:
        settings.require(dual_chunk_attention_config=None)
        used = settings.get("use_sliding_window", False)
        window = settings.typed("sliding_window", int | None, 4096) if used else None
        config = replace(
            with_window(self.layout(settings), settings, window),  # unlike Qwen3, from layer 0
            qk_norm=True,
            attention_bias=settings.get("attention_bias", False),
        )
        if (step := settings.get("decoder_sparse_step", 1)) < 1:
            settings.refuse("decoder_sparse_step", "It must be 1 or more")
        dense, depth = settings.typed("mlp_only_layers", list[int], []), config.decoder_layers
        layers = tuple(index for index in range(step - 1, depth, step) if index not in dense)
        if not (layers and (count := _expert_count(settings, 128))):
            return config
        return replace(
            config,
            experts=count,
            experts_per_token=settings.get("num_experts_per_tok", 8),
            d_expert=settings.get("moe_intermediate_size", 768),
            expert_layers=layers if len(layers) < depth else (),
            expert_renormalize=settings.get("norm_topk_prob", False),
        )

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        layers = range(config.decoder_layers)
        return {
            "use_sliding_window": bool(config.window),
            "sliding_window": config.window,
            "num_experts": config.experts,
            "mlp_only_layers": [index for index in layers if not config.of_layer(index).experts],
        }


def _expert_count(settings: JsonFile, default: int) -> int:
    return settings.get("num_local_experts", settings.get("num_experts", default))


def _stacked_lazily(
    stored: LazyTensors, pattern: str, count: int, origin: str
) -> Callable[[], Tensor]:
    names = [pattern.format(expert) for expert in range(count)]
    require_names(names, stored.keys() & names, origin)
    return partial(_stacked, {name: stored.pop(name) for name in names}, origin)


def _stacked(experts: LazyTensors, origin: str) -> Tensor:
    tensors = {name: read() for name, read in experts.items()}
    first = next(iter(tensors.values()))
    for name, tensor in tensors.items():
        if (tensor.shape, tensor.dtype) != (first.shape, first.dtype):
            raise ModelError(f"In {origin}, {name} has not the shape or type of the first expert.")
    return torch.stack(list(tensors.values()))
