"""Hiding all that is not words from the model, behind stand-ins."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, pairwise
from typing import NamedTuple

import regex

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.text.normalising import in_sentence_case, is_all_caps
from glassformer.text.numbers import Languages, number_format
from glassformer.text.rewrite import Change, Range, Rewrite, overlapping
from glassformer.text.spans import (
    QUOTES,
    STAND_INS,
    WORD,
    Span,
    find_spans,
    merge_spans,
    replace_spans,
    stand_in_for,
)
from glassformer.translation.glossary import Glossary, occurrences
from glassformer.translation.vocabulary import Vocabulary

_LOOK_ALIKES = str.maketrans("“”„«»‘’‚–—‑−", '"""""\'\'\'----')
# A number is read as a number and a time as a time, so that the words around them agree.
# These take the commonest plural in Slavic languages too.
_NUMERALS = ("17", "28", "36", "45", "59", "67", "78", "86", "95")
_TIMES = ("16:25", "18:35", "19:40", "14:55", "15:20")
_LONE_LETTER = regex.compile(r"(?<![\w'’.-])[b-z](?![\w'’.-])")  # in English, a variable
_BETWEEN_ITEMS = regex.compile(r" ?[,;] ?")
_GAP = regex.compile("  +")
_SMALL_NUMBER = regex.compile("[1-9][0-9]{0,3}")
_SOME_WORD = regex.compile(r"\p{L}[\p{L}\p{M}'’]|\p{Lo}")
_PROSE = regex.compile(r"(?:\b\p{L}\p{Ll}*,? ){3}\p{Ll}{2}")


class HiddenSpan(NamedTuple):
    span: Span
    stand_in: str


@dataclass(frozen=True)
class ProtectedSentence:
    """A sentence, as the model is to read it."""

    sentence: str
    rewrite: Rewrite
    hidden: list[HiddenSpan]
    shown: list[Span]  # left for the model to write by itself, and checked
    all_caps: bool = False
    all_caps_words: tuple[Range, ...] = ()  # in a sentence that is not

    @property
    def text(self) -> str:
        return self.rewrite.text

    @cached_property
    def spans(self) -> list[Span]:
        return sorted([*(one.span for one in self.hidden), *self.shown])

    @cached_property
    def words(self) -> str:
        """The sentence without its numbers, codes, terms and the like."""
        return replace_spans(self.sentence, (x for x in self.spans if x.kind != "word"), " ")

    @property
    def has_words(self) -> bool:
        """Whether the spans leave anything to translate. The a of "h:mm a" is nothing."""
        return not self.spans or bool(
            _SOME_WORD.search(replace_spans(self.sentence, self.spans, " "))
        )

    @property
    def localised(self) -> str:
        """With only its numbers and terms translated, which needs no model."""
        return replace_spans(self.sentence, self.spans)

    @property
    def terms(self) -> list[tuple[str, str]]:
        """The glossary's, each as typed and as translated."""
        return [(self.sentence[x.start : x.end], x.kept) for x in self.spans if x.kind == "term"]

    @property
    def carried_prose(self) -> list[str]:
        """Spans that hold what looks like a sentence, and are not marked as code."""
        codes = (one.kept for one in self.spans if one.kind == "code")
        return [
            one
            for one in codes
            if one[:2] not in ("{%", "<%", "<?") and one[0] != "`" and _PROSE.search(one)
        ]


class Protector:
    def __init__(self, checkpoint: Checkpoint, glossary: Glossary | None = None) -> None:
        self.vocabulary, self._glossary = Vocabulary(checkpoint), glossary
        tokenizer = checkpoint.source_tokenizer
        self._reads_stand_ins = tokenizer.unknown_id not in tokenizer.encode(STAND_INS[0])
        self._reads_numerals = all(map(self.vocabulary.can_spell, "0123456789:"))

    def protect(
        self, sentence: str, languages: Languages, hide_all: bool = False
    ) -> ProtectedSentence:
        """Only `hide_all` hides terms and small numbers: a model reads the real ones better."""
        shaped = find_spans(sentence, languages)
        if languages[0] == "en":
            letters = [Span(*one.span(), "code", one[0]) for one in _LONE_LETTER.finditer(sentence)]
            shaped = merge_spans(shaped, letters)
        in_words = number_format(languages).in_words(sentence)
        spans = self._with_terms(sentence, shaped)
        spans = merge_spans(spans, [Span(*one[:2], "number", one[2]) for one in in_words])
        all_caps = is_all_caps(replace_spans(sentence, shaped, ""))
        unreadable, changes, all_caps_words = self._words(sentence, spans, all_caps)
        spans = _merge_lists(_merge_neighbours(sorted(spans + unreadable), sentence), sentence)
        gaps = (gap.span() for gap in _GAP.finditer(sentence))
        changes += [(*gap, " ") for gap in gaps if not overlapping(spans, *gap)]

        if not spans:
            return ProtectedSentence(
                sentence, Rewrite(sentence, changes), [], [], all_caps, all_caps_words
            )
        hidden, shown = list[HiddenSpan](), list[Span]()
        taken = " ".join([sentence, *(one.kept for one in spans)])
        names, numerals, times = (
            cycle([one for one in pool if one not in taken] or pool)
            for pool in (STAND_INS, _NUMERALS, _TIMES)
        )
        for span in spans:
            is_small = span.kind == "number" and _SMALL_NUMBER.fullmatch(span.kept)
            typed = sentence[span.start : span.end].replace(" ", "")
            is_readable_term = (
                span.kind == "term"
                and typed.isalpha()
                and all(map(self.vocabulary.can_spell, typed))
            )
            if not self._reads_stand_ins or (is_readable_term and not hide_all):
                shown.append(span)
                changes += [] if span.kind == "term" else [(*span.range, span.kept)]
                continue
            if not self._reads_numerals:
                stand_in = next(names)
            elif is_small:
                stand_in = next(numerals) if hide_all else span.kept
            elif span.kind in ("number", "count", "time") and not hide_all:
                stand_in = next(times if span.kind == "time" else numerals)
            else:
                stand_in = next(names)
            hidden.append(HiddenSpan(span, stand_in))
            changes.append(stand_in_for(span, stand_in, sentence))
        return ProtectedSentence(
            sentence, Rewrite(sentence, changes), hidden, shown, all_caps, all_caps_words
        )

    def _with_terms(self, sentence: str, spans: list[Span]) -> list[Span]:
        """A term takes the place of the spans inside it, but is no term inside an address."""
        terms, spans = list[Span](), spans.copy()
        for term in self._glossary.spans(sentence) if self._glossary else ():
            others, unit = overlapping(spans, *term.range), " " + sentence[term.start : term.end]
            if (
                others
                and others[0].end == term.end
                and regex.fullmatch(rf"\d\S*{regex.escape(unit)}", others[0].kept)
            ):
                number = others.pop()  # the kg of 5 kg
                spans[spans.index(number)] = Span(
                    number.start, term.start - 1, "number", number.kept.removesuffix(unit)
                )
            if all(term.range.contains(one.range) for one in others):
                terms.append(term)
        return merge_spans(terms, spans)

    def _words(
        self, sentence: str, spans: list[Span], all_caps: bool
    ) -> tuple[list[Span], list[Change], tuple[Range, ...]]:
        """Outside the spans: what the model cannot read, what to respell, and all-caps words."""
        vocabulary, unreadable, changes, all_caps_words = self.vocabulary, [], [], []
        first = True
        for match in WORD.finditer(sentence):
            (start, end), word = match.span(), match[0]
            opens, first = first, first and not word.isalnum()
            if vocabulary.is_plain(word) or (spans and overlapping(spans, start, end)):
                continue
            new = word
            if word.isupper() and (all_caps or (len(word) > 2 and vocabulary.is_common_word(word))):
                new = in_sentence_case(word, opens)
            if not all(map(vocabulary.can_spell, new)):
                new = new.translate(_LOOK_ALIKES).replace("…", "...")
            if vocabulary.is_kept(word) or not all(map(vocabulary.can_spell, new)):
                unreadable.append(Span(start, end, "word" if word[0].isalnum() else "code", word))
            elif new != word:
                changes.append((start, end, new))
                if word.isupper() and not all_caps:
                    all_caps_words.append(Range(start, end))
        return unreadable, changes, tuple(all_caps_words)


def _merge_neighbours(spans: list[Span], sentence: str) -> list[Span]:
    """Neighbours are one span, such as a first and a last name. A code takes its quotes along."""
    merged = list[Span]()
    for span in spans:
        last = merged[-1] if merged else None
        quotes = sentence[span.start - 1 : span.start] + sentence[span.end : span.end + 1]
        is_free = last is None or last.end < span.start
        if span.kind == "code" and quotes in QUOTES and is_free:
            span = Span(span.start - 1, span.end + 1, "code", quotes[0] + span.kept + quotes[1])
        gap = sentence[last.end : span.start] if last else ""
        if last and last.kind == span.kind in ("word", "code") and gap in ("", " ", "-", ": "):
            merged[-1] = Span(last.start, span.end, span.kind, last.kept + gap + span.kept)
        else:
            merged.append(span)
    return merged


def _merge_lists(spans: list[Span], sentence: str) -> list[Span]:
    """The middle of a list is one span, since a model loses count among many stand-ins."""
    runs = list[list[Span]]()
    for span in spans:
        last = runs[-1][-1] if runs and "term" not in (runs[-1][-1].kind, span.kind) else None
        if last and _BETWEEN_ITEMS.fullmatch(sentence, last.end, span.start):
            runs[-1].append(span)
        else:
            runs.append([span])

    def as_one(run: list[Span]) -> Span:
        start, end, kinds = run[0].start, run[-1].end, {one.kind for one in run}
        rest = (sentence[a.end : b.start] + b.kept for a, b in pairwise(run))
        kind = kinds.pop() if len(kinds) == 1 else "code"
        return Span(start, end, kind, "".join([run[0].kept, *rest]))

    for run in runs:
        if len(run) > 3:  # either end may belong to a clause: "In 1990, 1994, 1998, 45 people came"
            run[1:-1] = [as_one(run[1:-1])]
    return [span for run in runs for span in run]


def apply_stand_ins(source: ProtectedSentence, translation: str) -> str:
    """Someone's translation, as the model would have written it."""
    spans = list[Span]()
    for span, stand_in in source.hidden:
        places = (one.span() for one in occurrences(translation, span.kept))
        if free := next((one for one in places if not overlapping(spans, *one)), None):
            spans = sorted([*spans, Span(*free, span.kind, stand_in)])
    return replace_spans(translation, spans)
