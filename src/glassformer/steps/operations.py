"""For each operation, how a cell follows from the operands, and how its gradient flows back.

Python (tracing/arithmetic.py) and the page (scripts/expressions.js) both work from this table.

    h, t, j         the cell's matrix (its head, say), row and column
    x, x[i]         a cell of an operand. Indices left out are the cell's own: x[i] is x[h, t, i].
                    An operand with fewer axes ignores the first, and an absent one is not printed
    y               the step itself
    sum(…), argmax(…)   over i, from 0 to below a second argument, which is n if it is not given.
                    A sum with a third argument has only the terms for which that holds
    n               the number of columns of the first operand, unless `where` says otherwise
    rounded(…)      is worked out first, so its line is printed before and after that
    brief(…)        is printed with the decimals of a result on the way
    in_full(…)      is printed with all its digits, as a setting is
    unless_one(…)   likewise, for a factor that is not printed if it is 1
    any other name  a setting: see `settings_of` in tracing/arithmetic.py

A `rule` gives what the step adds to the gradient of one operand. steps/backward.py puts these
together. In a rule, h, t, j are a cell of that operand, and:

    g               the gradient of the step
    H, T, J         the step's numbers of matrices, rows and columns; n is J
    means[h, t]     what a norm measured in that row; likewise variances and mean_squares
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
    note: str  # {name} stands for a value
    sentence: str  # said on the page in place of the note; {name:row} is the label of that row
    signs: str  # between the operands' pictures
    settings: list[str]  # those that its formulas name
    arrays: list[str]  # likewise: operands, y, g, and a norm's statistics


class Rule(NamedTuple):
    of: str  # the operands that it is for; x* is an x that has fewer axes than the step
    formula: str  # G is the step's gradient, and <x> an operand's symbol. Definitions follow a ;
    sentence: str
    cases: list[Case]  # one without lines gives 0


def case(
    lines: str = "",
    *,
    operands: str = "x",
    where: str = "",
    when: str = "1",
    note: str = "",
    sentence: str = "",
    signs: str = "",
) -> Case:
    parser = Parser([*operands.split(), "y", "g", "means", "variances", "mean_squares"])
    defined, (condition,) = parser.equations(where), parser.equations(when)
    worked = parser.equations(lines, "result")
    nodes = [node for one in (*defined, condition, *worked) for node in one.value.walk()]
    names = {node.name for node in nodes if node.name}
    settings = sorted(names - parser.kinds.keys())
    arrays = sorted(name for name in names if parser.kinds.get(name) == "cell")
    return Case(
        operands.split(), defined, condition.value, worked, note, sentence, signs, settings, arrays
    )


def rule(of: str, formula: str, sentence: str, *cases: Case | str, **more: str) -> Rule:
    """A string is the lines of a case, and `more` is the rest of that."""
    return Rule(
        of, formula, sentence, [case(one, **more) if isinstance(one, str) else one for one in cases]
    )


def _waves(columns: str) -> list[Case | Rule]:
    where = f"{columns}; p = t + sinusoid_offset; d = d_model - 2 * sinusoid_endpoint"
    sentence = "“{t:row}” stands at position {p}, counting from {sinusoid_offset}."
    return [
        case("cos(p / 10000 ** (two_i / d))", where=where, when="cosine", sentence=sentence),
        case("sin(p / 10000 ** (two_i / d))", where=where, sentence=sentence),
    ]


def _kept_row(which: str, when: str) -> Rule:
    return rule(
        "x", f"G in the {which} row, else 0",
        f"Only the {which} row was kept, so only that gets a gradient.",
        case("g[0, j]", when=when), case(note="this row was not kept"),
    )  # fmt: skip


def _slope(formula: str, *cases: Case | str) -> Rule:
    sentence = "Each cell's gradient is multiplied by the function's slope there."
    return rule("x", f"G ⊙ {formula}", sentence, *cases)


_ZERO_START = "the start token is a zero vector"
_TOP = "top = x[argmax(x[i])]"
_KV_HEAD = "kv = h // (heads // groups)"
_GROUP = "first = h * (heads // groups); n = heads // groups * T"  # the queries that read kv head h
_PAIR = "pairs = rotary_pairs; a = j % pairs; b = a + pairs; minus_a = -a"
_ANGLE = "θ = t * rotary_base ** (minus_a / pairs) / unless_one(slowdown[a])"
_WINDOW = "r = factor * t + j % 3 - 1; c = j // 3"
_POINT = {
    "note": "a and b are columns {a} and {b}; the angle is in radians",
    "sentence": "Columns {a} and {b} are the point (a, b) of pair {a}. The angle θ is in radians.",
}
_LINEAR, _EXPERT, _NORM = "x W bias", "x chosen W bias", "x gamma beta"
_EVERY_ROW = "i // T, i % T"  # of every matrix, as i runs to H * T
_GAIN = "A gain's gradient is its column's gradient times the number it scaled, over all rows."
_SHIFT = "The same number is added to every row, so the rows' gradients add up."

# By operation and, where one has several forms, by what `variant_of` gives.
_TABLE: dict[str, list[Case | Rule]] = {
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
    "patches": [
        case(
            "x[channel, r, c]",
            where="side = patch_size; across = image_size // side; channel = j // side ** 2;"
            "r = t // across * side + j // side % side; c = t % across * side + j % side",
            sentence="The pixel in row {r} and column {c} of channel {channel}, unchanged.",
        ),
        rule(
            "x", "G, laid out as the picture",
            "Each pixel gets the gradient of its place in its patch.",
            "g[t // side * (image_size // side) + j // side,"
            "(h * side + t % side) * side + j % side]",
            where="side = patch_size",
        ),
    ],
    "prepend": [
        case(
            "C[0, j]", operands="C x", when="t == 0", sentence="Column {j} of the learned vector C."
        ),
        case(
            "x[t - 1, j]", operands="C x", sentence="The patch's own number, one row further down."
        ),
        rule("C", "the first row of G", "The class token gets its own row's gradient.", "g[0, j]"),
        rule("x", "G without its first row", "Each patch gets its row's gradient.", "g[t + 1, j]"),
    ],
    "windows": [
        case(where=_WINDOW, when="r < 0 or r > 2 * rows - 1", note="beyond the ends are zeros"),
        case("x[r, c]", where=_WINDOW, sentence="Column {c} of frame {r}, unchanged."),
        rule(
            "x", "the sum of G over the windows that hold the frame",
            "A frame was copied into up to three windows, so their gradients add up.",
            "sum(g[(r - i) // factor % T, 3 * j + i], 3,"
            "(r - i) % factor == 0 and (r - i > -1 and r - i < factor * T))",
            where="r = t + 1",
        ),
    ],
    "lookup embedding": [
        case(when="zero_start and ids[t] == zero_start_id", note=_ZERO_START),
        case("x[id, j]", where="id = ids[t]", sentence="Read from row {id}, column {j} of E."),
        rule(
            "x", "the rows of G added up by token",
            "A token's row gets the gradient of each place where it stands. Other rows get none.",
            case(when="zero_start and t == zero_start_id", note=_ZERO_START),
            case(when="sum(ids[i] == t, T) == 0", note="this token was not read"),
            "sum(g[i, j], T, ids[i] == t)",
        ),
    ],
    "lookup position": [
        case("x", sentence="Read from row {t}, column {j} of P."),
        rule(
            "x", "G", "Each position's row gets the gradient of that place.",
            case("g", when="t < T"), case(note="no token stands at this position"),
        ),
    ],
    "lookup segment": [
        case(
            "x[s, j]", where="s = segment_ids[t]",
            sentence="“{t:row}” is in segment {s}. Read from row {s}, column {j} of S.",
        ),
        rule(
            "x", "the rows of G added up by segment",
            "A segment's row gets the gradients of all its tokens.",
            "sum(g[i, j], T, segment_ids[i] == t)",
        ),
    ],
    "bucket": [
        case(
            "x[bucket, h]", where="distance = j - t; bucket = buckets[distance + rows - 1]",
            sentence="The key is {distance} from the query, which is bucket {bucket}. Read from "
            "that row of R, in head {h}'s column.",
        ),
        rule(
            "x", "the cells of G added up by bucket",
            "A bucket gets the gradient of every query and key that are that far apart.",
            "sum(g[j, i // J, i % J], T * J, buckets[i % J - i // J + rows - 1] == t)",
        ),
    ],
    "copy": [
        case("x", sentence="The same number, passed on."),
        rule("x", "G", "These numbers were only passed on, and so is their gradient.", "g"),
    ],
    "concat": [
        case(
            "x[head, t, c]", where="head = j // d_k; c = j % d_k",
            sentence="Column {c} of head {head}, unchanged.",
        ),
        rule("x", "G, cut into heads", "Each head takes back its own columns.", "g[h * d_k + j]"),
    ],
    "pool first": [
        case("x", sentence="Column {j} of the first token, “{t:row}”, unchanged."),
        _kept_row("first", "t == 0"),
    ],
    "pool last": [
        case(
            "x[r, j]", where="r = rows - 1",
            sentence="Column {j} of the last token, “{r:row}”, unchanged.",
        ),
        _kept_row("last", "t == rows - 1"),
    ],
    "pool mean": [
        case("sum(x[i, j]) / n", where="n = rows"),
        rule("x", "G / n in each row", "The n rows share the gradient equally.", "g[0, j] / rows"),
    ],
    "pool max": [
        case(
            "x[r, j]", where="r = argmax(x[i, j], rows)",
            sentence="“{r:row}” has the largest number in column {j}.",
        ),
        rule(
            "x", "G at the maximum of each column, else 0",
            "Only the largest number of a column was kept, so only that gets a gradient.",
            case(when="x < y[0, j]", note="this is not the largest of its column"),
            "g[0, j] / unless_one(sum(x[i, j] == x, rows))",
        ),
    ],
    "pool first_and_mean": [
        case("x", when="j < d_model", sentence="Column {j} of the class token, unchanged."),
        case(
            "sum(x[i + 1, c]) / n", where="n = rows - 1; c = j - d_model",
            note="the mean of column {c} over the {n} patches",
        ),
        rule(
            "x", "the first half of G in row 0, else its second half / n",
            "The class token gets its half of the gradient, and the n patches share the other.",
            case("g", when="t == 0"), case("g[0, d_model + j] / n", where="n = rows - 1"),
        ),
    ],
    "scale": [  # every factor is a square root or its inverse
        case("x * sqrt(d)", where="d = factor ** 2", when="factor > 1"),
        case("x / sqrt(d)", where="d = factor ** -2"),
        rule(
            "x", "G <scaled>", "The gradient is scaled just as the numbers were.",
            case("g * sqrt(d)", where="d = factor ** 2", when="factor > 1"),
            case("g / sqrt(d)", where="d = factor ** -2"),
        ),
    ],
    "add": [
        case("a + b + c", operands="a b c", signs="++"),
        rule("a b c", "G", "A sum hands its gradient, unchanged, to each thing it added.", "g"),
        rule(
            "b*", "the sum of G over the heads",
            "Every head adds the same mask. It is not learned, so nothing uses its gradient.",
            "sum(g[i, t, j], H)",
        ),
    ],
    "multiply": [
        case("a * b", operands="a b", signs="⊙"),
        *(
            rule(
                one, f"G ⊙ <{other}>", "Each factor gets the gradient times the other factor.",
                f"g * {other}", operands="a b",
            )
            for one, other in ("ab", "ba")
        ),
        rule(
            "b*", "the sum of the rows of G ⊙ <a>", _GAIN, "sum(g[i, j] * a[i, j], T)",
            operands="a b",
        ),
    ],
    "linear": [  # The heads of G stand side by side, as they do in W.
        case(
            "sum(x[i] * W[i, c]) + bias[c]", operands=_LINEAR, where="c = h * d_k + j", signs="×+"
        ),
        rule(
            "x", "G <W>ᵀ",
            "A number fed every column of the result, so their gradients come back to it through "
            "the same weights.",
            "sum(g[i // J, t, i % J] * W[j, i], H * J)", operands=_LINEAR,
        ),
        rule(
            "W", "Xᵀ G",
            "A weight's gradient is the input X that it multiplied times the gradient of the "
            "result that it fed, added up over the rows.",
            "sum(x[i, t] * g[j // J, i, j % J], T)", operands=_LINEAR,
        ),
        rule("bias", "the sum of the rows of G", _SHIFT, "sum(g[j // J, i, j % J], T)"),
    ],
    "adapt": [
        case(
            "base[c] + in_full(factor) * up[c]", operands="base up", where="c = h * d_k + j",
            signs="+",
        ),
        rule(
            "base", "G", "The sum hands its gradient on unchanged, with any heads side by side.",
            "g[j // J, t, j % J]",
        ),
        rule(
            "up", "<factor> G", "The adapter gets the same gradient, times its scale.",
            "in_full(factor) * g[j // J, t, j % J]",
        ),
    ],
    "top": [case(  # a small change to x changes no choice, so no gradient flows back
        where="e = y; p = x[e]; place = j + 1",
        note="expert {e} has the probability {p}, which ranks {place} of {n} in this row",
    )],
    "gather": [
        case(
            "x[e]", operands="x chosen", where="e = chosen",
            sentence="Choice {j} of “{t:row}” is expert {e}. This is its probability.",
        ),
        rule(
            "x", "G at the chosen experts, else 0",
            "Only a chosen expert's probability was used. The choice itself has no gradient.",
            "sum(g[i], n, chosen[i] == j)", operands="x chosen",
        ),
    ],
    "expert_linear": [
        case(
            "sum(x[i] * W[e, i, j]) + bias[e, j]", operands=_EXPERT, where="e = chosen[t, h]",
            signs=" ×+", note="with the weights of expert {e}",
            sentence="Choice {h} of “{t:row}” is expert {e}, so the weights are that expert's.",
        ),
        rule(
            "x", "G <W>ᵀ", "Each row's gradient comes back through its own expert's weights.",
            "sum(g[i] * W[chosen[t, h], j, i])", operands=_EXPERT,
        ),
        rule(
            "x*", "Σ G <W>ᵀ", "The gradient comes back through each of the row's experts.",
            "sum(g[i // J, t, i % J] * W[chosen[t, i // J], j, i % J], H * J)", operands=_EXPERT,
        ),
        rule(
            "W", "Xᵀ G over the rows of each expert",
            "An expert learns only from the rows X that went to it.",
            f"sum(x[{_EVERY_ROW}, t] * g[{_EVERY_ROW}, j], H * T, chosen[i % T, i // T] == h)",
            operands=_EXPERT,
        ),
        rule(
            "bias", "the rows of G added up by expert",
            "An expert's bias gets the gradients of the rows that went to it.",
            f"sum(g[{_EVERY_ROW}, j], H * T, chosen[i % T, i // T] == t)", operands=_EXPERT,
        ),
    ],
    "blend": [
        case("sum(s[i] * x[i, t, j])", operands="s x", signs="×"),
        rule(
            "s", "rowsum(G ⊙ O_c) for choice c",
            "A share's gradient is how well its expert's output lines up with the gradient. This "
            "is how the router learns.",
            "sum(g[i] * x[j, t, i])", operands="s x",
        ),
        rule(
            "x", "s_c G for choice c", "Each expert gets its share of the gradient.",
            "s[h] * g", operands="s x",
        ),
    ],
    "dot": [
        case("sum(q[i] * k[kv, j, i])", operands="q k", where=_KV_HEAD, signs="•"),
        rule(
            "q", "G K", "A query's gradient is the keys, each times the gradient of its score.",
            "sum(g[i] * k[kv, i, j])", operands="q k", where=_KV_HEAD,
        ),
        rule(
            "k", "<group>Gᵀ Q",
            "A key's gradient is all the queries that met it, each times the gradient of its "
            "score.",
            "sum(g[first + i // T, i % T, t] * q[first + i // T, i % T, j])",
            operands="q k", where=_GROUP,
        ),
    ],
    "mix": [
        case("sum(A[i] * v[kv, i, j])", operands="A v", where=_KV_HEAD, signs="×"),
        rule(
            "A", "G Vᵀ",
            "An attention weight's gradient is how well its value lines up with the head's "
            "gradient.",
            "sum(g[i] * v[kv, j, i])", operands="A v", where=_KV_HEAD,
        ),
        rule(
            "v", "<group>Aᵀ G",
            "A value gets the gradient of every row that attended to it, as much as that did.",
            "sum(A[first + i // T, i % T, t] * g[first + i // T, i % T, j])",
            operands="A v", where=_GROUP,
        ),
    ],
    "rotate": [
        case(
            f"{_ANGLE}; unless_one(turn_gain) * (x[a] * cos(θ) - x[b] * sin(θ))",
            where=_PAIR, when="j == a", **_POINT,
        ),
        case(
            f"{_ANGLE}; unless_one(turn_gain) * (x[a] * sin(θ) + x[b] * cos(θ))",
            where=_PAIR, when="j == b", **_POINT,
        ),
        case(
            "x", where="turned = 2 * rotary_pairs",
            sentence="Only the first {turned} columns turn. This one is passed on.",
        ),
        rule(
            "x", "<gain>(a cos θ + b sin θ, b cos θ − a sin θ) for each pair (a, b) of G",
            "The gradient is turned back by the same angle.",
            case(
                f"{_ANGLE}; unless_one(turn_gain) * (g[a] * cos(θ) + g[b] * sin(θ))",
                where=_PAIR, when="j == a", **_POINT,
            ),
            case(
                f"{_ANGLE}; unless_one(turn_gain) * (g[b] * cos(θ) - g[a] * sin(θ))",
                where=_PAIR, when="j == b", **_POINT,
            ),
            "g",
        ),
    ],
    "softmax": [
        case(  # outside this range, the exponentials would be unwieldy
            "sum = sum(rounded(exp(x[i] - top))); rounded(exp(x - top)) / sum",
            where=_TOP, when="top > 8 or (top < -4 and top > -infinity)",
            note="taking the largest score from each changes no ratio",
        ),
        case(where=_TOP, when="top == -infinity", note="the query may see no key"),
        case("sum = sum(rounded(exp(x[i]))); rounded(exp(x)) / sum"),
        rule(
            "x", "<y> ⊙ (G − average); average = rowsum(G ⊙ <y>)",
            "A share can only grow at the others' cost, so what counts is how far its gradient is "
            "above the row's average. A share of 0, as behind a mask, lets nothing through.",
            "average = sum(g[i] * y[i]); y * (g - average)",
        ),
    ],
    "cap": [
        case("factor * tanh(x / factor)"),
        _slope("(1 − (<y> / <factor>)²)", "g * (1 - (y / factor) ** 2)"),
    ],
    "normalize sum": [
        case("sum = sum(x[i]); x / sum"),
        rule(
            "x", "(G − average) / sum(s); average = rowsum(G ⊙ shares)",
            "The shares add up to 1, so only a gradient's distance from the average counts.",
            "sum = sum(x[i]); average = sum(g[i] * y[i]); (g - average) / sum",
        ),
    ],
    "normalize length": [  # like the sigmoid, it ends a model that has no loss here
        case(when="sum(abs(x[i])) == 0", note="a vector of zeros stays as it is"),
        case("sum = sum(rounded(x[i] ** 2)); x / sqrt(sum)"),
    ],
    "norm layer": [
        case(
            "mean = sum(x[i]) / n; variance = sum((x[i] - mean) ** 2) / n;"
            "gamma * (x - mean) / sqrt(variance + norm_eps) + beta",
            operands=_NORM,
        ),
        rule(
            "x", "(γ ⊙ G − a − b z) / s; s = √(variance + ε), z = (x − mean) / s, "
            "a = mean(γ ⊙ G), b = mean(γ ⊙ G ⊙ z)",
            "The norm undoes any shift or stretch of a row, so those two parts of the gradient are "
            "taken out. The rest is divided by the row's spread.",
            "s = sqrt(brief(variances[h, t]) + norm_eps); a = sum(gamma[i] * g[i]) / n;"
            "b = sum(gamma[i] * g[i] * (x[i] - brief(means[h, t]))) / s / n;"
            "z = (x - brief(means[h, t])) / s; (gamma * g - a - b * z) / s",
            operands=_NORM,
        ),
        rule(
            "gamma", "the sum of the rows of G ⊙ (x − mean) / √(variance + ε)", _GAIN,
            f"sum(g[{_EVERY_ROW}, j] * (x[{_EVERY_ROW}, j] - brief(means[{_EVERY_ROW}]))"
            f"/ sqrt(brief(variances[{_EVERY_ROW}]) + norm_eps), H * T)",
        ),
        rule("beta", "the sum of the rows of G", _SHIFT, f"sum(g[{_EVERY_ROW}, j], H * T)"),
    ],
    "norm rms": [
        case(
            "mean_square = sum(x[i] ** 2) / n; gamma * x / sqrt(mean_square + norm_eps)",
            operands="x gamma",
        ),
        rule(
            "x", "(γ ⊙ G − b z) / s; s = √(mean square + ε), z = x / s, b = mean(γ ⊙ G ⊙ z)",
            "The norm undoes any stretch of a row, so that part of the gradient is taken out. The "
            "rest is divided by the row's size.",
            "s = sqrt(brief(mean_squares[h, t]) + norm_eps);"
            "b = sum(gamma[i] * g[i] * x[i]) / s / n; z = x / s; (gamma * g - b * z) / s",
            operands="x gamma",
        ),
        rule(
            "gamma", "the sum of the rows of G ⊙ x / √(mean square + ε)", _GAIN,
            f"sum(g[{_EVERY_ROW}, j] * x[{_EVERY_ROW}, j]"
            f"/ sqrt(brief(mean_squares[{_EVERY_ROW}]) + norm_eps), H * T)",
        ),
    ],
    "activation relu": [
        case("max(0, x)"),
        rule(
            "x", "G where Z > 0, else 0",
            "A unit that was on lets its gradient through, and one that was off blocks it.",
            case("g", when="x > 0"), case(note="this unit was off"),
        ),
    ],
    "activation gelu": [
        case(
            "x * (1 + erf(x / sqrt(2))) / 2",
            sentence="(1 + erf(z / √2)) / 2 is the chance that a standard normal number is below "
            "z. That much of z passes.",
        ),
        _slope(
            "slope; slope = (1 + erf(Z / √2)) / 2 + Z exp(−Z² / 2) / √(2π)",
            "slope = (1 + erf(x / sqrt(2))) / 2 + x * exp(-x ** 2 / 2) / sqrt(2 * π); g * slope",
        ),
    ],
    "activation gelu_tanh": [
        case("x * (1 + tanh(sqrt(2 / π) * (x + 0.044715 * x ** 3))) / 2"),
        _slope(
            "slope; u = tanh(√(2 / π) (Z + 0.044715 Z³)), "
            "slope = (1 + u + Z (1 − u²) √(2 / π) (1 + 0.134145 Z²)) / 2",
            "u = tanh(sqrt(2 / π) * (x + 0.044715 * x ** 3));"
            "slope = (1 + u + x * (1 - u ** 2) * sqrt(2 / π) * (1 + 0.134145 * x ** 2)) / 2;"
            "g * slope",
        ),
    ],
    "activation swish": [
        case("x / (1 + exp(-x))"),
        _slope(
            "slope; s = sigmoid(Z), slope = s (1 + Z (1 − s))",
            "s = 1 / (1 + exp(-x)); slope = s * (1 + x * (1 - s)); g * slope",
        ),
    ],
    "activation tanh": [case("tanh(x)"), _slope("(1 − <y>²)", "g * (1 - y ** 2)")],
    "activation sigmoid": [case("1 / (1 + exp(-x))")],
    # The loss is no step. Its rules stand in for that of the last softmax, and have its y.
    "loss": [
        rule(
            "probabilities", "−1 / (n p) at the right answer, else 0",
            "The loss reads only the right answer's probability, and falls as that rises.",
            case("-1 / (predicted * y)", when="right[t] == j"),
            case(note="the loss does not read this cell"),
        ),
        rule(
            "logits", "(p − y) / n; y = 1 at the right answer, else 0",
            "Through the logarithm and the softmax together, the gradient is simply what the "
            "model said minus what it should have said.",
            case(when="right[t] < 0", note="this row is not in the loss"),
            case("(y - wanted) / predicted", where="wanted = right[t] == j"),
        ),
    ],
}  # fmt: skip

OPERATIONS = {
    key: cases
    for key, entries in _TABLE.items()
    if (cases := [one for one in entries if isinstance(one, Case)])
}
RULES = {  # under keys such as "linear: W"
    f"{key}: {operand}": one
    for key, entries in _TABLE.items()
    for one in entries
    if isinstance(one, Rule)
    for operand in one.of.split()
}

# What becomes of a weight w. Adam has the paper's constants, and this is its first step.
UPDATES = {
    "Gradient descent": rule(
        "w", "w ← w − η g",
        "A gradient g says how fast the loss grows with a weight, so the weight moves against it.",
        "w - rate * g", operands="w",
    ),
    "Adam": rule(
        "w", "w ← w − η (corrected m) / (√(corrected v) + ε); m ← 0.9 m + 0.1 g, "
        "v ← 0.98 v + 0.02 g²",
        "Adam keeps two running averages for each weight: m of its gradients, and v of their "
        "squares. Both start at 0, so early on they are too small, and are corrected for that. "
        "The first step therefore moves a weight by about η, however small its gradient is.",
        "m = 0.9 * 0 + 0.1 * g; v = 0.98 * 0 + 0.02 * g ** 2; corrected_m = m / (1 - 0.9);"
        "corrected_v = v / (1 - 0.98); w - rate * corrected_m / (sqrt(corrected_v) + 1e-9)",
        operands="w",
    ),
}  # fmt: skip


def variant_of(step: Step, config: Config) -> str:
    """The step's key in OPERATIONS."""
    forms = {
        "given": config.positions if step.role == "position" else step.role,
        "lookup": step.role,
        "norm": config.norm,
    }
    return f"{step.operation} {forms.get(step.operation, step.function)}".strip()
