"""Some steps of the pass, for any number of inputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.tap import Probe
from glassformer.devices import free_memory
from glassformer.errors import ConfigError, InputError, StepError
from glassformer.inference.batching import batches_by_length
from glassformer.questions.interventions import measuring
from glassformer.questions.many import Messages, Track
from glassformer.questions.prompt import Prompt
from glassformer.steps.step import Step
from glassformer.steps.table import shape_of, step_table
from glassformer.tracing.edits import Edit, PaddedBatch
from glassformer.tracing.recorder import padded_pass

_BATCH_TOKENS = 1024
_BATCH_CELLS = 1 << 24  # in the widest step, which for logits allows fewer tokens
_TOKEN_AXES = ("token", "query", "key", "patch", "frame")  # whose length is the input's


class Request(NamedTuple):
    """One input, and what is asked of it."""

    prompt: Prompt
    place: str  # for messages, such as "Line 12"
    position: int | str | None = None
    edits: Mapping[str, Edit] | None = None


class Activations(dict[str, Any]):
    """By step, a tensor for each input: in a list, or stacked where no axis of tokens is left."""

    tokens: dict[str, list[list[str]]]  # by stack, each input's

    def __repr__(self) -> str:
        count = len(next(iter(self.values()), ()))
        return f"<glassformer activations of {count:,} inputs: {', '.join(self)}>"


def collect(requests: Sequence[Request], steps: Sequence[Step], track: Track) -> Activations:
    requests = read_all(requests, steps, track)
    config, found = requests[0].prompt.checkpoint.config, Activations()
    shapes = {
        step.name: [
            _kept_shape(step, shape_of(step, config, x.prompt.lengths), x) for x in requests
        ]
        for step in steps
    }
    size = 4 * sum(math.prod(shape) for of_step in shapes.values() for shape in of_step)
    if size > (limit := 0.8 * free_memory()):
        raise InputError(
            f"These activations would take {size / 1e9:.1f} GB, and there is room for "
            f"{limit / 1e9:.1f}. Keep fewer steps, or one token of each text with position=."
        )
    for step in steps:
        found[step.name] = _room_for(step, shapes[step.name], requests[0].position is not None)
    for index, values in stream(requests, steps, track):
        for step in steps:
            found[step.name][index].copy_(_kept(step, values[step.name], requests[index].position))
    stacks = {stack for step in steps for stack in (step.stack, step.key_stack)}
    found.tokens = {
        stack: [one.prompt.row_names(stack) for one in requests] for stack in sorted(stacks)
    }
    return found


def read_all(requests: Sequence[Request], steps: Sequence[Step], track: Track) -> list[Request]:
    """Before any pass, so that a bad input shows at once."""
    checkpoint, read = requests[0].prompt.checkpoint, []
    # The decoder will not run, so there is no need to find its text.
    skips_output = checkpoint.writes_text and all(step.stack == "encoder" for step in steps)
    with Messages() as messages:
        for one in track(requests, len(requests), "Reading"):
            if skips_output and one.prompt.target is None:
                one = one._replace(prompt=replace(one.prompt, target=""))
            with messages.about(one.place):
                _ = one.prompt.reading
            read.append(one)
    return read


def stream(
    requests: Sequence[Request], steps: Sequence[Step], track: Track
) -> Iterator[tuple[int, dict[str, Tensor]]]:
    """Each input's index and its steps, the shortest input first. Copy what you keep of them."""
    checkpoint = requests[0].prompt.checkpoint
    lengths = [sum(one.prompt.lengths.values()) for one in requests]
    widest = max(shape_of(x, checkpoint.config, requests[0].prompt.lengths)[-1] for x in steps)

    def rows() -> Iterator[tuple[int, dict[str, Tensor]]]:
        for batch in batches_by_length(lengths, min(_BATCH_TOKENS, _BATCH_CELLS // widest)):
            values = _run(checkpoint, [requests[index] for index in batch], steps)
            yield from zip(batch, values, strict=True)

    yield from track(rows(), len(requests), "Running")


class _Finished(Exception):
    """Ends a pass once it has given every step that is wanted."""


def _run(
    checkpoint: Checkpoint, batch: Sequence[Request], steps: Sequence[Step]
) -> list[dict[str, Tensor]]:
    config, wanted, seen = checkpoint.config, {step.name for step in steps}, dict[str, Tensor]()
    padded = PaddedBatch(config, [x.prompt.lengths for x in batch], [x.edits for x in batch])

    def visit(name: str, tensor: Tensor) -> Tensor:
        tensor = padded.apply(name, tensor)
        if name in wanted:
            seen[name] = tensor.cpu()
            if len(seen) == len(wanted):
                raise _Finished
        return tensor

    with measuring(checkpoint), suppress(_Finished):
        run = padded_pass(checkpoint.transformer, [one.prompt.reading.rows for one in batch])
        run(Probe(wanted | padded.edited, visit, known=step_table(config)))
    try:
        padded.require_applied()
    except StepError as error:
        raise StepError(f"{error} The pass stops at the last step that is kept.") from None
    return [{x: padded.row(x, seen[x], row) for x in seen} for row in range(len(batch))]


def _token_axes(step: Step) -> list[int]:
    return [at for at, axis in enumerate(step.axes) if axis in _TOKEN_AXES]


def _holds_indices(step: Step) -> bool:
    return step.role in ("ids", "chosen")


def _kept_shape(step: Step, shape: tuple[int, ...], request: Request) -> tuple[int, ...]:
    position: Any = request.position
    if position is not None and position != "mean" and not hasattr(position, "__index__"):
        raise ConfigError(f"position is a token's index, such as -1, or 'mean', not {position!r}.")
    if position is None or not (axes := _token_axes(step)):
        return shape
    if position == "mean" and _holds_indices(step):
        raise ConfigError(f"{step.name} holds indices, which have no mean. Leave that step out.")
    if position != "mean" and not -shape[axes[0]] <= position < shape[axes[0]]:
        raise InputError(
            f"{request.place}: it has {shape[axes[0]]:,} tokens in {step.name}, so it has no "
            f"position {position}."
        )
    return shape[: axes[0]] + shape[axes[0] + 1 :]


def _kept(step: Step, value: Tensor, position: int | str | None) -> Tensor:
    if position is None or not (axes := _token_axes(step)):
        return value
    if isinstance(position, str):
        return value.float().mean(dim=axes[0])
    return value.select(axes[0], position)


def _room_for(
    step: Step, shapes: Sequence[tuple[int, ...]], by_position: bool
) -> Tensor | list[Tensor]:
    """One block: small tensors, made between a pass's large ones, would fragment the heap."""
    sizes = list(map(math.prod, shapes))
    block = torch.empty(sum(sizes), dtype=torch.long if _holds_indices(step) else torch.float32)
    if len(_token_axes(step)) <= by_position:
        return block.view(len(shapes), *shapes[0])
    ends = zip(accumulate(sizes), sizes, shapes, strict=True)
    return [block[end - size : end].view(shape) for end, size, shape in ends]
