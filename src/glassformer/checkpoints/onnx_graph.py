"""The one forward pass as an ONNX graph, in which each step is an output under its own name."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset20 as op
from torch import Tensor, nn

from glassformer.core.tap import Probe
from glassformer.core.transformer import Transformer
from glassformer.errors import ModelError
from glassformer.files import replacing
from glassformer.steps.table import StepTable, step_table

_DOMAIN = "glassformer"  # of the nodes that mark the steps until `_name_steps` has run
_MOST_BYTES = 2_000_000_000  # protobuf holds 2 GiB
_SAMPLE_LENGTH = 3  # torch.export takes a size of 1 for a constant

Carry = Callable[[Tensor], Tensor]


class _MarkedPass(nn.Module):
    def __init__(self, transformer: Transformer, carry: Carry | None) -> None:
        super().__init__()
        self.transformer, self.carry = transformer, carry

    def forward(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        table, marked = step_table(self.transformer.config), []

        def mark(name: str, x: Tensor) -> Tensor:
            x = self.carry(x) if self.carry and x.is_floating_point() else x
            x = torch.onnx.ops.symbolic(
                f"{_DOMAIN}::Step", [x], {"step": name}, dtype=x.dtype, shape=x.shape, version=1
            )
            marked.append(x)
            return x

        first, *_ = inputs.values()
        tap = Probe(table, mark, known=table)
        self.transformer(first, inputs.get("target_ids"), segments=inputs.get("segments"), tap=tap)
        return marked


def write_onnx(transformer: Transformer, path: Path, name: str) -> None:
    """For other programs. The first output is the logits, or else the model's vector."""
    size = sum(one.nbytes for one in transformer.parameters())
    if size > _MOST_BYTES:
        raise ModelError(
            f"The weights of {name} take {size / 1e9:.1f} GB, and an ONNX file holds "
            f"{_MOST_BYTES / 1e9:g} GB. Export it to a folder, for transformers."
        )
    model, weights = export_graph(transformer)
    graph, table = model.graph, step_table(transformer.config)
    for one in [x for x in graph.inputs if x.name in weights]:
        graph.inputs.remove(one)
        one.const_value = ir.tensor(weights[str(one.name)].detach().contiguous(), name=one.name)
        graph.register_initializer(one)
    answer = (table.find("logits") or list(table.values()))[-1].name
    graph.outputs[:] = sorted(graph.outputs, key=lambda one: one.name != answer)
    with replacing(path) as scratch:
        ir.save(model, scratch, format="protobuf")


def export_graph(
    transformer: Transformer, carry: Carry | None = None, editable: bool = False
) -> tuple[ir.Model, dict[str, Tensor]]:
    """The weights are still inputs of the graph, and come beside it under their inputs' names.

    The pass goes on with what `carry` makes of each step. An `editable` graph has a further input
    `edit.STEP` for each step that can be changed. That replaces the step wherever it is not NaN.
    """
    inputs, axes = _sample_inputs(transformer)
    marked = _MarkedPass(transformer, carry).eval()
    with _quietly():
        program = torch.onnx.export(
            marked,
            kwargs={"inputs": inputs},
            input_names=list(inputs),
            dynamic_shapes={"inputs": axes},
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
            opset_version=op.version,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        weights = _weights_as_inputs(program.model.graph, marked)
        program.optimize()  # only now, or it would fold the weights and merge those that are equal
    _erf_in_float32(program.model.graph)
    _name_steps(program.model, step_table(transformer.config), editable)
    return program.model, weights


def _sample_inputs(
    transformer: Transformer,
) -> tuple[dict[str, Tensor], dict[str, dict[int, str]]]:
    """And the names of their axes that may have any size."""
    config = transformer.config
    if config.max_length <= _SAMPLE_LENGTH:
        raise ModelError(f"A model must read more than {_SAMPLE_LENGTH} tokens to become a graph.")
    axes = {"ids": {0: "batch", 1: "tokens"}}
    if config.encoder_input != "tokens":
        axes = {"pixels" if config.encoder_input == "image" else "spectrogram": {0: "batch"}}
    if config.is_encoder_decoder:
        axes["target_ids"] = {0: "batch", 1: "target_tokens"}
    if config.segments > 1 and config.encoder_layers:
        axes["segments"] = axes["ids"]
    inputs = {
        name: torch.zeros(2, _SAMPLE_LENGTH, dtype=torch.long)
        if 1 in sizes
        else torch.zeros(2, *config.media_shape)
        for name, sizes in axes.items()
    }
    return inputs, axes


def _stable_sort(x: Any, *, stable: bool, dim: int = -1, descending: bool = False) -> Any:
    """The exporter lacks it, and a router needs it. Of equal numbers, TopK takes the first."""
    count = op.Shape(x, start=dim, end=dim + 1 or None)
    return op.TopK(x, count, axis=dim, largest=descending)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of torchvision and of its own deprecations."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _weights_as_inputs(graph: ir.Graph, marked: _MarkedPass) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = dict(marked.named_parameters(remove_duplicate=False))
    weights = {}
    for name in [one for one in graph.initializers if one in tensors]:
        value = graph.initializers.pop(name)
        value.const_value, value.name = None, name.removeprefix("transformer.")
        weights[value.name] = tensors[name]
        graph.inputs.append(value)
    return weights


def _erf_in_float32(graph: ir.Graph) -> None:
    """A worked example is in float64, for which ONNX Runtime has no error function."""
    for node in [one for one in graph if one.op_type in ("Erf", "Gelu")]:
        if node.outputs[0].dtype == ir.DataType.DOUBLE:
            down = ir.node("Cast", node.inputs, {"to": ir.DataType.FLOAT})
            same = ir.node(node.op_type, down.outputs, dict(node.attributes))
            up = ir.node("Cast", same.outputs, {"to": ir.DataType.DOUBLE})
            _replace(graph, node, [down, same, up])


def _replace(graph: ir.Graph, old: ir.Node, new: list[ir.Node]) -> None:
    ir.convenience.replace_nodes_and_values(graph, old, [old], new, old.outputs, new[-1].outputs)


def _name_steps(model: ir.Model, table: StepTable, editable: bool) -> None:
    graph = model.graph
    for node in graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of whoever exported
        for value in node.outputs:
            value.metadata_props.clear()
            if value.name in table:
                value.name = f"_{value.name}"
    graph.metadata_props.clear()
    for node in [one for one in graph if one.domain == _DOMAIN]:
        step = table[node.attributes["step"].as_string()]
        (x,), (marked,) = node.inputs, node.outputs
        new = [ir.node("Identity", [x])]
        if editable and step.role not in ("ids", "probabilities"):
            graph.inputs.append(edit := ir.val(f"edit.{step.name}", ir.DataType.DOUBLE))
            kept, cast = ir.node("IsNaN", [edit]), ir.node("Cast", [edit], {"to": marked.dtype})
            new = [kept, cast, ir.node("Where", [*kept.outputs, x, *cast.outputs])]
        marked.name = step.name
        _replace(graph, node, new)
    del model.opset_imports[_DOMAIN]
