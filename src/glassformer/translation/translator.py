"""Translating lines of text: into sentences, through the model, and back, with what went wrong."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import regex

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.inputs import Preprocessor, require_fit
from glassformer.core.tap import NO_TAP, Tap
from glassformer.documents import Passage, Translated
from glassformer.errors import ConfigError, warn
from glassformer.text.prose import Segment, split_prose
from glassformer.text.rewrite import Range
from glassformer.translation.glossary import Glossary
from glassformer.translation.lines import Line, Part
from glassformer.translation.memory import Memory
from glassformer.translation.problems import Problem
from glassformer.translation.protection import Protector
from glassformer.translation.sentences import Attempt, Output, Request, SentenceTranslator

_LINE_BREAK = regex.compile(r"(\r?\n)")
# Where to cut a sentence that is too long, best first
_CUTS = [regex.compile(pattern) for pattern in (r"(?<=[,;:–—])\s+", r"\s+", r"(?<=\X)")]
_SPLIT = Problem("split", "it has a sentence too long for the model, which is split into parts")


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
        return Translated(self.translations[0].text, [one.message for one in self.problems])


class _Plan(NamedTuple):
    """A line's parts, each waiting for the model or settled without it."""

    start: int  # in its text, which may have several lines
    line: Line
    parts: list[tuple[Range, Request | Output]]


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
        self._lines_done = 0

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

    def _results(self, texts: Sequence[str], places: Sequence[str]) -> list[Result]:
        plans = [list(self._plans(text, place)) for text, place in zip(texts, places, strict=True)]
        parts = (part for of_text in plans for plan in of_text for _, part in plan.parts)
        found = iter(self._sentences.attempts([one for one in parts if isinstance(one, Request)]))
        return [self._result(of_text, found) for of_text in plans]

    def best(self, texts: Sequence[str], places: Sequence[str] | None = None) -> list[str]:
        return [result.translations[0].text for result in self.translate(texts, places)]

    def passages(self, passages: list[Passage]) -> list[Translated]:
        """The document gives the warnings, since it knows where each passage ends up."""
        results = self._results([one.text for one in passages], [one.place for one in passages])
        return [result.for_document for result in results]

    def _plans(self, text: str, place: str) -> Iterator[_Plan]:
        prefix, lines = None, _LINE_BREAK.split(text)
        for end, typed in zip(accumulate(map(len, lines)), lines, strict=True):
            stored = self._remembered(typed)
            if stored is not None or not typed.strip():
                settled = stored or Output(typed)
                yield _Plan(end - len(typed), Line(typed, False), [(Range(0, len(typed)), settled)])
                continue
            prefix, typed = self._preprocessor.prefixes.split(typed, prefix)
            line = Line(typed, self._preprocessor.translates_prose(prefix))
            segments = split_prose(line.text) if self._split else [Segment(line.text, True)]
            parts, at = [], 0
            for segment in segments:
                for size, part in self._parts(prefix, segment, place):
                    parts.append((Range(at, at + size), part))
                    at += size
            yield _Plan(end - len(typed), line, parts)

    def _remembered(self, text: str) -> Output | None:
        stored = self._memory.exact(text) if self._memory and text.strip() else None
        if stored is None:
            return None
        stored = " ".join(stored.splitlines())  # a line stays a line
        return Output(text[: -len(text.lstrip())] + stored + text[len(text.rstrip()) :])

    def _parts(
        self, prefix: str, segment: Segment, place: str
    ) -> Iterator[tuple[int, Request | Output]]:
        """Each with the length of its text."""
        text = segment.text
        if not (segment.translate and text.strip()):
            yield len(text), Output(text)
        elif settled := self._remembered(text):
            yield len(text), settled
        else:
            request = self._sentences.request(prefix, text)
            if settled := self._without_model(request):
                yield len(text), settled
            elif self._split and len(request.ids) > self.checkpoint.config.max_length:
                yield 0, Output("", problems=[_SPLIT])
                yield from self._halves(prefix, text, place)
            else:
                yield len(text), self._ready(request, place)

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
        if any(span.kind == "word" and span.kept.isalpha() for span in source.spans):
            problem = Problem("untranslated", f'the model knows no word of "{source.sentence}"')
            return Output(source.unread, confidence=0.0, problems=[problem])
        return Output(source.unread)

    def _ready(self, request: Request, place: str) -> Request:
        self._preprocessor.warn_of_unknown(request.ids, place)
        require_fit(self.checkpoint, request.ids, place)
        return request

    def _halves(self, prefix: str, text: str, place: str) -> Iterator[tuple[int, Request | Output]]:
        """Cut near the middle until each part has room for a translation longer than itself."""
        request = self._sentences.request(prefix, text)
        if 2 * len(request.ids) > self.checkpoint.config.max_length:
            quarter, spans = max(1, len(text) // 4), request.source.spans
            for pattern in _CUTS:
                cuts = pattern.finditer(text, quarter, len(text) - quarter)
                free = (x for x in cuts if not any(y.start < x.end() < y.end for y in spans))
                if cut := min(free, key=lambda at: abs(at.start() - len(text) // 2), default=None):
                    yield from self._halves(prefix, text[: cut.start()], place)
                    yield len(cut[0]), Output(cut[0])
                    yield from self._halves(prefix, text[cut.end() :], place)
                    return
        yield len(text), self._ready(request, place)

    def _result(self, plans: list[_Plan], found: Iterator[list[Attempt]]) -> Result:
        # Each choice is a score, and an output for every part. The best of each part come first.
        choices: list[tuple[float, list[Output]]] = [(0.0, [])]
        for plan in plans:
            for place, part in plan.parts:
                options = [part] if isinstance(part, Output) else []
                if isinstance(part, Request):
                    aligned = self._aligned or plan.line.has_tags_within(place)
                    options = [self._sentences.output(one, aligned) for one in next(found)]
                if len(options) == 1:
                    for _, outputs in choices:
                        outputs += options
                    continue
                best, *others = ((x + y.score, [*xs, y]) for x, xs in choices for y in options)
                others.sort(key=lambda choice: -choice[0])
                choices = [best, *others][: self._n_best or 1]
        problems = [problem for output in choices[0][1] for problem in output.problems]
        return Result([self._translation(plans, outputs) for _, outputs in choices], problems)

    def _translation(self, plans: list[_Plan], outputs: list[Output]) -> Translation:
        text, alignment, places, left = "", [], list[Range](), iter(outputs)
        for start, line, planned in plans:
            parts = [Part(at, next(left), isinstance(one, Request)) for at, one in planned]
            written, links, within = line.joined(parts, self._aligned)
            places += [one.moved(len(text)) for one in within]
            alignment += [
                {"source": one.source.moved(start), "target": one.target.moved(len(text))}
                for one in (links if self._aligned else ())
            ]
            text += written
        confidence = min((output.confidence for output in outputs), default=1.0)
        score, placed = sum(one.score for one in outputs) + 0.0, zip(places, outputs, strict=True)
        return Translation(text, score, confidence, alignment, list(placed))
