"""From a sound to text."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint, SpeechSettings
from glassformer.checkpoints.codes import find_language
from glassformer.checkpoints.languages import listed, suggestion, with_languages
from glassformer.checkpoints.outputs import describe_cut, output_text
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import ConfigError, warn
from glassformer.inference.beam import beam_search
from glassformer.inference.decoders import Engine
from glassformer.inference.sampling import write_tokens
from glassformer.inference.search import output_limit, require_memory
from glassformer.inference.stepper import Stepper

_LONGEST_PROMPT = 4  # start, language, task, no timestamps


class Transcript(NamedTuple):
    text: str
    language: str  # of the speech, given or detected, as the model's own code
    prompt_ids: list[int]  # what the decoder read first, from the start token on
    ids: list[int]  # what it wrote, with the end token unless it was cut


def in_languages(checkpoint: Checkpoint, source: str | None, target: str | None) -> Checkpoint:
    """Any model, set to the user's languages. One of speech writes its source's, or English."""
    if (speech := checkpoint.speech) is None:
        return with_languages(checkpoint, source, target)
    language, task = _checked(checkpoint, source, None)
    if target is not None:
        if language is not None and find_language(target, [language]):
            task = "transcribe"
        elif find_language(target, ["en"]):
            _, task = _checked(checkpoint, source, "translate")
        else:
            raise ConfigError(
                f"{checkpoint.name} translates only into English, so --target-language is en. "
                "To write down speech in its own language, give --source-language or neither."
            )
    language = language if speech.languages else None
    return replace(checkpoint, speech=replace(speech, language=language, task=task))


@torch.inference_mode()
def transcribe(
    checkpoint: Checkpoint,
    spectrogram: Tensor,
    *,
    language: str | None = None,
    task: str | None = None,
    beam: int | None = None,
    max_tokens: int | None = None,
    tap: Tap = NO_TAP,
) -> Transcript:
    """Of a spectrogram from `read_audio`. The task translate writes English."""
    checkpoint.require(checkpoint.speech, "transcribe")
    transformer = checkpoint.transformer
    decoding = checkpoint.decoding.override(beam=beam, max_tokens=max_tokens, temperature=0.0)
    require_memory(transformer, spectrogram, decoding)
    most = output_limit(transformer, spectrogram, decoding) + _LONGEST_PROMPT
    language, task = _checked(checkpoint, language, task)
    stepper = Stepper(Engine(transformer, tap), [spectrogram], decoding, most)
    language, prompt = _give_prompt(checkpoint, stepper, language, task)

    limit = output_limit(transformer, spectrogram, decoding, given=len(prompt))
    limit = max(1, min(limit, checkpoint.config.max_length - len(prompt)))
    if decoding.beam > 1:
        ids = beam_search(stepper, [limit])[0][0].ids
    else:
        ids = [written[0] for written in write_tokens(stepper, [limit])]
    if cut := describe_cut(checkpoint, ids):
        warn(f"The transcript was {cut}")
    return Transcript(output_text(checkpoint, ids).strip(), language, prompt, ids)


@torch.inference_mode()
def speech_prompt(
    checkpoint: Checkpoint,
    spectrogram: Tensor,
    *,
    language: str | None = None,
    task: str | None = None,
) -> list[int]:
    """What the decoder reads first, for a caller that has the transcript already."""
    checkpoint.require(checkpoint.speech, "transcribe")
    language, task = _checked(checkpoint, language, task)
    stepper = Stepper(Engine(checkpoint.transformer), [spectrogram], checkpoint.decoding, 1)
    return _give_prompt(checkpoint, stepper, language, task)[1]


def _checked(
    checkpoint: Checkpoint, language: str | None, task: str | None
) -> tuple[str | None, str]:
    """The model's own code, or None if it must detect the language; and the task."""
    speech, name = _speech(checkpoint), checkpoint.name
    task, tasks = task or speech.task, speech.tasks or [speech.task]
    if task not in tasks:
        raise ConfigError(f"{name} has no task '{task}'. It can {' or '.join(tasks)}.")
    if language is None:
        return speech.language if speech.languages else "en", task
    codes = speech.languages or ["en"]
    if (code := find_language(language, codes)) is None:
        hint = suggestion(language, codes) or f" Its codes are {listed(codes)}."
        raise ConfigError(f"{name} has no language '{language:.40}'.{hint}")
    return code, task


def _give_prompt(
    checkpoint: Checkpoint, stepper: Stepper, language: str | None, task: str
) -> tuple[str, list[int]]:
    speech = _speech(checkpoint)
    if language is None:  # the one that the model would write after the start token
        logits = stepper.logits()[0].tolist()
        language = max(speech.languages, key=lambda code: logits[speech.languages[code]])
    tokens = speech.languages.get(language), speech.tasks.get(task), speech.no_timestamps_id
    stepper.extend_prompt([one for one in tokens if one is not None])
    return language, stepper.ids[0].tolist()


def _speech(checkpoint: Checkpoint) -> SpeechSettings:
    assert checkpoint.speech is not None
    return checkpoint.speech
