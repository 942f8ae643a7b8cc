"""Multi-head attention: their module beside ours, which is given their weights."""

from collections.abc import Mapping, Sequence
from functools import cache
from inspect import ismethod
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.checks import catalogue
from glassformer.checks.calling import CallError, name_of, required_names, roles_of, settings_for
from glassformer.checks.mistaken_pass import STACK, SUBLAYER, Reference
from glassformer.checks.parts.attention_checks import (
    BATCH,
    D_K,
    HEADS,
    MEMORY_TOKENS,
    TOKENS,
    AttentionChecks,
    Interpretation,
    Layout,
)
from glassformer.checks.parts.projections import (
    ROLES,
    Projection,
    Projections,
    arrangements,
    with_biases,
)
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.attention import Context, MultiHeadAttention
from glassformer.core.config import Config
from glassformer.core.layers import AddAndNorm
from glassformer.core.tap import Tap
from glassformer.core.visibility import Visibility

_SIZES = {"d_model": HEADS * D_K, "heads": HEADS, "d_k": D_K, "max_length": 16}
_AXES = ("batch", "token", "width")
_LAYOUTS = (_AXES, ("token", "batch", "width"), ("token", "width"))
_INPUTS = ("q", "k", "v", "x", "memory")
_POOL = (*catalogue.ATTENTION, *catalogue.HEADS, *catalogue.RESIDUAL)

# Where their module stops: whether its norm comes first, our step's role, and a remark
_WITHOUT_NORM = ((False, "update", ""), (False, "sum", "It adds the residual itself."))
_WITH_NORM = (
    (False, "output", "It includes Add & Norm: LayerNorm(x + Attention(x))."),
    (True, "output", "It includes a pre-norm residual: x + Attention(LayerNorm(x))."),
    (True, "update", "It normalises its input first, and leaves the residual to its caller."),
)


def _size_lazy_layers(subject: Subject) -> None:
    for layer in subject.module.modules() if subject.module else ():
        if isinstance(layer, nn.LazyLinear):
            layer(torch.zeros(layer.out_features, device=subject.device))


def has_projections(subject: Subject) -> bool:
    _size_lazy_layers(subject)
    arguments = roles_of(subject.target, (*_INPUTS, *ROLES)).values()
    # A method that is handed Q, K and V leaves its owner's projections alone.
    is_helper = ismethod(subject.target) and name_of(subject.target) not in ("forward", "__call__")
    owns = bool(with_biases(subject.arrays())) and not (is_helper and "x" not in arguments)
    return owns or any(role in ROLES for role in arguments)


def check_multi_head(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, _SIZES, in_order=("d_model", "heads"))
    _size_lazy_layers(subject)
    checker = _MultiHeadChecker(subject)
    claim = "Concat(head_1, …, head_h) W_O"
    suite = AttentionChecks(subject, claim, _AXES)
    suite.run(checker.layouts(), _POOL, checker.crosses)
    if checker.unplaced and not suite.first.explanations:
        raise CallError(
            f"a fair comparison of {name_of(subject.target)}",
            f"It differs from {claim}, but it also has {', '.join(checker.unplaced)}, "
            "for which the equation has no place.",
            "Verify its attention function, its norm or the whole model instead.",
        )
    return suite.checks, subject.remarks + suite.remarks


class _MultiHeadChecker:
    def __init__(self, subject: Subject) -> None:
        self.subject, target = subject, subject.target
        known = (*_INPUTS, *ROLES, "causal", "mask", "lengths", "dropout", *_SIZES)
        takes_x = "x" in roles_of(target, known).values()
        self.roles = roles_of(target, known, ("memory",) if takes_x else ("q", "k", "v"))
        self.required = required_names(target)
        self.crosses = not {"k", "memory"}.isdisjoint(self.roles.values())
        self.handed = {  # a function that takes its weights as arguments
            name: torch.empty(HEADS * D_K, HEADS * D_K)
            for name, role in self.roles.items()
            if role in ROLES
        }
        children = dict(subject.module.named_modules()) if subject.module is not None else {}
        self.linear = {f"{n}.weight" for n, one in children.items() if isinstance(one, nn.Linear)}
        self.linear.add("in_proj_weight")
        norms = {name: one for name, one in children.items() if isinstance(one, nn.LayerNorm)}
        self.norm = next(iter(norms.values())) if len(norms) == 1 else None
        self.arrays = self.handed or subject.arrays()

        placed = set()
        for name, bias in with_biases(self.arrays).items():
            # At their first values, biases are 0 and scores may be too even for a mistake to show.
            self.arrays[name].normal_(std=max(self.arrays[name].shape) ** -0.5 * 1.5)
            if bias is not None:
                self.arrays[bias].normal_(std=0.3)
            placed |= {name, bias}
        if self.norm is not None:
            placed |= {f"{name}.{kind}" for name in norms for kind in ("weight", "bias")}
        self.unplaced = [name for name in self.arrays if name not in placed]

    def layouts(self) -> list[Layout]:
        takes_heads = "heads" in self.roles.values()
        heads = HEADS if takes_heads else self.subject.stated("heads")
        shapes = [self.arrays[name].shape for name in with_biases(self.arrays)]
        layouts = []
        for d_model in dict.fromkeys(size for shape in shapes for size in reversed(shape)):
            if found := arrangements(self.arrays, self.linear, d_model, heads):
                x, memory = (torch.randn(BATCH, n, d_model) for n in (TOKENS, MEMORY_TOKENS))
                endings = zip_longest(*(self._readings(one, x, memory) for one in found))
                readings = [one for ending in endings for one in ending if one]
                layouts += [self._layout(axes, found[0], readings, x, memory) for axes in _LAYOUTS]
        if not layouts:
            held = ", ".join(with_biases(self.arrays))
            raise CallError(
                f"{name_of(self.subject.target)} as multi-head attention",
                f"W_Q, W_K and W_V were not found among {held}." if held else "It has no weights.",
                "They must be equally wide: separate, fused, kept by head, or arguments named w_q, "
                "w_k and w_v. For attention without weights, the kind is 'attention'.",
            )
        return layouts

    def _layout(
        self,
        axes: tuple[str, ...],
        found: Projections,
        readings: list[Interpretation],
        x: Tensor,
        memory: Tensor,
    ) -> Layout:
        def arranged(one: Tensor) -> Tensor:
            return one[0] if len(axes) == 2 else one.transpose(0, axes.index("batch"))

        def theirs(keys: int, masks: Mapping[str, Any]) -> tuple[Tensor, str]:
            arguments = {
                name: arranged(x if role in ("q", "x") or keys == TOKENS else memory)
                for name, role in self.roles.items()
                if role in ("q", "x")
                or (role in _INPUTS and (keys != TOKENS or name in self.required))
            }
            arguments |= self.handed
            arguments |= settings_for(self.subject.target, self.roles, _SIZES | {"dropout": 0.0})
            shape = (*arranged(x).shape[:-1], len((found.o or found.v).weight))
            result, called = self.subject.result(arguments | dict(masks), shape)
            return result[None] if len(axes) == 2 else arranged(result), called

        return Layout(theirs, readings, axes)

    def _readings(self, found: Projections, x: Tensor, memory: Tensor) -> list[Interpretation]:
        keeps_width = len((found.o or found.v).weight) == x.size(-1)
        endings: Sequence[tuple[bool, str, str]]
        endings = _WITH_NORM if self.norm is not None else _WITHOUT_NORM
        if found.o is None and found.heads == 1:
            endings = ((False, "concat", "It is a single head, which needs no W_O."),)

        @cache
        def module(pre_norm: bool) -> AddAndNorm:
            return _ours(found, x.size(-1), self.norm, pre_norm)

        def reading(pre_norm: bool, role: str, remark: str) -> Interpretation:
            def ours(keys: int, mask: Tensor) -> Reference:
                rows, source = x[: len(mask)], None if keys == TOKENS else memory[: len(mask)]

                def run(tap: Tap) -> None:
                    added, tap = tap.scope(STACK)("mask", mask), tap.scope(SUBLAYER.name)
                    rule = Visibility(torch.arange(TOKENS), torch.arange(keys), edited=added)
                    context = Context(rule, memory=source)
                    if keeps_width:
                        module(pre_norm)(rows, tap, context)
                    else:
                        tap("update", module(pre_norm).sublayer(rows, tap, context))

                return Reference(run, d_model=x.size(-1))

            remarks = (str(found), remark) if remark else (str(found),)
            return Interpretation(ours, SUBLAYER.steps[role].name, remarks)

        return [reading(*one) for one in endings if keeps_width or one[1] in ("update", "concat")]


def _ours(found: Projections, d_model: int, norm: nn.LayerNorm | None, pre: bool) -> AddAndNorm:
    width = len(found.q.weight)
    config = Config(
        vocab_size=1,
        d_model=d_model,
        heads=found.heads,
        d_head=width // found.heads,
        dropout=0.0,
        norm_placement="pre" if pre else "post",
        norm_eps=1e-5 if norm is None else norm.eps,
    )
    attention = MultiHeadAttention(config)
    # Where they have no W_O, ours is random, so that leaving it out is the mistake that fits.
    o = found.o or Projection("", torch.randn(width, width) / width**0.5, torch.zeros(width))
    for role, projection in zip(ROLES, (found.q, found.k, found.v, o), strict=True):
        linear = attention.get_submodule(role)
        linear.weight, linear.bias = nn.Parameter(projection.weight), nn.Parameter(projection.bias)
    block = AddAndNorm(attention, config)
    if norm is not None:
        block.norm.load_state_dict(norm.state_dict(), strict=False)
    return block
