"""Which mask acts on a step, and which cells it forbids."""

import torch
from torch import Tensor

from glassformer.core.visibility import Visibility
from glassformer.steps.step import Step
from glassformer.tracing.recording import Recording


def mask_of(recording: Recording, step: Step) -> Step | None:
    """The mask that the step is, or that its self-attention adds."""
    if step.axes[-2:] != ("query", "key"):
        return None
    if step.operation == "given":
        return step
    masked = recording.table.beside(step, "masked")
    return recording.table[masked.operands[1]] if masked and masked.operation == "add" else None


def forbidden_cells(recording: Recording, weights: Step) -> Tensor:
    """(queries, keys): from the trace where it has the mask, and otherwise from the rule."""
    values, mask = recording.values[weights.name], mask_of(recording, weights)
    M = recording.values.get(weights.operands[0], recording.values.get(mask.name) if mask else None)
    if M is None or M.shape[-2:] != values.shape[1:]:  # either may be cut to its first rows
        queries, keys = (torch.arange(size) for size in values.shape[1:])
        window = mask.window if mask else None
        M = Visibility(queries, keys, causal=weights.key_stack == "decoder", window=window).M
    return (M.isneginf() & (values == 0)).all(dim=0)
