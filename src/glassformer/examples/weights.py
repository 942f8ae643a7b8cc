"""Filling a model with the matrices that a file gives, and with seeded numbers for the rest."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.core.positions import SinusoidalPositions, sinusoids
from glassformer.core.rotary import Rotary
from glassformer.core.transformer import Transformer
from glassformer.errors import InputError, did_you_mean
from glassformer.examples.keys import KEYS
from glassformer.steps.step import Axis, Parameter
from glassformer.steps.table import StepTable, step_table
from glassformer.tracing.parameters import equation_parameters

_LARGEST = 1000
# The keys that set an axis's size, where they are not its name
_SIZES: dict[Axis, str] = {
    "position": "tokens",
    "width": "d_model",
    "concat": "heads · d_head",
    "hidden": "d_ff",
}
_OTHER_NAMES = {"d_k": "d_head", "layers": "encoder_layers", "text": "tokens"}
_SWITCHES = {
    r"b_[QKVO]": "attention_bias = true",
    r"b_[12]": "feed_forward_bias = true",
    "W_gate": "gated = true",
    "b_gate": "gated = true and feed_forward_bias = true",
    "b_out": "output_bias = true",
    "W_out": "tie_output = false",
    "P": 'positions = "learned"',
    "beta": 'norm = "layer"',
}


def own_parameters(transformer: Transformer) -> dict[str, Tensor]:
    """Each parameter once: a tied W_out is only another view of E."""
    parameters = equation_parameters(transformer)
    if transformer.config.tie_output:
        del parameters["W_out"]
    return parameters


@torch.no_grad()
def fill_weights(
    transformer: Transformer, given: Mapping[str, Any], lengths: Mapping[str, int], seed: int
) -> frozenset[str]:
    """Set every parameter, in float64. Returns the names of those that were seeded."""
    for module in transformer.double().modules():
        if isinstance(module, SinusoidalPositions):  # its table was made in float32
            module.weight = sinusoids(torch.arange(len(module.weight)), module.weight.size(1))
        elif isinstance(module, Rotary):  # whole-number positions would give float32 angles
            module.register_forward_pre_hook(lambda _, inputs: (inputs[0], inputs[1].double()))
    parameters, table = own_parameters(transformer), step_table(transformer.config)
    for name, values in parameters.items():
        values.copy_(_default(table.parameters[name], values.shape, seed))
    for name, value in given.items():
        if name not in parameters:
            raise unknown_key_error(name, [table.parameters[known] for known in parameters])
        parameter, shape = table.parameters[name], tuple(parameters[name].shape)
        if parameter.axes[0] == "position":  # the rows that no token reaches may be left out
            rows = len(value) if isinstance(value, list) else 0
            shape = (min(max(rows, lengths[parameter.stack]), shape[0]), shape[1])
        parameters[name][: shape[0]] = _as_tensor(name, value, shape, _sizes(parameter, table))
    return frozenset(name for name in parameters.keys() - given if parameters[name].dim() == 2)


def seeded_number(seed: int, *place: object) -> int:
    """A hash, not a generator: it depends on no library's version and on no other draw."""
    text = "/".join(map(str, (seed, *place)))
    return int.from_bytes(hashlib.sha256(text.encode("utf-8")).digest()[:8], "big")


def _default(parameter: Parameter, shape: torch.Size, seed: int) -> Tensor:
    if len(shape) == 1:
        return torch.full(shape, float(parameter.symbol == "gamma"))
    most = 9 if parameter.symbol in ("E", "P") else 5
    cells = product(*map(range, shape))
    tenths = [seeded_number(seed, parameter.name, *cell) % (2 * most + 1) - most for cell in cells]
    return torch.tensor(tenths, dtype=torch.float64).view(shape) / 10


def _sizes(parameter: Parameter, table: StepTable) -> str:
    """Its shape, in the keys of the file."""
    step = table[parameter.step]
    sizes = " × ".join(_SIZES.get(axis, axis) for axis in parameter.axes)
    if "key" in step.axes:
        sizes = sizes.replace("heads", "kv_heads")
    return f"{sizes}: the heads side by side" if step.by_head and len(parameter.axes) > 1 else sizes


def _as_tensor(name: str, value: Any, shape: tuple[int, ...], sizes: str) -> Tensor:
    if _shape_of(value) != shape:
        raise InputError(
            f"{name} must be {_in_words(shape)} ({sizes}), but it {_what_it_is(value)}."
        )
    for number in value if len(shape) == 1 else (number for row in value for number in row):
        if type(number) not in (int, float) or not abs(number) <= _LARGEST:
            raise InputError(
                f"{name} holds {number!r:.40}. Write numbers from -{_LARGEST} to {_LARGEST}, "
                "without quotes."
            )
    return torch.tensor(value, dtype=torch.float64)


def _shape_of(value: Any) -> tuple[int, ...] | None:
    """None for anything but a list or a list of equally long lists."""
    if not isinstance(value, list):
        return None
    widths = {len(row) if isinstance(row, list) else None for row in value}
    if len(widths) > 1:
        return None
    return (len(value), *(width for width in widths if width is not None))


def _in_words(shape: tuple[int, ...]) -> str:
    return f"one list of {shape[0]}" if len(shape) == 1 else f"{shape[0]} × {shape[1]}"


def _what_it_is(value: Any) -> str:
    if shape := _shape_of(value):
        return f"is {_in_words(shape)}"
    if isinstance(value, list) and all(isinstance(row, list) for row in value):
        return f"has rows of {', '.join(str(len(row)) for row in value[:20])} numbers"
    return f"is {value!r:.40}"


def unknown_key_error(key: str, parameters: Sequence[Parameter] = ()) -> InputError:
    return InputError(f"There is no key or matrix '{key}'.{_hint(key, parameters)}")


def _hint(key: str, parameters: Sequence[Parameter]) -> str:
    """`key` is a dotted key of the TOML file that names nothing."""
    *tables, last = key.split(".")
    known = [*KEYS, *(one.name for one in parameters)]
    if tables and last in known:
        return f" Move {last} above the first [table]."
    if {"q_norm", "k_norm"} & set(tables) and all(one.axes != ("d_head",) for one in parameters):
        return " It needs qk_norm = true."
    if namesakes := [one.name for one in parameters if one.symbol == last]:
        nearest = did_you_mean(key, namesakes) or f" Did you mean '{namesakes[0]}'?"
        return nearest + (" Layers count from 0." if any(map(str.isdigit, tables[1:])) else "")
    for pattern, switch in _SWITCHES.items():
        if re.fullmatch(pattern, last):
            return f" It needs {switch}."
    if meant := ({one.lower(): one for one in known} | _OTHER_NAMES).get(key.lower()):
        return f" Did you mean '{meant}'?"
    return did_you_mean(key, known) or f" The keys are: {', '.join(KEYS)}."
