"""A program's message, which may choose by number or gender in ICU's MessageFormat."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from glassformer.documents.passages import Passages
from glassformer.documents.tags import Kind, Piece, Tag, joined, split_texts, words_of

MAX_DEPTH = 20  # of choices within choices

_START = r"\{\s*+(?P<name>[^\s{},]++)\s*+,\s*+"
_CHOICES = "plural|selectordinal|select"
# Two braces are i18next's, whose {{count, number}} is no ICU.
_IS_ICU = re.compile(rf"(?<!\{{){_START}(?:{_CHOICES}|choice|number|date|time)\s*[,}}]")
_ARGUMENT = r"(?P<argument>\{(?:[^{}\0]|\{[^{}\0]*+\})*+\})"
_SYNTAX = re.compile(rf"{_START}(?P<choice>{_CHOICES})\s*,|{_ARGUMENT}|[{{}}#\0]|'(?=['{{}}#])")
_QUOTED = re.compile(r"'(?:[^'\0]|'')*+'")
_SELECTOR = re.compile(r"\s*+(?:offset:\s*\d+\s+)?[^\s{}\0]++\s*+\{")
_CHOICE_END = re.compile(r"\s*+\}")
# The links of i18next and Vue, and the bar between Vue's plural forms
_NO_TEXT = re.compile(r"(\$t\([^()]*\)|@(?:\.\w+)?:\w+(?:\.\w+)*|(?<= )\|(?= ))")


class _Selector(NamedTuple):
    branches: list[tuple[str, list[Piece]]]  # each after the syntax that leads to it
    end: str
    in_plural: bool


def translate_string(text: str, passages: Passages, place: str, is_java: bool = False) -> str:
    if not any(map(str.isalpha, text)):  # a number alone may be there for the program
        return text
    return words_of(translate_message([text], passages, place, is_java=is_java))


def translate_message(
    pieces: list[Piece], passages: Passages, place: str, reflow: bool = False, is_java: bool = False
) -> list[Piece]:
    text = words_of(pieces)
    # Java takes any apostrophe for syntax, ICU one that stands before syntax, and Angular none.
    doubles_all = is_java or ("{" in text and bool(re.search(r"\w''\w", text)))
    if not (doubles_all or _IS_ICU.search(text)):
        new = passages.translate(split_texts(pieces, _NO_TEXT, _link_tag), place, reflow)
        # The message may yet be read as ICU, where l'{name} would quote its argument.
        return [
            re.sub(r"(?<=\w)'(?=\{)", "’", each)
            if isinstance(each, str) and "'{" not in text
            else each
            for each in new
        ]
    message = _IcuMessage(pieces, passages, place, reflow, doubles_all)
    try:
        parsed = message.parse()
    except ValueError as error:
        return joined([passages.leave(place, f"its ICU message {error}"), *pieces])
    return joined(message.translate(parsed))


def _link_tag(link: re.Match[str]) -> Tag:
    return Tag(Kind.END if link[0] == "|" else Kind.WORD, link[0], is_text=True)


class _IcuMessage:
    """Read once, from left to right. A NUL in its text stands for the next of its tags."""

    def __init__(
        self, pieces: list[Piece], passages: Passages, place: str, reflow: bool, doubles_all: bool
    ) -> None:
        self._text = "".join(piece if isinstance(piece, str) else "\0" for piece in pieces)
        self._tags = (piece for piece in pieces if isinstance(piece, Tag))
        self._passages, self._place, self._reflow = passages, place, reflow
        self._doubles_all = doubles_all or "''" in self._text
        self._has_quoting = not re.search(r"\{VAR_(PLURAL|SELECT)", self._text)
        self._at = 0

    def parse(self, depth: int = 0, counted: str = "") -> list[Piece]:
        """The message, or a branch up to its closing brace. `counted` is a plural's argument."""
        pieces: list[Piece] = []
        while match := _SYNTAX.search(self._text, self._at):
            pieces.append(self._text[self._at : match.start()])
            self._at = match.end()
            if match[0] == "}" and depth:
                return pieces
            pieces.append(self._piece(match, depth, counted))
        if depth:
            raise ValueError("has a brace with no partner")
        return [*pieces, self._text[self._at :]]

    def translate(self, pieces: list[Piece], within: _Selector | None = None) -> Iterator[Piece]:
        pieces = self._passages.translate(pieces, self._place, self._reflow)
        for index, piece in enumerate(pieces):
            if isinstance(piece, str):
                before = getattr(pieces[index - 1], "markup", "") if index else ""
                follows_quote = isinstance(before, str) and before.endswith("'")
                yield self._escaped(piece, within, follows_quote, index + 1 == len(pieces))
            elif isinstance(choice := piece.markup, _Selector):
                for syntax, branch in choice.branches:
                    yield from [syntax, *self.translate(branch, choice)]
                yield choice.end
            else:
                yield piece.markup if isinstance(piece.markup, str) else piece

    def _piece(self, match: re.Match[str], depth: int, counted: str) -> Piece:
        if match["choice"]:
            counted = counted if match["choice"] == "select" else match["name"]
            return Tag(Kind.WORD, self._choice(match[0], depth + 1, counted))
        if match["argument"]:
            name, type, *_ = map(str.strip, f"{match[0][1:-1]},".split(","))
            if re.fullmatch(f"{_CHOICES}|choice", type):
                raise ValueError("has a choice that cannot be read")
            return Tag(Kind.COUNT if type == "number" or name == counted else Kind.WORD, match[0])
        if match[0] in "{}":
            raise ValueError("has a brace with no partner")
        if match[0] == "#":
            return Tag(Kind.COUNT, "#") if counted else "#"
        if match[0] == "\0":
            return next(self._tags, "\0")
        following = self._text[self._at]
        if not self._has_quoting or (following == "#" and not counted):
            return "'"
        if following == "'":
            self._at += 1
            return "'"
        if not (quoted := _QUOTED.match(self._text, match.start())):
            raise ValueError("has an apostrophe that quotes all the rest")
        self._at = quoted.end()
        return Tag(Kind.WORD, quoted[0])

    def _choice(self, syntax: str, depth: int, counted: str) -> _Selector:
        if depth > MAX_DEPTH:
            raise ValueError(f"has choices nested more than {MAX_DEPTH} deep")
        branches = []
        while selector := _SELECTOR.match(self._text, self._at):
            self._at = selector.end()
            branches.append((syntax + selector[0], self.parse(depth, counted)))
            syntax = "}"
        if not (end := _CHOICE_END.match(self._text, self._at)):
            raise ValueError("has a choice that cannot be read")
        self._at = end.end()
        return _Selector(branches, syntax + end[0], in_plural=bool(counted))

    def _escaped(
        self, words: str, within: _Selector | None, follows_quote: bool, is_last: bool
    ) -> str:
        if not self._has_quoting:
            return words.translate(str.maketrans("{}", "()"))
        syntax = "{}#" if within and within.in_plural else "{}"
        needed = rf"'(?=['{syntax}])|(?<=['{syntax}])'"
        needed += ("|^'" if follows_quote else "") + ("|'$" if within or not is_last else "")
        words = re.sub("'" if self._doubles_all else needed, "''", words)
        return re.sub(rf"[{syntax}](?:[{syntax}]|'')*", r"'\g<0>'", words)
