"""The inline codes of TMX and XLIFF, which stand for a document's variables and formatting."""

import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from glassformer.text.xml import Element

_OPENING, _CLOSING = {"bpt", "bx", "sc"}, {"ept", "ex", "ec"}
_ENCLOSING, _STANDALONE = {"g", "pc"}, {"ph", "x", "ut"}
_CODES = _OPENING | _CLOSING | _STANDALONE | {"it"}
_BREAK_TYPES = {"lb", "pb", "cb", "xlf:lb", "xlf:pb", "x-br", "x-lb", "x-tab"}
_BREAK_CODE = re.compile(r"\s+|\{?\\(?:line|par|tab|n|r\\n)\s*\}?")  # as RTF and C write them


class Segment(NamedTuple):
    text: str
    unformatted: str  # without the codes that come in pairs, such as bold's

    @classmethod
    def plain(cls, text: str) -> "Segment":
        return cls(text, text)

    @property
    def is_formatted(self) -> bool:
        return self.text != self.unformatted


def read_segment(element: Element | None, data: Mapping[str, str] | None = None) -> Segment:
    """`data` is XLIFF 2's `originalData`, by id."""
    if element is None or not len(element):
        return Segment.plain("" if element is None else element.text or "")
    parts = list(_InlineCodes(data or {}).parts(element))
    return Segment(
        "".join(text for text, _ in parts), "".join(text for text, paired in parts if not paired)
    )


class _InlineCodes:
    """A code is written as in the original document, or by its id where that is not stored."""

    def __init__(self, data: Mapping[str, str]) -> None:
        self._data = data
        self._numbers = map(str, count(1))
        self._opened: dict[str, str] = {}

    def parts(self, parent: Element) -> Iterator[tuple[str, bool]]:
        """Each piece of text, and whether it is one of a pair of codes."""
        yield parent.text or "", False
        for element in parent:
            if element.tag in _ENCLOSING:
                name = self._name(element)
                yield self._stored(element, "Start") or f"<g{name}>", True
                yield from self.parts(element)
                yield self._stored(element, "End") or f"</g{name}>", True
            elif element.tag in _CODES:
                yield self._code(element), element.tag not in _STANDALONE
            elif element.tag == "cp":  # a character that XML cannot hold
                yield _character(element.get("hex", "")), False
            else:  # a highlight or an annotation
                yield from self.parts(element)
            yield element.tail or "", False

    def _code(self, element: Element) -> str:
        original = "".join(element.itertext()) or self._stored(element)
        if element.tag in _STANDALONE:
            typed = _BREAK_TYPES & {element.get(key) for key in ("type", "ctype", "subType")}
            if _BREAK_CODE.fullmatch(original) or (typed and not original.startswith("<")):
                return " "
            return original or f"{{{self._name(element)}}}"
        link = _first(element, "i", "rid", "startRef", "id")
        if element.tag in _CLOSING or element.get("pos") in ("end", "close"):
            return original or f"</g{self._opened.get(link) or self._name(element)}>"
        name = self._opened[link] = self._name(element)
        return original or f"<g{name}>"

    def _stored(self, element: Element, end: str = "") -> str:
        original = self._data.get(element.get(f"dataRef{end}", ""))
        return original or _first(element, "equiv-text", f"equiv{end}", f"disp{end}")

    def _name(self, element: Element) -> str:
        return re.sub(r"\W", "_", _first(element, "x", "id", "i")) or next(self._numbers)


def _first(element: Element, *attributes: str) -> str:
    return next(filter(None, map(element.get, attributes)), "")


def _character(code: str) -> str:
    """A control character, or a placeholder for what is no text, such as half a surrogate pair."""
    is_control = re.fullmatch(r"0*[01]?[0-9a-fA-F]", code) and int(code, 16)
    return chr(int(code, 16)) if is_control else f"{{U{code}}}"
