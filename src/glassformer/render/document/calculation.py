"""One cell's arithmetic as lines that a calculator confirms. scripts/expressions.js is its twin."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glassformer.render.document.numbers import (
    MOST_DECIMALS,
    brief,
    fewest_decimals,
    in_full,
    printed,
    round_to,
)
from glassformer.steps.expressions import Expression
from glassformer.tracing.arithmetic import FUNCTIONS, Working, as_number

_PRECEDENCE = {"+": 1, "−": 1, "×": 2, "/": 2, "^": 3}
_ATOM = 4
_EXACT = {"local", "+", "×"}  # from exact operands, these give an exact decimal


def calculation(
    parts: Working | Sequence[Working],
    value: float,
    decimals: int,
    exact: bool,
    interim: int | None = None,
    forward: int | None = None,
) -> list[str]:
    """The lines that end in `value`, with as few more decimals on the way as make it come out.

    With `exact`, the operands are printed in full. `interim` is the least number of decimals
    for a result on the way, such as a mean. A gradient is the sum of its `parts`, and the numbers
    of the `forward` pass in it need fewer decimals than it does.
    """
    parts = [parts] if isinstance(parts, Working) else parts

    def attempt(more: int) -> tuple[list[str], float]:
        operands = (MOST_DECIMALS if exact else n + more for n in (forward or decimals, decimals))
        formatter = EquationFormatter(*operands, interim=(interim or decimals + 1) + more)
        return formatter.total(parts) if parts[1:] else formatter.lines(parts[0])

    def comes_out(more: int) -> bool:
        return round_to(attempt(more)[1], decimals) == round_to(value, decimals)

    working = parts[0]
    case, is_index = working.case, not working.values.get("y", as_number(0)).is_floating_point()
    answer = printed(value, 0 if is_index else decimals)
    numbers = {name: one.item() for name, one in working.values.items() if not one.dim()}
    note = case.note.format_map({name: brief(one, decimals) for name, one in numbers.items()})
    if parts[1:]:
        note = ""
    elif not case.lines:
        return [f"{answer} [{note}]"]
    elif (formula := case.lines[-1].value).op == "cell":
        place = ", ".join(str(int(index)) for index in working.place_of(formula))
        return [f"{working.symbols[formula.name]}({place}) {_sign(value, decimals)} {answer}"]

    more = fewest_decimals(comes_out, 0, 5)
    (*lines, last), result = attempt(more)
    sign = _sign(result, decimals) if comes_out(more) else "≈"
    if exact and sign == "≈" and not parts[1:] and _is_exact(formula):
        last += f" {_sign(result, MOST_DECIMALS)} {brief(result)}"
    if note:
        lines.insert(0, f"[{note}]")
    return [*lines, f"{last} {sign} {answer}"]


def _is_exact(formula: Expression) -> bool:
    if formula.op in ("cell", "sum"):  # their other arguments are indices
        return formula.op == "cell" or _is_exact(formula.args[0])
    return formula.op in _EXACT and all(map(_is_exact, formula.args))


def _sign(value: float, decimals: int) -> str:
    error = min(1e-13, 0.1 ** (decimals + 3))
    is_exact = math.isclose(value, round_to(value, decimals), rel_tol=1e-14, abs_tol=error)
    return "=" if is_exact else "≈"


class _Written(NamedTuple):
    text: str
    value: float  # from just the digits in the text
    precedence: int = _ATOM

    def within(self, precedence: int, signed: bool = False) -> str:
        """In brackets if it binds less tightly or, unless it may be `signed`, is negative."""
        is_loose = self.precedence < precedence or (self.text.startswith("−") and not signed)
        return f"({self.text})" if is_loose else self.text


def _number(value: float, decimals: int) -> _Written:
    return _Written(brief(value, decimals), round_to(value, decimals))


class EquationFormatter:
    """Writes a working's lines, and computes with just the digits that it wrote."""

    def __init__(self, decimals: int, of_gradients: int = 0, *, interim: int) -> None:
        self.decimals, self.of_gradients, self.interim = decimals, of_gradients, interim
        self.results: dict[str, float] = {}

    def lines(self, working: Working) -> tuple[list[str], float]:
        """The last line lacks its result."""
        lines = []
        for target, formula in working.case.lines:
            text, value, _ = self.write(formula, working)
            if any(node.op == "rounded" for node in formula.walk()):
                text = f"{self.write(formula, working, before=True).text} ≈ {text}"
            if target:
                self.results[target.name] = value
                ending = f"{_sign(value, self.interim)} {brief(value, self.interim)}"
                text = f"{target.name.replace('_', ' ')} = {text} {ending}"
            lines.append(text)
        return lines, value

    def total(self, parts: Sequence[Working]) -> tuple[list[str], float]:
        """Each part of a gradient under its label, and then their sum, without its result."""
        lines, terms = [], []
        for part in parts:
            (*before, last), value = self.lines(part) if part.case.lines else (["0"], 0.0)
            terms.append(_number(value, self.interim))
            if last != terms[-1].text:
                last += f" {_sign(value, self.interim)} {terms[-1].text}"
            lines += [*before, f"{part.label} = {last}"]
        return [*lines, " + ".join(x.within(2) for x in terms)], sum(x.value for x in terms)

    def write(self, node: Expression, working: Working, before: bool = False) -> _Written:
        """`before` shows the line before its `rounded` parts are worked out."""
        if node.op == "sum":
            return self.sum(node, working, before)
        if node.op == "result":
            result = _number(self.results[node.name], self.interim)
            return result._replace(text=node.name) if before else result
        if node.op in ("number", "setting", "in_full", "unless_one"):
            value = working.value_of(node).item()
            if node.name == "π":
                return _Written("π", value)
            is_short = float(f"{value:.7g}") == value
            return _Written(in_full(value), value) if is_short else _number(value, self.interim)
        if node.op in ("cell", "local"):
            decimals = self.of_gradients if node.name == "g" else self.decimals
            return _number(working.value_of(node).item(), decimals)
        if node.op == "brief":
            return _number(working.value_of(node).item(), self.interim)
        args = [self.write(x, working, before) for x in node.args if not _is_omitted(x, working)]
        if len(args) < len(node.args):
            return args[0]
        if node.op == "rounded":
            return args[0] if before else _number(args[0].value, self.interim)
        value = FUNCTIONS[node.op](*(as_number(one.value) for one in args)).item()
        return _Written(_applied(node.op, args), value, _PRECEDENCE.get(node.op, _ATOM))

    def sum(self, node: Expression, working: Working, before: bool) -> _Written:
        listed, count, total = working.largest_terms(node)
        terms = [self.write(node.args[0], working.given("i", i), before) for i in listed]
        texts, rest = [term.within(2) for term in terms], _number(total, self.interim)
        if count:
            texts.append(f"{rest.within(2)} [the rest: {count:,} terms]")
        return _Written(" + ".join(texts) or "0", sum(x.value for x in terms) + rest.value, 1)


def _is_omitted(node: Expression, working: Working) -> bool:
    if node.op == "unless_one":
        return working.value_of(node).item() == 1
    return node.op == "cell" and node.name not in working.values


def _applied(op: str, args: list[_Written]) -> str:
    a, b = args[0], args[-1]
    if op == "^":
        return a.within(_ATOM) + {"2": "²", "3": "³"}.get(b.text, f"^({b.text})")
    if op in _PRECEDENCE:
        return f"{a.within(_PRECEDENCE[op], op in '−/')} {op} {b.within(_PRECEDENCE[op] + 1)}"
    if op == "negative":
        return f"−{a.within(_ATOM)}"
    if op == "sqrt":
        return f"√{a.text}" if a.text.isdigit() else f"√({a.text})"
    return f"{op}({', '.join(one.text for one in args)})"
