"""The backward pass of a config: for each step and weight, where its gradient comes from.

`gradient_table` lists them from the loss back. A gradient is the sum of one part for each of its
`uses`. To print the lines of a cell, as render/document/calculation.py does:

1. For each use, take the cases of `RULES[use.rule]`, and go on as for a cell of `use.step` going
   forward: the same operands and y, the first case whose `when` holds, the same formatter. But:
   - h, t, j are the cell of this gradient, with 0 for the axes that it lacks, and with t and j
     swapped if `use.transposed`;
   - g is the gradient of `use.step`, and its symbol is G. H, T, J are that step's shape, with 1
     for the axes that it lacks, and n is J;
   - means, variances and mean_squares are `Recording.norm_statistics` of that step;
   - the settings are `settings_of(recording, step, cases)`.
   No cell can be worked out if `use.step` was edited, or one of `case.arrays` is not at hand.
2. A sum lists only the terms that pass its third argument, and one with no terms is "0".
3. With one use, those are the lines. With several, each use's last line becomes
   "LABEL = its text ≈ its value", to the decimals of a result on the way. The ending is left
   out if it repeats the text, a case without lines is "LABEL = 0", and no notes are printed.
   One more line then adds those values: "a + b + (−c) ≈ the cell".

A case of `UPDATES` has the single numbers w and g as its arrays, and `rate` as its setting.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from glassformer.core.config import Config
from glassformer.steps.operations import OPERATIONS, RULES, variant_of
from glassformer.steps.step import Axis, Step
from glassformer.steps.table import StepTable, matching, step_table
from glassformer.steps.wording import LETTERS

PREFIX = "gradient."  # before a name, wherever gradients stand among steps: in a file, as blanks

_TABLE_ROWS = ("vocabulary", "position", "segment", "bucket", "expert")
_LATEX = {
    "ᵀ": r"^{\top}", "⊙": r"\odot ", "Σ": r"\sum ", "∂": r"\partial ", "←": r"\leftarrow ",
    "·": r"\cdot ", "−": "-", "²": "^2", "³": "^3", ";": r", \quad ", "γ": r"\gamma ",
    "β": r"\beta ", "λ": r"\lambda ", "ε": r"\varepsilon ", "θ": r"\theta ", "π": r"\pi ",
    "η": r"\eta ",
}  # fmt: skip


class Use(NamedTuple):
    step: str  # the later step that reads it
    rule: str  # a key of RULES
    transposed: bool = False  # as W_out reads a tied E
    label: str = ""  # of its line, among several


@dataclass(frozen=True, kw_only=True)
class Gradient(Step):
    """Has the name and the place of its step or weight, and is drawn as a step is.

    It has at least two axes: a vector is one row.
    """

    uses: tuple[Use, ...]
    is_weight: bool
    same_as: str  # for a tied weight, the name under which a walk shows it; else empty

    @property
    def symbol(self) -> str:
        return self.formula.partition(" = ")[0]

    @property
    def is_copy(self) -> bool:
        return [use.rule for use in self.uses] == ["copy: x"]

    @property
    def is_passed_on(self) -> bool:
        """Whether its cells are just cells of a later gradient, or 0."""
        lines = (line for use in self.uses for one in RULES[use.rule].cases for line in one.lines)
        return len(self.uses) == 1 and all(line.value.op == "cell" for line in lines)


@lru_cache(maxsize=16)
def gradient_table(config: Config) -> Mapping[str, Gradient]:
    """Each weight follows the earliest step that uses it. Ids, choices and what no step
    reads have no gradient."""
    table = step_table(config)
    uses = _uses(table, config)
    tied = ["decoder.E"] if config.source_vocab_size else ["encoder.E", "decoder.E"]
    if config.tie_output:
        tied.append("W_out")
    tied = [name for name in tied if name in table.parameters]
    shared = [(name, use) for name in tied for use in uses[name]]
    for name in tied:
        uses[name] = [
            use._replace(transposed=(name == "W_out") != (own == "W_out")) for own, use in shared
        ]
    weights = defaultdict[str, list[str]](list)
    for name, one in table.parameters.items():
        weights[table.parameters[tied[0]].step if name in tied else one.step].append(name)
    return {
        name: _gradient(config, name, uses[name], tied[0] if name in tied[1:] else "")
        for step in reversed([*table])
        for name in (step, *weights[step])
        if uses[name]
    }


def steps_of(config: Config, patterns: Iterable[str]) -> list[str]:
    """The steps that the globs match, and those that use a weight which they match."""
    table = step_table(config)
    names = matching([*table, *table.parameters], (one.removeprefix(PREFIX) for one in patterns))
    return [name if name in table else table.parameters[name].step for name in names]


def gradients_at(config: Config, steps: Iterable[str]) -> list[str]:
    """The names of these steps and of the weights that they use, if they have a gradient."""
    table, names = step_table(config), set(steps)
    names |= {one for name in names for one in table[name].operands if one not in table}
    return [name for name in gradient_table(config) if name in names]


def with_uses(config: Config, steps: Sequence[str]) -> list[str]:
    """The steps to record so that the `gradients_at` these can be worked out."""
    table, gradients = step_table(config), gradient_table(config)
    users = [use.step for name in gradients_at(config, steps) for use in gradients[name].uses]
    return [*steps, *users, *(x for name in users for x in table[name].operands if x in table)]


def as_latex(formula: str) -> str:
    """Of a rule's formula, or an update's."""

    def upright(found: re.Match[str]) -> str:
        words = re.sub("[ _]", r"\\ ", found["below"] or found[0])
        return rf"_{{\mathrm{{{words}}}}}" if found["below"] else rf"\mathrm{{{words}}}"

    formula = re.sub(r"√(?:\(([^()]*)\)|([\d.]+))", r"√{\1\2}", formula)
    formula = re.sub(r"_(?P<below>[A-Za-z\d_]+)|(?: ?[a-z]{2,})+ ?", upright, formula)
    return formula.translate(str.maketrans(_LATEX | {"√": r"\sqrt", ",": r",\ "})).strip()


def _uses(table: StepTable, config: Config) -> dict[str, list[Use]]:
    uses = defaultdict(list)
    for step in table.values():
        if (step.role, step.operation) == ("probabilities", "softmax"):
            uses[step.name].append(Use(step.name, "loss: probabilities"))
            uses[step.operands[0]].append(Use(step.name, "loss: logits"))
            continue
        variant = variant_of(step, config)
        for name, called in zip(step.operands, OPERATIONS[variant][-1].operands, strict=False):
            key, axes = f"{variant}: {called}", (table.get(name) or table.parameters[name]).axes
            if len(axes) < len(step.axes) and f"{key}*" in RULES:
                key += "*"
            if key in RULES:
                uses[name].append(Use(step.name, key))
    return uses


def _gradient(config: Config, name: str, uses: list[Use], same_as: str) -> Gradient:
    table = step_table(config)
    weight = table.parameters.get(name)
    step = table[weight.step if weight else name]
    axes: list[Axis] = list(step.axes)
    if weight:
        axes = list(weight.axes) if len(weight.axes) > 1 else ["vector", *weight.axes]
        if axes[-2] not in (*_TABLE_ROWS, "vector"):
            axes[-2] = "row"
    users = [table[use.step] for use in uses]
    terms, definitions = Counter[str](), dict[str, None]()
    for use, user in zip(uses, users, strict=True):
        term, _, defined = _filled(config, use, user, len(uses) > 1).partition(";")
        terms[f"({term})ᵀ" if use.transposed else term] += 1
        definitions[defined] = None
    right = " + ".join(f"Σ {term}" if count > 1 else term for term, count in terms.items())
    symbol = _symbol(table, name)
    left = f"∂L/∂({symbol})" if " " in symbol else f"∂L/∂{symbol}"
    formula = ";".join([f"{left} = {right}", *filter(None, definitions)])
    fields: dict[str, Any] = vars(step) | {
        "name": name,
        "role": "gradient",
        "title": f"Gradient of {symbol}" if weight else f"{step.title} (gradient)",
        "sentence": _sentence(users, bool(weight)) if uses[1:] else RULES[uses[0].rule].sentence,
        "formula": formula,
        "latex": as_latex(formula),
        "axes": tuple(axes),
        "operation": "given",
        "operands": (),
        "function": "",
        "window": None,
    }
    labelled = (use._replace(label=_label(table[use.step], users)) for use in uses)
    return Gradient(**fields, uses=tuple(labelled), is_weight=bool(weight), same_as=same_as)


def _symbol(table: StepTable, name: str) -> str:
    symbol = (table.get(name) or table.parameters[name]).symbol
    return "gate" if symbol == "G" else LETTERS.get(symbol, symbol)  # G now stands for a gradient


def _filled(config: Config, use: Use, user: Step, is_one_of_several: bool) -> str:
    table, rule = step_table(config), RULES[use.rule]
    operands = zip(["y", *rule.cases[-1].operands], [user.name, *user.operands], strict=False)
    gain = config.turn_gain
    slots = {called: _symbol(table, name) for called, name in operands} | {
        "factor": f"{user.factor:g}",
        "scaled": f"· √{user.factor**2:g}" if user.factor > 1 else f"/ √{user.factor**-2:g}",
        "group": "Σ_h " if config.groups < config.heads else "",
        "gain": f"{gain:.4g} · " if gain != 1 else "",
    }
    formula = re.sub(r"G(?![A-Z])", f"G_{user.role}" if is_one_of_several else "G", rule.formula)
    return re.sub(r"<(\w+)>", lambda slot: slots[slot[1]], formula)


def _sentence(users: list[Step], is_weight: bool) -> str:
    if is_weight:
        return "These same weights are used in several places, so the gradients of all add up."
    text = "Several steps read this one, so the gradients that they send back add up."
    if any(user.role == "sum" for user in users):
        text += " One comes unchanged through the residual sum: a short way to the early layers."
    return text


def _label(user: Step, users: list[Step]) -> str:
    alike = [one for one in users if one.role == user.role]
    words = ["from"]
    if any(one.stack != user.stack for one in alike):
        words.append(user.stack)
    elif any(one.layer != user.layer for one in alike):
        words.append(f"layer {user.layer}")
    elif len(alike) > 1:
        words.append(str(user.sublayer))
    return " ".join([*words, user.role]).replace("_", " ")
