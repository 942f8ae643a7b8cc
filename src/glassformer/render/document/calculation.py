"""One cell's arithmetic as lines that a calculator confirms."""

import math
from collections.abc import Callable, Iterable

from glassformer.render.document.numbers import (
    MOST_DECIMALS,
    brief,
    fewest_decimals,
    in_full,
    printed,
    round_to,
)
from glassformer.tracing import arithmetic
from glassformer.tracing.arithmetic import Rest, Working

_ACTIVATIONS: dict[str, tuple[str, Callable[[float], float]]] = {
    "relu": ("max(0, {x})", lambda x: max(0.0, x)),
    "gelu": ("{x} × (1 + erf({x} / √2)) / 2", lambda x: x * (1 + math.erf(x / 2**0.5)) / 2),
    "gelu_tanh": (
        "{x} × (1 + tanh(√(2 / π) × ({x} + 0.044715 × {x}³))) / 2",
        lambda x: x * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    ),
    "swish": ("{x} / (1 + exp(−{x}))", lambda x: x * (1 + math.tanh(x / 2)) / 2),
    "tanh": ("tanh({x})", math.tanh),
    "sigmoid": ("1 / (1 + exp(−{x}))", lambda x: (1 + math.tanh(x / 2)) / 2),
}


def calculation(
    working: Working, value: float, decimals: int, exact: bool, interim: int | None = None
) -> list[str]:
    """The lines that end in `value`, with as few more decimals on the way as make it come out.

    With `exact`, the operands are printed in full. `interim` is the least number of decimals
    for a result on the way, such as a mean.
    """

    def attempt(more: int) -> tuple[list[str], float]:
        operands = MOST_DECIMALS if exact else decimals + more
        return EquationFormatter(operands, (interim or decimals + 1) + more).write(working, value)

    def comes_out(more: int) -> bool:
        return round_to(attempt(more)[1], decimals) == round_to(value, decimals)

    (*lines, last), result = attempt(fewest_decimals(comes_out, 0, 5))
    if isinstance(working, arithmetic.Fixed):
        return [f"{printed(value, decimals)} [{last}]"]
    sign = _sign(result, round_to(value, decimals))
    if exact and sign == "≈" and isinstance(working, arithmetic.Sum):
        last += f" {_sign(result, round_to(result, MOST_DECIMALS))} {brief(result)}"
    return [*lines, f"{last} {sign} {printed(value, decimals)}"]


def _sign(true: float, shown: float) -> str:
    return "=" if math.isclose(true, shown, rel_tol=1e-14, abs_tol=1e-13) else "≈"


def _bracketed(text: str) -> str:
    return f"({text})" if text.startswith("−") else text


def _exp(x: float) -> float:
    return math.exp(min(x, 700))


def _ratio(above: float, below: float) -> float:
    return above / below if below else math.nan


class EquationFormatter:
    """Writes a cell's arithmetic, and computes with just the digits that it wrote."""

    def __init__(self, decimals: int, interim: int) -> None:
        self.decimals, self.interim = decimals, interim

    def write(self, working: Working, value: float) -> tuple[list[str], float]:
        """The last line lacks its result."""
        match working:
            case arithmetic.Fixed(reason):
                return [reason], value
            case arithmetic.Taken(source, cell):
                place = ", ".join(map(str, cell))
                return [f"{source}({place})"], value
            case arithmetic.Sinusoid(function, position, two_i, d_model):
                result = getattr(math, function)(position / 10000 ** (two_i / d_model))
                return [f"{function}({position} / 10000^({two_i} / {d_model}))"], result
            case arithmetic.Rotated():
                return self.rotation(working)
            case arithmetic.Scaled(x, factor):  # every factor is a square root or its inverse
                root = f"× √{factor**2:.0f}" if factor > 1 else f"/ √{factor**-2:.0f}"
                return [f"{self.text(x)} {root}"], self.rounded(x) * factor
            case arithmetic.Activated(x, function):
                template, apply = _ACTIVATIONS[function]
                text = self.text(x) if function in ("relu", "tanh") else self.factor(x)
                return [template.format(x=text)], apply(self.rounded(x))
            case arithmetic.Sum(terms, rest):
                texts = (" × ".join(map(self.factor, term)) for term in terms)
                total = sum(math.prod(map(self.rounded, term)) for term in terms)
                return [self.sum_text(texts, rest)], total + self.rounded_result(rest.total)
            case arithmetic.Softmax():
                return self.softmax(working)
            case arithmetic.Norm():
                return self.norm(working)

    def rounded(self, x: float) -> float:
        return round_to(x, self.decimals)

    def rounded_result(self, x: float) -> float:
        return round_to(x, self.interim)

    def text(self, x: float) -> str:
        return brief(x, self.decimals)

    def factor(self, x: float) -> str:
        return _bracketed(self.text(x))

    def result(self, x: float) -> str:
        return _bracketed(brief(x, self.interim))

    def sum_text(self, terms: Iterable[str], rest: Rest) -> str:
        if rest.count:
            terms = [*terms, f"{self.result(rest.total)} [the rest: {rest.count:,} terms]"]
        return " + ".join(terms)

    def equals(self, x: float) -> str:
        return f"{_sign(x, self.rounded_result(x))} {brief(x, self.interim)}"

    def rotation(self, working: arithmetic.Rotated) -> tuple[list[str], float]:
        position, pair, pairs = working.position, working.pair, working.pairs
        slowdown, gain = (self.rounded_result(x) or x for x in (working.slowdown, working.gain))
        true = position * working.base ** (-pair / pairs) / slowdown
        rate = f"{in_full(working.base)}^({brief(-pair)} / {pairs})"
        if slowdown != 1:
            rate += f" / {brief(slowdown)}"
        angle, a, b = self.rounded_result(true), self.rounded(working.a), self.rounded(working.b)
        cos, sin = (f"{name}({brief(angle, self.interim)})" for name in ("cos", "sin"))
        if working.second:
            text = f"{self.factor(a)} × {sin} + {self.factor(b)} × {cos}"
            turned = a * math.sin(angle) + b * math.cos(angle)
        else:
            text = f"{self.factor(a)} × {cos} − {self.factor(b)} × {sin}"
            turned = a * math.cos(angle) - b * math.sin(angle)
        lines = [
            f"[a and b are columns {pair} and {pair + pairs}; the angle is in radians]",
            f"θ = {position} × {rate} {self.equals(true)}",
            text if gain == 1 else f"{brief(gain)} × ({text})",
        ]
        return lines, gain * turned

    def softmax(self, working: arithmetic.Softmax) -> tuple[list[str], float]:
        shift, rest = self.rounded(working.shift), working.rest

        def power(x: float) -> tuple[str, float]:
            minus = f" − {self.factor(shift)}" if shift else ""
            value = self.rounded_result(_exp(self.rounded(x) - shift))
            return f"exp({self.text(x)}{minus})", value

        texts, powers = zip(*map(power, working.scores), strict=True)
        total = sum(powers) + self.rounded_result(rest.total)
        text, share = power(working.x)
        lines = [
            f"sum = {self.sum_text(texts, rest)} ≈ {self.sum_text(map(self.result, powers), rest)} "
            f"= {self.result(total)}",
            f"{text} / sum ≈ {self.result(share)} / {self.result(total)}",
        ]
        note = ["[taking the largest score from each changes no ratio]"] if shift else []
        return [*note, *lines], _ratio(share, total)

    def norm(self, working: arithmetic.Norm) -> tuple[list[str], float]:
        row, count = working.row, len(working.row) + working.rest.count
        lines, mean = [], 0.0
        if working.mean is not None:
            true = (sum(map(self.rounded, row)) + self.rounded_result(working.rest.total)) / count
            terms = self.sum_text(map(self.factor, row), working.rest)
            lines.append(f"mean = ({terms}) / {count} {self.equals(true)}")
            mean = self.rounded_result(true)

        def centred(x: float) -> str:
            if working.mean is None:
                return self.factor(x)
            return f"({self.text(x)} − {self.result(mean)})"

        squares = sum((self.rounded(x) - mean) ** 2 for x in row)
        true = (squares + self.rounded_result(working.rest_of_squares.total)) / count
        terms = self.sum_text((f"{centred(x)}²" for x in row), working.rest_of_squares)
        name = "mean square" if working.mean is None else "variance"
        lines.append(f"{name} = ({terms}) / {count} {self.equals(true)}")
        variance = self.rounded_result(true)

        beta = "" if working.beta is None else f" + {self.factor(working.beta)}"
        root = f"√({self.result(variance)} + {in_full(working.eps)})"
        lines.append(f"{self.factor(working.gamma)} × {centred(working.x)} / {root}{beta}")
        normal = _ratio(self.rounded(working.x) - mean, math.sqrt(variance + working.eps))
        return lines, self.rounded(working.gamma) * normal + self.rounded(working.beta or 0.0)
