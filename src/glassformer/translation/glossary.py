"""The user's own terms, each with the translation that it must get."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

import regex

from glassformer.corpus.formats.pairs import LineTally, Pair
from glassformer.corpus.lookup import Lookup, on_one_line
from glassformer.errors import InputError, warn
from glassformer.text.spans import GRAPHEME, UNSPACED, Span

_LETTER = rf"[\w--[\dʼ\p{{Cf}}{UNSPACED}]]"
# Letters apart from digits, so that CO₂ is CO2. A number is whole, so that 11 is not in 11.5.
_PIECE = regex.compile(
    rf"(?P<word>{_LETTER}+(?:\p{{Cf}}+{_LETTER}+)*|\d+(?:[.,]\d+)*)|(?P<gap>[\s\p{{Cf}}]+)|"
    + GRAPHEME,
    regex.V1,
)
_LOOK_ALIKES = str.maketrans("’‘ʼ´′“”„‐‑‒–—−", "'''''" + '"""' + "------", "\ufe0f")

_Pieces = list[tuple[str, regex.Match[str]]]


@dataclass(slots=True)
class _TrieNode:
    """Of a trie. `entries` end here, each under the positions of its pieces in capitals."""

    children: dict[str, "_TrieNode"] = field(default_factory=dict)
    entries: dict[tuple[int, ...], str] = field(default_factory=dict)


class Glossary(Lookup):
    """A term matches whole words, and its capitals (US, IT) only capitals. The longest wins."""

    def __init__(self, pairs: Iterable[Pair], name: str = "the glossary") -> None:
        super().__init__(pairs, name)
        self._root, halves = _TrieNode(), LineTally()
        for pair in pairs:
            if pair.has_empty_side:
                if pair.source or pair.target:
                    halves.add(pair.line)
                continue
            target = unicodedata.normalize("NFC", on_one_line(pair.target.replace("\t", " ")))
            if (earlier := self._add(pair.source, target)) != target:
                raise InputError(
                    f"Line {pair.line} of {name} translates '{on_one_line(pair.source)}' as "
                    f"'{target}', but an earlier line as '{earlier}'. Keep one."
                )
        if halves.count:
            warn(f"{name} lacks a term or its translation in {halves.describe('row')}: left out.")

    def _add(self, term: str, target: str) -> str:
        """Returns the translation that the term has from now on."""
        node, pieces = self._root, [piece for piece, _ in _pieces(term)]
        for piece in pieces:
            node = node.children.setdefault(piece.casefold(), _TrieNode())
        shortest = 1 if term.isupper() else 2  # the A of "A dog" is no abbreviation
        capitals = (at for at, one in enumerate(pieces) if one.isupper() and len(one) >= shortest)
        return node.entries.setdefault(tuple(capitals), target)

    def spans(self, text: str) -> list[Span]:
        pieces, spans, at = _pieces(text), [], 0
        while at < len(pieces):
            size, target = self._longest(pieces, at)
            if size:
                spans.append(
                    Span(pieces[at][1].start(), pieces[at + size - 1][1].end(), "term", target)
                )
            at += size or 1
        self._record(text, bool(spans))
        return spans

    def _longest(self, pieces: _Pieces, start: int) -> tuple[int, str]:
        """The number of pieces of the longest term that starts there, and its translation."""
        node, found = self._root, (0, "")
        for at in range(start, len(pieces)) if _is_boundary(pieces, start) else ():
            if (child := node.children.get(pieces[at][0].casefold())) is None:
                break
            node = child
            fitting = [x for x in node.entries if all(pieces[start + i][0].isupper() for i in x)]
            if fitting and _is_boundary(pieces, at + 1):
                found = at + 1 - start, node.entries[max(fitting, key=len)]
        return found

    def _would_match(self, pairs: Iterable[Pair], texts: list[str]) -> bool:
        turned = Glossary(Pair(pair.source, "-", 0) for pair in pairs if pair.source)
        return any(map(turned.spans, texts))


def _pieces(text: str) -> _Pieces:
    """Each in one spelling, whichever spaces, hyphens, apostrophes and Unicode form it has."""
    pieces = []
    for match in _PIECE.finditer(text):
        piece = " " if match["gap"] else match[0].translate(_LOOK_ALIKES)
        if not piece.isascii():
            piece = unicodedata.normalize("NFKC", regex.sub(r"\p{Cf}", "", piece))
        if not match["gap"] or any(map(str.isspace, match[0])):  # else it cannot be seen
            pieces.append((piece, match))
    return pieces


def _is_boundary(pieces: _Pieces, at: int) -> bool:
    return not (0 < at < len(pieces) and pieces[at - 1][1]["word"] and pieces[at][1]["word"])


def occurrences(text: str, part: str) -> list[regex.Match[str]]:
    """As whole words, in scripts that have them."""
    letter = rf"[\w--[{UNSPACED}]]"
    before = f"(?<!{letter})" if part[0].isalnum() else ""
    after = f"(?!{letter})" if part[-1].isalnum() else ""
    return list(regex.finditer(before + regex.escape(part) + after, text, regex.V1))
