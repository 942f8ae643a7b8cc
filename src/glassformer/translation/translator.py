"""Translating lines of text: into sentences, through the model, and back, with what went wrong."""

from collections.abc import Container, Generator, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import regex

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.inputs import Preprocessor, require_fit
from glassformer.core.tap import NO_TAP, Tap
from glassformer.documents import Passage, Translated
from glassformer.errors import ConfigError, warn
from glassformer.text.prose import Segment, split_prose
from glassformer.text.rewrite import Range, overlapping
from glassformer.text.spans import is_movable
from glassformer.text.tags import find_tags
from glassformer.translation.glossary import Glossary
from glassformer.translation.lines import Line, Part
from glassformer.translation.memory import Memory
from glassformer.translation.problems import Problem
from glassformer.translation.protection import Protector
from glassformer.translation.sentences import (
    DOUBT,
    Output,
    Request,
    SentenceTranslator,
    terms_of,
)

_LINE_BREAK = regex.compile(r"(\r?\n)")
# Where to cut a sentence that is too long, best first
_CUTS = [regex.compile(pattern) for pattern in (r"(?<=[,;:–—])\s+", r"\s+", r"(?<=\X)")]
_LEAD_IN = regex.compile(r"(?r)(?:(?<=\S\S )(?:\p{Ll}{2}|and|for|from|with|into) )?[(\"']*")
_SPLIT = Problem("split", "it has a sentence too long for the model, which is split into parts")
_IN_PARTS = Problem("order", "it is translated in parts, to keep its placeholders in order")
_SLICE = 32  # sentences, between two chances for a server to do other work
_UNKNOWN_SHARE = 0.05  # of an input's words, from which the model is the wrong one for it


class Translation(NamedTuple):
    text: str
    score: float  # of a line with several sentences, the sum of theirs
    confidence: float = 1.0  # and the lowest of theirs
    alignment: Sequence[dict[str, Any]] = ()
    parts: Sequence[tuple[Range, Output]] = ()  # its sentences and what is between them


class Result(NamedTuple):
    translations: list[Translation]  # best first
    problems: list[Problem]  # of the best

    @property
    def for_document(self) -> Translated:
        is_broken = any(one.kind == "broken" for one in self.problems)
        return Translated(self.translations[0].text, [x.message for x in self.problems], is_broken)


Parts = list[tuple[int, Request | Output]]  # each with the length of its text


class _Plan(NamedTuple):
    """A line's parts, each waiting for the model or settled without it."""

    start: int  # in its text, which may have several lines
    line: Line
    prefix: str
    parts: Parts


class Translator:
    """Confidences need `n_best`, as greedy search keeps no score. Alignments need `aligned`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        beam: int | None = None,
        n_best: int | None = None,
        length_penalty: float | None = None,
        prefix: str | None = None,
        split: bool = True,
        glossary: Glossary | None = None,
        memory: Memory | None = None,
        aligned: bool = False,
        tap: Tap = NO_TAP,
    ) -> None:
        checkpoint.require(
            checkpoint.config.is_encoder_decoder and checkpoint.writes_text, "translate"
        )
        self._preprocessor = preprocessor = Preprocessor(checkpoint, prefix)
        if n_best is not None and n_best < 1:
            raise ConfigError(f"n_best must be 1 or more, not {n_best}.")
        if beam is None:
            beam = max(checkpoint.decoding.beam, n_best or 1)
        self.decoding: Decoding = preprocessor.decoding.override(
            beam=beam, length_penalty=length_penalty, temperature=0.0
        )
        if n_best is not None and n_best > beam:
            raise ConfigError(
                f"Cannot give the {n_best} best from a beam of {beam}. Widen the beam."
            )
        if glossary and not checkpoint.prose:
            raise ConfigError(
                f"{checkpoint.name} does not translate prose, so it takes no glossary."
            )
        shortest = preprocessor.source_ids(preprocessor.prefixes.given + "a")
        require_fit(checkpoint, shortest, "The prefix")
        self.checkpoint, self._n_best, self._split = checkpoint, n_best, split and checkpoint.prose
        self._memory, self._aligned = memory, aligned
        self._protector = Protector(checkpoint, glossary)
        self._sentences = SentenceTranslator(
            preprocessor, self._protector, self.decoding, n_best, tap
        )
        self._lines_done, self._has_advised = 0, False

    def translate(self, texts: Sequence[str], places: Sequence[str] | None = None) -> list[Result]:
        """Each problem is also a warning. Without `places`, line numbers run on across calls."""
        if places is None:
            places = [f"Line {self._lines_done + count}" for count in range(1, len(texts) + 1)]
        self._lines_done += len(texts)
        results = self._results(texts, places)
        for place, result in zip(places, results, strict=True):
            for problem in result.problems:
                warn(f"{place}: {problem.message}.")
        return results

    def translating(self, texts: Sequence[str]) -> Generator[None, None, list[Result]]:
        """Like `translate` without its warnings, and pausing after each few sentences."""
        return self._work(texts, [f"Line {count}" for count in range(1, len(texts) + 1)], _SLICE)

    def _results(self, texts: Sequence[str], places: Sequence[str]) -> list[Result]:
        work = self._work(texts, places, None)
        try:
            while True:
                next(work)
        except StopIteration as done:
            return list(done.value)

    def _work(
        self, texts: Sequence[str], places: Sequence[str], size: int | None
    ) -> Generator[None, None, list[Result]]:
        plans = [list(self._plans(text, place)) for text, place in zip(texts, places, strict=True)]
        every_plan = [plan for of_text in plans for plan in of_text]
        options: dict[int, list[Output]] = {}  # by each request's id
        for is_first in (True, False):
            waiting = list(_requests(every_plan, options))
            if is_first and size is None:
                self._advise([request for request, _ in waiting])
            misordered = set[int]()
            for at in range(0, len(waiting), size or len(waiting) or 1):
                batch = waiting[at : at + size] if size else waiting
                found = self._sentences.attempts([request for request, _ in batch])
                for (request, tagged), attempts in zip(batch, found, strict=True):
                    if is_first and any(one.kind == "order" for one in attempts[0].problems):
                        misordered.add(id(request))
                    else:
                        aligned = self._aligned or tagged
                        options[id(request)] = [
                            self._sentences.output(x, aligned) for x in attempts
                        ]
                yield
            for plan in every_plan if misordered else ():
                plan.parts[:] = [
                    new
                    for old in plan.parts
                    for new in (self._in_order(old[1]) if id(old[1]) in misordered else [old])
                ]
        return [self._result(of_text, options) for of_text in plans]

    def _advise(self, requests: list[Request]) -> None:
        """Say once, and before all else, that the text is beyond the model."""
        sentences = [one.source.words for one in requests if one.checked]
        if self._has_advised or not self.checkpoint.known_words:
            return
        unknown = [x for one in sentences for x in self._protector.vocabulary.unknown_words(one)]
        share = len(unknown) / max(1, sum(len(one.split()) for one in sentences))
        if len(set(unknown)) > 1 and share >= _UNKNOWN_SHARE:
            self._has_advised = True
            source, target = self._sentences.languages(requests[0].prefix)
            is_t5s = source == "en" and target in ("de", "fr", "ro")
            model = "google-t5/t5-small" if is_t5s else "facebook/nllb-200-distilled-600M"
            examples = ", ".join(f'"{word}"' for word in list(dict.fromkeys(unknown))[:3])
            warn(
                f"This text is beyond {self.checkpoint.name}, which does not know {share:.0%} of "
                f"its words, such as {examples}. Use a larger model, such as -m {model}."
            )

    def best(self, texts: Sequence[str], places: Sequence[str] | None = None) -> list[str]:
        return [result.translations[0].text for result in self.translate(texts, places)]

    def passages(self, passages: list[Passage]) -> list[Translated]:
        """The document gives the warnings, since it knows where each passage ends up."""
        results = self._results([one.text for one in passages], [one.place for one in passages])
        return [result.for_document for result in results]

    def _plans(self, text: str, place: str) -> Iterator[_Plan]:
        prefix, lines = None, [x for one in _LINE_BREAK.split(text) for x in self._apart(one)]
        for end, typed in zip(accumulate(map(len, lines)), lines, strict=True):
            stored = self._remembered(typed)
            if stored is not None or not typed.strip():
                yield _Plan(
                    end - len(typed), Line(typed), "", [(len(typed), stored or Output(typed))]
                )
                continue
            prefix, typed = self._preprocessor.prefixes.split(typed, prefix)
            is_prose = self._preprocessor.translates_prose(prefix)
            line = Line(typed, self._protector.vocabulary.is_word if is_prose else None)
            segments = split_prose(line.text) if self._split else [Segment(line.text, True)]
            parts = [part for one in segments for part in self._parts(prefix, one, place)]
            yield _Plan(end - len(typed), line, prefix, parts)

    def _apart(self, line: str) -> list[str]:
        """A sentence that the memory holds with its tags is cut out, before they are taken off."""
        if not (self._memory and self._split and find_tags(line)) or self._remembered(line):
            return [line]
        texts = (one.text for one in split_prose(line))
        runs = groupby(texts, lambda one: bool(find_tags(one) and self._remembered(one)))
        return [x for stored, run in runs for x in (list(run) if stored else ["".join(run)])]

    def _remembered(self, text: str) -> Output | None:
        stored = self._memory.exact(text) if self._memory and text.strip() else None
        if stored is None:
            return None
        stored = " ".join(stored.splitlines())  # a line stays a line
        spaced = text[: -len(text.lstrip())] + stored + text[len(text.rstrip()) :]
        return Output(spaced, given=[(text.strip(), stored)])

    def _parts(self, prefix: str, segment: Segment, place: str) -> Parts:
        text = segment.text
        if not any(map(str.isalnum, text)) and not (segment.translate and text.strip()):
            return [(len(text), Output(text))]
        if settled := self._remembered(text):
            return [(len(text), settled)]
        request = self._sentences.request(prefix, text)
        if not segment.translate:  # but it may hold a number or a term
            return [(len(text), Output(request.source.unread, given=terms_of(request.source)))]
        if settled := self._without_model(request):
            return [(len(text), settled)]
        fits = len(request.ids) <= self.checkpoint.config.max_length
        parts = (
            [(len(text), self._ready(request, place))]
            if fits or not self._split
            else [(0, Output("", problems=[_SPLIT])), *self._halves(request, place)]
        )
        return [*parts, *((0, Output("", problems=[x])) for x in _left_alone(request))]

    def _without_model(self, request: Request) -> Output | None:
        """For a sentence of which the model could read nothing."""
        source = request.source
        if not request.checked:
            return None
        if script := self._protector.vocabulary.unseen_script(source.words):
            problem = Problem(
                "script", f"the model has not seen {script} script, so it is left as it is"
            )
            return Output(source.sentence, confidence=0.0, problems=[problem])
        if source.has_words:
            return None
        problems = _left_alone(request)
        if any(span.kind == "word" and span.kept[0].isalpha() for span in source.spans):
            problems = [Problem("untranslated", f'the model knows no word of "{source.sentence}"')]
        return Output(source.unread, 0.0, float(not problems), problems, given=terms_of(source))

    def _ready(self, request: Request, place: str) -> Request:
        self._preprocessor.warn_of_unknown(request.ids, place)
        require_fit(self.checkpoint, request.ids, place)
        return request

    def _halves(self, request: Request, place: str) -> Parts:
        """Cut near the middle until each part has room for a translation longer than itself."""
        prefix, text = request.prefix, request.source.sentence
        if 2 * len(request.ids) > self.checkpoint.config.max_length:
            quarter, spans = max(1, len(text) // 4), request.source.spans
            for pattern in _CUTS:
                cuts = pattern.finditer(text, quarter, len(text) - quarter)
                free = (one for one in cuts if not overlapping(spans, one.end(), one.end()))
                if cut := min(free, key=lambda at: abs(at.start() - len(text) // 2), default=None):
                    first, second = (
                        self._halves(self._sentences.request(prefix, half), place)
                        for half in (text[: cut.start()], text[cut.end() :])
                    )
                    return [*first, (len(cut[0]), Output(cut[0])), *second]
        return [(len(text), self._without_model(request) or self._ready(request, place))]

    def _in_order(self, whole: Request | Output) -> Parts:
        """The sentence in parts, each with one span that may not move, and the "in" before it."""
        assert isinstance(whole, Request)
        text, parts = whole.source.sentence, [(0, Output("", problems=[_IN_PARTS]))]
        fixed = [one for one in whole.source.spans if not is_movable(one)]
        cuts = [_LEAD_IN.match(text, a.end, b.start).start() for a, b in pairwise(fixed)]
        for start, end in pairwise([0, *cuts, len(text)]):
            words = text[start:end].strip()
            gap = text[start:end].removeprefix(words)
            request = self._sentences.request(whole.prefix, words)
            parts += [
                (len(words), self._without_model(request) or request),
                (len(gap), Output(gap)),
            ]
        return parts

    def _result(self, plans: list[_Plan], options_of: dict[int, list[Output]]) -> Result:
        # Each choice is a score, and an output for every part. The best of each part come first.
        choices: list[tuple[float, list[Output]]] = [(0.0, [])]
        for _, part in (one for plan in plans for one in plan.parts):
            options = [part] if isinstance(part, Output) else options_of[id(part)]
            if len(options) == 1:
                for _, outputs in choices:
                    outputs += options
                continue
            best, *others = ((x + y.score, [*xs, y]) for x, xs in choices for y in options)
            others.sort(key=lambda choice: -choice[0])
            choices = [best, *others][: self._n_best or 1]
        found = [self._translation(plans, outputs) for _, outputs in choices]
        return Result([translation for translation, _ in found], found[0][1])

    def _translation(
        self, plans: list[_Plan], outputs: list[Output]
    ) -> tuple[Translation, list[Problem]]:
        text, alignment, places, left = "", [], list[Range](), iter(outputs)
        problems = [problem for output in outputs for problem in output.problems]
        confidence = min((output.confidence for output in outputs), default=1.0)
        for plan in plans:
            parts = [Part(at, next(left), isinstance(x, Request)) for at, x in _placed(plan.parts)]
            line = plan.line.joined(parts, self._aligned, self._sentences.languages(plan.prefix))
            places += [one.moved(len(text)) for one in line.places]
            alignment += [
                {"source": one.source.moved(plan.start), "target": one.target.moved(len(text))}
                for one in line.links
            ]
            text += line.text
            problems += line.problems
            confidence *= DOUBT ** len(line.problems)
        score, placed = sum(one.score for one in outputs) + 0.0, zip(places, outputs, strict=True)
        return Translation(text, score, confidence, alignment, list(placed)), problems


def _placed(parts: Parts) -> Iterator[tuple[Range, Request | Output]]:
    ends = accumulate(size for size, _ in parts)
    return ((Range(end - size, end), part) for end, (size, part) in zip(ends, parts, strict=True))


def _requests(plans: list[_Plan], done: Container[int]) -> Iterator[tuple[Request, bool]]:
    """Those that wait, and whether each has tags to be put back."""
    for plan in plans:
        for place, part in _placed(plan.parts):
            if isinstance(part, Request) and id(part) not in done:
                yield part, plan.line.has_tags_within(place)


def _left_alone(request: Request) -> list[Problem]:
    return [
        Problem("untranslated", f'the words in "{text[:60]}" are left as they are')
        for text in request.source.carried_prose
    ]
