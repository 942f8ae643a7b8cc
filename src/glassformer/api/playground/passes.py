"""The pass that a reader is looking at, and the latest few others."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import dropwhile
from typing import Any

from glassformer.api.directions import Direction, translates
from glassformer.api.playground.requests import TraceRequest, check_request
from glassformer.api.stored_files import StoredFile
from glassformer.api.views import with_search
from glassformer.errors import InputError, collecting, warn
from glassformer.questions.backward import Backward
from glassformer.questions.link import offered, sides_of
from glassformer.questions.prompt import Prompt
from glassformer.render.page.playground import LiveArrays
from glassformer.render.page.playground.gradients import LiveGradients
from glassformer.render.page.summaries import predictions
from glassformer.steps.table import shape_of, step_table
from glassformer.text.visible import visible
from glassformer.tracing.answer import traced_answer
from glassformer.tracing.cells import as_decoding_tap, as_edits
from glassformer.tracing.media import read_picture, read_sound
from glassformer.tracing.recording import Recording
from glassformer.tracing.text import Reading, read_text, record_readings

_MOST_PASSES = 8
_MOST_BYTES = 500 << 20  # of traces, beside the newest


def text_for(direction: Direction, typed: str) -> str:
    """As in Translate, the Enter that ends a line is no part of what is translated."""
    if not translates(direction.checkpoint):
        return typed
    lines = [one for one in re.split(r"[\r\n]", typed) if one.strip()]
    if not lines:
        raise InputError("There is nothing to translate. Type a text above.")
    if len(lines) > 1:
        warn("Here the model reads all the lines as one text. Translate gives it each by itself.")
    return typed.strip("\r\n") if len(lines) > 1 else lines[0]


class ForwardPass:
    """What the model reads, which is small, and from which the trace can be made at any time.

    With changes, an encoder–decoder is traced over what it writes under them.
    """

    def __init__(
        self, direction: Direction, request: TraceRequest, file: StoredFile | None
    ) -> None:
        self._checkpoint, self._request = direction.with_languages, request
        self._table = step_table(self._checkpoint.config)
        self._outcome: dict[str, Any] | None = None
        check_request(self._checkpoint.config, request)
        with collecting() as self._warnings:
            self.reading = self._read(direction, file)
            settings = self._checkpoint.embedding
            if settings and len(self.reading.rows["encoder"]) > settings.max_tokens:
                warn(
                    f"Here the model reads the whole text. For an embedding it reads only the "
                    f"first {settings.max_tokens} tokens, and so gives another vector."
                )

    def _read(self, direction: Direction, file: StoredFile | None) -> Reading:
        checkpoint, request = self._checkpoint, self._request
        tap = as_decoding_tap(checkpoint.config, request.changes)
        if file is None:
            text, pair = text_for(direction, request.text), request.context
            return read_text(
                checkpoint, text, None, direction.prefix, pair=pair, chat=request.chat, tap=tap
            )
        if checkpoint.config.encoder_input == "audio":
            return replace(read_sound(checkpoint, file.content, tap=tap), text=file.name)
        return replace(read_picture(checkpoint, file.content), text=file.name)

    def record(self, steps: Sequence[str], reading: Reading | None = None) -> Recording:
        edits = as_edits(self._request.changes)
        return record_readings(self._checkpoint, [reading or self.reading], edits, steps)[0]

    def arrays(self) -> LiveArrays:
        config = self._checkpoint.config
        new_tap = partial(as_decoding_tap, config, self._request.changes)
        searched = partial(with_search, self._checkpoint, new_tap=new_tap)
        return LiveArrays(config, self.reading.rows, self.record, searched)

    def description(self, arrays: LiveArrays) -> dict[str, Any]:
        config, lengths = self._checkpoint.config, {x: len(y) for x, y in self.reading.rows.items()}
        idle = [
            f"The change in {one.step} does nothing, as this input has no such place."
            for one in self._request.changes
            if any(map(operator.ge, one.place, shape_of(self._table[one.step], config, lengths)))
        ]
        own = {"warnings": self._warnings + idle, "words": self._words()}
        return arrays.description() | self.outcome(arrays.recording) | own

    def record_backward(self, steps: Sequence[str]) -> Recording:
        backward = Backward(self._checkpoint, text=self.reading.text, given=self.reading)
        return backward.record(steps, as_edits(self._request.changes))

    def _words(self) -> dict[str, Any]:
        """For each kind of attention, the words of its queries and of its keys."""
        if self.reading.media:
            return {}
        prompt = Prompt(
            self._checkpoint, self.reading.text, chat=self._request.chat, given=self.reading
        )
        return {
            kind: [list(offered(side)) for side in sides]
            for kind, sides in sides_of(prompt).items()
        }

    def outcome(self, recording: Recording | None = None) -> dict[str, Any]:
        """It outlasts the trace, so that the original beside a change takes no memory."""
        if self._outcome is None:
            ends = [step.name for step in self._table.find(part="head")]
            if recording is None or not recording.values.keys() >= set(ends):
                recording = self.record(ends or list(self._table)[-1:])
            self._outcome = self._outcome_of(recording)
        return self._outcome

    def _outcome_of(self, recording: Recording) -> dict[str, Any]:
        config, last = recording.config, list(self._table)[-1]
        is_vector = config.headless and config.pooling != "none"
        return {
            "output": recording.output and visible(recording.output, keep="\n"),
            "predictions": predictions(recording),
            "chance": _chance(recording),
            "vector": recording.values[last][0].tolist() if is_vector else None,
            "marked": _marked(recording),
        }

    def chance_of(self, other: "ForwardPass") -> float | None:
        """The probability, under these changes, of all that the other pass wrote."""
        if other.reading.labels == self.reading.labels:
            chance: float | None = self.outcome()["chance"]
            return chance
        return _chance(self.record(["logits"], other.reading))


def _marked(recording: Recording) -> list[str] | None:
    """The context in three parts: before the answer, the answer, and after it."""
    if (answer := traced_answer(recording)) is None:
        return None
    return [visible(x, keep="\n") for x in (answer.around[0], answer.text, answer.around[1])]


def _chance(recording: Recording) -> float | None:
    if (labels := recording.labels) is None:
        return None
    scores, rows = recording.values["logits"].log_softmax(dim=-1), list(range(len(labels)))
    if recording.config.encoder_input == "audio":  # Whisper is given its first tokens
        markers = recording.tokenizers["decoder"].special_ids
        rows = [*dropwhile(lambda row: labels[row] in markers, rows[:-1]), *rows[-1:]]
    return math.exp(sum(float(scores[row, labels[row]]) for row in rows))


class PassCache:
    """The latest passes, and as many of their traces as fit."""

    def __init__(self) -> None:
        self._passes: dict[TraceRequest, ForwardPass] = {}  # the newest last, here and below
        self._traces: dict[ForwardPass, LiveArrays] = {}
        self._gradients: dict[ForwardPass, LiveGradients] = {}  # only the latest

    def get(
        self, direction: Direction, request: TraceRequest, file: StoredFile | None
    ) -> ForwardPass:
        found = self._passes.pop(request, None) or ForwardPass(direction, request, file)
        self._passes[request] = found
        if len(self._passes) > _MOST_PASSES:
            self._traces.pop(self._passes.pop(next(iter(self._passes))), None)
        return found

    def arrays_of(self, wanted: ForwardPass) -> LiveArrays:
        found = self._traces.pop(wanted, None)
        # Before the new trace is made, so that two large ones never stand side by side
        while sum(one.size for one in self._traces.values()) > _MOST_BYTES:
            del self._traces[next(iter(self._traces))]
        self._traces[wanted] = found or wanted.arrays()
        return self._traces[wanted]

    def gradients_of(self, wanted: ForwardPass) -> LiveGradients:
        if wanted not in self._gradients:
            self._gradients.clear()
            forward = self.arrays_of(wanted).recording
            self._gradients[wanted] = LiveGradients(forward, wanted.record_backward)
        return self._gradients[wanted]
