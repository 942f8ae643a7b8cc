"""Which parts of a line of prose are translated, and whether a model's sources are prose."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from glassformer.text.rewrite import Change, Rewrite
from glassformer.text.spans import UNSPACED, Span, find_spans

# In the mask of a line, a span is a word that starts with one of these.
_SPAN, _BULLET = "Ɂ", "Ƹ"
_IS_BULLET = regex.compile(
    r"[^\w\x00-\x7f][^\x00-\x7f]*|.\ufe0f?\u20e3.*|[-*+>#=|~]+|\(?\w{1,4}[.)]|\[[xX]?\]"
)
# Columns, as in a table or a program's help
_COLUMN_GAP = regex.compile(rf"\t|(?<![.!?]) {{3,}}|(?<=[{_SPAN}{_BULLET}]x*)  ")
_PARENTHESIS = regex.compile(
    rf"(?<!\S)\((?=[^()]{{0,500}}?\b(?![{_SPAN}{_BULLET}])\p{{L}}{{2}})[^()]{{1,500}}\)"
)
_BEFORE_WORDS = regex.compile(
    rf"""(?: \s | [.,;:!?)。，、！？）](?![\p{{L}}\d]) | [。，、！？）]  # what ends the part before
          | (?:[-·]|{_BULLET}x*|\d{{1,3}}[.)]|{_SPAN}x*:)(?=\s|$)  # a bullet, or "%s:"
        )*+""",
    regex.VERBOSE,
)
_AFTER_WORDS = regex.compile(rf"(?r)(?:[\s(（]|(?<=\s){_BULLET}x*|(?<=: +)['\"]?{_SPAN}x*['\"]?)*")
# Before a number or a small letter, the full stop of one of these ends no sentence.
_ABBREVIATION = regex.compile(
    r"(?i:\b(?:approx|appr|abt|ca|circa|est|max|min|avg|incl|excl|ext|tel|no|nos|vol|fig|figs|eq|ref"
    r"|art|sec|chap|para|ver|rev|etc|esp|resp|dept|apt|ave|inc|corp|co|jan|feb|mar|apr|aug|sept?|oct"
    r"|nov|dec|[b-df-hj-np-tv-xz]{1,4}))\K\.(?= +[\d\p{Ll}Ɂ])"
)
_ONE_SENTENCE = regex.compile(r"[A-Za-z]+(?:(?:,? |['-])[A-Za-z]+)*[.?!]?")
_SURROGATE = regex.compile(r"[\ud800-\udfff]")
_QUOTATION = regex.compile(
    r'"([^"]{8,})"|“([^“”]{8,})”|„([^„“]{8,})“|«([^«»]{8,})»|「([^「」]{4,})」'
)
_LETTER = regex.compile(r"\p{L}")

# The splitter needs a language for its abbreviations. English serves for all but these.
_LANGUAGE_SIGNS = {
    language: regex.compile(signs)
    for language, signs in {
        "en": r"(?i)\b(?:the|and|is|are|of|to|you|it|that|he|she|we|with|have|this)\b",
        "de": r"(?i)\b(?:der|das|dem|und|ist|sind|nicht|ich|er|sie|wir|eine?|mit|zu|bzw)\b",
        "es": r"(?i)\b(?:el|los|las|y|están?|una|por|para|pero|muy)\b|[¿¡ñ]",
        "it": r"(?i)\b(?:è|di|che|gli|della|sono|questo|molto)\b",
        "ru": r"\p{Cyrillic}+",
        "el": r"\p{Greek}{2,}",
        "hy": r"\p{Armenian}+",
    }.items()
}


class LineSegment(NamedTuple):
    text: str
    translate: bool


def split_prose(line: str, at_brackets: bool = False) -> list[LineSegment]:
    """Cut a line into sentences and what stands between them. The texts join to the line again.

    `at_brackets` is for a model that cannot read them: words in brackets are a part of their own.
    """
    segments, done = [], 0
    for start, end in _sentence_spans(line, at_brackets):
        if start > done:
            segments.append(LineSegment(line[done:start], False))
        segments.append(LineSegment(line[start:end], True))
        done = end
    if done < len(line):
        segments.append(LineSegment(line[done:], False))
    return segments


def _sentence_spans(line: str, at_brackets: bool) -> Iterator[tuple[int, int]]:
    if _ONE_SENTENCE.fullmatch(line) and not find_spans(line):  # as most lines are
        yield 0, len(line)
        return
    line = _SURROGATE.sub("\ufffd", line)  # the splitter takes only what UTF-8 can hold
    language = max(_LANGUAGE_SIGNS, key=lambda name: len(_LANGUAGE_SIGNS[name].findall(line)))
    # Nothing that is carried ends a sentence, or has an end inside.
    line = _ABBREVIATION.sub("x", Rewrite(line, map(_masked, find_spans(line))).text)
    start = 0
    gaps = [gap.span() for gap in _COLUMN_GAP.finditer(line)]
    for aside in _PARENTHESIS.finditer(line) if at_brackets else ():
        gaps += [(aside.start(), aside.start() + 1), (aside.end() - 1, aside.end())]
    for end, resume in [*sorted(gaps), (len(line), 0)]:
        yield from _sentences(language, line, start, end)
        start = resume


def _masked(span: Span) -> Change:
    first = _BULLET if _IS_BULLET.fullmatch(span.kept) else _SPAN
    size = span.end - span.start
    return *span.range, "1" * size if span.kind in ("number", "time") else first.ljust(size, "x")


def _sentences(language: str, line: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The splitter leaves a quotation whole. One of several sentences is split here."""
    for first, last in _split(language, line, start, end):
        for quoted in _QUOTATION.finditer(line, first, last):
            inner = _split(language, line, *quoted.span(quoted.lastindex or 0))
            if len(inner) > 1:
                yield from _trim_to_words(line, first, quoted.start())
                yield from inner
                first = quoted.end()
        yield from _trim_to_words(line, first, last)


def _split(language: str, line: str, start: int, end: int) -> list[tuple[int, int]]:
    from sentencex import segment

    spans = list[tuple[int, int]]()
    for sentence in segment(language, line[start:end]) if _LETTER.search(line, start, end) else ():
        # Cut by position, so that no text is lost whatever the splitter leaves out.
        found = line.find(sentence, start, end)
        stop = found + len(sentence) if found >= 0 else start
        spans += _trim_to_words(line, start, stop)
        start = stop
    return [*spans, *_trim_to_words(line, start, end)]


def _trim_to_words(line: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    before = _BEFORE_WORDS.match(line, start, end)
    start = before.end() if before else start
    after = _AFTER_WORDS.match(line, start, end)
    end = after.start() if after else end
    if _LETTER.search(line, start, end):
        yield start, end


# Where a script has no spaces, two letters count as a word.
_WORD = regex.compile(
    rf"(?:[[{UNSPACED}]&&\p{{L}}]\p{{M}}*){{1,2}}|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]{{2,}}",
    regex.V1,
)
_NOTATION = regex.compile(r"[\d=+*/<>_{}\\|^]|\w[(\[]")


def is_prose(sources: Sequence[str]) -> bool:
    """Whether over a third have three words or more, and no digit or sign of sums or code."""
    sources = [source[:1000] for source in sources if source.strip()]
    sentences = sum(len(_WORD.findall(s)) >= 3 and not _NOTATION.search(s) for s in sources)
    return 3 * sentences > len(sources)
