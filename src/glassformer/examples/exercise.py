"""Choosing the cells that an exercise sheet leaves blank."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from glassformer.errors import ConfigError
from glassformer.examples.weights import seeded_number
from glassformer.steps.backward import PREFIX, gradient_table, gradients_at
from glassformer.steps.step import Step
from glassformer.steps.table import matching
from glassformer.tracing.lesson import Cell
from glassformer.tracing.recording import Recording

CellsByStep = dict[str, frozenset[Cell]]


def questions(recording: Recording, seed: int, patterns: Sequence[str]) -> CellsByStep:
    """One cell of each matching step that takes arithmetic, and where possible not a 0 or a 1."""
    candidates = {}
    for step in (recording.table[name] for name in matching(recording.values, patterns)):
        if _takes_arithmetic(step):
            values = recording.values[step.name]
            nontrivial = values.ne(0) & values.ne(1)
            if step.operation == "rotate":  # the first token does not turn
                nontrivial &= values.ne(recording.values[step.operands[0]])
            candidates[step.name] = nontrivial
    return _one_of_each(candidates, seed)


def gradient_questions(recording: Recording, seed: int, patterns: Sequence[str]) -> CellsByStep:
    """Likewise for the gradients of the matching steps and of their weights."""
    config, names = recording.config, matching(recording.values, patterns)
    steps = [name for name in names if recording.table[name].role != "mask"]
    asked = (gradient_table(config)[name] for name in gradients_at(config, steps))
    candidates = {
        PREFIX + one.name: recording.gradients[one.name].nan_to_num(0, 0, 0).ne(0)
        for one in asked
        if not (one.is_passed_on or one.same_as)
    }
    return _one_of_each(candidates, seed)


def _one_of_each(candidates: Mapping[str, Tensor], seed: int) -> CellsByStep:
    if not candidates:
        raise ConfigError("None of these steps has a blank. Choose others, or drop --step.")
    chosen = {}
    for name, suitable in candidates.items():
        cells = suitable.nonzero().tolist() or [[0] * suitable.dim()]
        chosen[name] = frozenset({tuple(cells[seeded_number(seed, "blank", name) % len(cells)])})
    return chosen


def with_repeats(recording: Recording, blanked: CellsByStep) -> CellsByStep:
    """Also every later cell that merely repeats an answer, and so would give it away."""
    blanks: CellsByStep = {}
    for step in recording.steps:
        cells = set(blanked.get(step.name, ()))
        source = step.operands[0] if step.operands else ""
        may_repeat = not _takes_arithmetic(step) or step.operation in ("activation", "rotate")
        for cell in blanks.get(source, ()):
            if step.operation == "concat":
                head, token, column = cell
                cells.add((token, head * recording.config.d_k + column))
            elif may_repeat and recording.values[step.name][cell] == recording.values[source][cell]:
                cells.add(cell)
        if cells:
            blanks[step.name] = frozenset(cells)
    return blanks


def with_gradient_repeats(recording: Recording, blanked: CellsByStep) -> CellsByStep:
    """Also every cell to which an answer is passed on, or which is the same weight's."""
    table, blanks = gradient_table(recording.config), dict(blanked)
    for name in table:
        answers = [
            recording.gradients[source][cell].item()
            for source in (table[name].same_as, *(use.step for use in table[name].uses))
            for cell in blanks.get(PREFIX + source, ())
            if source != name
        ]
        values = recording.gradients[name]
        repeats = torch.isin(values, values.new_tensor(answers)) & values.ne(0)
        if cells := frozenset(map(tuple, repeats.nonzero().tolist())):
            blanks[PREFIX + name] = cells.union(blanks.get(PREFIX + name, ()))
    return blanks


def _takes_arithmetic(step: Step) -> bool:
    moves_numbers = step.operation in ("given", "lookup", "bucket", "copy", "concat")
    return not moves_numbers and step.role != "masked"
