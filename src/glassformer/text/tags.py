"""Inline markup: taken out of a line, and put back around the words that it has moved to."""

from bisect import insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import regex

from glassformer.text.rewrite import Change, Range, Rewrite, overlapping
from glassformer.text.spans import UNSPACED, find_spans

_MARKUP = regex.compile(
    r"""`[^`\n]{1,300}` (*SKIP)(*FAIL)
      | (?P<mark><(?i:br\d*|wbr|hr)\ ?/?>)
      | <(?P<close>/)?(?P<name>[A-Za-z][\w:.-]*+|\d+)(?:\s[^<>\n]{0,2000})?(?<!/)>
      | (?P<open>\[)(?=[^\[\]\n]{1,300}\]\([^\s()]{1,2000}\))
      | (?P<link>\]\([^\s()]{1,2000}\))
      | (?<![^\s(\[>"“])(?P<stars>\*{1,3})(?=[\w\[<"“{`])
      | (?<![^\s(])(?P<stars>__?|~~)(?=\p{L}[^_~\s]*\s)  # around several words: __init__ is a name
      | (?<=[^\s*])(?P<close>)(?P<stars>\*{1,3}|__?|~~)(?![\w*])
    """,
    regex.VERBOSE,
)
_ZERO_WIDTH = regex.compile(r"(?i)<(?:br\d|wbr)")  # a document puts a space before its breaks
_SPACED = rf"[\p{{L}}\p{{M}}\d--[{UNSPACED}]]"
_JOINS = regex.compile(rf"{_SPACED}{{2}}", regex.V1)
_WORD_BEFORE = regex.compile(rf"(?r)(?:{_SPACED}[-'’.,]?)*", regex.V1)
_WORD_AFTER = regex.compile(rf"(?:[-'’.,]?{_SPACED})*", regex.V1)
_WORD = regex.compile(r"\w+(?:[-'’.,]\w+)*")
_PART_OF_WORD = regex.compile(r"(?<=\p{L}(?:<[^<>]*>)+)\p{Ll}|\p{L}+(?:<[^<>]*>)+\p{Ll}")
_FOOTNOTE = regex.compile(r"(?<=\p{L}{3}[.,;:!?)\"”]*)(?:<[^<>]+>)+[\d\W]+(?:</[^<>]+>)+")
_MAX_DEPTH = 50  # deeper tags are carried as placeholders


@dataclass
class TagRange:
    """A pair, or a mark such as a line break, whose `closing` is empty."""

    opening: Range
    closing: Range
    children: list["TagRange"] = field(default_factory=list)


def find_tags(line: str) -> list[TagRange]:
    """The outermost. One without a partner is no tag here, and stays in the text."""
    top: list[TagRange] = []
    waiting: list[tuple[str, Range, list[TagRange]]] = [("", Range(0, 0), top)]
    for match in _MARKUP.finditer(line) if any(sign in line for sign in "<*]") else ():
        here, name = Range(*match.span()), (match["name"] or match["stars"] or "[").lower()
        if match["mark"]:
            waiting[-1][2].append(TagRange(here, Range(here.end, here.end)))
        elif match["close"] is None and not match["link"]:
            if len(waiting) <= _MAX_DEPTH:
                waiting.append((name, here, []))
        elif name in (one[0] for one in waiting):
            while (last := waiting.pop())[0] != name:
                waiting[-1][2].extend(last[2])
            waiting[-1][2].append(TagRange(last[1], here, last[2]))
    return [tag for _, _, tags in waiting for tag in tags]


def walk_tags(tags: list[TagRange]) -> Iterator[TagRange]:
    for tag in tags:
        yield tag
        yield from walk_tags(tag.children)


def strip_tags(line: str, is_word: Callable[[str], bool]) -> tuple[list[TagRange], Rewrite]:
    """The tags, and the line without them. That joins nothing but the parts of one word.

    A pair that would cut a span, as in 10<sup>2</sup>, stays in the text and is carried with it.
    """
    tags = _with_footnotes(line, find_tags(line))
    if not tags:
        return [], Rewrite(line)
    bare = Rewrite(line, ((*edge, _gap(line, edge)) for edge in _edges(tags)))
    spans = find_spans(bare.text)

    def cuts_span(edge: Range) -> bool:
        at = bare.forward(edge).start
        return bool(overlapping(spans, at, at)) and " " not in bare.text[at - 1 : at + 1]

    def free(tags: list[TagRange]) -> Iterator[TagRange]:
        for tag in tags:
            if _is_mark(tag) or not (cuts_span(tag.opening) or cuts_span(tag.closing)):
                yield TagRange(tag.opening, tag.closing, list(free(tag.children)))
            else:
                yield from free(tag.children)

    tags, changes, parted = list(free(tags)), list[Change](), set[int]()
    for edge in _edges(tags):
        gap, at = _gap(line, edge), bare.forward(edge).start
        is_inside = not _ZERO_WIDTH.match(line, edge.start) and _is_inside_word(bare.text, at)
        if is_inside and at not in parted and not is_word(bare.text[slice(*_word(bare.text, at))]):
            gap = " "
            parted.add(at)
        changes.append((*edge, gap))
    return tags, Rewrite(line, changes)


def reinsert_tags(
    line: str, tags: list[TagRange], translation: str, locate: Callable[[Range, Range], Range]
) -> Rewrite:
    """`locate` finds a part of the line within a part of the translation."""
    if not tags:
        return Rewrite(translation)

    def placed(tags: list[TagRange], bounds: Range) -> list[Change]:
        found: list[tuple[Range, int, list[Change]]] = []
        taken: list[Range] = []
        for tag in sorted(tags, key=lambda tag: tag.opening.start - tag.closing.end):  # long first
            start, here = (mark_at if _is_mark(tag) else pair_at)(tag, bounds, taken)
            insort(taken, Range(start, here.end))
            opening, closing = line[slice(*tag.opening)], line[slice(*tag.closing)]
            inner = placed(tag.children, here)
            around = [(start, here.start, opening), *inner, (here.end, here.end, closing)]
            found.append((Range(start, here.end), tag.opening.start, around))
        return [change for *_, changes in sorted(found) for change in changes]

    def pair_at(tag: TagRange, bounds: Range, taken: list[Range]) -> tuple[int, Range]:
        inner = Range(tag.opening.end, tag.closing.start)
        here = _snap_to_words(translation, locate(inner, bounds), bounds, line[slice(*inner)])
        if crossed := overlapping(taken, *here):
            here = _free_part(here, crossed, translation)
        is_whole = not _PART_OF_WORD.match(line, inner.start)
        if is_whole and _WORD.search(line, *inner) and not _WORD.search(translation, *here):
            # Its words were lost. A neighbour is better than a link that nobody can see.
            near = _WORD.finditer(
                translation, max(bounds.start, here.start - 80), min(bounds.end, here.end + 80)
            )
            free = (Range(*one.span()) for one in near if not overlapping(taken, *one.span()))
            here = min(free, key=lambda one: abs(one.start - here.start), default=here)
        return here.start, here

    def mark_at(tag: TagRange, bounds: Range, taken: list[Range]) -> tuple[int, Range]:
        start, end = tag.opening
        if _FOOTNOTE.fullmatch(line, start, end):  # it follows its word
            word = _word(translation, locate(Range(start - 1, start), bounds).end)
            at = min(word.end, bounds.end)
        else:
            at = locate(Range(end, end), bounds).start
        at = max([at, *(one.end for one in overlapping(taken, at, at))])
        is_space = at > bounds.start and translation[at - 1] == " "
        takes_space = is_space and _gap(line, tag.opening) and not overlapping(taken, at - 1, at)
        return at - 1 if takes_space else at, Range(at, at)

    return Rewrite(translation, placed(tags, Range(0, len(translation))))


def _with_footnotes(line: str, tags: list[TagRange]) -> list[TagRange]:
    """A pair without words that clings to a word, as in bridge<sup>3</sup>, is one mark."""
    return [
        TagRange(Range(tag.opening.start, tag.closing.end), Range(tag.closing.end, tag.closing.end))
        if _FOOTNOTE.fullmatch(line, tag.opening.start, tag.closing.end)
        and not line[tag.closing.end : tag.closing.end + 1].isalnum()
        else TagRange(tag.opening, tag.closing, _with_footnotes(line, tag.children))
        for tag in tags
    ]


def _edges(tags: list[TagRange]) -> Iterator[Range]:
    for tag in walk_tags(tags):
        yield from [tag.opening] if _is_mark(tag) else [tag.opening, tag.closing]


def _gap(line: str, edge: Range) -> str:
    """A line break between two words leaves a space."""
    around = line[edge.start - 1 : edge.start] + line[edge.end : edge.end + 1]
    is_break = regex.match(r"(?i)<[bh]r\b", line[edge.start : edge.start + 4])
    is_first = not regex.search(r"(?i)<[bh]r ?/?>$", line[max(0, edge.start - 6) : edge.start])
    return " " if is_break and is_first and len(around.strip()) == 2 else ""


def _is_inside_word(text: str, at: int) -> bool:
    return at > 0 and bool(_JOINS.match(text, at - 1))


def _word(text: str, at: int) -> Range:
    """The word that this place would cut, such as z.B or E-Mail. Else the place itself."""
    before = _WORD_BEFORE.match(text, max(0, at - 60), at)
    after = _WORD_AFTER.match(text, at, at + 60)
    if before and after and before[0] and after[0]:
        return Range(before.start(), after.end())
    return Range(at, at)


def _snap_to_words(text: str, here: Range, bounds: Range, typed: str) -> Range:
    """Without punctuation at its ends, unless the source has some there."""
    start, end = here
    if words := regex.search(r"\w(?:.*\w)?", text[start:end], regex.DOTALL):
        start = here.start + words.start() if typed[:1].isalnum() else start
        end = here.start + words.end() if typed[-1:].isalnum() else end
    if "-" not in text[start - 1 : start] + text[end : end + 1]:  # a compound may be marked in part
        start, end = _word(text, start).start, _word(text, end).end
    return Range(max(start, bounds.start), min(end, bounds.end))


def _free_part(wanted: Range, crossed: list[Range], text: str) -> Range:
    """The larger free end of `wanted`. If it has none, an empty range, so that tags still nest."""
    before = Range(wanted.start, max(wanted.start, crossed[0].start))
    after = Range(crossed[-1].end, max(wanted.end, crossed[-1].end))
    start, end = max(before, after, key=lambda part: len(text[slice(*part)].strip()))
    if words := regex.search(r"\S(?:.*\S)?", text[start:end], regex.DOTALL):
        return Range(*words.span()).moved(start)
    return Range(after.start, after.start)


def _is_mark(tag: TagRange) -> bool:
    return tag.closing.start == tag.closing.end
