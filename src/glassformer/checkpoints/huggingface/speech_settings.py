"""From Whisper's generation settings to the tokens of its prompt."""

from dataclasses import replace
from typing import Any

from glassformer.checkpoints.checkpoint import SpeechSettings
from glassformer.checkpoints.codes import find_language
from glassformer.checkpoints.huggingface.generation_settings import GENERATION
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.text.tokenizer import Tokenizer

_TASKS, _NO_TIMESTAMPS = ("transcribe", "translate"), "notimestamps"


def read_speech(model: JsonFile, tokenizer: Tokenizer) -> SpeechSettings:
    path = model.path.with_name(GENERATION)
    settings = JsonFile(path) if path.is_file() else model
    speech = _with_forced(_listed(settings), settings, model, tokenizer)
    language = speech.language
    if (asked := settings.typed("language", str)) is not None and speech.languages:
        language = find_language(asked.strip("<|>"), speech.languages)
        if language is None:
            settings.refuse("language", "lang_to_id has no such language")
    if (task := settings.get("task", speech.task)) not in (speech.tasks or _TASKS[:1]):
        settings.refuse("task", "task_to_id has no such task")
    return replace(speech, language=language, task=task)


def _listed(settings: JsonFile) -> SpeechSettings:
    """A model for English alone is told neither language nor task, whatever tokens it has."""
    multilingual = settings.get("is_multilingual", True)
    languages = settings.typed("lang_to_id", dict[str, int], {}) if multilingual else {}
    return SpeechSettings(
        languages={token.strip("<|>"): index for token, index in languages.items()},
        tasks=settings.typed("task_to_id", dict[str, int], {}) if multilingual else {},
        no_timestamps_id=settings.typed("no_timestamps_token_id", int),
        alignment_heads=settings.typed("alignment_heads", tuple[tuple[int, int], ...], ()),
    )


def _with_forced(
    speech: SpeechSettings, settings: JsonFile, model: JsonFile, tokenizer: Tokenizer
) -> SpeechSettings:
    """Older folders spell the prompt out. As in transformers, a language or a task overrules it."""
    key = "forced_decoder_ids"
    if settings.values.keys() & {"language", "task"}:
        return speech
    place = settings if key in settings.values else model
    names = {index: name for name, index in (speech.languages | speech.tasks).items()}
    for position, index in place.typed(key, list[tuple[int, int | None]], []):
        if index is None:
            continue
        piece = tokenizer.piece(index) if index in tokenizer.special_ids else ""
        name = names.get(index, piece.strip("<|>"))
        if index == speech.no_timestamps_id or name == _NO_TIMESTAMPS:
            speech = replace(speech, no_timestamps_id=index)
        elif name in _TASKS:
            speech = replace(speech, task=name, tasks=speech.tasks | {name: index})
        elif name and position == 1:
            speech = replace(speech, language=name, languages=speech.languages | {name: index})
        else:
            place.refuse(key, f"Token {index} is no language, task or <|{_NO_TIMESTAMPS}|>")
    return speech


def written_speech(speech: SpeechSettings) -> dict[str, Any]:
    """The way back."""
    settings = {
        "is_multilingual": bool(speech.languages),
        "lang_to_id": {f"<|{code}|>": index for code, index in speech.languages.items()} or None,
        "task_to_id": speech.tasks or None,
        "no_timestamps_token_id": speech.no_timestamps_id,
        "language": speech.language and f"<|{speech.language}|>",
        "task": speech.task if speech.tasks else None,
        "alignment_heads": speech.alignment_heads or None,
    }
    return {key: value for key, value in settings.items() if value is not None}
