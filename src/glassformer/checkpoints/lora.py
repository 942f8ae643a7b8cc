"""Giving a model LoRA's adapters, training only those, and merging them into its weights."""

from dataclasses import replace

import torch
from torch import Tensor

from glassformer.accelerate.copies import merged_weight
from glassformer.checkpoints.weights import assemble, skeleton
from glassformer.core.config import Config
from glassformer.core.lora import LoRALinear
from glassformer.core.transformer import Transformer
from glassformer.errors import ConfigError, warn


def with_lora(transformer: Transformer, rank: int) -> Transformer:
    """The same function, on the same weights, with an adapter on each linear map of its layers.

    Adapters that it already has are kept if they have this rank, and else merged into W first.
    """
    if rank < 1:
        raise ConfigError(f"The rank of a LoRA must be 1 or more, not {rank}.")
    if transformer.config.lora_rank == rank:
        return transformer
    transformer = without_lora(transformer)
    config, weights = replace(transformer.config, lora_rank=rank), _weights_of(transformer)
    adapters = adapters_of(skeleton(config))
    widest = max(min(one.weight.shape) for one in adapters.values())
    if rank > widest:
        raise ConfigError(f"No matrix of this model has a rank above {widest}, so {rank} is idle.")
    if config.experts:
        warn("LoRA leaves the experts and their routers as they are, and adapts the other maps.")
    for path, one in adapters.items():
        like = weights[f"{path}.weight"]
        a = torch.randn(one.lora_a.shape) * (3 * one.in_features) ** -0.5
        weights[f"{path}.lora_a"] = a.to(like.device)
        weights[f"{path}.lora_b"] = like.new_zeros(one.lora_b.shape)
    return assemble(config, weights, "The model").train(transformer.training)


def train_only_adapters(transformer: Transformer) -> None:
    if not transformer.config.lora_rank:
        raise ConfigError("This model has no adapters to train.")
    transformer.requires_grad_(False)
    for one in adapters_of(transformer).values():
        one.lora_a.requires_grad_()
        one.lora_b.requires_grad_()


def without_lora(transformer: Transformer) -> Transformer:
    """The same function from a model without adapters: each W becomes a new W + s A B."""
    if not transformer.config.lora_rank:
        return transformer
    weights = _weights_of(transformer)
    for path, one in adapters_of(transformer).items():
        del weights[f"{path}.lora_a"], weights[f"{path}.lora_b"]
        weights[f"{path}.weight"] = merged_weight(one)
    config = replace(transformer.config, lora_rank=0, lora_scale=Config.lora_scale)
    return assemble(config, weights, "The model").train(transformer.training)


def adapters_of(transformer: Transformer) -> dict[str, LoRALinear]:
    return {path: one for path, one in transformer.named_modules() if isinstance(one, LoRALinear)}


def _weights_of(transformer: Transformer) -> dict[str, Tensor]:
    return {name: one.data for name, one in transformer.named_parameters()}
