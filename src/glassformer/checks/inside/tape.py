"""A recording of their pass, any stretch of which can be run again on other numbers.

It holds torch's lowest operations, where classes, functions, einsum and torch.nn all look alike.
"""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any, Literal
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from glassformer.checks.arguments import attempt
from glassformer.checks.calling import is_theirs
from glassformer.checks.diagnosis import TOLERANCE

# A reader is a linear map that opens a sublayer, as W_Q or W_1; a writer, as W_O or W_2, ends one.
Kind = Literal["input", "reader", "scores", "mix", "writer", "other"]
_path = cache(Path)


class UnknownLayoutError(ValueError):
    """They have products for which our model has no place, so there is nothing to compare."""


@dataclass(frozen=True, eq=False)
class View:
    """One of their tensors: a node's numbers, arranged as in `like`."""

    node: "Node"
    like: Tensor

    def read(self, changed: Mapping["Node", Tensor] | None = None) -> Tensor:
        numbers, like = (changed or {}).get(self.node, self.node.numbers), self.like
        if like.is_complex():
            numbers = torch.view_as_complex(numbers.view(-1, 2))
        x = numbers.as_strided(like.shape, like.stride(), like.storage_offset())
        return x.conj() if like.is_conj() else x

    def rows(self, width: int) -> Tensor:
        return self.read().float().reshape(-1, width)


@dataclass(eq=False)
class Node:
    """A block of memory after an operation wrote to it. A view or a transpose makes no node."""

    numbers: Tensor
    index: int
    name: str = ""  # of the operation, or of a weight
    kind: Kind = "other"
    view: View = field(init=False)
    parents: Sequence["Node"] = ()
    sources: frozenset["Node"] = frozenset()  # the nearest inputs and products that it follows from
    weights: frozenset["Node"] = frozenset()  # what it is made of, if it has no sources
    sides: Sequence[View] = ()  # a product is sides[0] · sides[1]ᵀ, with any W or V second
    arguments: Sequence[Any] = ()
    operands: Sequence[View] = ()
    again: Callable[[dict["Node", Tensor]], Tensor] = field(init=False)
    calls: Sequence[FrameType] = ()  # of their functions that were running, the innermost first
    line: str = ""

    @property
    def weight_name(self) -> str:
        return min(one.name for one in self.sides[1].node.weights)


def ancestors(ends: Sequence[Node], passes: Callable[[Node], bool]) -> list[Node]:
    """The ends and the nodes before them, in order, going back only through those that pass."""
    found, waiting = set(ends), list(ends)
    while waiting:
        if passes(node := waiting.pop()):
            waiting += set(node.parents) - found
            found.update(node.parents)
    return sorted(found, key=lambda one: one.index)


class Stretch:
    """Their operations from some tensors to some later ones, as a function."""

    def __init__(self, starts: Sequence[View], *ends: View) -> None:
        self.starts, self.ends, self.nodes = starts, ends, list[Node]()
        reached = {one.node for one in starts}
        first = min(one.index for one in reached)
        for node in ancestors([one.node for one in ends], lambda one: one.index > first):
            if node not in reached and not reached.isdisjoint(node.parents):
                reached.add(node)
                self.nodes.append(node)

    def __call__(self, *values: Tensor) -> Tensor:
        """Starts that get no value keep their own. Several ends are joined along axis 0."""
        changed: dict[Node, Tensor] = {}
        for start, value in zip(self.starts, values, strict=False):
            changed[start.node] = start.node.numbers.clone()
            start.read(changed).copy_(value.reshape(start.like.shape))
        for node in self.nodes:
            changed[node] = node.again(changed)
        return torch.cat([one.read(changed).float() for one in self.ends])

    @property
    def weights(self) -> list[View]:
        found = {one for node in self.nodes for parent in node.parents for one in parent.weights}
        return [one.view for one in sorted(found, key=lambda one: one.index)]

    @property
    def cap(self) -> float | None:
        """The c of c · tanh(x / c), if that is on the way."""
        after = (one for one in self.nodes if any(x.name == "tanh" for x in one.parents))
        return next((n for one in after for n in one.arguments if type(n) in (int, float)), None)


class Tape(TorchDispatchMode):
    """`inputs` are the vectors that the pass starts from, or the ids that it looks up."""

    def __init__(self, run: Callable[[], Tensor], weights: dict[str, Tensor], inputs: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes, self.inputs, self._caller = list[Node](), inputs, inspect.currentframe()
        self._latest: dict[int, Node] = {}  # by address, which a view keeps from being reused
        for name, weight in weights.items():
            node = self._view(weight).node
            node.name, node.weights = name, frozenset([node])
        for node in (self._view(x).node for x in inputs if x.is_floating_point()):
            node.kind, node.sources = "input", frozenset([node])
        # A fused kernel would hide the steps of attention, so their own choice of one is ignored.
        unfused = patch("torch.backends.mha.get_fastpath_enabled", lambda: False)
        fixed = patch.multiple("torch._C", _set_sdp_use_flash=bool, _set_sdp_use_math=bool)
        with unfused, sdpa_kernel(SDPBackend.MATH), fixed, self:
            result = run()
        self.output = self._view(result)
        is_rounded = any(one.numbers.dtype in (torch.bfloat16, torch.half) for one in self.nodes)
        self.tolerance = 0.03 if is_rounded else TOLERANCE
        for node in (one for one in self.nodes if one.numbers.is_inference()):
            node.numbers = node.numbers.clone()  # so that gradients can pass

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which spares seconds of imports

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = args, kwargs or {}
        if torch.is_inference_mode_enabled():  # where `linear` and its like arrive whole
            with self:
                if (result := func.decompose(*args, **given[1])) is not NotImplemented:
                    return result
        views = _mapped(Tensor, lambda x: self._view(x) if x.numel() else x, given)
        result = func(*args, **given[1])
        writes = func._schema.is_mutable and torch.Tag.inplace_view not in func.tags
        for place, x in enumerate(_leaves(result)):
            if isinstance(x, Tensor) and x.numel() and (writes or _address(x) not in self._latest):
                self._record(func, views, place, x)
        return result

    def _new(self, x: Tensor, numbers: Tensor) -> Node:
        node = self._latest[_address(x)] = Node(numbers, len(self.nodes))
        node.view = View(node, x.detach())
        self.nodes.append(node)
        return node

    def _view(self, x: Tensor) -> View:
        node = self._latest.get(_address(x)) or self._new(x, _flat(x.detach()).cpu())
        return View(node, x.detach())

    def _record(self, func: Any, views: Any, place: int, x: Tensor) -> None:
        before = self._latest.get(_address(x))

        def again(changed: dict[Node, Tensor]) -> Tensor:
            if before:  # it works in place
                changed = changed | {before: changed.get(before, before.numbers).clone()}
            args, kwargs = _mapped(View, lambda one: one.read(changed), views)
            return _flat(_leaves(func(*args, **kwargs))[place])

        node = self._new(x, _flat(x.detach()).to("cpu", copy=True))
        node.name, node.arguments, node.again = func.overloadpacket.__name__, views[0], again
        frames = traceback.walk_stack(inspect.currentframe())
        stack = list(takewhile(lambda one: one[0] is not self._caller, frames))
        stack = [one for one in stack if is_theirs(one[0].f_code.co_filename)]
        node.calls = [frame for frame, _ in stack]
        for frame, line in reversed(stack):
            file, name = _path(frame.f_code.co_filename), frame.f_code.co_qualname.partition(".")[0]
            node.line = f"{file.name}:{line}"  # which ends as the innermost
            attempt.get().watched[node.line] = f"{file}:{name}"
        is_blank = node.name.endswith("_like") or node.name.startswith("new_")
        if is_blank or not (x.is_floating_point() or x.is_complex()):
            return  # masks and choices count as given
        node.operands = operands = [
            one for one in _leaves([*views[0], *views[1].values()]) if isinstance(one, View)
        ]
        node.parents = [one.node for one in operands]
        node.sources = node.sources.union(*(one.sources for one in node.parents))
        if node.sources:
            node.kind = _product_kind(node, operands)
        elif node.name in ("embedding", "index", "index_select") and self._are_ids(operands[-1]):
            node.kind = "input" if operands[0].node.weights else "other"
        if node.kind != "other":
            node.sources = frozenset([node])
        elif not node.sources:
            node.weights = node.weights.union(*(one.weights for one in node.parents))

    def _are_ids(self, view: View) -> bool:
        return any(view.read().flatten().tolist() == x.flatten().tolist() for x in self.inputs)


def _product_kind(node: Node, operands: Sequence[View]) -> Kind:
    """Sets the sides of a product, and its view to match: each as (matrix, row, column)."""
    if node.name in ("mm", "addmm", "bmm", "baddbmm"):
        views = [*operands[-2:], node.view]
        a, b, result = (x.like if x.like.ndim == 3 else x.like[None] for x in views)
        b = b.mT
    elif node.name == "convolution" and operands[1].like.shape[2:] == (1,):
        views = [*operands[:2], node.view]
        a, b, result = views[0].like.mT, views[1].like.permute(2, 0, 1), node.view.like.mT
    else:
        return "other"
    node.sides = View(views[0].node, a), View(views[1].node, b)
    if not views[0].node.sources or any(one.kind == "scores" for one in views[1].node.sources):
        node.sides, result = node.sides[::-1], result.mT
    other, kinds = node.sides[1].node, {one.kind for one in node.sources}
    node.view = View(node, result) if other.weights or other.sources else node.view
    if other.weights:
        return "writer" if kinds <= {"reader", "mix"} else "reader"
    if other.sources and "scores" in kinds:
        return "mix"
    return "scores" if other.sources and min(result.shape[1:]) > 1 else "other"


def _mapped(kind: type, change: Callable[[Any], Any], x: Any) -> Any:
    """As torch's tree_map_only, which is too slow to be run for every operation."""
    if isinstance(x, list | tuple):
        return [_mapped(kind, change, one) for one in x]
    if isinstance(x, dict):
        return {name: _mapped(kind, change, one) for name, one in x.items()}
    return change(x) if isinstance(x, kind) else x


def _leaves(x: Any) -> list[Any]:
    return [leaf for one in x for leaf in _leaves(one)] if isinstance(x, list | tuple) else [x]


def _address(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()


def _flat(x: Tensor) -> Tensor:
    """All the numbers in the memory that x looks at."""
    x = torch.view_as_real(x) if x.is_complex() else x
    return x.as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
