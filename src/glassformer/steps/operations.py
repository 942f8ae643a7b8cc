"""For each operation, how a cell follows from the operands, and how its gradient flows back.

Python (tracing/arithmetic.py) and the page (scripts/expressions.js) both work from this table.

    h, t, j         the cell's matrix (its head, say), row and column
    x, x[i]         a cell of an operand. Indices left out are the cell's own: x[i] is x[h, t, i].
                    An operand with fewer axes ignores the first, and an absent one is not printed
    y, g            the step itself, and the gradient that arrives at it
    sum(…), argmax(…)   over i, from 0 to below a second argument, which is n if it is not given
    n               the number of columns of the first operand, unless `where` says otherwise
    rounded(…)      is worked out first, so its line is printed before and after that
    in_full(…)      is printed with all its digits, as a setting is
    unless_one(…)   likewise, for a factor that is not printed if it is 1
    any other name  a setting: see `settings_of` in tracing/arithmetic.py
"""

from typing import NamedTuple

from glassformer.core.config import Config
from glassformer.steps.expressions import Equation, Expression, Parser
from glassformer.steps.step import Step

MOST_TERMS = 5  # of a long sum, the largest are listed, and the rest is one number


class Case(NamedTuple):
    """One way that an operation's cells come about. The first whose `when` holds is taken."""

    operands: list[str]  # what the formulas call the step's operands
    where: list[Equation]  # values that are used, but get no line of their own
    when: Expression
    lines: list[Equation]  # the last gives the cell; with none, the note says why it is so
    gradients: list[Equation]  # what this cell adds to the gradients of the operands' cells
    note: str  # {name} stands for a value
    sentence: str  # said on the page in place of the note; {name:row} is the label of that row
    signs: str  # between the operands' pictures
    settings: list[str]  # those that its formulas name


def case(
    lines: str = "",
    gradients: str = "",
    *,
    operands: str = "x",
    where: str = "",
    when: str = "1",
    note: str = "",
    sentence: str = "",
    signs: str = "",
) -> Case:
    parser = Parser([*operands.split(), "y", "g"])
    defined, (condition,) = parser.equations(where), parser.equations(when)
    worked, back = parser.equations(lines, "result"), parser.equations(gradients)
    nodes = [node for one in (*defined, condition, *worked, *back) for node in one.value.walk()]
    settings = sorted({node.name for node in nodes if node.name} - parser.kinds.keys())
    return Case(
        operands.split(), defined, condition.value, worked, back, note, sentence, signs, settings
    )


def _taken(cell: str, sentence: str, **more: str) -> Case:
    """The cell is another array's, so that is where its gradient goes."""
    return case(cell, f"{cell} += g", sentence=sentence, **more)


def _waves(columns: str) -> list[Case]:
    where = f"{columns}; p = t + sinusoid_offset; d = d_model - 2 * sinusoid_endpoint"
    sentence = "“{t:row}” stands at position {p}, counting from {sinusoid_offset}."
    return [
        case("cos(p / 10000 ** (two_i / d))", where=where, when="cosine", sentence=sentence),
        case("sin(p / 10000 ** (two_i / d))", where=where, sentence=sentence),
    ]


_SOFTMAX_GRADIENT = "x += y * (g - sum(g[i] * y[i]))"
_ZERO_START = "the start token is a zero vector"
_TOP = "top = x[argmax(x[i])]"
_KV_HEAD = "kv = h // (heads // groups)"
_PAIR = "pairs = rotary_pairs; a = j % pairs; b = a + pairs; minus_a = -a"
_ANGLE = "θ = t * rotary_base ** (minus_a / pairs) / unless_one(slowdown[a])"
_WINDOW = "r = factor * t + j % 3 - 1; c = j // 3"
_POINT = {
    "note": "a and b are columns {a} and {b}; the angle is in radians",
    "sentence": "Columns {a} and {b} are the point (a, b) of pair {a}. The angle θ is in radians.",
}

# By operation and, where one has several forms, by what `variant_of` gives.
OPERATIONS: dict[str, list[Case]] = {
    "given ids": [case(
        note="the token's place in the vocabulary",
        sentence="The vocabulary's number for “{t:row}”.",
    )],
    "given mask": [
        case(when="y == 0", note="the query may see this key"),
        case(when="causal and j > t", note="the key comes after the query"),
        case(
            where="size = window", when="size and abs(t - j) > size - 1",
            note="the key is outside the window of {size}",
        ),
        case(note="the key is padding"),
    ],
    "given sinusoidal": _waves("cosine = j % 2; two_i = j - cosine"),
    "given sinusoidal_halves": _waves(
        "half = (d_model + 1) // 2; cosine = j // half; two_i = 2 * (j % half)"
    ),
    # These two work back from the cell to what it was made of, which is no step.
    "given pixels": [
        case(when="pixel_std[h] == 0", note="every pixel has the same byte in this channel"),
        case(
            "(byte / 255 - in_full(pixel_mean[h])) / in_full(pixel_std[h])",
            where="byte = (255 * (y * pixel_std[h] + pixel_mean[h]) + 0.5) // 1",
            note="the picture's byte here is {byte}, on a scale from 0 to 255",
        ),
    ],
    "given spectrogram": [case(
        "(power + 4) / 4", where="power = 4 * y - 4",
        note="this band's energy in this frame counts as 10 to the power of {power}",
    )],
    "patches": [_taken(
        "x[channel, r, c]", "The pixel in row {r} and column {c} of channel {channel}, unchanged.",
        where="side = patch_size; across = image_size // side; channel = j // side ** 2;"
        "r = t // across * side + j // side % side; c = t % across * side + j % side",
    )],
    "prepend": [
        _taken("C[0, j]", "Column {j} of the learned vector C.", operands="C x", when="t == 0"),
        _taken("x[t - 1, j]", "The patch's own number, one row further down.", operands="C x"),
    ],
    "windows": [
        case(where=_WINDOW, when="r < 0 or r > 2 * rows - 1", note="beyond the ends are zeros"),
        _taken("x[r, c]", "Column {c} of frame {r}, unchanged.", where=_WINDOW),
    ],
    "lookup embedding": [
        case(when="zero_start and ids[t] == zero_start_id", note=_ZERO_START),
        _taken("x[id, j]", "Read from row {id}, column {j} of E.", where="id = ids[t]"),
    ],
    "lookup position": [_taken("x", "Read from row {t}, column {j} of P.")],
    "lookup segment": [_taken(
        "x[s, j]", "“{t:row}” is in segment {s}. Read from row {s}, column {j} of S.",
        where="s = segment_ids[t]",
    )],
    "bucket": [_taken(
        "x[bucket, h]",
        "The key is {distance} from the query, which is bucket {bucket}. Read from that row of R, "
        "in head {h}'s column.",
        where="distance = j - t; bucket = buckets[distance + rows - 1]",
    )],
    "copy": [_taken("x", "The same number, passed on.")],
    "concat": [_taken(
        "x[head, t, c]", "Column {c} of head {head}, unchanged.",
        where="head = j // d_k; c = j % d_k",
    )],
    "pool first": [_taken("x", "Column {j} of the first token, “{t:row}”, unchanged.")],
    "pool last": [_taken(
        "x[r, j]", "Column {j} of the last token, “{r:row}”, unchanged.", where="r = rows - 1"
    )],
    "pool mean": [case("sum(x[i, j]) / n", "x[i, j] += g / n", where="n = rows")],
    "pool max": [_taken(
        "x[r, j]", "“{r:row}” has the largest number in column {j}.",
        where="r = argmax(x[i, j], rows)",
    )],
    "pool first_and_mean": [
        _taken("x", "Column {j} of the class token, unchanged.", when="j < d_model"),
        case(
            "sum(x[i + 1, c]) / n", "x[i + 1, c] += g / n", where="n = rows - 1; c = j - d_model",
            note="the mean of column {c} over the {n} patches",
        ),
    ],
    "scale": [  # every factor is a square root or its inverse
        case("x * sqrt(d)", "x += g * factor", where="d = factor ** 2", when="factor > 1"),
        case("x / sqrt(d)", "x += g * factor", where="d = factor ** -2"),
    ],
    "add": [case("a + b + c", "a += g; b += g; c += g", operands="a b c", signs="++")],
    "multiply": [case("a * b", "a += g * b; b += g * a", operands="a b", signs="⊙")],
    "linear": [case(
        "sum(x[i] * W[i, c]) + bias[c]", "x[i] += g * W[i, c]; W[i, c] += g * x[i]; bias[c] += g",
        operands="x W bias", where="c = h * d_k + j", signs="×+",
    )],
    "top": [case(  # a small change to x changes no choice, so no gradient flows back
        where="e = y; p = x[e]; place = j + 1",
        note="expert {e} has the probability {p}, which ranks {place} of {n} in this row",
    )],
    "gather": [_taken(
        "x[e]", "Choice {j} of “{t:row}” is expert {e}. This is its probability.",
        operands="x chosen", where="e = chosen",
    )],
    "expert_linear": [case(
        "sum(x[i] * W[e, i, j]) + bias[e, j]",
        "x[i] += g * W[e, i, j]; W[e, i, j] += g * x[i]; bias[e, j] += g",
        operands="x chosen W bias", where="e = chosen[t, h]", signs=" ×+",
        note="with the weights of expert {e}",
        sentence="Choice {h} of “{t:row}” is expert {e}, so the weights are that expert's.",
    )],
    "blend": [case(
        "sum(s[i] * x[i, t, j])", "s[i] += g * x[i, t, j]; x[i, t, j] += g * s[i]",
        operands="s x", signs="×",
    )],
    "dot": [case(
        "sum(q[i] * k[kv, j, i])", "q[i] += g * k[kv, j, i]; k[kv, j, i] += g * q[i]",
        operands="q k", where=_KV_HEAD, signs="•",
    )],
    "mix": [case(
        "sum(A[i] * v[kv, i, j])", "A[i] += g * v[kv, i, j]; v[kv, i, j] += g * A[i]",
        operands="A v", where=_KV_HEAD, signs="×",
    )],
    "rotate": [
        case(
            f"{_ANGLE}; unless_one(turn_gain) * (x[a] * cos(θ) - x[b] * sin(θ))",
            "x[a] += g * turn_gain * cos(θ); x[b] += -g * turn_gain * sin(θ)",
            where=_PAIR, when="j == a", **_POINT,
        ),
        case(
            f"{_ANGLE}; unless_one(turn_gain) * (x[a] * sin(θ) + x[b] * cos(θ))",
            "x[a] += g * turn_gain * sin(θ); x[b] += g * turn_gain * cos(θ)",
            where=_PAIR, when="j == b", **_POINT,
        ),
        _taken(
            "x", "Only the first {turned} columns turn. This one is passed on.",
            where="turned = 2 * rotary_pairs",
        ),
    ],
    "softmax": [
        case(  # outside this range, the exponentials would be unwieldy
            "sum = sum(rounded(exp(x[i] - top))); rounded(exp(x - top)) / sum", _SOFTMAX_GRADIENT,
            where=_TOP, when="top > 8 or (top < -4 and top > -infinity)",
            note="taking the largest score from each changes no ratio",
        ),
        case(where=_TOP, when="top == -infinity", note="the query may see no key"),
        case("sum = sum(rounded(exp(x[i]))); rounded(exp(x)) / sum", _SOFTMAX_GRADIENT),
    ],
    "cap": [case("factor * tanh(x / factor)", "x += g * (1 - (y / factor) ** 2)")],
    "normalize sum": [case("sum = sum(x[i]); x / sum", "x += (g - sum(g[i] * y[i])) / sum")],
    "normalize length": [
        case(when="sum(abs(x[i])) == 0", note="a vector of zeros stays as it is"),
        case(
            "sum = sum(rounded(x[i] ** 2)); x / sqrt(sum)",
            "x += (g - y * sum(g[i] * y[i])) / sqrt(sum)",
        ),
    ],
    "norm layer": [case(
        "mean = sum(x[i]) / n; variance = sum((x[i] - mean) ** 2) / n;"
        "gamma * (x - mean) / sqrt(variance + norm_eps) + beta",
        "s = sqrt(variance + norm_eps); z = (x - mean) / s; gamma += g * z; beta += g;"
        "x += (gamma * g - sum(gamma[i] * g[i] * (1 + z * (x[i] - mean) / s)) / n) / s",
        operands="x gamma beta",
    )],
    "norm rms": [case(
        "mean_square = sum(x[i] ** 2) / n; gamma * x / sqrt(mean_square + norm_eps)",
        "s = sqrt(mean_square + norm_eps); z = x / s; gamma += g * z;"
        "x += (gamma * g - z * sum(gamma[i] * g[i] * x[i] / s) / n) / s",
        operands="x gamma",
    )],
    "activation relu": [case("max(0, x)", "x += g * (x > 0)")],
    "activation gelu": [case(
        "x * (1 + erf(x / sqrt(2))) / 2",
        "x += g * ((1 + erf(x / sqrt(2))) / 2 + x * exp(-x ** 2 / 2) / sqrt(2 * π))",
        sentence="(1 + erf(z / √2)) / 2 is the chance that a standard normal number is below z. "
        "That much of z passes.",
    )],
    "activation gelu_tanh": [case(
        "x * (1 + tanh(sqrt(2 / π) * (x + 0.044715 * x ** 3))) / 2",
        "u = tanh(sqrt(2 / π) * (x + 0.044715 * x ** 3));"
        "x += g * (1 + u + x * (1 - u ** 2) * sqrt(2 / π) * (1 + 3 * 0.044715 * x ** 2)) / 2",
    )],
    "activation swish": [case(
        "x / (1 + exp(-x))", "s = 1 / (1 + exp(-x)); x += g * s * (1 + x * (1 - s))"
    )],
    "activation tanh": [case("tanh(x)", "x += g * (1 - y ** 2)")],
    "activation sigmoid": [case("1 / (1 + exp(-x))", "x += g * y * (1 - y)")],
}  # fmt: skip


def variant_of(step: Step, config: Config) -> str:
    """The step's key in OPERATIONS."""
    forms = {
        "given": config.positions if step.role == "position" else step.role,
        "lookup": step.role,
        "norm": config.norm,
    }
    return f"{step.operation} {forms.get(step.operation, step.function)}".strip()
