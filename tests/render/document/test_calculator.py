"""Every printed cell follows from printed numbers, by decimal arithmetic of its own."""

import math
import random
import re
from decimal import Decimal
from statistics import NormalDist

import numpy as np
import pytest

from tests.render.document.reading import by_hand, calculate, check_line, decimal, read_walk

exp, sqrt = np.vectorize(Decimal.exp), np.vectorize(Decimal.sqrt)
ACTIVATIONS = {
    "relu": "max(0, x)",
    "gelu": "x × (1 + erf(x / √2)) / 2",
    "gelu_tanh": "x × (1 + tanh(√(2 / π) × (x + 0.044715 × x³))) / 2",
    "swish": "x / (1 + exp(−x))",
}
SLOPES = {
    "relu": lambda x: float(x > 0),
    "gelu": lambda x: NormalDist().cdf(x) + x * NormalDist().pdf(x),
    # By a complex step, which is as exact as the function is
    "gelu_tanh": lambda x: gelu_tanh(x + 1e-30j).imag * 1e30,
    "swish": lambda x: (1 + math.exp(-x) * (1 + x)) / (1 + math.exp(-x)) ** 2,
}


def gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def softmax(x):
    return exp(x) / exp(x).sum(axis=-1, keepdims=True)


class Student:
    """Follows the paper's equations down the page, ticking off each table that comes out."""

    def __init__(self, markdown, activation="relu", pre_norm=False, window=None, parallel=False):
        self.window, self.parallel = window, parallel
        self.parts, self.activation, self.pre_norm = read_walk(markdown), activation, pre_norm
        self.unread = {(name, title) for name, part in self.parts.items() for title in part.tables}
        self.seen, self.read = {}, {}  # each step's printed numbers, and what each sublayer read
        self.d_k = int(re.search(r"d_k = (\d+)", markdown)[1])

    def titles(self, name, symbol, when=""):
        pattern = rf"{symbol}(, (kv )?head \d+( \(.*\))?)?{when and ', ' + when}"
        return [title for title in self.parts[name].tables if re.fullmatch(pattern, title)]

    def given(self, name, symbol, when=""):
        """A matrix that is not computed, with its heads side by side; 0 if there is none."""
        titles = self.titles(name, symbol, when)
        self.unread -= {(name, title) for title in titles}
        return np.hstack([self.parts[name].matrix(title) for title in titles]) if titles else 0

    def check(self, name, symbol, expected, when=""):
        """Returns the printed numbers, which are what the next step must use."""
        part, titles = self.parts[name], self.titles(name, symbol, when)
        cells = np.array([part.tables[title] for title in titles]).reshape(expected.shape)
        for text, value in zip(cells.flat, expected.flat, strict=True):
            assert decimal(text) == by_hand(value, text), (name, symbol, value)
        self.unread -= {(name, title) for title in titles}
        self.seen[name] = np.vectorize(decimal)(cells)
        return self.seen[name]

    def linear(self, name, x, letter):
        return x @ self.given(name, f"W_{letter}") + self.given(name, f"b_{letter}")

    def split(self, x):
        return x.reshape(len(x), -1, self.d_k).transpose(1, 0, 2)

    def norm(self, name, x):
        eps = Decimal(re.search(r"ε = ([\d.]+\d)", self.parts[name].prose)[1])
        centres = "mean" in self.parts[name].labels[self.titles(name, "of each row")[0]][1]
        mean = x.sum(axis=-1, keepdims=True) / x.shape[-1] * centres
        variance = ((x - mean) ** 2).sum(axis=-1, keepdims=True) / x.shape[-1]
        both = np.concatenate([mean, variance][not centres :], axis=-1)
        shown = self.check(name, "of each row", both)
        self.read[name] = (x - mean) / sqrt(variance + eps), sqrt(variance + eps), centres
        for centre, spread in ((mean, variance), (shown[..., :1] * centres, shown[..., -1:])):
            normal = self.given(name, "γ") * (x - centre) / sqrt(spread + eps)
            result = self.check(name, "(final |q |k )?norm", normal + self.given(name, "β"))
        return result

    def turned(self, x, sign=""):
        turned, pairs = x.copy(), self.d_k // 2
        for head, p, i in np.ndindex(*x.shape[:2], pairs):
            cos, sin = (calculate(f"{f}({sign}{p} / 100^({i} / {pairs}))") for f in ("cos", "sin"))
            a, b = x[head, p, [i, i + pairs]]
            turned[head, p, [i, i + pairs]] = a * cos - b * sin, a * sin + b * cos
        return turned

    def rotate(self, name, x):
        return self.check(name, "[qk] rotated", self.turned(x))

    def attention(self, at, x, read, mask):
        q, k, v = (
            self.check(f"{at}.{s.lower()}", s, self.split(self.linear(f"{at}.{s.lower()}", m, s)))
            for s, m in (("Q", x), ("K", read), ("V", read))
        )
        for step, apply in (("norm", self.norm), ("rotated", self.rotate)):
            if f"{at}.q_{step}" in self.parts:
                q, k = apply(f"{at}.q_{step}", q), apply(f"{at}.k_{step}", k)
        k, v = (one.repeat(len(q) // len(one), axis=0) for one in (k, v))
        s = np.array([a @ b.T for a, b in zip(q, k, strict=True)])
        s = self.check(f"{at}.scores", "S(_h)?", s)
        if f"{at}.scaled" in self.parts:
            s = self.check(f"{at}.scaled", "scaled", s / Decimal(self.d_k).sqrt())
        if mask is not None:
            s = self.check(f"{at}.masked", "masked", s + mask)
        weights = self.check(f"{at}.weights", "A", softmax(s))
        mixed = np.array([a @ b for a, b in zip(weights, v, strict=True)])
        concat = self.check(f"{at}.concat", "C", np.hstack(self.check(f"{at}.heads", "A V", mixed)))
        return self.linear(f"{at}.update", concat, "O")

    def feed_forward(self, at, x):
        z = self.check(f"{at}.hidden", "Z", self.linear(f"{at}.hidden", x, "1"))
        formula = ACTIVATIONS[self.activation]
        active = np.vectorize(lambda one: calculate(re.sub(r"\bx\b|x(?=³)", f"({one:f})", formula)))
        units = self.check(f"{at}.activated", "F", active(z))
        if f"{at}.gate" in self.parts:
            gate = self.check(f"{at}.gate", "G", self.linear(f"{at}.gate", x, "gate"))
            units = self.check(f"{at}.gated", "gated", units * gate)
        return self.linear(f"{at}.update", units, "2")

    def embed(self, stack):
        ids = self.given(f"{stack}.ids", "ids")[0].astype(int)
        self.embedding = self.given(f"{stack}.embedding", "E")
        x = self.check(f"{stack}.embedding", "X", self.embedding[ids])
        d = x.shape[1]
        if f"{stack}.embedding_scaled" in self.parts:
            x = self.check(f"{stack}.embedding_scaled", "embedding scaled", x * Decimal(d).sqrt())
        if f"{stack}.position" not in self.parts:
            return x
        table = self.given(f"{stack}.position", "P")
        if isinstance(table, int):
            waves = [
                f"{'cos' if i % 2 else 'sin'}({{}} / 10000^({i - i % 2} / {d}))" for i in range(d)
            ]
            table = np.array([[calculate(wave.format(p)) for wave in waves] for p in range(len(x))])
        position = self.check(f"{stack}.position", "PE", table[: len(x)])
        return self.check(f"{stack}.sum", "sum", x + position)

    def stack(self, stack, memory):
        x = self.embed(stack)
        hidden = np.triu(np.ones((len(x), len(x))), 1) * (stack == "decoder")
        if self.window:
            hidden += abs(np.subtract.outer(range(len(x)), range(len(x)))) >= self.window
        mask = self.check(f"{stack}.mask", "M", np.where(hidden, -np.inf, 0))
        sums = [name for name in self.parts if re.fullmatch(rf"{stack}\.\d+\.\w+\.sum", name)]
        for at in (name.removesuffix(".sum") for name in sums):
            if "self_attention" in at:
                first = x
            read = first if self.parallel and "feed_forward" in at else x
            read = self.norm(f"{at}.norm", read) if self.pre_norm else x
            self.read[at] = read
            if "feed_forward" in at:
                update = self.feed_forward(at, read)
            else:
                update = self.attention(
                    at, read, *((memory, None) if "cross" in at else (read, mask))
                )
            x = self.check(f"{at}.sum", "sum", x + self.check(f"{at}.update", "U", update))
            x = x if self.pre_norm else self.norm(f"{at}.norm", x)
        x = self.norm(f"{stack}.final_norm", x) if self.pre_norm else x
        return self.check(f"{stack}.output", "H", x)

    def forward(self):
        x = None
        for stack in ("encoder", "decoder"):
            x = self.stack(stack, x) if f"{stack}.ids" in self.parts else x
        logits = self.check("logits", "logits", self.linear("logits", x, "out"))
        self.check("probabilities", "p", softmax(logits))
        return logits

    def loss(self, name, logits, when):
        rows, vocabulary = (
            self.parts[name].labels[f"loss{when and ', ' + when}"][0],
            self.parts["logits"].labels,
        )
        right = [vocabulary["logits"][1].index(row.split(" → ")[1]) for row in rows]
        p = softmax(logits)[range(len(rows)), right]
        shown = self.check(name, "loss", np.array([[one, -one.ln()] for one in p]), when)
        self.check(name, "loss", np.array([[one, -one.ln()] for one in shown[:, 0]]), when)
        return np.eye(logits.shape[1], dtype=int)[right]

    def gradient(self, name, expected):
        """A gradient that is only handed on is not printed, and neither is an absent weight's."""
        if f"gradient.{name}" not in self.parts:
            return expected
        return self.check(f"gradient.{name}", "∂L/∂[^,]+", expected)

    def linear_back(self, name, x, g, letter):
        owner = "" if name == "logits" else name[: name.rindex(".") + 1]
        self.gradient(f"{owner}W_{letter}", x.T @ g)
        self.gradient(f"{owner}b_{letter}", g.sum(axis=0))
        return g @ self.given(name, f"W_{letter}").T

    def norm_back(self, name, g):
        (z, spread, centres), g = self.read[name], self.gradient(name, g)
        for weight, terms in (("gamma", g * z), ("beta", g)):
            self.gradient(f"{name}.{weight}", terms.reshape(-1, g.shape[-1]).sum(axis=0))
        g = g * self.given(name, "γ")
        a, b = (one.sum(axis=-1, keepdims=True) / g.shape[-1] for one in (g * centres, g * z))
        return (g - a - z * b) / spread

    def attention_back(self, at, g):
        seen, x = self.seen, self.read[at]
        g = self.gradient(
            f"{at}.concat", self.linear_back(f"{at}.update", seen[f"{at}.concat"], g, "O")
        )
        g, A = self.gradient(f"{at}.heads", self.split(g)), seen[f"{at}.weights"]
        last = next(end for end in ("_rotated", "_norm", "") if f"{at}.q{end}" in seen)
        q, k, v = seen[f"{at}.q{last}"], seen[f"{at}.k{last}"], seen[f"{at}.v"]
        groups, (k, v) = len(k), (one.repeat(len(q) // len(one), axis=0) for one in (k, v))
        s = self.gradient(f"{at}.weights", g @ v.swapaxes(1, 2))
        s = self.gradient(f"{at}.masked", A * (s - (s * A).sum(axis=-1, keepdims=True)))
        if f"{at}.scaled" in seen:
            s = self.gradient(f"{at}.scaled", s) / Decimal(self.d_k).sqrt()
        s, total = self.gradient(f"{at}.scores", s), 0
        for role, back in {
            "q": s @ k,
            "k": s.swapaxes(1, 2) @ q,
            "v": A.swapaxes(1, 2) @ g,
        }.items():
            name, is_source = f"{at}.{role}", "cross" in at and role != "q"
            if role != "q":
                back = back.reshape(groups, -1, *back.shape[1:]).sum(axis=1)
            if f"{name}_rotated" in seen:
                back = self.turned(self.gradient(f"{name}_rotated", back), "−")
            if f"{name}_norm" in seen:
                back = self.norm_back(f"{name}_norm", back)
            read, back = seen["encoder.output"] if is_source else x, self.gradient(name, back)
            back = self.linear_back(name, read, np.hstack(back), role.upper())
            self.of_memory += back if is_source else 0
            total += 0 if is_source else back
        return total

    def feed_forward_back(self, at, g):
        seen, x, total = self.seen, self.read[at], 0
        units = seen.get(f"{at}.gated", seen[f"{at}.activated"])
        g = self.linear_back(f"{at}.update", units, g, "2")
        if f"{at}.gate" in seen:
            g = self.gradient(f"{at}.gated", g)
            gate = self.gradient(f"{at}.gate", g * seen[f"{at}.activated"])
            g, total = g * seen[f"{at}.gate"], self.linear_back(f"{at}.gate", x, gate, "gate")
        slope = np.vectorize(lambda z: Decimal(SLOPES[self.activation](float(z))))
        g = self.gradient(f"{at}.activated", g) * slope(seen[f"{at}.hidden"])
        return total + self.linear_back(f"{at}.hidden", x, self.gradient(f"{at}.hidden", g), "1")

    def stack_back(self, stack, g, of_table):
        g, beside = self.gradient(f"{stack}.output", g), 0
        g = self.norm_back(f"{stack}.final_norm", g) if self.pre_norm else g
        for at in reversed([at for at in self.read if re.fullmatch(rf"{stack}\.\d\.\w+", at)]):
            g = self.gradient(f"{at}.output", g)
            g = self.gradient(f"{at}.sum", g if self.pre_norm else self.norm_back(f"{at}.norm", g))
            inner = self.feed_forward_back if "feed_forward" in at else self.attention_back
            back = inner(at, self.gradient(f"{at}.update", g))
            back = self.norm_back(f"{at}.norm", back) if self.pre_norm else back
            if self.parallel and "feed_forward" in at:
                back, beside = 0, back
            g = self.gradient(f"{at}.input", g + back + beside * ("self_attention" in at))
        for name in ("sum", "position", "embedding_scaled"):
            self.gradient(f"{stack}.{name}", g)
        if f"gradient.{stack}.P" in self.parts:
            rows = len(self.given(f"{stack}.position", "P"))
            self.gradient(f"{stack}.P", np.eye(rows, len(g), dtype=int) @ g)
        if f"{stack}.embedding_scaled" in self.seen:
            g = g * Decimal(g.shape[1]).sqrt()
        ids = self.given(f"{stack}.ids", "ids")[0].astype(int)
        chosen = np.eye(len(self.given(f"{stack}.embedding", "E")), dtype=int)[ids]
        self.gradient(f"{stack}.E", chosen.T @ self.gradient(f"{stack}.embedding", g) + of_table)

    def backward(self, logits):
        right, p = self.loss("The loss", logits, ""), self.seen["probabilities"]
        of_p = np.vectorize(lambda y, p: Decimal(0) if not y else -1 / p if p else Decimal("-inf"))
        self.gradient("probabilities", of_p(right, p * len(p)))
        g = self.gradient("logits", (p - right) / len(p))
        stacks = [stack for stack in ("decoder", "encoder") if f"{stack}.ids" in self.parts]
        H, self.of_memory = self.seen[f"{stacks[0]}.output"], 0
        tied = 0 if "gradient.W_out" in self.parts else g.T @ H
        self.stack_back(stacks[0], self.linear_back("logits", H, g, "out"), tied)
        if stacks[1:]:
            self.stack_back("encoder", self.of_memory, 0)
        sizes = self.given("The gradient's size by layer", "length")
        assert float(sizes[0, 0]) == pytest.approx(self.last_length(stacks[0]), rel=0.01, abs=0.01)

    def last_length(self, stack):
        names = (f"gradient.{stack}.{n}.feed_forward.sum" for n in (1, 0))
        name = next(name for name in names if name in self.seen)
        name = name if self.pre_norm else name.replace("sum", "norm")
        return np.linalg.norm(self.seen[name].astype(float))

    def training(self, logits):
        """Takes the later layers' input after the step as given."""
        rate = Decimal(re.search(r"η = ([\d.]+\d)", self.parts["One step of training"].prose)[1])
        new = {}
        for name in [name for name in self.parts if self.titles(name, r"\w+", "gradient")]:
            old, slope = self.given(name, r"\w+", "before"), self.given(name, r"\w+", "gradient")
            assert (slope == self.seen[f"gradient.{name}"]).all()
            new[name] = self.check(name, r"\w+", old - rate * slope, "after")
            assert (new[name] == old - rate * slope).all()
        for name in [name for name in self.parts if re.fullmatch(r"(en|de)coder.*\.[qkv]", name)]:
            at, symbol = name[:-2], name[-1].upper()
            read = f"{at}.{'norm' if self.pre_norm else 'input'}"
            read = "encoder.output" if "cross" in at and symbol != "Q" else read
            x_before, x = (self.given(read, r"\w+", when) for when in ("before", "after"))
            self.check(name, symbol, self.split(self.linear(name, x_before, symbol)), "before")
            after = x @ new[f"{at}.W_{symbol}"] + new.get(f"{at}.b_{symbol}", 0)
            self.check(name, symbol, self.split(after), "after")
        self.check("logits", "logits", logits, "before")
        self.loss("logits", self.given("logits", "logits", "after"), "after")

    def check_everything(self):
        logits = self.forward()
        self.backward(logits)
        self.training(logits)
        assert not self.unread
        assert sum(check_line(line) for part in self.parts.values() for line in part.lines) > 30


@pytest.fixture
def printed(cli, tmp_path):
    def run(example, *flags):
        assert cli("explain", "--example", example, *flags, "-o", tmp_path / "walk.md").code == 0
        return (tmp_path / "walk.md").read_text(encoding="utf-8")

    return run


@pytest.mark.parametrize("decimals", [1, 2, 4])
@pytest.mark.parametrize("name", ["i-love-dogs", "i-like-cats"])
def test_the_bundled_examples(printed, name, decimals):
    Student(printed(name, "--round", "--train-step", "--decimals", decimals)).check_everything()


@pytest.mark.parametrize("seed", range(14))
def test_examples_of_every_kind(printed, tmp_path, seed):
    rng = random.Random(seed)
    keys = {
        "d_model": rng.randint(2, 5),
        "heads": rng.randint(1, 3),
        "d_head": rng.randint(1, 4),
        "activation": rng.choice(list(ACTIVATIONS)),
        "norm": rng.choice(["layer", "rms"]),
        "norm_placement": rng.choice(["post", "pre"]),
        "positions": rng.choice(["sinusoidal", "learned"]),
    }
    lines = [f"{key} = {value!r}" for key, value in keys.items()]
    for key in ("scale_embeddings", "scale_scores", "attention_bias", "tie_output"):
        lines.append(f"{key} = {rng.choice(['true', 'false'])}")
    kinds = ["encoder_layers = 2", "target = 'x y'", "decoder_layers = 1\nlabels = 'b a c d'"]
    lines += [kinds[seed % 3], f"seed = {seed}", "tokens = 'a b a c'"]
    (tmp_path / "mine.toml").write_text("\n".join(lines))
    markdown = printed(tmp_path / "mine.toml", "--round", "--train-step", "--decimals", seed % 7)
    Student(markdown, keys["activation"], keys["norm_placement"] == "pre").check_everything()


@pytest.mark.parametrize("seed", range(6))
def test_examples_with_the_later_mechanisms(printed, tmp_path, seed):
    rng = random.Random(seed)
    kinds = ["encoder_layers = 1", "target = 'x y'", "decoder_layers = 1\nlabels = 'b a c d'"]
    (tmp_path / "mine.toml").write_text(f"""
        tokens = "a b a c"
        {kinds[seed % 3]}
        heads = 4
        kv_heads = {rng.choice([1, 2])}
        d_head = {rng.choice([2, 4, 5])}
        positions = "rotary"
        rotary_base = 100
        qk_norm = {["true", "false"][seed // 4]}
        norm = "{["rms", "layer"][seed % 2]}"
        norm_placement = "pre"
        parallel_residual = true
        window = 2
        gated = true
    """)
    markdown = printed(tmp_path / "mine.toml", "--round", "--train-step", "--decimals", 1 + seed)
    assert "kv head 0 (heads 0–" in markdown and "q_rotated" in markdown
    Student(markdown, pre_norm=True, window=2, parallel=True).check_everything()


def test_without_rounding_the_cells_drift_but_each_worked_line_holds(printed):
    student = Student(printed("i-love-dogs", "--train-step"))
    assert sum(check_line(line) for part in student.parts.values() for line in part.lines) > 30
    with pytest.raises(AssertionError):
        student.forward()


@pytest.mark.parametrize("more", [(), ("--backward",)])
@pytest.mark.parametrize("name", ["i-love-dogs", "i-like-cats"])
def test_the_key_answers_exactly_the_blanks_of_the_sheet(printed, name, more):
    whole, sheet, key = (
        read_walk(printed(name, flag, *more)) for flag in ("--round", "--exercise", "--answer-key")
    )
    answered = {name for name, part in key.items() if part.lines}
    assert len(answered) > 15
    assert not any(part.lines for name, part in sheet.items() if name != "The loss")
    for step in answered:
        hidden = [
            whole[step].tables[title][row][column]
            for title, cells in sheet[step].tables.items()
            for row, column in np.argwhere(np.array(cells) == "____")
        ]
        assert re.search(r"is (\S+)\.$", key[step].prose)[1] in hidden
        assert len(hidden) == 1 or step.endswith(("activated", ".E"))
        assert sum(map(check_line, key[step].lines))


def test_a_sheet_of_gradients_hides_their_repeats_and_gives_what_they_need(printed):
    at, flags = "gradient.decoder.0.self_attention", ("i-like-cats", "--exercise", "--backward")
    sheet = read_walk(printed(*flags))

    def blanks(name):
        return np.argwhere(np.array([*sheet[name].tables.values()]) == "____").tolist()

    assert blanks(f"{at}.sum") == blanks(f"{at}.update") != []
    assert blanks(f"{at}.input") == blanks("gradient.decoder.P") != []
    assert not blanks("decoder.0.self_attention.scores")
    assert "The update" not in sheet

    sheet = read_walk(printed(*flags, "--step", "*.W_Q"))
    x = sheet["decoder.0.self_attention.input"].matrix("X")
    (_, *blank), (_, *other) = blanks(f"{at}.W_Q") + blanks(f"{at}.q")
    key = read_walk(printed("i-like-cats", "--answer-key", "--backward", "--step", "*.W_Q"))
    cells = sheet[f"{at}.q"].tables["∂L/∂Q"]
    cells[other[0]][other[1]] = re.search(r"is (\S+)\.$", key[f"{at}.q"].prose)[1]
    answer = (x.T @ sheet[f"{at}.q"].matrix("∂L/∂Q"))[*blank]
    assert f"is {by_hand(answer, cells[0][0])}." in key[f"{at}.W_Q"].prose.replace("−", "-")


def test_a_sheet_of_one_step_prints_its_operands_in_full(printed):
    sheet = read_walk(printed("i-like-cats", "--exercise", "--step", "*.scores"))
    at = "decoder.0.self_attention"
    scores = sheet[f"{at}.q"].matrix("Q") @ sheet[f"{at}.k"].matrix("K").T
    (blank,) = np.argwhere(np.array(sheet[f"{at}.scores"].tables["S"]) == "____")
    key = read_walk(printed("i-like-cats", "--answer-key", "--step", "*.scores"))
    assert f"is {by_hand(scores[*blank], '0.01')}." in key[f"{at}.scores"].prose.replace("−", "-")
