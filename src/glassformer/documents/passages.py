"""What a format hands its text to: it cuts out the passages and puts translations in place."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from glassformer.documents import tags
from glassformer.documents.tags import Kind, Piece, Tag, is_a
from glassformer.errors import InputError, warn


class Passage(NamedTuple):
    text: str  # on one line, with numbered tags for inline markup
    place: str  # for messages, such as "Line 12"


class Translated(NamedTuple):
    text: str
    warnings: Sequence[str] = ()  # each without its place and its full stop
    broken: bool = False  # it differs from its source in more than words


class Passages:
    """One pass over a document. With no `translations`, it only collects, and changes nothing."""

    def __init__(self, name: str, translations: list[Translated] | None = None) -> None:
        self.name = name
        self.found: list[Passage] = []
        self._translations = translations

    def translate(self, pieces: Iterable[Piece], place: str, reflow: bool = False) -> list[Piece]:
        """A paragraph's translation, with the same tags. With `reflow`, a line end is a space."""
        hidden = list(tags.hide(pieces, reflow))
        closes = tags.pair_up(hidden)
        result: list[Piece] = []
        start = depth = 0
        for index, piece in enumerate(hidden):
            depth += is_a(piece, Kind.OPEN) - is_a(piece, Kind.CLOSE)
            if depth == 0 and is_a(piece, Kind.END):
                result += self._translate_passage(hidden[start:index], closes, place, reflow)
                result.append(piece)
                start = index + 1
        return tags.reveal(result + self._translate_passage(hidden[start:], closes, place, reflow))

    def translate_plain(self, text: str, place: str, reflow: bool = False) -> str:
        return tags.words_of(self.translate([text], place, reflow))

    def warn(self, place: str, message: str) -> None:
        if self._translations is not None:  # once, and only of a document that has parsed
            warn(f"{place} of {self.name} {message}")

    def malformed(self, line: int, format: str, cause: str) -> InputError:
        return InputError(
            f"Line {line} of {self.name} is not valid {format}: {cause}. "
            "Mend it, or name another --format."
        )

    def _translate_passage(
        self, pieces: list[Piece], closes: dict[Tag, Tag], place: str, reflow: bool
    ) -> list[Piece]:
        if not any(map(str.isalpha, tags.words_of(pieces))):
            return pieces
        before, inner, after = _trim(pieces, closes)
        text, numbered = tags.number(inner, closes, reflow)
        self.found.append(Passage(text, place))
        if self._translations is None:
            return pieces
        translated = self._translations[len(self.found) - 1]
        for warning in translated.warnings:
            warn(f"{place}: {warning}.")
        translation = None if translated.broken else tags.unnumber(translated.text, numbered)
        if translation is None:
            self.warn(place, "is left as it is: its translation was empty or lost markup.")
            return pieces
        return before + translation + after


def _trim(
    pieces: list[Piece], closes: dict[Tag, Tag]
) -> tuple[list[Piece], list[Piece], list[Piece]]:
    """Set aside spaces, breaks and what wraps the whole, which the translator has no use for."""

    def is_idle(piece: Piece) -> bool:
        if isinstance(piece, str):
            return piece.isspace()
        return piece.kind in (Kind.MARK, Kind.BREAK, Kind.END)

    start, end = 0, len(pieces)
    while True:
        first, last = pieces[start], pieces[end - 1]
        if is_idle(first):
            start += 1
        elif is_idle(last):
            end -= 1
        elif isinstance(first, Tag) and closes.get(first) is last:
            start, end = start + 1, end - 1
        else:
            break
    before, inner, after = pieces[:start], pieces[start:end], pieces[end:]
    if isinstance(first, str):
        inner[0] = first.lstrip()
        before.append(first.removesuffix(first.lstrip()))
    if isinstance(last := inner[-1], str):
        inner[-1] = last.rstrip()
        after.insert(0, last.removeprefix(last.rstrip()))
    return before, inner, after
