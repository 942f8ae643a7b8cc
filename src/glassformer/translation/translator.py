"""Translating lines of text: into sentences, through the model, and back, with what went wrong."""

import gc
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain, tee
from typing import Any, NamedTuple

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.inputs import Preprocessor, require_fit
from glassformer.core.tap import NO_TAP, Tap
from glassformer.documents import Passage, Translated
from glassformer.errors import ConfigError, warn
from glassformer.text.rewrite import Range
from glassformer.translation.glossary import Glossary
from glassformer.translation.lines import TranslatedPart
from glassformer.translation.memory import Memory
from glassformer.translation.planning import LinePlan, PlannedPart, Planner
from glassformer.translation.problems import Problem, has_problem
from glassformer.translation.protection import Protector
from glassformer.translation.sentences import PENALTY, ModelInput, Output, SentenceTranslator

_TOKENS_PER_YIELD = 500  # a server does other work in between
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
        is_broken = has_problem(self.problems, "broken")
        return Translated(self.translations[0].text, [x.message for x in self.problems], is_broken)


class _Sentence(NamedTuple):
    request: ModelInput
    part: PlannedPart
    aligned: bool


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
        self.checkpoint, self._n_best, self._aligned = checkpoint, n_best, aligned
        protector = Protector(checkpoint, glossary)
        self._sentences = SentenceTranslator(preprocessor, protector, self.decoding, n_best, tap)
        self._planner = Planner(preprocessor, self._sentences, memory, split)
        self._lines_done, self._has_warned = 0, False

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
        plans = []
        for count, text in enumerate(texts, 1):
            plans.append((yield from self._planner.plans(text, f"Line {count}")))
        for lines in chain(*plans), self._reordered(plans):
            for batch in _short_batches(self._waiting(lines)):
                self._search(batch)
                yield
        results = list(map(self._result, plans))
        for result, of_text in zip(results, plans, strict=True):
            if warning := self._vocabulary_warning(of_text):  # each text may be another client's
                result.problems.insert(0, Problem("untranslated", warning))
        return results

    def _results(self, texts: Sequence[str], places: Sequence[str]) -> list[Result]:
        plans = list[list[LinePlan]]()

        def planned() -> Iterator[LinePlan]:
            """The search starts on the first lines while the others are planned."""
            for text, place in zip(texts, places, strict=True):
                plans.append(_without_pauses(self._planner.plans(text, place)))
                yield from plans[-1]
            if not self._has_warned and (warning := self._vocabulary_warning([*chain(*plans)])):
                self._has_warned = True
                warn(f"{warning[0].upper()}{warning[1:]}.")

        was_collecting = gc.isenabled()
        gc.disable()  # the plans hold no cycles, yet would make it walk all of torch's objects
        try:
            for lines in planned(), self._reordered(plans):
                self._search(self._waiting(lines))
            return list(map(self._result, plans))
        finally:
            if was_collecting:
                gc.enable()

    def _waiting(self, plans: Iterable[LinePlan]) -> Iterator[_Sentence]:
        for plan in plans:
            for place, part in plan.placed():
                if part.request and not part.outputs:
                    aligned = self._aligned or plan.line.has_tags_within(place)
                    yield _Sentence(part.request, part, aligned)

    def _search(self, sentences: Iterable[_Sentence]) -> None:
        """Fills in their parts' outputs."""
        asked, answered = tee(sentences)
        found = self._sentences.attempts(one.request for one in asked)
        for one, attempts in zip(answered, found, strict=True):
            one.part.outputs = [self._sentences.output(x, one.aligned) for x in attempts]

    def _reordered(self, plans: list[list[LinePlan]]) -> Iterator[LinePlan]:
        """Those with a sentence whose placeholders changed places, which is cut into parts."""
        for plan in chain(*plans):
            parts = [new for part in plan.parts for new in self._split_if_misordered(part)]
            if len(parts) > len(plan.parts):
                plan.parts[:] = parts
                yield plan

    def _split_if_misordered(self, part: PlannedPart) -> list[PlannedPart]:
        if part.request and has_problem(part.outputs[0].problems, "order"):
            return self._planner.in_order(part.request)
        return [part]

    def _vocabulary_warning(self, plans: list[LinePlan]) -> str | None:
        """What to say once, and before all else, about words that the model does not know."""
        unknown = [word for plan in plans for word in plan.unknown]
        if not any(map(str.islower, unknown)) and len(set(unknown)) < 3:  # names, perhaps
            return None
        share = len(unknown) / sum(len(plan.line.text.split()) for plan in plans)
        is_beyond, keeps = share >= _UNKNOWN_SHARE, self.checkpoint.keeps_unknown_words
        if not (is_beyond or keeps):
            return None
        source, target = self._sentences.languages(next(x.prefix for x in plans if x.unknown))
        t5_serves = source == "en" and target in ("de", "fr", "ro")
        model = "google-t5/t5-small" if t5_serves else "facebook/nllb-200-distilled-600M"
        examples = ", ".join(f'"{word}"' for word in list(dict.fromkeys(unknown))[:5])
        what = "much of this text is" if is_beyond else "some words are"
        fate = "leaves them as they are" if keeps else "has to guess"
        return (
            f"{what} beyond {self.checkpoint.name}, which does not know {share:.1%} of the words, "
            f"such as {examples}, and {fate}. Use a larger model, such as -m {model}"
        )

    def best(self, texts: Sequence[str], places: Sequence[str] | None = None) -> list[str]:
        return [result.translations[0].text for result in self.translate(texts, places)]

    def passages(self, passages: list[Passage]) -> list[Translated]:
        """The document gives the warnings, since it knows where each passage ends up."""
        results = self._results([one.text for one in passages], [one.place for one in passages])
        return [result.for_document for result in results]

    def _result(self, plans: list[LinePlan]) -> Result:
        # Each choice is a score, and an output for every part. The best of each part come first.
        choices: list[tuple[float, list[Output]]] = [(0.0, [])]
        for options in (part.outputs for plan in plans for part in plan.parts):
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
        self, plans: list[LinePlan], outputs: list[Output]
    ) -> tuple[Translation, list[Problem]]:
        text, alignment, places, left = "", [], list[Range](), iter(outputs)
        problems = [problem for output in outputs for problem in output.problems]
        confidence = min((output.confidence for output in outputs), default=1.0)
        for plan in plans:
            parts = [
                TranslatedPart(at, next(left), x.request is not None) for at, x in plan.placed()
            ]
            line = plan.line.joined(parts, self._aligned, self._sentences.languages(plan.prefix))
            places += [one.moved(len(text)) for one in line.places]
            alignment += [
                {"source": one.source.moved(plan.start), "target": one.target.moved(len(text))}
                for one in line.links
            ]
            text += line.text
            problems += line.problems
            confidence *= PENALTY ** len(line.problems)
        score, placed = sum(one.score for one in outputs) + 0.0, zip(places, outputs, strict=True)
        return Translation(text, score, confidence, alignment, list(placed)), problems


def _without_pauses(planning: Generator[None, None, list[LinePlan]]) -> list[LinePlan]:
    try:
        while True:
            next(planning)
    except StopIteration as done:
        return list(done.value)


def _short_batches(sentences: Iterable[_Sentence]) -> Iterator[list[_Sentence]]:
    batch, tokens = [], 0
    for one in sentences:
        batch.append(one)
        tokens += len(one.request.ids)
        if tokens >= _TOKENS_PER_YIELD:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch
