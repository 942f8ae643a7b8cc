"""The pass that a reader is looking at. Each request names it whole, so none can expire."""

import math
import re
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import msgspec

from glassformer.api.directions import Direction
from glassformer.api.model import Model
from glassformer.checkpoints.prefixes import is_instruction_tuned
from glassformer.errors import InputError, collecting, warn
from glassformer.questions.link import sides_of
from glassformer.questions.prompt import Prompt
from glassformer.render.page import whole_page
from glassformer.render.page.answer import describe_answer
from glassformer.render.page.playground import LiveArrays
from glassformer.tracing.cells import Change, as_decoding_tap, as_edits, check_changes, fits
from glassformer.tracing.text import read_text, record_readings

_MOST_CHARACTERS, _MOST_CHANGES = 2000, 200
_MOST_KEPT, _MOST_BYTES = 8, 500 << 20  # of traces; the bytes beside those of the newest two

Text = Annotated[str, msgspec.Meta(max_length=_MOST_CHARACTERS)]


class ModelRequest(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    languages: tuple[str, str] | None = None


class TraceRequest(ModelRequest, frozen=True, kw_only=True):
    text: Text
    chat: bool = False
    changes: Annotated[tuple[Change, ...], msgspec.Meta(max_length=_MOST_CHANGES)] = ()


def for_exploring(direction: Direction) -> Direction:
    """Only Translate tells a model that follows instructions to translate."""
    return (
        replace(direction, prefix=None) if is_instruction_tuned(direction.checkpoint) else direction
    )


def text_for(direction: Direction, typed: str) -> str:
    """As in Translate, the Enter that ends a line is no part of what is translated."""
    if not (direction.checkpoint.config.is_encoder_decoder and direction.checkpoint.writes_text):
        return typed
    lines = [one for one in re.split(r"[\r\n]", typed) if one.strip()]
    if not lines:
        raise InputError("There is nothing to translate. Type a text above.")
    if len(lines) > 1:
        warn("Here the model reads all the lines as one text. Translate gives it each by itself.")
    return typed.strip("\r\n") if len(lines) > 1 else lines[0]


def ask(direction: Direction, request: TraceRequest, question: str, **words: Any) -> dict[str, Any]:
    """The answer of one of `Model`'s questions, and its explanation for the page to draw."""
    text, method = (
        text_for(direction, request.text),
        getattr(Model(direction.with_languages), question),
    )
    answer = method(text, prefix=direction.prefix, chat=request.chat, **words)
    return {**answer, "explanation": describe_answer(answer.explanation)}


class Pass:
    """With changes, an encoder–decoder is traced over what it writes under them."""

    def __init__(self, direction: Direction, request: TraceRequest) -> None:
        self._direction, self._request = direction, request
        checkpoint, changes = direction.with_languages, request.changes
        check_changes(checkpoint.config, changes)
        tap = as_decoding_tap(checkpoint.config, changes)
        with collecting() as self._warnings:
            text = text_for(direction, request.text)
            self.reading = read_text(
                checkpoint, text, None, direction.prefix, chat=request.chat, tap=tap
            )
            (self.recording,) = record_readings(checkpoint, [self.reading], as_edits(changes))
        self._warnings += [
            f"The change in {one.step} does nothing, as this text has no such place."
            for one in changes
            if not fits(one.place, self.recording.values[one.step])
        ]
        self.arrays = LiveArrays(self.recording)
        self.size = sum(one.nbytes for one in self.recording.values.values())

    @cached_property
    def description(self) -> dict[str, Any]:
        prompt = Prompt(
            self._direction.with_languages,
            self.reading.text,
            chat=self._request.chat,
            given=self.reading,
        )
        words = {
            kind: [[[name, word.positions] for name, word in side.named()] for side in sides]
            for kind, sides in sides_of(prompt).items()
        }
        own = {"changes": self._request.changes, "warnings": self._warnings, "words": words}
        return self.arrays.description() | own

    def page(self) -> bytes:
        return whole_page(self.recording, None)

    def chance_of(self, other: "Pass") -> float | None:
        """The probability, under these changes, of all that the other pass wrote."""
        if (labels := other.reading.labels) is None:
            return None
        recording, edits = self.recording, as_edits(self._request.changes)
        if labels != self.reading.labels:
            (recording,) = record_readings(
                self._direction.with_languages, [other.reading], edits, ["logits"]
            )
        scores = recording.values["logits"].log_softmax(dim=-1)
        return math.exp(scores[range(len(labels)), labels].sum())


class Passes:
    """The latest few. Only the models' thread uses them."""

    def __init__(self) -> None:
        self._kept: dict[TraceRequest, Pass] = {}

    def describe(
        self, direction: Direction, request: TraceRequest, names: list[str]
    ) -> dict[str, Any]:
        """With those of the named arrays that it has, which saves the page some round trips."""
        plain = self.get(direction, msgspec.structs.replace(request, changes=()))
        found = self.get(direction, request)
        arrays = found.arrays.packed([x for x in names if x in found.arrays.names])
        original = request.changes and {
            "output": plain.description["output"],
            "predictions": plain.description["predictions"],
            "chances": [plain.chance_of(plain), found.chance_of(plain)],
        }
        return {"about": found.description | {"original": original or None}, "arrays": arrays}

    def get(self, direction: Direction, request: TraceRequest) -> Pass:
        found = self._kept.pop(request) if request in self._kept else Pass(direction, request)
        self._kept[request] = found
        older = list(self._kept)[:-2]
        while older and (
            len(self._kept) > _MOST_KEPT or sum(self._kept[one].size for one in older) > _MOST_BYTES
        ):
            del self._kept[older.pop(0)]
        return found
