"""Which parts of a text go to the model, and which are settled without it."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import regex

from glassformer.checkpoints.inputs import Preprocessor, require_fit
from glassformer.text.prose import LineSegment, split_prose
from glassformer.text.rewrite import Range, overlapping
from glassformer.text.spans import is_movable
from glassformer.text.tags import find_tags
from glassformer.translation.lines import Line
from glassformer.translation.memory import Memory
from glassformer.translation.problems import Problem
from glassformer.translation.sentences import ModelInput, Output, SentenceTranslator

_LINE_BREAK = regex.compile(r"(\r?\n)")
# Where to cut a sentence that is too long, best first
_CUTS = [regex.compile(pattern) for pattern in (r"(?<=[,;:–—])\s+", r"\s+", r"(?<=\X)")]
_LEAD_IN = regex.compile(r"(?r)(?:(?<=\S\S )(?:\p{Ll}{2}|and|for|from|with|into) )?[(\"']*")
_SPLIT = Problem("split", "it has a sentence too long for the model, which is split into parts")
_IN_PARTS = Problem("order", "it is translated in parts, to keep its placeholders in order")
_SEGMENTS_PER_YIELD = 200  # a server does other work in between


@dataclass
class PlannedPart:
    """A sentence, or what stands between two."""

    length: int  # of its source
    outputs: list[Output]  # best first; empty while it waits for the model
    request: ModelInput | None = None  # none if it is settled without the model


class LinePlan(NamedTuple):
    start: int  # in its text, which may have several lines
    line: Line
    prefix: str
    parts: list[PlannedPart]
    unknown: list[str]  # words that the model does not know

    def placed(self) -> Iterator[tuple[Range, PlannedPart]]:
        ends = accumulate(part.length for part in self.parts)
        for end, part in zip(ends, self.parts, strict=True):
            yield Range(end - part.length, end), part


class Planner:
    def __init__(
        self,
        preprocessor: Preprocessor,
        sentences: SentenceTranslator,
        memory: Memory | None,
        split: bool,
    ) -> None:
        self._preprocessor, self._checkpoint = preprocessor, preprocessor.checkpoint
        self._sentences, self._vocabulary = sentences, sentences.vocabulary
        self._memory, self._split, self._segments = memory, split and self._checkpoint.prose, 0

    def plans(self, text: str, place: str) -> Generator[None, None, list[LinePlan]]:
        """One for each line. It pauses now and then."""
        lines = [x for one in _LINE_BREAK.split(text) for x in self._split_at_memory_hits(one)]
        prefix, plans = None, []
        for start, typed in zip(accumulate(map(len, lines), initial=0), lines, strict=False):
            stored = self._from_memory(typed)
            if stored is not None or not typed.strip():
                plans.append(LinePlan(start, Line(typed), "", [_settled(typed, stored)], []))
                continue
            prefix, rest = self._preprocessor.prefixes.split(typed, prefix)
            is_prose = self._preprocessor.translates_prose(prefix)
            line = Line(rest, self._vocabulary.is_word if is_prose else None)
            plans.append(LinePlan(start + len(typed) - len(rest), line, prefix, [], []))
            whole, at_brackets = [LineSegment(line.text, True)], not self._vocabulary.can_spell("(")
            for segment in split_prose(line.text, at_brackets) if self._split else whole:
                plans[-1].parts.extend(self._parts(plans[-1], segment, place))
                self._segments += 1
                if self._segments % _SEGMENTS_PER_YIELD == 0:
                    yield
        return plans

    def _split_at_memory_hits(self, line: str) -> list[str]:
        """A sentence that the memory holds with its tags is cut out, before they are taken off."""
        if not (self._memory and self._split and find_tags(line)) or self._from_memory(line):
            return [line]
        texts = (one.text for one in split_prose(line))
        runs = groupby(texts, lambda one: bool(find_tags(one) and self._from_memory(one)))
        return [x for stored, run in runs for x in (list(run) if stored else ["".join(run)])]

    def _from_memory(self, text: str) -> Output | None:
        stored = self._memory.exact(text) if self._memory and text.strip() else None
        if stored is None:
            return None
        stored = " ".join(stored.splitlines())  # a line stays a line
        spaced = text[: -len(text.lstrip())] + stored + text[len(text.rstrip()) :]
        return Output(spaced, overrides=[(text.strip(), stored)])

    def _parts(self, plan: LinePlan, segment: LineSegment, place: str) -> list[PlannedPart]:
        text = segment.text
        if not any(map(str.isalnum, text)) and not (segment.translate and text.strip()):
            return [_settled(text)]
        if settled := self._from_memory(text):
            return [_settled(text, settled)]
        request = self._sentences.request(plan.prefix, text)
        source = request.source
        if request.checked and not self._vocabulary.unseen_script(source.words):
            plan.unknown.extend(self._vocabulary.unknown_words(source.words))
        if not segment.translate:  # but it may hold a number or a term
            return [_settled(text, Output(source.localised, overrides=source.terms))]
        if settled := self._without_model(request):
            return [_settled(text, settled)]
        reports = _problem_parts(*_untranslated_prose(request))
        if self._split and len(request.ids) > self._checkpoint.config.max_length:
            return [*_problem_parts(_SPLIT), *self._bisect(request, place), *reports]
        return [self._for_model(request, place), *reports]

    def _without_model(self, request: ModelInput) -> Output | None:
        """For a sentence of which the model could read nothing."""
        source = request.source
        if not request.checked:
            return None
        if script := self._vocabulary.unseen_script(source.words):
            problem = Problem(
                "script", f"the model has not seen {script} script, so it is left as it is"
            )
            return Output(source.sentence, confidence=0.0, problems=[problem])
        if source.has_words:
            return None
        problems = _untranslated_prose(request)
        if any(span.kind == "word" and span.kept[0].isalpha() for span in source.spans):
            problems = [Problem("untranslated", f'the model knows no word of "{source.sentence}"')]
        return Output(source.localised, 0.0, float(not problems), problems, overrides=source.terms)

    def _for_model(self, request: ModelInput, place: str) -> PlannedPart:
        self._preprocessor.warn_of_unknown(request.ids, place)
        require_fit(self._checkpoint, request.ids, place)
        return PlannedPart(len(request.source.sentence), [], request)

    def _bisect(self, request: ModelInput, place: str) -> list[PlannedPart]:
        """Cut near the middle until each part has room for a translation longer than itself."""
        prefix, text = request.prefix, request.source.sentence
        if 2 * len(request.ids) > self._checkpoint.config.max_length:
            quarter, spans = max(1, len(text) // 4), request.source.spans
            for pattern in _CUTS:
                cuts = pattern.finditer(text, quarter, len(text) - quarter)
                free = (one for one in cuts if not overlapping(spans, one.end(), one.end()))
                if cut := min(free, key=lambda at: abs(at.start() - len(text) // 2), default=None):
                    first, second = (
                        self._bisect(self._sentences.request(prefix, half), place)
                        for half in (text[: cut.start()], text[cut.end() :])
                    )
                    return [*first, _settled(cut[0]), *second]
        settled = self._without_model(request)
        return [_settled(text, settled) if settled else self._for_model(request, place)]

    def in_order(self, whole: ModelInput) -> list[PlannedPart]:
        """The sentence in parts, each with one span that may not move, and the "in" before it."""
        text, parts = whole.source.sentence, _problem_parts(_IN_PARTS)
        fixed = [one for one in whole.source.spans if not is_movable(one)]
        leads = (_LEAD_IN.match(text, a.end, b.start) for a, b in pairwise(fixed))
        for start, end in pairwise([0, *(lead.start() for lead in leads if lead), len(text)]):
            words = text[start:end].rstrip()
            request = self._sentences.request(whole.prefix, words)
            output = self._without_model(request)
            part = _settled(words, output) if output else PlannedPart(len(words), [], request)
            parts += [part, _settled(text[start + len(words) : end])]
        return parts


def _settled(text: str, output: Output | None = None) -> PlannedPart:
    """With no `output`, the text stays as it is."""
    return PlannedPart(len(text), [output or Output(text)])


def _problem_parts(*problems: Problem) -> list[PlannedPart]:
    return [_settled("", Output("", problems=[one])) for one in problems]


def _untranslated_prose(request: ModelInput) -> list[Problem]:
    return [
        Problem("untranslated", f'the words in "{text[:60]}" are left as they are')
        for text in request.source.carried_prose
    ]
