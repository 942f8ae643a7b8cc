"""Text with inline markup, and the numbered tags in which the translator sees it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import groupby
from typing import Any

import regex

from glassformer.documents.wrapping import unwrap
from glassformer.text.spans import is_count


class Kind(Enum):
    OPEN = auto()  # <g1>
    CLOSE = auto()  # </g1>
    WORD = auto()  # <x1/>: inline code, an image
    COUNT = auto()  # <n1/>: a word that stands for a number
    SCRIPT = auto()  # raised or lowered: a WORD as an exponent or index, a MARK as a footnote's
    MARK = auto()  # <br1/>: takes no room, as a bookmark
    BREAK = auto()  # <br1/>: parts two words, as a line break
    END = auto()  # ends a passage; between OPEN and CLOSE it can only be a BREAK


@dataclass(eq=False)
class Tag:
    kind: Kind
    markup: Any  # whatever the format needs to write it again
    pair: object = None  # the same in an OPEN and its CLOSE
    is_text: bool = False  # `markup` is the document's own text, hidden from the translator
    is_link: bool = False  # of an OPEN, which must then keep whole words
    is_fixed: bool = False  # a program fills such tags in by their order
    spaces: tuple[str, str] = ("", "")  # around a break, which takes them along

    @property
    def shown(self) -> str:
        """In a text without formatting: a word as it was typed, or else a box in its place."""
        if self.kind not in (Kind.WORD, Kind.COUNT):
            return ""
        return self.markup if isinstance(self.markup, str) and len(self.markup) <= 60 else "□"


Piece = str | Tag

NUMBERED_TAG = r"</?g\d+>|<(?:x|n|br)\d+/>"
_NO_WORDS = r"</?(?:g|x|n|br)\d+ ?/?>|\x1b\[[\d;]*m"  # a tag's likeness; a terminal's colour code
_LINE_ENDS = r"\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_HIDDEN = re.compile(rf"({_NO_WORDS}|[\t{_LINE_ENDS}][ \t{_LINE_ENDS}]*|[\x00-\x1f])")
_HIDDEN_IF_REFLOWED = re.compile(rf"({_NO_WORDS}|(?![\t\n\r\f])[\x00-\x1f{_LINE_ENDS}])")
_HIDDEN_KINDS = {"<": Kind.WORD, "\x1b": Kind.MARK}
_UNWRITABLE = re.compile(rf"[\x00-\x1f{_LINE_ENDS}\ufffe\uffff]+")
# A line end within a sentence. Others part the items of a list or a table.
_WRAPPED = re.compile(r"[^.:!?]?\r?\n *(?:[^\W\d_].?|[(\"'“`].)?")
_LEADING_MARKS = re.compile(r" ((<br\d+/>)++) ?")
# What stands around a tag, with NUL in its place
_IN_WORD = regex.compile(r"\p{LC}\0\p{Ll}")
_IN_CODE = regex.compile(r"[\p{LC}\d/._-]\0[\p{LC}\d]")
_IN_FORMULA = regex.compile(r"(?:[\d)/⁄\p{Lu}]|\b\p{LC}{1,2})\0|\0[\d/⁄]|.\0\p{LC}{1,2}\b")
_WORD_CUT = regex.compile(
    r"(?<=[\p{LC}\d](?:</?g\d+>){0,9})</?g\d+>(?=(?:</?g\d+>){0,9}[\p{LC}\d])"
)


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """With neighbouring texts as one, and none empty."""
    result: list[Piece] = []
    for is_text, group in groupby(filter(None, pieces), lambda piece: isinstance(piece, str)):
        run = list(group)
        result += [words_of(run)] if is_text else run
    return result


def words_of(pieces: Iterable[Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def are_same(old: list[Piece], new: list[Piece]) -> bool:
    return [getattr(x, "markup", x) for x in old] == [getattr(x, "markup", x) for x in new]


def is_a(piece: Piece, *kinds: Kind) -> bool:
    return isinstance(piece, Tag) and piece.kind in kinds


def split_texts(
    pieces: Iterable[Piece], pattern: re.Pattern[str], convert: Callable[[re.Match[str]], Piece]
) -> Iterator[Piece]:
    """Cut each text at the pattern, with what `convert` makes of each match in between."""
    for piece in pieces:
        done = 0
        for match in pattern.finditer(piece) if isinstance(piece, str) else ():
            yield from (match.string[done : match.start()], convert(match))
            done = match.end()
        yield piece[done:] if isinstance(piece, str) else piece


def protect_text(pieces: Iterable[Piece], reflow: bool) -> Iterator[Piece]:
    """Turn text that a passage cannot hold, a line end or the likeness of a tag, into tags."""
    for piece in joined(pieces):
        if isinstance(piece, Tag):
            yield piece
            continue
        parts = (_HIDDEN_IF_REFLOWED if reflow else _HIDDEN).split(piece)
        for index, part in enumerate(parts):
            if index % 2:
                around = parts[index - 1][-1:] + part + parts[index + 1][:2]
                ends = "\t" in part or ("\n" in part and not _WRAPPED.fullmatch(around))
                kind = Kind.END if ends else _HIDDEN_KINDS.get(part[0], Kind.BREAK)
                yield Tag(kind, part, is_text=True)
            elif part:
                yield part


def restore_text(pieces: Iterable[Piece]) -> list[Piece]:
    return joined(p.markup if isinstance(p, Tag) and p.is_text else p for p in pieces)


def pair_up(pieces: list[Piece]) -> dict[Tag, Tag]:
    """Each OPEN's CLOSE. In `pieces`, one with no partner becomes an END, and so stays put."""
    closes: dict[Tag, Tag] = {}
    opened: list[Tag] = []
    for tag in (piece for piece in pieces if isinstance(piece, Tag)):
        if tag.kind is Kind.OPEN:
            opened.append(tag)
        elif tag.kind is Kind.CLOSE and any(other.pair == tag.pair for other in opened[-100:]):
            while (last := opened.pop()).pair != tag.pair:
                pass
            closes[last] = tag
    paired = {*closes, *closes.values()}
    for index, piece in enumerate(pieces):
        if isinstance(piece, Tag) and is_a(piece, Kind.OPEN, Kind.CLOSE) and piece not in paired:
            pieces[index] = replace(piece, kind=Kind.END)
    return closes


def resolve_marks(pieces: list[Piece]) -> list[Piece]:
    """Decide by its neighbours what a mark is. One inside a word moves to the word's end."""
    result: list[Piece] = []
    waiting: list[Piece] = []
    before = ""
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
        if isinstance(piece, str):
            word, *rest = re.split(r"(\s)", piece, maxsplit=1)
            result += [word, *waiting, *rest] if rest else [word]
            waiting, before = [] if rest else waiting, (before + piece)[-3:]
            continue
        around = f"{before}\0{words_of([following])[:3]}"
        if piece.kind is Kind.MARK and not piece.is_text and _IN_WORD.search(around):
            waiting.append(piece)
            continue
        if piece.kind is Kind.SCRIPT:
            piece = replace(piece, kind=Kind.WORD if _IN_FORMULA.search(around) else Kind.MARK)
        elif piece.kind is Kind.MARK and not piece.is_text and _IN_CODE.search(around):
            piece = replace(piece, kind=Kind.WORD)
        result += [*waiting, piece]
        waiting, before = [], before if is_a(piece, Kind.OPEN, Kind.CLOSE) else ""
    return joined(result + waiting)


def to_numbered(
    pieces: list[Piece], closes: dict[Tag, Tag], reflow: bool
) -> tuple[str, dict[str, Tag]]:
    """The passage's text, and what each tag in it stands for."""
    names: dict[Tag, str] = {}
    parts = [piece if isinstance(piece, str) else "" for piece in pieces]
    count = 0
    for index, tag in enumerate(pieces):
        if isinstance(tag, str):
            continue
        count += tag.kind is not Kind.CLOSE
        if tag.kind is Kind.OPEN:
            names[tag], names[closes[tag]] = f"<g{count}>", f"</g{count}>"
        elif tag.kind in (Kind.WORD, Kind.COUNT):
            typed = tag.markup if isinstance(tag.markup, str) else ""
            counts = tag.kind is Kind.COUNT or is_count(typed)
            names[tag] = f"<n{count}/>" if counts else f"<x{count}/>"
        elif tag.kind is not Kind.CLOSE:
            names[tag] = f"<br{count}/>"
        parts[index] = names[tag]
        if tag.kind in (Kind.BREAK, Kind.END):  # never first or last in a passage
            before, after = parts[index - 1].rstrip(), parts[index + 1].lstrip()
            tag.spaces = parts[index - 1].removeprefix(before), parts[index + 1].removesuffix(after)
            parts[index - 1 : index + 2] = before, f" {names[tag]}", after
    text = "".join(parts)
    return unwrap(text) if reflow else text, {name: tag for tag, name in names.items()}


def from_numbered(text: str, source: str, tags: dict[str, Tag]) -> list[Piece] | None:
    """A translation's pieces. None if it is empty, or its tags are not those of the passage."""
    # A mark that follows its word, as a footnote's does, must not come to start the next.
    trailing = set(re.findall(r"(?<=\S)<br\d+/>(?!\w)", source))
    text = _LEADING_MARKS.sub(lambda x: f"{x[1]} " if x[2] in trailing else x[0], text)
    parts = re.split(f"({NUMBERED_TAG})", _UNWRITABLE.sub(" ", text).strip(" "))
    if not text.strip() or sorted(parts[1::2]) != sorted(tags) or not _is_nested(parts[1::2]):
        return None
    newly_broken = _broken_pairs(text) - _broken_pairs(source)
    if any(tags[name].is_link for name in newly_broken if name in tags):
        return None
    fixed = [name for name in re.findall(NUMBERED_TAG, source) if tags[name].is_fixed]
    if fixed != [name for name in parts[1::2] if tags[name].is_fixed]:
        return None
    pieces: list[Piece] = list(parts)
    # Marks keep their order, so that a bookmark never ends before it starts.
    marks = (tag for tag in tags.values() if tag.kind is Kind.MARK)
    for index in range(1, len(parts), 2):
        tag = tags[parts[index]]
        pieces[index] = next(marks) if tag.kind is Kind.MARK else tag
        if tag.kind in (Kind.BREAK, Kind.END):
            pieces[index - 1] = str(pieces[index - 1]).rstrip(" ") + tag.spaces[0]
            pieces[index + 1] = tag.spaces[1] + parts[index + 1].lstrip(" ")
    pieces = joined(pieces)
    # A line end that has moved to either end is no longer the same message, as gettext counts.
    return None if any(is_a(pieces[n], Kind.BREAK, Kind.END) for n in (0, -1)) else pieces


def _broken_pairs(text: str) -> set[str]:
    """The opening tags of the pairs that hold no word, or a part of one."""
    empty = re.findall(r"(?=(<g(\d+)>)(?:[^\w<]|</?g\d+>|<br\d+/>){0,20}?</g\2>)", text)
    return {name for name, _ in empty} | {cut.replace("/", "") for cut in _WORD_CUT.findall(text)}


def _is_nested(names: list[str]) -> bool:
    opened = []
    for name in names:
        if name.startswith("<g"):
            opened.append(name[1:])
        elif name.startswith("</") and (not opened or opened.pop() != name[2:]):
            return False
    return True
