"""Reading a printed walk back as its reader would, and a calculator for what stands there."""

import html
import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation, localcontext

import numpy as np
from markdown_it import MarkdownIt

ODD_TOKENS = [
    "</script>",
    "<b>",
    "$",
    "$x$",
    "\\",
    "\\|",
    "|",
    "[bold]",
    "\x1b[31m",
    "*a*",
    "%{#^^41",
]
SHOWN_TOKENS = [token.replace("\x1b", "\\x1b") for token in ODD_TOKENS]


@dataclass
class Part:
    """What stands under one heading."""

    tables: dict = field(default_factory=dict)  # title → cells, as text
    labels: dict = field(default_factory=dict)  # title → (rows, columns)
    lines: list = field(default_factory=list)  # of arithmetic
    prose: str = ""

    def matrix(self, title):
        return np.array([[decimal(cell) for cell in row] for row in self.tables[title]])


def decimal(text):
    return Decimal(text.replace("−", "-").replace("∞", "Infinity"))


def as_html(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def text_of(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def read_walk(markdown):
    """The parts by the name in their heading, or else by the heading. Repeats are merged."""
    parts = defaultdict(Part)
    pieces = re.split(r"<h\d>(.*?)</h\d>", as_html(markdown))
    for heading, body in zip(pieces[1::2], pieces[2::2], strict=True):
        name = re.search("<code>(.*?)</code>", heading)
        part = parts[name[1] if name else text_of(heading)]
        part.prose += " ".join(map(text_of, re.findall(r"<p>(.*?)</p>", body, re.S)))
        for lines in re.findall(r'language-text">(.*?)</code>', body, re.S):
            part.lines += text_of(lines).replace("\n    ", " ").splitlines()
        for table in re.findall(r"<table>(.*?)</table>", body, re.S):
            _read_table(table, part)
    return dict(parts)


def _read_table(table, part):
    rows = re.findall(r"<tr>(.*?)</tr>", table, re.S)
    head, *body = ([*map(text_of, re.findall(r"<t[hd] [^>]*>(.*?)</t[hd]>", row))] for row in rows)
    starts = [n for n, side in enumerate(re.findall(r"align:(\w+)", rows[0])) if side == "left"]
    for start, stop in zip(starts, [*starts[1:], None], strict=True):
        part.tables[head[start]] = [row[start + 1 : stop] for row in body]
        part.labels[head[start]] = [row[start] for row in body], head[start + 1 : stop]


def by_hand(value, like):
    """Rounded to the decimals of the printed number `like`."""
    value, like = Decimal(value), decimal(like)
    return value if like.is_infinite() else value.quantize(like, ROUND_HALF_UP)


_KEYS = {
    "D": Decimal,
    "max": max,
    "exp": Decimal.exp,
    "sqrt": Decimal.sqrt,
    "pi": Decimal(math.pi),
    **{f.__name__: lambda x, f=f: Decimal(f(x)) for f in (math.sin, math.cos, math.tanh, math.erf)},
}
_SIGNS = {"−": "-", "×": "*", "²": "**2", "³": "**3", "^": "**", "√": "sqrt", "π": "pi"}


def calculate(expression):
    code = re.sub(r"√(\d+)", r"√(\1)", expression).translate(str.maketrans(_SIGNS))
    code = re.sub(r"\d+\.?\d*", r"D('\g<0>')", code).replace("∞", "D('Infinity')")
    with localcontext(traps=[InvalidOperation]):  # −1 / 0 is −∞
        return eval(code, {"__builtins__": {}, **_KEYS})


def check_line(line):
    """The last expression must give the line's result, and each one before it nearly so.

    Returns whether the line had arithmetic to check.
    """
    *sides, result = re.split(" [=≈] ", re.sub(r" ?\[.*?\]", "", line))
    lookup = r"(?!(exp|max|sin|cos|tanh)\()\w+\([\d, ]+\)"
    sides = [side for side in sides if not re.fullmatch(rf"[\w ]*[A-Za-zθ]|.*/ sum|{lookup}", side)]
    for side in sides[:-1]:
        assert math.isclose(calculate(side), calculate(sides[-1]), rel_tol=0.05, abs_tol=0.2), line
    if sides:
        assert by_hand(calculate(sides[-1]), result) == decimal(result), line
    return bool(sides)
