"""Translating sentences: protect, search, check, and search once more for those that fail."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import regex

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.languages import translated_languages
from glassformer.checkpoints.outputs import describe_cut, output_text
from glassformer.core.tap import Tap
from glassformer.inference.beam import Hypothesis, length_divisor
from glassformer.inference.loops import ends_in_loop
from glassformer.inference.search import Method, Searches
from glassformer.text.rewrite import Change, Range, Rewrite
from glassformer.text.spans import Span, is_movable
from glassformer.translation.alignment import AlignedWord, align, locate
from glassformer.translation.negation import lost_negation
from glassformer.translation.problems import (
    Problem,
    has_problem,
    invented_number,
    problems_of,
    respelt_names,
)
from glassformer.translation.protection import ProtectedSentence, Protector
from glassformer.translation.restoring import Restored, restore, with_umlauts

_ANY_BREAK = regex.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_RETRY_BEAM = 4
_FIRST_GROUP = 32  # sentences
# Another search would only hide these behind a word that is well spelt and wrong.
_NOT_RETRIED = "unknown", "respelt", "invented"
PENALTY = 0.5  # each problem multiplies the confidence by this


class ModelInput(NamedTuple):
    prefix: str
    source: ProtectedSentence
    ids: list[int]
    checked: bool  # false where the task is not the translation of prose


@dataclass(frozen=True)
class Output:
    text: str
    score: float = 0.0
    confidence: float = 1.0
    problems: list[Problem] = field(default_factory=list)
    links: list[AlignedWord] = field(default_factory=list)
    overrides: Sequence[
        tuple[str, str]
    ] = ()  # what the user's glossary or memory translated, and how


@dataclass(frozen=True)
class Attempt:
    request: ModelInput
    hypothesis: Hypothesis
    written: str
    restored: Restored
    problems: list[Problem]


class SentenceTranslator:
    def __init__(
        self,
        preprocessor: Preprocessor,
        protector: Protector,
        decoding: Decoding,
        n_best: int | None,
        tap: Tap,
    ) -> None:
        self._preprocessor, self._checkpoint = preprocessor, preprocessor.checkpoint
        self._protector, self._decoding, self._n_best, self._tap = protector, decoding, n_best, tap
        self.vocabulary = protector.vocabulary
        self.languages = cache(partial(translated_languages, self._checkpoint))  # by prefix

    def request(self, prefix: str, sentence: str, hide_all: bool = False) -> ModelInput:
        checked = self._preprocessor.translates_prose(prefix)
        source = ProtectedSentence(sentence, Rewrite(sentence), [], [])
        if checked:
            source = self._protector.protect(sentence, self.languages(prefix), hide_all)
        ids = self._preprocessor.source_ids(prefix + source.text)
        return ModelInput(prefix, source, ids, checked)

    def attempts(self, requests: Iterable[ModelInput]) -> list[list[Attempt]]:
        """For each request its best outputs, best first.

        Each is read and checked while other searches go on, and a second search joins those.
        """
        asked, found = dict[int, ModelInput](), dict[int, list[Attempt]]()
        left = enumerate(requests)
        group = dict(islice(left, _FIRST_GROUP))
        transformer, rows = self._checkpoint.transformer, len(group) * self._decoding.beam
        with Searches(transformer, rows, self._tap) as searches:
            while group:
                for checked in True, False:
                    sources = {at: one.ids for at, one in group.items() if one.checked == checked}
                    searches.add(sources, Method(self._decoding, self._n_best, checked))
                asked |= group
                group = dict(islice(left, len(asked)))  # doubling keeps the queue cheap to sort
            for at, hypotheses in searches:
                attempts = [self._checked(asked[at], one) for one in hypotheses]
                if at not in found and _should_retry(best := attempts[0]):
                    asked[at] = self._retry_input(best)
                    searches.add({at: asked[at].ids}, self._retry_method(best), urgent=True)
                found[at] = self._better(found[at], attempts) if at in found else attempts
        return [found[at] for at in asked]

    def _retry_method(self, failed: Attempt) -> Method:
        beam = max(_RETRY_BEAM, self._decoding.beam)
        decoding = replace(self._decoding, beam=beam, stopping="beam_full")
        return Method(decoding.override(no_repeat_ngram=4 if _loops(failed) else None), beam)

    def _better(self, first: list[Attempt], second: list[Attempt]) -> list[Attempt]:
        # A beam's outputs go by score, but an unknown token must not hide behind a stump.
        second = second[:1] if has_problem(second[0].problems, "unknown") else second
        if min(map(_problem_count, second)) < _problem_count(first[0]):
            return sorted(second, key=_problem_count)[: self._n_best or 1]
        return first

    def _retry_input(self, failed: Attempt) -> ModelInput:
        prefix, source, *_ = failed.request
        if all(span.kind in ("code", "word") for span in failed.restored.lost):
            return failed.request
        request = self.request(prefix, source.sentence, hide_all=True)
        fits = len(request.ids) <= self._checkpoint.config.max_length
        return request if fits else failed.request

    def _checked(self, request: ModelInput, hypothesis: Hypothesis) -> Attempt:
        written = _ANY_BREAK.sub(" ", output_text(self._checkpoint, hypothesis.ids))
        if self.languages(request.prefix)[1] == "de":
            written = with_umlauts(written)
        restored = restore(request.source, written, request.checked)
        problems = [
            Problem("lost", f'the model lost "{span.kept}", which is put in by a guess')
            for span in restored.lost
        ]
        problems += [
            Problem("repeated", f'the model wrote "{span.kept}" again, which was removed')
            for span in restored.repeated
        ]
        problems += [
            one
            for one in problems_of(request.source.text, written, self.vocabulary.is_word)
            if request.checked or one.kind == "unknown"
        ]
        if request.checked:
            problems += self._problems_of_prose(request, written, restored)
        if cut := describe_cut(self._checkpoint, hypothesis.ids):
            if request.checked and ends_in_loop(hypothesis.ids[:-1]):
                cut = "stopped, as it went round in a loop"
            problems.append(Problem("cut", f"the translation was {cut.removesuffix('.')}"))
        return Attempt(request, hypothesis, written, restored, problems)

    def _problems_of_prose(
        self, request: ModelInput, written: str, restored: Restored
    ) -> Iterator[Problem]:
        source, vocabulary = request.source, self.vocabulary
        yield from respelt_names(source.text, written, vocabulary.is_rare)
        if invented := vocabulary.invented_words(source.text, written):
            words = ", ".join(f'"{word}"' for word in dict.fromkeys(invented))
            yield Problem("invented", f"the model may have invented {words}")
        languages = self.languages(request.prefix)
        number = invented_number(source.localised, restored.rewrite.text)
        if number and languages[0] == "en" and not restored.lost:
            yield Problem("addition", f'the model made up "{number}"')
        if word := lost_negation(source.text, written, languages):
            yield Problem("negation", f'the translation seems to have lost "{word}"')
        fixed = [one.span for one in source.hidden if not is_movable(one.span)]
        if len(fixed) > 1 and fixed != [span for _, span in restored.placed if span in fixed]:
            yield Problem("order", f'"{fixed[0].kept}" and what follows it changed places')

    def output(self, attempt: Attempt, aligned: bool = False) -> Output:
        """Its links go from the finished text to the sentence as it was given."""
        (_, source, ids, _), (written_ids, score) = attempt.request, attempt.hypothesis
        text, links = attempt.restored.rewrite.text, list[AlignedWord]()
        if aligned or attempt.restored.lost or source.all_caps_words:
            found = align(self._checkpoint, source.text, ids, attempt.written, written_ids)
            back = cache(source.rewrite.back)
            links = [
                AlignedWord(
                    attempt.restored.rewrite.forward(target), [(back(x), y) for x, y in shares]
                )
                for target, shares in found
            ]
            for place, span in attempt.restored.placed:  # where these went is known exactly
                place = attempt.restored.rewrite.forward(place)
                links = [link for link in links if not place.contains(link.target)]
                links = sorted([*links, AlignedWord.exact(_stripped(text, place), span.range)])
        for word in source.all_caps_words:
            start, end = locate(links, word, Range(0, len(text)))
            if not any(one.span.kept in text[start:end] for one in source.hidden):
                text, links = _apply_change(text, links, (start, end, text[start:end].upper()))
        for span in attempt.restored.lost:
            text, links = _insert_lost_span(text, links, span, source)
        log_p = score * length_divisor(len(written_ids), self._decoding)
        confidence = math.exp(log_p / len(written_ids)) * PENALTY ** len(attempt.problems)
        return Output(text, score, confidence, attempt.problems, links, source.terms)


def _stripped(text: str, place: Range) -> Range:
    part = text[slice(*place)]
    return Range(place.end - len(part.lstrip()), place.start + len(part.rstrip()))


def _should_retry(attempt: Attempt) -> bool:
    return attempt.request.checked and any(one.kind not in _NOT_RETRIED for one in attempt.problems)


def _loops(attempt: Attempt) -> bool:
    return has_problem(attempt.problems, "loop", "cut")


def _problem_count(attempt: Attempt) -> int:
    return sum(one.kind != "invented" for one in attempt.problems)


def _insert_lost_span(
    text: str, links: list[AlignedWord], span: Span, source: ProtectedSentence
) -> tuple[str, list[AlignedWord]]:
    """A lost span takes the place of what the model made of it. If that is nothing, it goes
    where the words before it end."""
    at, end = locate(links, span.range, Range(0, len(text)))
    made = text[at:end]
    others = (one.kept for one in source.spans if one != span)
    is_number = span.kind in ("number", "count", "time")
    is_alike = regex.fullmatch(r"[\d.,:]+", made) if is_number else span in source.shown
    if not is_alike or any(one in made for one in others):
        at = end = locate(links, Range(span.start, span.start), Range(0, len(text))).start
    before = " " if text[:at][-1:].isalnum() else ""
    after = " " if text[end:][:1].isalnum() else ""
    links = [link for link in links if not Range(at, end).contains(link.target)]
    text, links = _apply_change(text, links, (at, end, before + span.kept + after))
    place = Range(at, at + len(span.kept)).moved(len(before))
    return text, sorted([*links, AlignedWord.exact(place, span.range)])


def _apply_change(
    text: str, links: list[AlignedWord], change: Change
) -> tuple[str, list[AlignedWord]]:
    rewrite = Rewrite(text, [change])
    return rewrite.text, [AlignedWord(rewrite.forward(target), shares) for target, shares in links]
