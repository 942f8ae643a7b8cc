"""The public `from_torch`, and the module that it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.api.trace import Trace
from glassformer.checkpoints.torch_nn import read_stacks
from glassformer.core.tap import NO_TAP, Probe, Tap
from glassformer.errors import InputError
from glassformer.steps.table import step_table
from glassformer.tracing.axis import Vectors
from glassformer.tracing.edits import Edit
from glassformer.tracing.recorder import record_pass

# For each attention: the stacks of its queries and its keys, and torch's names for its two masks
_MASKS = {
    "encoder": ("encoder", "encoder", "src_mask", "src_key_padding_mask"),
    "decoder": ("decoder", "decoder", "tgt_mask", "tgt_key_padding_mask"),
    "cross": ("decoder", "encoder", "memory_mask", "memory_key_padding_mask"),
}


class Converted(nn.Module):
    """Our stacks with torch's weights. It takes the vectors and the masks that torch's took."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.config, stacks, self._batch_first = read_stacks(module)
        self._name = f"torch.nn.{'Transformer' if 'decoder' in stacks else 'TransformerEncoder'}"
        self.encoder, self.decoder = stacks["encoder"], stacks.get("decoder")
        self.train(module.training)

    def forward(self, src: Tensor, tgt: Tensor | None = None, **masks: Tensor | None) -> Tensor:
        inputs = self._inputs(src, tgt)
        added = self._added_masks(inputs, masks)
        output = self._run(inputs, added, NO_TAP)
        if src.ndim == 2:
            return output[0]
        return output if self._batch_first else output.transpose(0, 1)

    def trace(
        self,
        src: Tensor,
        tgt: Tensor | None = None,
        *,
        edits: Mapping[str, Edit] | None = None,
        steps: str | Sequence[str] | None = None,
        **masks: Tensor | None,
    ) -> Trace:
        """Every step of one sentence, from `encoder.input` to the last stack's `output`."""
        inputs = self._inputs(src, tgt)
        if len(inputs["encoder"]) != 1:
            raise InputError(
                f"A trace is of one sentence, but this batch has {len(inputs['encoder'])}. Give "
                "one, as (token, width)."
            )
        added = self._added_masks(inputs, masks)
        (recording,) = record_pass(
            self,
            self.config,
            lambda tap: self._run(inputs, added, tap),
            [{stack: Vectors(x.size(1)) for stack, x in inputs.items()}],
            edits,
            [steps] if isinstance(steps, str) else steps,
        )
        # Where torch's mask is not the one that a step's formula states, a page must say so.
        edited = recording.edited | added.keys()
        text = f"{inputs['encoder'].size(1)} vectors"
        return Trace(replace(recording, model_name=self._name, text=text, edited=edited))

    def _run(self, inputs: Mapping[str, Tensor], added: Mapping[str, Tensor], tap: Tap) -> Tensor:
        table = step_table(self.config)

        def visit(name: str, tensor: Tensor) -> Tensor:
            if name in added:
                is_mask = table[name].role == "mask"
                tensor = added[name] if is_mask else tensor + added[name][:, None]
            return tap(name, tensor)

        wanted = {name for name in table if name in added or tap.wants(name)}
        both = Probe(wanted, visit)
        output: Tensor = self.encoder(inputs["encoder"], tap=both.scope("encoder"))
        if self.decoder is not None:
            output = self.decoder(inputs["decoder"], memory=output, tap=both.scope("decoder"))
        return output

    def _inputs(self, src: Tensor, tgt: Tensor | None) -> dict[str, Tensor]:
        """Batch first, by stack."""
        if (tgt is None) != (self.decoder is None):
            takes = "src alone, and masks by name" if self.decoder is None else "src and tgt"
            raise InputError(f"This {self._name} takes {takes}.")
        inputs = {}
        for stack, x in {"encoder": src, "decoder": tgt}.items():
            if x is None:
                continue
            is_vectors = isinstance(x, Tensor) and x.is_floating_point() and x.ndim in (2, 3)
            if not is_vectors or x.size(-1) != self.config.d_model or x.ndim != src.ndim:
                raise InputError(
                    f"The {stack} takes vectors of width {self.config.d_model}, as torch's does: "
                    "embed the ids and add the positions first."
                )
            inputs[stack] = (
                x[None] if x.ndim == 2 else x if self._batch_first else x.transpose(0, 1)
            )
        if len({len(x) for x in inputs.values()}) > 1:
            raise InputError(f"src and tgt differ in batch size (batch_first={self._batch_first}).")
        return inputs

    def _added_masks(
        self, inputs: Mapping[str, Tensor], masks: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        """By step, (B, T, S) masks to add to the scores, where they are not our usual ones."""
        masks, added = dict(masks), dict[str, Tensor]()
        if self.decoder is None and "mask" in masks:  # the encoder's own name for src_mask
            masks["src_mask"] = masks.pop("mask")
        for attention, (queries, keys, of_pairs, of_keys) in _MASKS.items():
            if queries not in inputs:
                continue
            x, rows, columns = inputs[queries], inputs[queries].size(1), inputs[keys].size(1)
            usual = x.new_zeros(len(x), rows, columns)
            mask = usual + _additive(of_pairs, masks.pop(of_pairs, None), (rows, columns), x)
            mask += _additive(of_keys, masks.pop(of_keys, None), (len(x), columns), x)[:, None]
            if attention == "decoder":
                usual = torch.full_like(usual, -torch.inf).triu(1)
            if not torch.equal(mask, usual):
                table = step_table(self.config)
                crossing = table.find("masked", sublayer="cross_attention")
                steps = crossing if attention == "cross" else table.find("mask", keys)
                added |= {step.name: mask for step in steps}
        if masks:
            known = [name for one in _MASKS.values() if one[0] in inputs for name in one[2:]]
            raise InputError(f"There is no argument {', '.join(masks)}. Masks: {', '.join(known)}.")
        return added


def _additive(name: str, mask: Tensor | None, shape: tuple[int, int], like: Tensor) -> Tensor:
    """As in torch, true hides, and a float mask is added."""
    zeros = like.new_zeros(shape)
    if mask is None:
        return zeros
    if mask.shape != shape and (1, *mask.shape) != shape:
        raise InputError(
            f"{name} has shape {tuple(mask.shape)}, but here it must be {shape}. A mask for each "
            "head cannot be converted."
        )
    if mask.dtype != torch.bool and not mask.is_floating_point():
        raise InputError(f"{name} must hold booleans or floats, as in torch, not {mask.dtype}.")
    mask = mask.to(like.device)
    return (
        zeros.masked_fill(mask, -torch.inf) if mask.dtype == torch.bool else zeros + mask.to(like)
    )


def from_torch(module: nn.Module) -> Converted:
    """A `torch.nn.Transformer` or `TransformerEncoder` as our modules, with its weights copied."""
    return Converted(module)
