"""The modules that make a model quick to decode with, at each precision.

They act only in inference mode, so tracing and training still take torch's own path.
"""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from glassformer import kernels
from glassformer.accelerate.copies import (
    CopiedWeights,
    HalfKeys,
    Int8Weights,
    MergedWeights,
    wants_adapter,
)
from glassformer.accelerate.snapshots import hand_out
from glassformer.accelerate.spill import SpilledEmbedding, read_rows_from_file, release_if_spilled
from glassformer.accelerate.swap import modules_of, swap
from glassformer.core.attention import Attention
from glassformer.core.experts import ExpertLinear, Experts
from glassformer.core.lora import LoRALinear
from glassformer.core.tap import NO_TAP, Tap
from glassformer.core.transformer import Transformer
from glassformer.devices import one_thread
from glassformer.errors import ConfigError, warn
from glassformer.kernels.linear import linear

_CALIBRATION_TOKENS = 32
_LARGEST_HALF = torch.finfo(torch.float16).max
_DTYPES = {
    "fp32": torch.float32,
    "int8": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}


class _FloatLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_inference_mode_enabled():
            return super().forward(input)
        return linear(input, self.weight, self.bias)


class _FloatLoRA(MergedWeights):
    def forward(self, input: Tensor, tap: Tap = NO_TAP, name: str = "") -> Tensor:
        if not torch.is_inference_mode_enabled() or wants_adapter(tap, name):
            return super().forward(input, tap, name)
        return linear(input, self.merged(), self.bias)


class _Int8LoRA(Int8Weights, LoRALinear):
    def forward(self, input: Tensor, tap: Tap = NO_TAP, name: str = "") -> Tensor:
        if not (torch.is_inference_mode_enabled() and input.is_cpu) or wants_adapter(tap, name):
            return super().forward(input, tap, name)
        return self.quantised()[0](input)


class _Int8Linear(Int8Weights, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not (torch.is_inference_mode_enabled() and input.is_cpu):
            return super().forward(input)
        return self.quantised()[0](input)


class _Int8Experts(Int8Weights, ExpertLinear):
    def forward(self, x: Tensor, chosen: Tensor) -> Tensor:
        if not (torch.is_inference_mode_enabled() and x.is_cpu):
            return super().forward(x, chosen)
        y, matrices = x.new_zeros(*chosen.shape, self.out_features), self.quantised()
        for expert in chosen.unique().tolist():
            rows = chosen == expert
            y[rows] = matrices[expert](x[rows])
        return y


class BeamAttention(Attention):
    """Takes keys for each source, not for each row: its beams are so many more queries of them."""

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, M: Tensor, position_bias: Tensor | None, tap: Tap
    ) -> Tensor:
        if q.size(0) == k.size(0) or q.size(2) > 1:
            return super().forward(q, k, v, M, position_bias, tap)
        by_source = q.reshape(k.size(0), -1, q.size(1), q.size(3)).transpose(1, 2)
        heads = super().forward(by_source, k, v, M, position_bias, tap)
        return heads.transpose(1, 2).reshape(q.shape)


class _Int8Attention(BeamAttention, HalfKeys):
    """With the weights in 8 bits, keys and values would be most of what a step reads."""

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, M: Tensor, position_bias: Tensor | None, tap: Tap
    ) -> Tensor:
        if torch.is_inference_mode_enabled():
            k, v = (x.clamp(-_LARGEST_HALF, _LARGEST_HALF).half().to(q) for x in (k, v))
        return super().forward(q, k, v, M, position_bias, tap)


def check_precision(precision: str, device: torch.device) -> None:
    if precision not in _DTYPES:
        raise ConfigError(f"The precision is one of {', '.join(_DTYPES)}, not '{precision}'.")
    if precision == "int8" and device.type != "cpu":
        raise ConfigError("int8 runs on a CPU. Drop --device, or choose bf16 or fp16.")


def prepare(model: Transformer, device: torch.device, precision: str = "fp32") -> None:
    """Move `model` to `device` and set it up, in place, to decode at `precision`."""
    model.to(device, _DTYPES[precision])
    swap(model, {Attention: BeamAttention, LoRALinear: _FloatLoRA})
    if device.type != "cpu":
        return
    if precision == "int8" and kernels.library is None:
        warn(
            "int8 is emulated here, and slower than fp32. Its kernels need Linux or macOS, AVX2 or "
            "Arm's dot products, and a wheel that has them or a C compiler at install time."
        )
    swap(model, {nn.Linear: _FloatLinear})
    if precision == "int8":
        swap(model, {nn.Linear: _Int8Linear, LoRALinear: _Int8LoRA, ExpertLinear: _Int8Experts})
        for module in modules_of(model):
            if isinstance(module, Experts):  # a rounded router would choose other experts
                swap(module.w_router, {nn.Linear: _FloatLinear})
        if model.config.decoder_layers:
            swap(model.decoder, {Attention: _Int8Attention})
        _calibrate(model)
    for module in modules_of(model):
        if isinstance(module, nn.Linear | ExpertLinear | nn.Embedding):
            release_if_spilled(module.weight)
        if isinstance(module, nn.Embedding):
            read_rows_from_file(module)


def _calibrate(model: Transformer) -> None:
    """Quantises each map as a pass over random tokens reaches it, and shows it its inputs.

    Their common direction comes from the weights, so real text has much the same.
    """

    def quantise(module: Int8Weights, inputs: tuple[Tensor, ...]) -> None:
        rows = nn.functional.normalize(inputs[0].flatten(0, -2))  # or one huge row would decide
        module.direction = nn.functional.normalize(rows.nansum(dim=0), dim=0)
        module.quantised()

    config, seeded = model.config, torch.Generator().manual_seed(0)
    shape, inputs = (1, min(_CALIBRATION_TOKENS, config.max_length)), []
    if config.encoder_input != "tokens":
        inputs.append(torch.randn(1, *config.media_shape, generator=seeded) / 2)
    elif config.encoder_layers:
        size = config.source_vocab_size or config.vocab_size
        inputs.append(torch.randint(size, shape, generator=seeded))
    if config.decoder_layers:
        inputs.append(torch.randint(config.vocab_size, shape, generator=seeded))
    # With one thread, the last bits are the same however many the model is given later.
    with ExitStack() as hooks, one_thread(), torch.inference_mode():
        for module in modules_of(model):
            if isinstance(module, Int8Weights):
                hooks.enter_context(module.register_forward_pre_hook(quantise))
        model(*inputs)


def refresh_copies(model: nn.Module) -> None:
    """Bring the 8-bit and the merged weights up to date."""
    for module in modules_of(model):
        if isinstance(module, CopiedWeights):
            if module.exposed:
                module.compare_values()
            module.refresh()


def _refresh_if_used(model: nn.Module, _: object) -> None:
    if torch.is_inference_mode_enabled():
        refresh_copies(model)


def expose(model: nn.Module) -> None:
    """A user is handed the model. From now on its weights are read once more for each call."""
    hand_out(model)
    for table in model.modules():
        if isinstance(table, SpilledEmbedding):
            table.untouched = None
    hidden = [one for one in model.modules() if isinstance(one, CopiedWeights) and not one.exposed]
    for module in hidden:
        module.exposed = True
        module.compare_values()
    if hidden:
        model.register_forward_pre_hook(_refresh_if_used)
