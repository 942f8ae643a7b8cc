"""The syntax of gettext's PO files, for reading a corpus and for translating a catalogue."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from glassformer.text.rewrite import EditableText

PO_ENCODING = re.compile(r'(?i)"Content-Type:[^"\n]*charset=(?P<name>[\w-]+)')

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_STRINGS = rf"(?:\s*+{_STRING})++"
_COMMENTS = re.compile(r"(?:\s*+#.*+)*+\s*+")
_ENTRY = re.compile(
    rf"(?:msgctxt{_STRINGS}\s*+)?(?P<key>msgid)(?P<singular>{_STRINGS})\s*+"
    rf"(?:msgid_plural(?P<plural>{_STRINGS})\s*+)?"
    rf"(?P<forms>(?(plural)(?:\s*+msgstr\[\d\d?\]{_STRINGS})++|msgstr{_STRINGS}))"
)
_FORM = re.compile(rf"msgstr(?:\[(\d+)\])?({_STRINGS})")
_LETTERS = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
_ESCAPES = {code: f"\\{code:03o}" for code in [*range(32), 127]} | {
    ord(character): f"\\{letter}" for letter, character in _LETTERS.items()
}
_BYTE = r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]+))"
# An escape ends with its string, but a character's bytes may go on in the next.
_ESCAPE = re.compile(rf'{_BYTE}(?:(?:"\s*+")?{_BYTE})*+|\\.')


class Entry(NamedTuple):
    """Its texts are as typed: runs of quoted strings, with their escapes."""

    start: int  # of its comments
    comments: str
    match: re.Match[str]  # with the groups key, singular, plural and forms

    @property
    def flags(self) -> list[str]:
        return re.findall(r"[\w-]+", " ".join(re.findall(r"(?m)^\s*#,(.*)", self.comments)))

    @property
    def forms(self) -> dict[int, str]:
        """Each msgstr, by its index."""
        return {int(index or 0): form for index, form in _FORM.findall(self.match["forms"])}


def read_entries(
    source: EditableText, malformed: Callable[[int, str], Exception]
) -> Iterator[Entry]:
    """All but the obsolete ones. `malformed` makes the error for a line and a cause."""
    text, done = source.text, 0
    while (comments := _COMMENTS.match(text, done)) and comments.end() < len(text):
        if not (match := _ENTRY.match(text, comments.end())):
            raise malformed(*_fault(source, comments.end()))
        # The comments up to an obsolete entry belong to that.
        own = re.sub(r"\A(?s:.*#~[^\n]*+)?\s*", "", comments[0])
        yield Entry(match.start() - len(own), own, match)
        done = match.end()


def _fault(source: EditableText, offset: int) -> tuple[int, str]:
    first = source.line_at(offset)
    lines = source.text[offset:].partition("\n\n")[0].split("\n")
    for number, line in enumerate(lines, first):
        if not re.fullmatch(rf"\s*+(?:#.*|(?:msg[\w\[\]]+)?(?:\s*{_STRING})*\s*)", line):
            cause = "it is not a comment, a keyword or a text in quotes"
            return number, "its quotes do not pair" if '"' in line else cause
    return first, "an entry needs a msgid and a msgstr, or a msgid, a msgid_plural and a msgstr[0]"


def unquote(strings: str, encoding: str = "utf-8", strict: bool = True) -> str:
    """An escape that stands for no character raises a ValueError if `strict`, and else stays."""

    def read(match: re.Match[str]) -> str:
        try:
            return "" if match[0][0] == '"' else _unescape(match[0], encoding)
        except ValueError:
            if strict:
                raise
            return match[0]

    return re.sub(rf'{_ESCAPE.pattern}|"\s*+"', read, strings.strip()[1:-1])


def quote(text: str) -> str:
    """Broken after each line end, as gettext writes it."""
    parts = re.findall(r"[^\n]*\n|[^\n]+", text)
    parts = parts if len(parts) == 1 else ["", *parts]
    return " " + "\n".join(f'"{part.translate(_ESCAPES)}"' for part in parts)


def recode_escapes(text: str, encoding: str) -> str:
    """Write out the characters beyond ASCII that are escaped as bytes of that encoding."""

    def recoded(escapes: re.Match[str]) -> str:
        try:
            characters = _unescape(escapes[0], encoding)
        except (LookupError, ValueError):
            return escapes[0]
        return escapes[0] if characters.isascii() else characters.translate(_ESCAPES)

    return _ESCAPE.sub(recoded, text)


def _unescape(escapes: str, encoding: str) -> str:
    if escapes[1] in _LETTERS:
        return _LETTERS[escapes[1]]
    codes = [int(octal, 8) if octal else int(hex, 16) for octal, hex in re.findall(_BYTE, escapes)]
    if not codes:
        raise ValueError(f"unknown escape {escapes}")
    return bytes(codes).decode(encoding)
