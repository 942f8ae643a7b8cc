"""From gradients to new weights: the optimisers, their rates over time, and mixed precision."""

import math
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.core.embedding import token_tables
from glassformer.core.transformer import Transformer
from glassformer.devices import device_of
from glassformer.training.muon import Muon
from glassformer.training.settings import Hyperparameters

_DECAYING_SHARE = 0.7
_MATRICES = (".weight", ".lora_a", ".lora_b")


def learning_rate(settings: Hyperparameters, d_model: int, step: int, progress: float) -> float:
    """The rate of step 1, 2, …, when a share `progress` of the run is behind."""
    warmup = max(1, settings.warmup)
    if settings.optimizer == "paper":
        return (
            settings.learning_rate
            / math.sqrt(d_model)
            * min(1 / math.sqrt(step), step / math.pow(warmup, 1.5))
        )
    return settings.learning_rate * min(1, step / warmup) * min(1, (1 - progress) / _DECAYING_SHARE)


def _kept_gradients(transformer: Transformer) -> dict[Tensor, Tensor]:
    """A classifier's batch adds to a few rows of a table's gradient, which is slow to allocate."""
    kept: dict[Tensor, Tensor] = {}
    for one in transformer.modules() if transformer.config.num_labels else ():
        if isinstance(one, nn.Embedding) and one.weight.requires_grad and one.weight.is_cpu:
            one.sparse = True
            kept[one.weight] = one.weight.grad = torch.zeros_like(one.weight)
    return kept


class Optimizer:
    def __init__(self, transformer: Transformer, settings: Hyperparameters) -> None:
        named = {name: one for name, one in transformer.named_parameters() if one.requires_grad}
        self._parameters, self._clip = list(named.values()), settings.clip
        self._device = device_of(transformer)
        matrices, others = list[Tensor](), dict[str, Tensor]()
        for name, parameter in named.items():
            # A router's few columns are not orthogonal by nature, so it stays with Adam.
            in_layer = ".layers." in name and name.endswith(_MATRICES) and parameter.dim() >= 2
            if in_layer and "w_router" not in name:
                matrices.append(parameter)
            else:
                others[name] = parameter

        last = set(transformer.output_head.w_out.parameters())
        tables = {table.weight for table in token_tables(transformer)}

        def settings_of(name: str) -> dict[str, Any]:
            parameter = others[name]
            share = settings.adam_ratio if settings.optimizer == "muon" else 1.0
            decay = settings.weight_decay if parameter.dim() == 2 else 0.0
            if parameter in last:
                share *= settings.head_ratio
            if parameter in tables:  # smaller steps for a smaller table, which decays as fast
                share, decay = share * settings.embedding_ratio, decay / settings.embedding_ratio
            if ".layers." in name and parameter.dim() == 1:
                share *= settings.bias_ratio
            return {"weight_decay": decay, "share": share}

        groups = [
            {"params": [others[name] for name in alike], **chosen}
            for chosen, alike in groupby(others, key=settings_of)
        ]  # in the model's order, by which a saved state names them
        self._parts: list[torch.optim.Optimizer] = []
        if settings.optimizer == "muon":
            self._parts.append(Muon(matrices, settings.learning_rate, settings.weight_decay))
        else:
            groups.append({"params": matrices, "weight_decay": settings.weight_decay})
        self._parts.append(torch.optim.AdamW(groups, betas=(0.9, 0.98), eps=1e-9, fused=True))

        self._kept = _kept_gradients(transformer)

        on_cuda = self._device.type == "cuda"
        self._float16 = on_cuda and not torch.cuda.is_bf16_supported(including_emulation=False)
        self._scaler = torch.amp.GradScaler("cuda", enabled=self._float16)

    def mixed_precision(self) -> AbstractContextManager[Any]:
        dtype = torch.float16 if self._float16 else torch.bfloat16
        return torch.autocast("cuda", dtype, enabled=self._device.type == "cuda")

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def step(self, rate: float) -> bool:
        """Use up the gradients. If they are not finite, change nothing and return false."""
        for part in self._parts:
            self._scaler.unscale_(part)
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._clip or math.inf)
        finite = bool(norm.isfinite())
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = rate * group.get("share", 1.0)
            if finite:
                part.step()
            part.zero_grad()
        for table, gradient in self._kept.items():
            table.grad = gradient.zero_()
        self._scaler.update()
        # In float16 an overflow only means that the scale was too large, until it is down to 1.
        return finite or (self._float16 and self._scaler.get_scale() >= 1)

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self._parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        stored = [part.state_dict() for part in self._parts]
        for key, value in tensors.items():
            number, index, name = key.split(".")
            stored[int(number)]["state"].setdefault(int(index), {})[name] = value.clone()
        for part, state in zip(self._parts, stored, strict=True):
            part.load_state_dict(state)
