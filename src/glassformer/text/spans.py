"""The parts of a text that are not plain words or ordinary punctuation.

Words are what we recognise. All the rest is a span, and is carried through a translation.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import regex

from glassformer.text.numbers import Languages, NumberFormat, number_format
from glassformer.text.rewrite import Change, Range, Rewrite, overlapping

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = rf"[\w--[{UNSPACED}]]"
# Flags first: at each flag, \X alone would count all the flags before it again.
GRAPHEME = r"(?:\p{Regional_Indicator}{2}[\p{Grapheme_Extend}\u200d]*+|\X)"
# In scripts without spaces each character counts as a word.
WORD = regex.compile(rf"{_LETTER}+|(?=\S){GRAPHEME}", regex.V1)
# What a model reads in the place of a span. Plain text, so that any tokenizer can spell it.
STAND_INS = tuple(f"N{number}" for number in range(1, 10))
QUOTES = ("''", '""', "“”", "‘’", "()")  # which a span takes along

# A count is a placeholder for a number. A word is one that the model cannot read.
SpanKind = Literal["code", "number", "count", "time", "word", "term"]


class Span(NamedTuple):
    start: int
    end: int
    kind: SpanKind
    kept: str  # what the translation must hold

    @property
    def range(self) -> Range:
        return Range(self.start, self.end)


def _compile(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERBOSE | regex.V1)


_OPENING = r"""("'“‘„‚«‹»¿¡"""
_CLOSING = r""")"'”’“‘»›«.,;:!?…،؛؟۔।॥։።"""
_BETWEEN = rf"\s—―\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f・{UNSPACED}"  # these end a run
_PLAIN_WORD = r"""(?!(?<!['’])(?P<letter>[A-Za-z])(?P=letter){1,4}\b(?![-'’]))  # yyyy
    (?:[\p{L}--\p{Ll}][\p{M}\u200c\u200d]*+)*+ [\p{Ll}\p{Lo}\p{Lm}\p{M}\u200c\u200d]*+ (?<=\w)"""
_PLAIN = _compile(
    rf"""(?:\p{{L}}\p{{Ll}}?\.){{1,4}}\p{{L}} (?:\.?-\p{{L}}+|\.['’]s)?  # e.g, U.S.-led
      | (?!\w\w*/\w+/|\w/|\w+/\w\b){_PLAIN_WORD}
        (?:(?:[-‐‑–'’·/,;!?…]|\.\.\.|[{_CLOSING}]*--[{_OPENING}]*){_PLAIN_WORD})*+
        (?:--?|\(e?s\))?
      | [-–]? | --"""
)
_TRIMMED = _compile(rf"[{_OPENING}]*+(?:(?:\.\.\.|…)(?=\p{{L}}))?(?P<core>.*[^{_CLOSING}])?")
_EMOJI = r"(?=[\p{Emoji_Presentation}™®©❤☺]|[^\s\ufe0f][\ufe0f\u20e3])" + GRAPHEME
# What shows its own end. It may hold spaces, and a word may touch it.
_ENCLOSED = rf"""
    [$%\#]?\{{(?:[^{{}}] | \{{(?:[^{{}}] | \{{[^{{}}]{{0,200}}+\}}){{0,300}}+\}}){{0,600}}+\}}
  | `[^\s`]{{1,300}}?'(?![\w`]) | ``.{{1,300}}?`` | `[^`]{{1,300}}+`
  | <(?P<sign>[%?\#]).{{0,600}}?(?P=sign)> | <[/!@]?\p{{L}}[^<>]{{0,600}}+>
  | \[\[.{{1,200}}?\]\] | \[(?P<sign>[^\w\s]).{{0,200}}?(?P=sign)\] | \[[^\s\[\]]{{0,200}}+\]
  | \\\(.{{1,600}}?\\\) | \\\[.{{1,600}}?\\\] | /\*.{{0,300}}?\*/ | [⟦⟨⟪][^⟧⟩⟫]{{0,200}}+.
  | \$(?![\s\d])[^$]{{1,200}}+(?<=[^\s\\({{"'/:=])\$(?![\w({{])
  | (?<![^\s{_OPENING}])(?P<signs>[@\#$%^&|~=+§]{{2,3}}+)[^\n]{{1,100}}?(?P=signs)
  | \x1b\[[\d;]*m | \\[nt](?!\p{{Ll}}) | (?:{_EMOJI})++ | [\[\]]
"""
_ENCLOSURE = _compile(_ENCLOSED)
_RUN = _compile(
    rf"""(?: (?<=[^{_BETWEEN}{_OPENING}{_CLOSING}])\([^()]{{0,200}}+\)  # f(a, b)
          | {_ENCLOSED} | [^{_BETWEEN}] | (?<=\w[/=_\#])[{UNSPACED}]++ )++"""
)
_BEFORE_NUMBER = _compile(
    rf"(?:(?!\(\d+\)\ \d)[{_OPENING}])*+ (?:(?i:mid|pre|post|under|over|top|early|late)-(?=\d))?"
)
_AFTER_NUMBER = _compile(
    rf"""(?:st|nd|rd|th|['’]?s)? (?:-\p{{L}}{{2,}})*+ -?[{_CLOSING}]*+ (?=$|[{_BETWEEN}]|{_EMOJI})
      | [-–](?=\d[\d:.]*\ ?(?i:[ap]\.?m)\b)"""
)
_AMOUNT = _compile(r"(?<=^\W{0,2}|\d[-–]\W?)(?:(?<=\p{Sc})[\d.,]+|\d{1,3}(?:[.,]\d{3})+[\d.,]*)")
_ENDING = _compile(r"['’]s$ | (?<=^%[\w$]+|[>}\]`])(?:-\p{Ll}{2,})++$")
_INDEXED = _compile(r"\p{L}\[[\w'\"]")  # items[0]
_MARKER = _compile(  # of an item in a list
    r"""["“']?\K\((?:[A-Za-z]|(?i:[ivx]{2,4}))\) | (?<=^\s*)(?:[A-Za-z]|[ivx]{2,4})[.)](?=\s)"""
)
_ONLY_WORDS = _compile(
    r"(?: [(\"“]?+ (?!(\w)\1{1,4}\b)\p{L}\p{Ll}*+(?:['’-]\p{Ll}++)*+ [.,;:?!\"”]*+ (?:\ |$) )*+"
)
_COUNT = _compile(
    r"""<n\d+/> | %(?:\d+\$|\(\w+\))?['\d]*(?:hh?|ll?|[zjt])?[diun] | %<PRI[diu]\w+>
      | (?=[^\w\s])\W*(?:[a-z]+[_.])*
        (?i:n|nb|num(?:ber)?|[a-z]*(?<!ac|dis)count|total|amount|qty|quantity)
        (?:[_A-Z]\w*)?(?:,\ ?number)?(?:\)s|\W*)"""
)
# Before an English plural, a placeholder with no name is a count too: "in {0} minutes".
_UNNAMED = _compile(r"\{\d?\} | %(?:\d\$)?s | %L?\d")
_PLURAL = _compile(
    r"""(?<!\b(?:[Tt]he|[Aa]ll|any|[Nn]o)\ \S+)
        \ (?!does|needs|contains|exists|requires|wants)[a-z]{2,}[^\Wsaiu]s\b"""
)
# These say which value they stand for, or stand for none. Any other span must keep its place.
_MOVABLE = _compile(
    r"""(?:~/|[-./@\#:$]{0,3})\w[\w./:@\#&+=?~'’,\\-]*(?:\(\))?
      | (?:\w+://|www\.)\S+ | [^\x00-\x7f]+ | &
      | [-−+±~≈<>≤≥(]?[A-Z]{0,3}\p{Sc}?\ ?\d[\w\p{No}\p{Sc}\s.,:/()°×–-]*%{0,2}
      | [$%\#]?\{{1,3}\ ?(?!(?:else|end)\b)\w[^{}]*\}{1,3} | <[xn]\d+/> | `[^`%]+`
      | %\(\w+\)[-+\#\d.]*\w | %\d+\$[\w.]+ | %L?\d\d?"""
)


def find_spans(text: str, languages: Languages = (None, None)) -> list[Span]:
    """In order. With the `languages`, a number's span holds it as the target language writes it."""
    if _ONLY_WORDS.fullmatch(text) and not _MARKER.match(text):  # as most sentences are
        return []
    numbers, spans, at = number_format(languages), list[Span](), 0
    while run := _RUN.search(text, at):
        start, at = run.span()
        if marker := _MARKER.match(text, start):
            spans.append(_code(text, marker.start(), at := marker.end()))
        elif number := _number(text, start, numbers):
            span, at = number
            spans.append(span)
        else:
            spans += (_with_numbers(span, numbers) for span in _in_run(text, start, at))
    return spans


def is_count(placeholder: str) -> bool:
    """Whether its type or its name says that it stands for a number, as in %d or {{count}}."""
    return len(placeholder) < 60 and bool(_COUNT.fullmatch(placeholder))


def is_movable(span: Span) -> bool:
    """Whether a translation may put it before or after another."""
    bare = span.kept[1:-1] if span.kept[0] + span.kept[-1] in QUOTES else span.kept
    return span.kind not in ("code", "count") or bool(_MOVABLE.fullmatch(bare))


def _number(text: str, start: int, numbers: NumberFormat) -> tuple[Span, int] | None:
    """The number that a run starts with, and where to look on."""
    prefix = _BEFORE_NUMBER.match(text, start)
    number = numbers.pattern.match(text, prefix.end() if prefix else start)
    if number and not _AFTER_NUMBER.match(text, number.end()):  # its unit is part of something else
        number = numbers.pattern.match(text, number.start(), max(number.end("digits"), 0))
    if not (number and (after := _AFTER_NUMBER.match(text, number.end()))):
        return None
    kind: SpanKind = "time" if number["clock"] or number["time"] else "code"
    is_bare = not (number["sign"] or number["currency"] or number["unit"])
    if is_bare and regex.fullmatch(r"[^-/:^×x]+(?:[-/][^-/]+)?", number["digits"] or ""):
        kind = "number"
    return Span(*number.span(), kind, numbers.localise(number)), after.end()


def _in_run(text: str, start: int, end: int) -> Iterator[Span]:
    """A run without spaces is one span, unless it is words, or words beside what is enclosed."""
    first, last = _core(text, start, end)
    if first == last and regex.match(r"[:;]['-]?[()]", text, pos=start, endpos=end):  # a smiley
        first, last = start, start + len(text[start:end].rstrip('.,!?"'))
    if _PLAIN.fullmatch(text[first:last]):
        return
    # Each enclosed part is joined to the next if only punctuation parts them.
    masked = _ENCLOSURE.sub(lambda one: "\0" * len(one[0]), text[start:end])
    if "\0" in masked and _are_words(masked) and not _INDEXED.search(text, start, end):
        for one in regex.finditer(r"\0(?:[^\p{L}]*\0)?", masked):
            yield _code(text, start + one.start(), start + one.end())
    else:
        ending = _ENDING.search(text[first:last])
        yield _code(text, first, last - len(ending[0] if ending else ""))


def _are_words(masked: str) -> bool:
    """Whether what stands beside the enclosed parts can be read: {name}'s, but not {name}.txt."""
    if regex.search(r"\0[.:]\p{Ll}", masked):
        return False
    parts = regex.sub(r"(?<=\0)(?:['’]s\b|-(?=\p{L}{2}))", "", masked).split("\0")
    words = (part.strip(_OPENING + _CLOSING) for part in parts)
    return all(word in "aAI" or (len(word) > 1 and _PLAIN.fullmatch(word)) for word in words)


def _core(text: str, start: int, end: int) -> tuple[int, int]:
    """Without the punctuation around it, but with each bracket whose partner is inside."""
    trimmed = _TRIMMED.match(text, start, end)
    if not (trimmed and trimmed["core"]):
        return start, start
    first, last = trimmed.span("core")
    unclosed = trimmed["core"].count("(") - trimmed["core"].count(")")
    while unclosed > 0 and ")" in text[last:end]:
        last, unclosed = text.index(")", last) + 1, unclosed - 1
    while unclosed < 0 and "(" in text[start:first]:
        first, unclosed = text.rindex("(", start, first), unclosed + 1
    return first, last + (text[first] == "`" and text[last : last + 1] == "'")


def _code(text: str, start: int, end: int) -> Span:
    kept = text[start:end]
    counts = is_count(kept) or (_UNNAMED.fullmatch(kept) and _PLURAL.match(text, end))
    return Span(start, end, "count" if counts else "code", kept)


def _with_numbers(span: Span, numbers: NumberFormat) -> Span:
    """Those that are plain to see in a longer run: $1,500/month, <del>2.5</del><ins>3</ins>."""
    parts = regex.split(r"(<[^<>]*>)", span.kept)
    if len(parts) > 1 and not any(map(str.isalpha, "".join(parts[::2]))):
        parts[::2] = map(numbers.with_separators, parts[::2])
    else:
        parts[0] = _AMOUNT.sub(lambda amount: numbers.with_separators(amount[0]), parts[0])
    return span._replace(kept="".join(parts))


def replace_spans(text: str, spans: Iterable[Span], filler: str | None = None) -> str:
    """Each with the `filler`, or else with what it keeps."""
    changes = [(x.start, x.end, x.kept if filler is None else filler) for x in spans]
    return Rewrite(text, changes).text if changes else text


def stand_in_for(span: Span, stand_in: str, text: str) -> Change:
    """The change to the text. A stand-in must not run into a word, but a number has its ending."""
    start, end = span.range
    has_ending = span.kind == "number" and stand_in.isdigit()
    before = " " if text[start - 1 : start].isalnum() else ""
    after = " " if text[end : end + 1].isalnum() and not has_ending else ""
    return start, end, before + stand_in + after


def merge_spans(taken: list[Span], others: list[Span]) -> list[Span]:
    """Both lists in order, without those of the second that overlap the first."""
    return sorted([*taken, *(one for one in others if not overlapping(taken, *one.range))])
