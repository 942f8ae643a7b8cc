"""What a format hands its text to: it cuts out the passages and puts translations in place."""

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from glassformer.documents import tags
from glassformer.documents.tags import Kind, Piece, Tag, is_a
from glassformer.errors import InputError

_MARK = f"flag{secrets.token_hex(8)}"  # letters and digits, which every format writes as they are
MARK = re.compile(rf"{_MARK}(\d+)x")
WORTH_TRANSLATING = re.compile(r"[^\W\d_]|\d[.,]\d{3}")  # 1,500 is 1.5 in another language


@dataclass(frozen=True)
class Passage:
    text: str  # on one line, with numbered tags for inline markup
    place: str  # in the input, such as "Line 12"
    tags: Mapping[str, str] = field(default_factory=dict, compare=False)  # as a reader sees each


class Translated(NamedTuple):
    text: str
    warnings: Sequence[str] = ()  # each without its place and its full stop
    broken: bool = False  # it differs from its source in more than words


class Flag(NamedTuple):
    place: str
    message: str
    is_left: bool  # the text is not translated
    mark: str


class Passages:
    """One pass over a document. With no `translations`, it only collects, and changes nothing.

    A pass that is `marking` puts a mark before all that it flags, to show where that ends up.
    """

    def __init__(
        self, name: str, translations: list[Translated] | None = None, marking: bool = False
    ) -> None:
        self.name = name
        self.found: list[Passage] = []
        self.flags: list[Flag] = []
        self._translations, self._marking = translations, marking

    def translate(self, pieces: Iterable[Piece], place: str, reflow: bool = False) -> list[Piece]:
        """A paragraph's translation, with the same tags. With `reflow`, a line end is a space."""
        hidden = list(tags.protect_text(pieces, reflow))
        closes = tags.pair_up(hidden)
        result: list[Piece] = []
        start = depth = 0
        for index, piece in enumerate(hidden):
            depth += is_a(piece, Kind.OPEN) - is_a(piece, Kind.CLOSE)
            if depth == 0 and is_a(piece, Kind.END):
                result += self._translate_passage(hidden[start:index], closes, place, reflow)
                result.append(piece)
                start = index + 1
        result += self._translate_passage(hidden[start:], closes, place, reflow)
        return tags.restore_text(result)

    def translate_plain(self, text: str, place: str, reflow: bool = False) -> str:
        return tags.words_of(self.translate([text], place, reflow))

    def flag(self, place: str, message: str, is_left: bool = False) -> str:
        """Note a warning. A format writes the mark that it gets on the line which is meant."""
        mark = f"{_MARK}{len(self.flags)}x" if self._marking else ""
        self.flags.append(Flag(place, " ".join(message.split()), is_left, mark))
        return mark

    def leave(self, place: str, reason: str) -> str:
        return self.flag(place, f"it is left as it is, since {reason}", is_left=True)

    def left_any(self, since: int) -> bool:
        return any(flag.is_left for flag in self.flags[since:])

    def malformed(self, format: str, line: int, cause: str) -> InputError:
        return InputError(
            f"Line {line} of {self.name} is not valid {format}: {cause}. "
            "Mend it, or name another --format."
        )

    def _translate_passage(
        self, pieces: list[Piece], closes: dict[Tag, Tag], place: str, reflow: bool
    ) -> list[Piece]:
        if not WORTH_TRANSLATING.search(tags.words_of(pieces)):
            return pieces
        before, inner, after = _trim(tags.resolve_marks(pieces), closes)
        text, numbered = tags.to_numbered(inner, closes, reflow)
        self.found.append(Passage(text, place, {x: tag.shown for x, tag in numbered.items()}))
        if self._translations is None:
            return pieces
        new, warnings, broken = self._translations[len(self.found) - 1]
        is_copy = re.findall(r"\w+", new.casefold()) == re.findall(r"\w+", text.casefold())
        marks = "".join(self.flag(place, warning, is_left=is_copy) for warning in warnings)
        if broken:
            marks += self.leave(place, "its translation changed more than words")
        elif (translation := tags.from_numbered(new, text, numbered)) is None:
            marks += self.leave(place, "its translation was empty, or lost or moved markup")
        else:
            return [*before, marks, *translation, *after]
        first = next(n for n, piece in enumerate(pieces) if tags.words_of([piece]).strip())
        marked = re.sub(r"\S", rf"{marks}\g<0>", str(pieces[first]), count=1)
        return [*pieces[:first], marked, *pieces[first + 1 :]]


def _trim(
    pieces: list[Piece], closes: dict[Tag, Tag]
) -> tuple[list[Piece], list[Piece], list[Piece]]:
    """Set aside spaces, breaks and what wraps the whole, which the translator has no use for."""

    def is_padding(piece: Piece) -> bool:
        if isinstance(piece, str):
            return piece.isspace()
        return piece.kind in (Kind.MARK, Kind.BREAK, Kind.END)

    start, end = 0, len(pieces)
    while True:
        first, last = pieces[start], pieces[end - 1]
        if is_padding(first):
            start += 1
        elif is_padding(last):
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
