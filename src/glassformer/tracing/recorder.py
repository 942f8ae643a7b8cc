"""Running a forward pass with a tap that records steps and applies edits."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from glassformer.accelerate.snapshots import plain
from glassformer.accelerate.swap import modules_of
from glassformer.core.config import Config
from glassformer.core.tap import Probe, Tap
from glassformer.core.transformer import Transformer
from glassformer.devices import device_of, free_memory
from glassformer.errors import InputError
from glassformer.inference.batching import pad
from glassformer.steps.backward import gradients_at
from glassformer.steps.table import matching, shape_of, step_table
from glassformer.tracing.axis import Media, Rows, Tokens
from glassformer.tracing.edits import Edit, PaddedBatch, RowEdits
from glassformer.tracing.loss import backpropagate, weights_learning
from glassformer.tracing.parameters import KeptParameters, named_parameters
from glassformer.tracing.recording import Recording

_MOST_BYTES = 2e9

Inputs = Mapping[str, Sequence[int] | Media]  # by stack


class Logit(NamedTuple):
    """One logit or, with `instead`, the gap between two."""

    row: int
    word: int
    instead: int | None = None

    def of(self, logits: Tensor) -> Tensor:  # (…, V) → (…), at its row
        return logits[..., self.word] - (0 if self.instead is None else logits[..., self.instead])


def record(
    transformer: Transformer,
    inputs: Inputs,
    edits: Mapping[str, Edit] | None = None,
    steps: Sequence[str] | None = None,
    segments: Sequence[int] | None = None,  # of the encoder's tokens, if it reads a pair
    labels: Sequence[int] | None = None,
) -> Recording:
    return record_batch(transformer, [rows_of(inputs, segments)], edits, steps, (), labels)[0]


def rows_of(inputs: Inputs, segments: Sequence[int] | None) -> dict[str, Tokens | Media]:
    pair = list(segments) if segments else None
    return {
        stack: given
        if isinstance(given := inputs[stack], Media)
        else Tokens(list(given), pair if stack == "encoder" else None)
        for stack in ("encoder", "decoder")
        if stack in inputs
    }


def batched(
    transformer: Transformer, rows: Sequence[Tokens | Media]
) -> tuple[Tensor, Tensor | None]:
    """One stack's input for a batch, and its mask if any row is padded."""
    if ids := [one.ids for one in rows if isinstance(one, Tokens)]:
        return pad(ids, device_of(transformer))
    inputs = torch.stack([one.inputs for one in rows if not isinstance(one, Tokens)])
    return inputs.to(transformer.media_embedder.positions.weight), None


def record_batch(
    transformer: Transformer,
    batch: Sequence[Mapping[str, Tokens | Media]],
    edits: RowEdits,
    steps: Sequence[str] | None,
    gradients_of: Sequence[Logit] = (),
    labels: Sequence[int] | None = None,
) -> list[Recording]:
    """One padded pass. No recording and no edit sees the padding."""
    config, grad = transformer.config, torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(grad):
        run = padded_pass(transformer, batch)
        return record_pass(transformer, config, run, batch, edits, steps, gradients_of, labels)


def padded_pass(
    transformer: Transformer, batch: Sequence[Mapping[str, Tokens | Media]]
) -> Callable[[Tap], Tensor]:
    """From a tap to the batch's logits."""
    by_stack = [[one[stack] for one in batch] for stack in batch[0]]
    inputs, masks = zip(*(batched(transformer, rows) for rows in by_stack), strict=True)
    options = dict(zip(("mask", "target_mask"), masks, strict=False))
    texts = [one for one in by_stack[0] if isinstance(one, Tokens)]
    if any(one.segments for one in texts):
        segments = [one.segments or [0] * len(one) for one in texts]
        options["segments"] = pad(segments, device_of(transformer))[0]

    def run(tap: Tap) -> Tensor:
        logits: Tensor = transformer(*inputs, **options, tap=tap)
        return logits

    return run


def record_pass(
    model: nn.Module,
    config: Config,
    run: Callable[[Tap], Any],  # one forward pass of `model`; for gradients, it gives the logits
    batch: Sequence[Mapping[str, Rows]],
    edits: RowEdits = None,
    steps: Sequence[str] | None = None,
    gradients_of: Sequence[Logit] = (),  # none, or one for each row
    labels: Sequence[int] | None = None,  # of a batch of one, for the backward pass of its loss
) -> list[Recording]:
    """The keys of `edits` and the items of `steps` are step names or globs."""
    table = step_table(config)
    kept = set(table if steps is None else matching(table, steps))
    # A norm is shown with the mean and variance of its input.
    kept |= {table[name].operands[0] for name in kept if table[name].operation == "norm"}
    lengths = [{stack: len(rows) for stack, rows in one.items()} for one in batch]
    padded = PaddedBatch(config, lengths, edits)
    watched, weights = set(kept if gradients_of or labels else ()), {}
    if labels:
        watched |= {step.name for stack in batch[0] for step in table.streams(stack)}
        used = set(gradients_at(config, kept))
        weights = {name: one for name, one in named_parameters(model).items() if name in used}
    _require_memory(config, kept, lengths, bool(watched), set(weights.values()))
    values: list[dict[str, Tensor]] = [{} for _ in batch]
    read = [dict(one) for one in batch]
    followed: dict[str, Tensor] = {}

    # With the weights frozen, autograd follows only what comes from an edit that needs a gradient.
    may_learn = bool(padded.edited) and not watched and torch.is_grad_enabled()
    attached: list[dict[str, Tensor]] = [{} for _ in batch]

    def visit(name: str, before: Tensor) -> Tensor:
        tensor, step = padded.apply(name, before), table[name]
        if may_learn and tensor.requires_grad and not before.requires_grad:
            _require_memory(config, kept, lengths, True, ())
        for row in range(len(batch)):
            own = padded.row(name, tensor, row)
            if step.role == "ids" and isinstance(tokens := read[row][step.stack], Tokens):
                read[row][step.stack] = replace(tokens, ids=own.tolist())
            if name in kept and may_learn and own.requires_grad:
                attached[row][name] = own.to("cpu", plain(own).dtype, copy=True).contiguous()
                values[row][name] = attached[row][name].detach()
            elif name in kept:
                values[row][name] = _copy(own)
        if name in watched and tensor.is_floating_point():
            tensor = followed[name] = tensor if tensor.requires_grad else _leaf(tensor)
        return tensor

    loss, by_row = None, [dict[str, Tensor]() for _ in batch]
    learning = weights_learning(model, bool(labels)) if labels or may_learn else nullcontext()
    with torch.set_grad_enabled(bool(watched) or may_learn), evaluating(model), learning:
        logits = run(Probe(kept | watched | padded.edited, visit, known=table))
        if labels:
            loss, found = backpropagate(model, logits[0], labels, followed, weights)
            by_row = [{x: found[x] for x in gradients_at(config, kept)}]
        elif followed:
            # Rows do not meet, so the sum's gradient holds each row's own.
            chosen = [one.of(logits[row, one.row]) for row, one in enumerate(gradients_of)]
            total, inputs = torch.stack(chosen).sum(), list(followed.values())
            gradients = torch.autograd.grad(total, inputs, materialize_grads=True)
            found = dict(zip(followed, gradients, strict=True))
            for row, own in enumerate(by_row):
                own |= {x: _copy(padded.row(x, found[x], row)) for x in table if x in found}
    padded.require_applied()
    parameters = KeptParameters(model)
    return [
        Recording(
            config=config,
            values={name: values[row][name] for name in table if name in values[row]},
            gradients=by_row[row],
            attached=attached[row],
            loss=loss,
            parameters=parameters,
            rows=read[row],
            edited=frozenset(padded.edits[row].applied),
        )
        for row in range(len(batch))
    ]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No dropout within the block."""
    training = [module for module in modules_of(model) if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _copy(tensor: Tensor) -> Tensor:
    return plain(tensor).clone(memory_format=torch.contiguous_format)


def _leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_()


def _require_memory(
    config: Config,
    names: set[str],
    lengths: Sequence[Mapping[str, int]],
    gradients: bool,
    weights: Iterable[Tensor],  # whose gradients are kept
) -> None:
    table = step_table(config)

    def size_of(names: Iterable[str], row: Mapping[str, int]) -> int:
        return 4 * sum(math.prod(shape_of(table[name], config, row)) for name in names)

    size = sum(size_of(names, row) for row in lengths)
    longest = {stack: max(row[stack] for row in lengths) for stack in lengths[0]}
    if gradients:  # the pass itself then keeps most steps, padding and all
        size = 2 * size + len(lengths) * size_of(table, longest) // 2
        size += 4 * sum(one.numel() for one in weights)
    elif len(lengths) > 1:
        size += len(lengths) * size_of(list(table)[-1:], longest)  # as large as any logits
    limit = min(_MOST_BYTES, free_memory() / 2)
    if size > limit:
        count, is_text = sum(sum(row.values()) for row in lengths), config.encoder_input == "tokens"
        advice = "Shorten the text, or keep" if is_text else "Keep"
        if len(lengths) > 1:
            inputs = "texts" if is_text else "inputs"
            advice = f"Give fewer {inputs} at once, use model.activations, or keep"
        raise InputError(
            f"A trace of {count:,} {'tokens' if is_text else 'rows'} would take {size / 1e9:.1f} "
            f"GB, and the limit is {limit / 1e9:.1f} GB. {advice} fewer steps with --step "
            "(steps= in Python), such as '*.0.self_attention.weights'."
        )
