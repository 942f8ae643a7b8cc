"""One pass of any model, as a graph of the few kinds of node that Transformers are made of.

It watches torch's lowest operations, so it reads classes, functions, einsum and torch.nn alike.
What only moves, shifts or scales a tensor makes no new node.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

Kind = Literal["embedding", "linear", "product", "add", "statistic", "norm", "function", "join"]

_MOVING = {"clone", "_to_copy", "_unsafe_view", "copy", "repeat", "repeat_interleave", "index"}
_MOVING |= {"index_select", "masked_fill", "where", "add", "sub", "neg", "cat", "stack", "triu"}
_MOVING |= {"tril", "view_as_complex", "view_as_real", "unsafe_split", "index_put", "roll"}
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution"}
_STATISTICS = {"mean", "var", "std", "sum", "var_mean", "std_mean", "amax", "max"}
_STATISTICS |= {"linalg_vector_norm"}
_NORMS = {"native_layer_norm", "_fused_rms_norm", "native_group_norm"}


class Call(NamedTuple):
    number: int
    name: str
    module: nn.Module


@dataclass(eq=False)
class FlowNode:
    kind: Kind
    operation: str
    inputs: list["Value"]
    calls: tuple[Call, ...]  # of the modules that were running, the outermost first
    operands: list[Tensor]
    shape: torch.Size
    readers: list["FlowNode"] = field(default_factory=list)

    @property
    def parents(self) -> list["FlowNode"]:
        return list(dict.fromkeys(one.node for one in self.inputs))

    @property
    def place(self) -> str:
        return self.calls[-1].name or "the model"


class Value(NamedTuple):
    node: FlowNode
    factor: float  # by which the node's result has been multiplied since; NaN if by a weight


def record(model: nn.Module, run: Callable[[], object]) -> list[FlowNode]:
    recorder, numbers = _FlowRecorder(), count()
    with ExitStack() as hooks, sdpa_kernel(SDPBackend.MATH):
        for name, module in model.named_modules():

            def enter(module: nn.Module, _: object, name: str = name) -> None:
                recorder.calls.append(Call(next(numbers), name, module))

            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(recorder.leave))
        recorder.calls.append(Call(-1, "", model))
        with recorder:
            run()
    return recorder.nodes


class _FlowRecorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes, self.calls = list[FlowNode](), list[Call]()
        self._values: dict[int, tuple[Tensor, Value]] = {}  # the tensor is kept, so its id stays
        self._filled: dict[int, Value] = {}  # by storage, for a tensor that is filled in parts

    def leave(self, *_: object) -> None:
        self.calls.pop()

    def _value(self, x: Tensor) -> Value | None:
        known = self._values.get(id(x))
        return known[1] if known else self._filled.get(x.untyped_storage().data_ptr())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.removesuffix("_")
        outputs = [x for x in _tensors(result) if x.is_floating_point() or x.is_complex()]
        is_blank = name.endswith("_like") or name.startswith("new_")
        if (
            outputs
            and not is_blank
            and (value := self._result(name, func.is_view, args, outputs[0]))
        ):
            for output in outputs:
                self._values[id(output)] = output, value
            if name in ("copy", "index_put"):
                self._filled[outputs[0].untyped_storage().data_ptr()] = value
        return result

    def _result(self, name: str, is_view: bool, args: Any, output: Tensor) -> Value | None:
        tensors = list(_tensors(args))
        inputs = list(filter(None, map(self._value, tensors)))
        nodes = list(dict.fromkeys(one.node for one in inputs))

        def new(kind: Kind, inputs: list[Value] = inputs) -> Value:
            node = FlowNode(kind, name, inputs, tuple(self.calls), tensors, output.shape)
            self.nodes.append(node)
            for parent in node.parents:
                parent.readers.append(node)
            return Value(node, 1.0)

        if not inputs:
            looks_up = name == "embedding" or (name == "index" and tensors[0].requires_grad)
            return new("embedding") if looks_up and output.dim() > 2 else None
        if name in _PRODUCTS:
            inputs = inputs[-2:]
            return new("product" if all(map(self._value, tensors[-2:])) else "linear", inputs)
        if name in _NORMS:
            return new("norm")
        own = [one for one in inputs if one.node.kind != "statistic"]
        if not own:
            return inputs[0]
        if name in _STATISTICS:
            return new("statistic")
        if len(own) < len(inputs):
            return new("norm", own) if name in ("div", "mul") else own[0]
        if name in ("mul", "div") and len(inputs) == 1:
            other = args[1] if isinstance(args[0], Tensor) and self._value(args[0]) else args[0]
            if isinstance(other, Tensor) and other.numel() > 1:  # a gain, a mask or a rotation
                return inputs[0]
            by = torch.nan if isinstance(other, nn.Parameter) else float(other)
            return Value(
                nodes[0], inputs[0].factor * (by if name == "mul" else 1 / (by or torch.nan))
            )
        if is_view or name in _MOVING:
            return inputs[0] if len(nodes) == 1 else new("add" if name == "add" else "join")
        return new("function")


def _tensors(given: Any) -> Iterator[Tensor]:
    if isinstance(given, Tensor):
        yield given
    elif isinstance(given, list | tuple):
        for one in given:
            yield from _tensors(one)


def ancestors(node: FlowNode, passes: Callable[[FlowNode], bool]) -> list[FlowNode]:
    """The node and those before it, going on only through nodes that pass."""
    found = {node: None}
    for one in (waiting := [node]):
        if passes(one):
            waiting += [parent for parent in one.parents if parent not in found]
            found |= dict.fromkeys(one.parents)
    return list(found)
