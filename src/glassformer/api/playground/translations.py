"""A text or a document as Translate shows it. The page asks for a part at a time."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from glassformer.api.documents import file_upload
from glassformer.api.playground.wording import for_page
from glassformer.api.stored_files import StoredFile
from glassformer.documents import Translated, translate_text
from glassformer.documents.plain_lines import first_wrapped_line
from glassformer.errors import collecting
from glassformer.text.rewrite import Range, Rewrite
from glassformer.translation.translator import Result

_PART_CHARACTERS = 2000
_DOUBTFUL = 0.5  # a confidence; any failed check leads below it
_TAG = re.compile(r"</?\w+/?>")


def part_from(texts: Sequence[str], start: int) -> range:
    """As many texts as make a short wait, and at least one."""
    end, size = start, 0
    while end < len(texts) and size < _PART_CHARACTERS:
        end, size = end + 1, size + len(texts[end])
    return range(start, end)


def should_join(lines: list[str], wanted: bool | None, is_prose: bool) -> bool | None:
    """Whether line breaks are only there for width. None if there are none that could be."""
    lines = [line.rstrip() for line in lines]
    if not any(map(all, pairwise(lines))):
        return None
    return is_prose and bool(first_wrapped_line(lines)) if wanted is None else wanted


def typed_parts(text: str, joins: bool | None, is_prose: bool) -> tuple[list[str], bool | None]:
    """A typed text in parts of whole lines, and whether its wrapped lines were joined."""
    if joins := should_join(text.split("\n"), joins, is_prose):
        text = translate_text(text, "paragraphs", lambda some: [Translated(x.text) for x in some])
    lines, parts, start = text.split("\n"), [], 0
    while part := part_from(lines, start):
        parts.append("\n".join(lines[part.start : part.stop]))
        start = part.stop
    return parts, joins


class Document:
    """A file on its way through one model."""

    def __init__(self, file: StoredFile, joins: bool | None, is_prose: bool) -> None:
        upload, self.joins = file_upload(file.name, file.content), None
        if Path(file.name).suffix.lower() == ".txt":
            self.joins = should_join(upload.texts(), joins, is_prose)
            upload = file_upload(file.name, file.content, is_wrapped=bool(self.joins))
        self._upload, self._passages = upload, upload.passages()
        self.texts = [one.text for one in self._passages]
        self.results: dict[int, Result] = {}

    def described(self, part: range) -> list[dict[str, Any]]:
        return [
            describe_translation(self.texts[n], self.results[n], self._passages[n].tags)
            for n in part
            if self.texts[n].strip()
        ]

    def translated(self) -> tuple[bytes, list[str]]:
        """The file and its warnings, once every passage has its result."""
        results = (_reworded(self.results[n], one.tags) for n, one in enumerate(self._passages))
        with collecting() as warnings:
            return self._upload.translated(results), list(map(for_page, warnings))


def describe_translation(source: str, result: Result, tags: Mapping[str, str]) -> dict[str, Any]:
    """With what each of a document's `tags` stands for in its place. Ranges count code points."""
    best = result.translations[0]
    left, right = _without(tags, source), _without(tags, best.text)
    doubts = [
        {
            "range": right.forward(place),
            "confidence": one.confidence,
            "problems": [_worded(problem.message, tags) for problem in one.problems],
        }
        for place, one in best.parts
        if one.problems or one.confidence < _DOUBTFUL
    ]
    of_sentences = {problem for _, one in best.parts for problem in one.problems}
    if others := [_worded(one.message, tags) for one in result.problems if one not in of_sentences]:
        doubts.append({"range": Range(0, 0), "confidence": best.confidence, "problems": others})
    links = [[left.forward(one["source"]), right.forward(one["target"])] for one in best.alignment]
    return {"source": left.text, "text": right.text, "doubts": doubts, "links": links}


def _without(tags: Mapping[str, str], text: str) -> Rewrite:
    found = (one for one in _TAG.finditer(text) if one[0] in tags)
    return Rewrite(text, [(*one.span(), tags[one[0]]) for one in found])


def _worded(message: str, tags: Mapping[str, str]) -> str:
    for tag in (tag for tag, shown in tags.items() if not shown):
        message = message.replace(f'"{tag}"', "some formatting")
    return for_page(_without(tags, message).text)


def _reworded(result: Result, tags: Mapping[str, str]) -> Result:
    problems = [one._replace(message=_worded(one.message, tags)) for one in result.problems]
    return result._replace(problems=problems)
