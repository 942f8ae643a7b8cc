"""One cell of a step or of a gradient, worked out by the formulas of steps/operations.py."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from glassformer.core.config import Config
from glassformer.core.positions import RelativePositions
from glassformer.core.rotary import frequencies
from glassformer.steps.backward import Use, gradient_table
from glassformer.steps.expressions import Equation, Expression
from glassformer.steps.operations import OPERATIONS, RULES, Case, variant_of
from glassformer.steps.step import Step
from glassformer.steps.table import matching, step_table
from glassformer.tracing.axis import Patches
from glassformer.tracing.lesson import Cell
from glassformer.tracing.recording import Recording

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "+": torch.add, "−": torch.sub, "×": torch.mul, "/": torch.div, "^": torch.pow,
    "//": torch.floor_divide, "%": torch.remainder, "==": torch.eq, "<": torch.lt, ">": torch.gt,
    "and": torch.logical_and, "or": torch.logical_or, "max": torch.maximum,
    "rounded": torch.clone, "brief": torch.clone, "unless_one": torch.clone, "in_full": torch.clone,
    "negative": torch.neg, "abs": torch.abs, "sqrt": torch.sqrt, "exp": torch.exp,
    "sin": torch.sin, "cos": torch.cos, "tanh": torch.tanh, "erf": torch.erf,
}  # fmt: skip
CONSTANTS = {"π": math.pi, "infinity": math.inf}


def as_number(value: Any) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64)


@dataclass(frozen=True)
class Working:
    """A case of an operation, and what its names stand for in one cell, or in a list of cells."""

    case: Case
    values: Mapping[str, Tensor]  # an absent operand has none
    symbols: Mapping[str, str] = field(default_factory=dict)  # what a reader calls each operand
    most_terms: int | None = None
    label: str = ""  # of one part of a gradient

    def given(self, name: str, value: Any) -> Self:
        return replace(self, values={**self.values, name: as_number(value)})

    def after(self, equations: Sequence[Equation]) -> Self:
        """With the names that the equations define."""
        working = self
        for target, value in equations:
            if target:
                working = working.given(target.name, working.value_of(value))
        return working

    def value_of(self, node: Expression) -> Tensor:
        """With no rounding. Where i stands for all its values at once, there is one for each."""
        match node.op:
            case "number":
                return as_number(node.value)
            case "local" | "result" | "setting":
                return self.values[node.name]
            case "cell" if node.name not in self.values:
                return as_number(0)
            case "cell":
                return self.values[node.name][self.place_of(node)].double()
            case "sum":
                return self.terms_of(node).sum(dim=0)
            case "argmax":
                return self.terms_of(node).argmax().double()
        return FUNCTIONS[node.op](*map(self.value_of, node.args)).double()

    def place_of(self, cell: Expression) -> tuple[Tensor, ...]:
        indices = cell.args[3 - self.values[cell.name].dim() :]
        return tuple(self.value_of(index).long() for index in indices)

    def terms_of(self, node: Expression) -> Tensor:
        """With 0 for those that the sum leaves out."""
        each = self._for_each_term(node)
        terms = each.value_of(node.args[0])
        return terms.where(each.value_of(node.args[2]) != 0, 0) if node.args[2:] else terms

    def _for_each_term(self, node: Expression) -> Self:
        i = torch.arange(int(self.value_of(node.args[1])))
        return self.given("i", i[:, None] if self.values["t"].dim() else i)

    def largest_terms(self, node: Expression) -> tuple[list[int], int, float]:
        """Which terms of a sum to list, in their own order; how many are left, and their total."""
        terms, most = self.terms_of(node), self.most_terms
        kept = torch.arange(len(terms))
        if node.args[2:]:
            kept = kept[self._for_each_term(node).value_of(node.args[2]) != 0]
        if most is None or len(kept) <= most + 1:  # a rest of one term would save nothing
            return kept.tolist(), 0, 0.0
        order = kept[terms[kept].abs().argsort(descending=True, stable=True)]
        return sorted(order[:most].tolist()), len(kept) - most, terms[order[most:]].sum().item()


def work_out(
    recording: Recording, name: str, cell: Cell, most_terms: int | None = None
) -> Working | None:
    """None if the step was edited or an operand was not recorded."""
    table, step = recording.table, recording.table[name]
    operands = [one for one in map(recording.operand, step.operands) if one is not None]
    if name in recording.edited or len(operands) < len(step.operands):
        return None
    cases = OPERATIONS[variant_of(step, recording.config)]
    values = _values_of(recording, step, cases).given("n", operands[0].size(-1) if operands else 0)
    symbols = [table[x].role if x in table else table.parameters[x].symbol for x in step.operands]
    called = dict(zip(cases[-1].operands, symbols, strict=False))
    return _in_cell(replace(values, symbols=called, most_terms=most_terms), cases, cell)


def work_out_gradient(
    recording: Recording, name: str, cell: Cell, most_terms: int | None = None
) -> list[Working]:
    """One part for each use. None at all if one was edited, or reads what was not recorded."""
    parts = []
    for use in gradient_table(recording.config)[name].uses:
        if (working := _values_for(recording, use)) is None:
            return []
        working = replace(working, symbols={"g": "G"}, most_terms=most_terms, label=use.label)
        parts.append(_in_cell(working, RULES[use.rule].cases, cell[:: -1 if use.transposed else 1]))
    return parts


def gradient_parts(recording: Recording, name: str) -> list[Tensor]:
    """What each use adds to every cell, by its rule. It is for a small model, fully recorded."""
    shape, parts = recording.gradients[name].shape, []
    cells = torch.ones(shape).nonzero()
    for use in gradient_table(recording.config)[name].uses:
        values, place = _values_for(recording, use), cells.flip(1) if use.transposed else cells
        assert values is not None
        part, left = as_number([0] * len(cells)), torch.arange(len(cells))
        for one in RULES[use.rule].cases:
            fits = _at(values, one, place[left].T).value_of(one.when).bool().expand(len(left))
            if one.lines and fits.any():
                working = _at(values, one, place[left[fits]].T).after(one.lines)
                part[left[fits]] = working.value_of(one.lines[-1].value)
            left = left[~fits]
        parts.append(part.view(shape))
    return parts


def work_out_update(cases: Sequence[Case], **numbers: float) -> Working:
    values = {name: as_number(one) for name, one in numbers.items()}
    return _in_cell(Working(cases[0], values), cases, ())


def _values_of(recording: Recording, step: Step, cases: Sequence[Case]) -> Working:
    """All that is recorded of the step and its operands, and the settings."""
    numbers = CONSTANTS | settings_of(recording, step, cases)
    names = zip(["y", *cases[-1].operands], [step.name, *step.operands], strict=False)
    arrays = {called: one for called, name in names if (one := recording.operand(name)) is not None}
    return Working(cases[0], {key: as_number(one) for key, one in numbers.items()} | arrays)


def _values_for(recording: Recording, use: Use) -> Working | None:
    step, cases = recording.table[use.step], RULES[use.rule].cases
    values = dict(_values_of(recording, step, cases).values)
    for name, statistic in recording.norm_statistics(step).items():
        values[f"{name.replace(' ', '_')}s"] = statistic
    if (g := recording.gradients.get(step.name)) is not None:
        values |= zip("HTJn", map(as_number, (1, *g.shape, g.size(-1))[-4:]), strict=True)
        values["g"] = g
    if step.name in recording.edited or any(x not in values for one in cases for x in one.arrays):
        return None
    return Working(cases[0], values)


def _at(working: Working, case: Case, cell: Iterable[int | Tensor]) -> Working:
    place = dict(zip("htj", map(as_number, (0, 0, 0, *cell)[-3:]), strict=True))
    if place["j"].dim():  # a list of cells
        place = {name: one.expand_as(place["j"]) for name, one in place.items()}
    return replace(working, case=case, values={**working.values, **place}).after(case.where)


def _in_cell(working: Working, cases: Sequence[Case], cell: Cell) -> Working:
    for one in cases:
        if (found := _at(working, one, cell)).value_of(one.when):
            return found.after(one.lines)
    raise AssertionError(f"No case of its operation fits cell {cell}.")


def settings_of(recording: Recording, step: Step, cases: Sequence[Case] = ()) -> dict[str, Any]:
    """The numbers, and lists of numbers, that the step's or these cases name. None counts as 0."""
    config, stack, rows = recording.config, step.stack, len(recording.rows[step.stack])
    if step.layer is not None:
        config = config.of_layer(step.layer)

    def setting(name: str) -> Any:
        match name:
            case "rows":
                return rows
            case "causal":
                return stack == "decoder"
            case "zero_start":
                return stack == "decoder" and config.zero_start_id is not None
            case "ids":
                return recording.token_ids(stack)
            case "segment_ids":
                return recording.segments(stack) or [0] * rows
            case "buckets":  # of each distance from a query to a key, from the most negative on
                with torch.device("meta"):  # only its rule is needed, not a table
                    positions = RelativePositions(config, causal=stack == "decoder")
                return positions.buckets(torch.arange(1 - rows, rows)).tolist()
            case "right" if recording.loss:
                return recording.loss.labels
            case "predicted" if recording.loss:
                return len(recording.loss.terms)
            case "slowdown":
                return _slowdowns(config)
            case "pixel_mean" | "pixel_std" if isinstance(read := recording.rows[stack], Patches):
                return _normalisation(read)[name]
        return getattr(step if hasattr(step, name) else config, name) or 0

    cases = cases or OPERATIONS[variant_of(step, config)]
    names = {name for one in cases for name in one.settings}
    return {name: setting(name) for name in sorted(names - CONSTANTS.keys())}


def _slowdowns(config: Config) -> list[float]:
    """How many times more slowly each pair turns, to the 6 digits that a float32 holds."""
    unscaled = config.rotary_base ** -(as_number(range(config.rotary_pairs)) / config.rotary_pairs)
    ratios = (unscaled / frequencies(config)).tolist()
    return [1.0 if config.rotary_scaling == "none" else float(f"{x:.6g}") for x in ratios]


def _normalisation(patches: Patches) -> dict[str, list[float]]:
    """From each channel's darkest and brightest pixel. If they are the same, the std is 0."""
    low, high = (as_number(patches.picture).flatten(0, 1) / 255).aminmax(dim=0)
    least, most = patches.inputs.double().flatten(1).aminmax(dim=1)
    std = ((high - low) / (most - least)).nan_to_num(0, 0, 0)
    found = {"pixel_mean": low - least * std, "pixel_std": std}
    return {name: [round(x, 5) + 0.0 for x in one.tolist()] for name, one in found.items()}


def with_operands(config: Config, patterns: Sequence[str]) -> list[str]:
    """The steps to record so that those that the globs match can be worked out."""
    table = step_table(config)
    names = matching(table, patterns)
    return names + [one for name in names for one in table[name].operands if one in table]


def kv_head_of(config: Config, head: int) -> int:
    """Whose keys and values a head reads."""
    return head // (config.heads // config.groups)
