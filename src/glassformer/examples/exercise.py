"""Choosing the cells that an exercise sheet leaves blank."""

from collections.abc import Sequence

from glassformer.errors import ConfigError
from glassformer.examples.weights import seeded_number
from glassformer.steps.step import Step
from glassformer.steps.table import matching
from glassformer.tracing.lesson import Cell
from glassformer.tracing.recording import Recording

CellsByStep = dict[str, frozenset[Cell]]


def questions(recording: Recording, seed: int, patterns: Sequence[str]) -> CellsByStep:
    """One cell of each matching step that takes arithmetic, and where possible not a 0 or a 1."""
    chosen = {}
    for step in (recording.table[name] for name in matching(recording.values, patterns)):
        if _takes_arithmetic(step):
            values = recording.values[step.name]
            nontrivial = values.ne(0) & values.ne(1)
            if step.operation == "rotate":  # the first token does not turn
                nontrivial &= values.ne(recording.values[step.operands[0]])
            cells = nontrivial.nonzero().tolist() or [[0] * values.dim()]
            cell = cells[seeded_number(seed, "blank", step.name) % len(cells)]
            chosen[step.name] = frozenset({tuple(cell)})
    if not chosen:
        raise ConfigError("None of these steps has a blank. Choose others, or drop --step.")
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


def _takes_arithmetic(step: Step) -> bool:
    moves_numbers = step.operation in ("given", "lookup", "bucket", "copy", "concat")
    return not moves_numbers and step.role != "masked"
