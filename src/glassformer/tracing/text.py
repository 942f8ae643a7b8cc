"""Tracing a checkpoint on text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Input, Preprocessor, require_fit
from glassformer.checkpoints.outputs import describe_cut, output_text
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import InputError, warn
from glassformer.inference.search import search
from glassformer.text.tokenizer import Tokenizer
from glassformer.tracing.axis import Media, Tokens
from glassformer.tracing.edits import Edit, RowEdits
from glassformer.tracing.recorder import Logit, evaluating, record_batch, rows_of
from glassformer.tracing.recording import Recording
from glassformer.translation.lines import Line
from glassformer.translation.protection import Protector, apply_stand_ins
from glassformer.translation.sentences import SentenceTranslator

TextOrIds = str | list[int]


@dataclass(frozen=True)
class Reading:
    ids: dict[str, list[int]]  # of each stack that reads tokens
    labels: list[int] | None  # for an encoder–decoder, the token after each of the decoder's
    segments: list[int] | None = None  # of a pair, if the model has a table of segments
    prefix: str = ""  # all the text that was put before the user's
    output: str | None = None  # the text of `labels`, as `translate` would give it
    stand_ins: Mapping[str, str] | None = None  # and the text that each stands for
    text: str = ""  # as the user gave it
    pair: tuple[str, str] | None = None  # if `text` is of two, each of them
    own_output: bool = True  # false if there was a target
    media: Media | None = None  # what the encoder reads in place of ids
    texts: tuple[str, ...] = ()  # from which the tokenizer made the first stack's ids

    @property
    def rows(self) -> dict[str, Tokens | Media]:
        """What each stack reads."""
        return rows_of(
            {"encoder": self.media, **self.ids} if self.media else self.ids, self.segments
        )


def tokenizers_of(checkpoint: Checkpoint) -> dict[str, Tokenizer]:
    return {"encoder": checkpoint.source_tokenizer, "decoder": checkpoint.target_tokenizer}


def read_text(
    checkpoint: Checkpoint,
    text: TextOrIds,
    target: TextOrIds | None = None,
    prefix: str | None = None,
    *,
    pair: str | None = None,
    chat: bool = False,
    tap: Tap = NO_TAP,  # for the search
) -> Reading:
    """An encoder–decoder reads `target`, or else its own translation, shifted right.

    A decoder-only model reads the text and then `target`. A classifier with two stacks
    reads the text in both. Ids are read as they are.
    """
    checkpoint.require(checkpoint.config.encoder_input == "tokens", "read a text")
    checkpoint.require(target is None or checkpoint.writes_text, "read a target")
    if isinstance(text, str):
        reading = _read(Preprocessor(checkpoint, prefix), text, target, pair, chat, tap)
        if pair is not None:
            reading, text = replace(reading, pair=(text, pair)), f"{text} | {pair}"
    elif prefix or pair or chat:
        raise InputError("Ids are read as they are, with no prefix, pair or chat template.")
    else:
        reading = _read_ids(Preprocessor(checkpoint, ""), Input(text, None, ""), target, tap=tap)
        tokenizer = checkpoint.source_tokenizer
        text = tokenizer.decode([one for one in text if one < len(tokenizer)])
    return replace(reading, text=text, own_output=target is None)


def _read(
    preprocessor: Preprocessor,
    text: str,
    target: TextOrIds | None,
    pair: str | None,
    chat: bool,
    tap: Tap,
) -> Reading:
    checkpoint = preprocessor.checkpoint
    if not isinstance(target, list):
        if not checkpoint.config.is_encoder_decoder:
            source = preprocessor.read(text, pair=pair, chat=chat, then=target or "")
            return _read_ids(preprocessor, source, None)
        if checkpoint.writes_text:  # translate gives no model the line break that ends a text
            text = text.strip("\r\n") or text
        lead, rest = preprocessor.prefixes.split(text, any_task=True)
        is_plain = checkpoint.writes_text and pair is None and not chat and rest.strip()
        if is_plain and preprocessor.translates_prose(lead):
            return _read_prose(preprocessor, lead, rest, target, tap)
    source = preprocessor.read(text, pair=pair, chat=chat)
    return _read_ids(preprocessor, source, target, source.prefix + text, tap)


def _read_ids(
    preprocessor: Preprocessor,
    given: Input,
    target: TextOrIds | None,
    text: str = "",
    tap: Tap = NO_TAP,
) -> Reading:
    checkpoint, decoding = preprocessor.checkpoint, preprocessor.decoding
    source, segments, prefix, texts = given
    if isinstance(target, str):
        target = preprocessor.target_ids(target, "The target", source=text)
        if decoding.start_id is None:  # it goes on from the text, so it starts with no marker
            target = list(dropwhile(checkpoint.target_tokenizer.special_ids.__contains__, target))
    if decoding.start_id is None:
        ids = require_fit(checkpoint, source + (target or []), "The text")
        stack = "decoder" if checkpoint.config.decoder_layers else "encoder"
        return Reading({stack: ids}, None, segments, prefix, texts=() if target else texts)
    require_fit(checkpoint, source, "The text")
    labels = None if target is None else require_fit(checkpoint, target, "The target")
    if labels is None and checkpoint.writes_text:
        with evaluating(checkpoint.transformer):
            found = search(
                checkpoint.transformer, [source], decoding.override(temperature=0.0), tap=tap
            )
        labels = found[0][0].ids
        if cut := describe_cut(checkpoint, labels):
            warn(f"The translation was {cut}")
    shifted = [decoding.start_id, *(source if labels is None else labels)[:-1]]
    output = None if labels is None else output_text(checkpoint, labels)
    both = {"encoder": source, "decoder": shifted}
    return Reading(both, labels, segments, prefix, output, texts=texts)


def _read_prose(
    preprocessor: Preprocessor, prefix: str, text: str, target: str | None, tap: Tap
) -> Reading:
    """As `translate --no-split` reads it, stand-ins and all."""
    checkpoint, decoding = preprocessor.checkpoint, preprocessor.decoding.override(temperature=0.0)
    protector = Protector(checkpoint)
    translator = SentenceTranslator(preprocessor, protector, decoding, None, tap)
    text = " ".join(text.strip().splitlines())  # a model has never seen a line break
    request = translator.request(prefix, Line(text, protector.vocabulary.is_word).text.strip())
    preprocessor.warn_of_unknown(require_fit(checkpoint, request.ids, "The text"), "The text")
    if target is None:
        with evaluating(checkpoint.transformer):
            ((attempt,),) = translator.attempts([request])
            output = translator.output(attempt).text
        request, labels = attempt.request, attempt.hypothesis.ids
        for problem in attempt.problems:
            warn(f"{problem.message[0].upper()}{problem.message[1:]}.")
    else:
        hidden = apply_stand_ins(request.source, target)
        labels = preprocessor.target_ids(hidden, "The target", source=prefix + text)
        require_fit(checkpoint, labels, "The target")
        output = output_text(checkpoint, labels) if hidden == target else target
    if request.source.text != text:
        warn(f'As in translate, the model reads "{request.source.text}".')
    assert decoding.start_id is not None
    ids = {"encoder": request.ids, "decoder": [decoding.start_id, *labels[:-1]]}
    stand_ins = {
        stand_in: span.kept for span, stand_in in request.source.hidden if stand_in != span.kept
    }
    return Reading(
        ids, labels, None, prefix, output, stand_ins, texts=(prefix + request.source.text,)
    )


def record_text(
    checkpoint: Checkpoint,
    text: str,
    target: str | None = None,
    *,
    edits: Mapping[str, Edit] | None = None,
    steps: Sequence[str] | None = None,
    prefix: str | None = None,
    pair: str | None = None,
    chat: bool = False,
) -> Recording:
    reading = read_text(checkpoint, text, target, prefix, pair=pair, chat=chat)
    return record_readings(checkpoint, [reading], edits, steps)[0]


def record_readings(
    checkpoint: Checkpoint,
    readings: Sequence[Reading],
    edits: RowEdits = None,
    steps: Sequence[str] | None = None,
    gradients_of: Sequence[Logit] = (),
    labels: Sequence[int] | None = None,  # of a lone reading, for the backward pass
) -> list[Recording]:
    batch = [one.rows for one in readings]
    recordings = record_batch(checkpoint.transformer, batch, edits, steps, gradients_of, labels)
    return [
        replace(
            recording,
            tokenizers=tokenizers_of(checkpoint),
            labels=reading.labels,
            label_names=checkpoint.label_names,
            model_name=checkpoint.name,
            text=reading.text,
            texts=reading.texts,
            pair=reading.pair,
            output=reading.output,
            own_output=reading.own_output,
        )
        for recording, reading in zip(recordings, readings, strict=True)
    ]
