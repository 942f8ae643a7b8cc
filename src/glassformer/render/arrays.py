"""A recording's numbers, by name: as a NumPy archive, or as JSON."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from glassformer.steps.backward import PREFIX, gradients_at
from glassformer.tracing.backward import sizes_by_layer
from glassformer.tracing.loss import length_of
from glassformer.tracing.recording import Recording


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    steps, gradients = _chosen(recording, names)
    arrays = {name: one.numpy() for name, one in steps.items()}
    if recording.loss:
        arrays["loss"] = np.array(recording.loss.value)
        arrays |= {PREFIX + name: one.numpy() for name, one in gradients.items()}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def as_json(recording: Recording, names: Sequence[str] | None) -> dict[str, Any]:
    """Only a worked example and the chosen steps come with their numbers."""

    def described(tensor: Tensor) -> dict[str, Any]:
        found = {"shape": list(tensor.shape), "length": _finite(length_of(tensor))}
        return found | {"values": _finite(tensor.tolist())} if names or recording.lesson else found

    steps, gradients = _chosen(recording, names)
    found: dict[str, Any] = {"model": recording.model_name, "text": recording.text}
    found |= {"output": recording.output, "tokens": recording.tokens}
    found["steps"] = {name: described(one) for name, one in steps.items()}
    if loss := recording.loss:
        found |= {"loss": _finite(loss.value), "labels": loss.labels, "own_labels": loss.own_labels}
        layers = sizes_by_layer(recording)
        found["layers"] = [dict(zip(x._fields, _finite(list(x)), strict=True)) for x in layers]
        found["gradients"] = {name: described(one) for name, one in gradients.items()}
    return found


def _chosen(
    recording: Recording, names: Sequence[str] | None
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    steps = {name: recording.values[name] for name in names or recording.values}
    held = recording.gradients if recording.loss else {}
    return steps, {x: held[x] for x in gradients_at(recording.config, steps) if x in held}


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
