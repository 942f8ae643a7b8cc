"""Plain text and plain arithmetic in LaTeX."""

import re
import unicodedata
from itertools import groupby

OTHER_SCRIPT = r"\otherscript{"

_SYMBOLS = {
    "−": "-", "×": r"\times", "∞": r"\infty", "≈": r"\approx", "→": r"\to", "²": "^2", "³": "^3",
    "γ": r"\gamma", "β": r"\beta", "η": r"\eta", "ε": r"\varepsilon", "π": r"\pi",
    "θ": r"\theta", "∂": r"\partial", "λ": r"\lambda",
}  # fmt: skip
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"${_SYMBOLS[character]}$" for character in "−∞≈→ηεθγβλ"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "▁": r"\textvisiblespace{}",
}
# What LaTeX's own UTF-8 support covers with the T1 encoding
_NATIVE = re.compile(r"(?![ĦħĸĿŀŉŦŧſ])[ -~\xa0-\u017fȘșȚț–—‘’‚“”„†‡•…‰‹›€™]")
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307", "`'^~=u.", strict=True))
_ACCENTS |= dict(zip("\u0308\u030a\u030b\u030c\u0323\u0327", '"rHvdc', strict=True))

_FUNCTIONS = ("exp", "max", "sin", "cos", "tanh")


def as_text(text: str) -> str:
    """Whatever it holds is printed and nothing in it is obeyed."""
    parts = []
    runs = groupby(unicodedata.normalize("NFC", text), lambda one: _latin(one) is not None)
    for is_latin, characters in runs:
        run = "".join(characters)
        if is_latin:
            parts.append("".join(_latin(character) or "" for character in run))
        else:
            codes = " ".join(f"U+{ord(character):04X}" for character in run)
            parts.append(f"{OTHER_SCRIPT}{ord(run[0])}}}{{{run}}}{{{codes}}}")
    return re.sub(r"([-,'‘’–!?])(?=[-,'‘’])", r"\1\\kern0pt", "".join(parts))  # no ligatures


def _latin(character: str) -> str | None:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if _NATIVE.fullmatch(character):
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and letter.isalpha() and all(mark in _ACCENTS for mark in marks)):
        return None
    for mark in sorted(marks, key=lambda mark: _ACCENTS[mark] in "dc"):  # those below go on last
        letter = f"\\{_ACCENTS[mark]}{{{letter}}}"
    return letter


def as_math(text: str) -> str:
    """For our own symbols and calculations only."""

    def word(found: re.Match[str]) -> str:
        if found["remark"]:
            return rf"\remark{{{found['remark']}}}"
        name = found["name"].replace(" ", r"\ ")
        if len(name) > 1:
            name = f"\\{name}" if name in _FUNCTIONS else rf"\mathrm{{{name}}}"
        below = found["below"] or ""
        below = rf"\mathrm{{{below}}}" if len(below) > 1 else below
        return f"{name}_{{{below}}}" if below else name

    words = r"\[(?P<remark>.*?)\]|(?P<name>[A-Za-z]+(?: [a-z]+)*)(?:_(?P<below>[A-Za-z\d]+))?"
    text = re.sub(words, word, text)
    text = re.sub(r"√(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", text)
    text = re.sub(r"\^\(([^()]*)\)", r"^{\1}", text)
    return "".join(_symbol(character) for character in text)


def _symbol(character: str) -> str:
    latex = _SYMBOLS.get(character, character)
    return f"{latex} " if latex.startswith("\\") and latex != character else latex
