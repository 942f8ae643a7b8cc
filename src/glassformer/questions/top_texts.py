"""The texts that most excite a neuron, or a direction."""

import heapq
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glassformer.errors import ConfigError, InputError, ModelError
from glassformer.questions.activations import Request, read_all, stream
from glassformer.questions.interventions import require_finite
from glassformer.questions.many import Track
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable, axis_sizes, matching

_QUANTILES = (0, 50, 90, 99, 100)


def top_texts(
    requests: Sequence[Request],
    step: str,
    neuron: int | None,
    direction: Any,
    top: int,
    start: int,
    track: Track,
) -> dict[str, Any]:
    """Plain data, with the keys that docs/data-sets.md lists. It holds only the best so far."""
    checkpoint = requests[0].prompt.checkpoint
    if checkpoint.config.encoder_input != "tokens":
        raise ModelError(f"{checkpoint.name} reads no text. Use model.activations.")
    for flag, value, least in (("--top", top, 1), ("--start", start, 0)):
        if not (hasattr(value, "__index__") and value >= least):
            raise ConfigError(f"{flag} must be a whole number, {least} or more, not {value!r}.")
    chosen = _one_step(requests[0].prompt.table, step)
    width = axis_sizes(chosen, checkpoint.config, {"encoder": 1, "decoder": 1})[chosen.axes[1]]
    measure = _measure(chosen, width, neuron, direction)
    requests = read_all(requests, [chosen], track)

    best: list[tuple[float, int, list[float]]] = []  # a heap; the index is negated, to break ties
    peaks = []
    for index, values in stream(requests, [chosen], track):
        scores = require_finite(checkpoint, measure(values[chosen.name].float())).tolist()
        if len(scores) > start:
            peaks.append(max(scores[start:]))
            push = heapq.heappush if len(best) < top else heapq.heappushpop
            push(best, (peaks[-1], -index, scores))
    if not peaks:
        raise InputError(f"No text has a token at --start {start}. Choose a smaller one.")

    def described(peak: float, index: int, scores: list[float]) -> dict[str, Any]:
        request = requests[index]
        whole = chosen.axes[0] == "text"
        return {
            "index": index,
            "place": request.place,
            "text": request.prompt.typed,
            "tokens": [request.prompt.typed] if whole else request.prompt.row_names(chosen.stack),
            "values": scores,
            "position": scores.index(peak, start),
            "value": peak,
        }

    quantiles = np.percentile(peaks, _QUANTILES).tolist()
    return {
        "model": checkpoint.name,
        "step": chosen.name,
        "neuron": None if neuron is None else int(neuron),
        "start": int(start),
        "count": len(peaks),
        "too_short": len(requests) - len(peaks),
        "percentiles": dict(zip(map(str, _QUANTILES), quantiles, strict=True)),
        "texts": [described(x, -index, row) for x, index, row in sorted(best, reverse=True)],
    }


def _one_step(table: StepTable, name: object) -> Step:
    found = matching(table, [name]) if isinstance(name, str) else []
    if len(found) != 1:
        example = (found or [table.find("activated")[0].name])[0]
        raise ConfigError(f"--step takes the name of one step, such as {example}, not {name!r}.")
    step = table[found[0]]
    if len(step.axes) != 2 or step.axes[0] not in ("token", "text") or "choice" in step.axes:
        others = (table.beside(step, role) for role in ("concat", "update"))
        advice = next((f" Try {one.name}." for one in others if one), "")
        raise ConfigError(
            f"{step.name} has the axes ({', '.join(step.axes)}), and this needs one vector for "
            f"each token, whose columns always mean the same.{advice}"
        )
    return step


def _measure(step: Step, width: int, neuron: Any, direction: Any) -> Callable[[Tensor], Tensor]:
    """(T, width) → (T,)"""
    if (neuron is None) == (direction is None):
        raise ConfigError("Give either --neuron or, in Python, direction=.")
    if neuron is not None:
        if not (hasattr(neuron, "__index__") and 0 <= neuron < width):
            raise ConfigError(f"{step.name} has the neurons 0 to {width - 1:,}, not {neuron!r}.")
        return lambda x: x[:, neuron]
    try:
        vector = torch.as_tensor(direction).detach().to("cpu", torch.float32)
    except (TypeError, ValueError, RuntimeError):
        vector = torch.empty(0)
    if vector.shape != (width,) or not 0 < vector.norm() < torch.inf:
        raise ConfigError(
            f"A direction in {step.name} is a vector of {width:,} finite numbers, not all 0."
        )
    unit: Tensor = vector / vector.norm()
    return lambda x: x @ unit
