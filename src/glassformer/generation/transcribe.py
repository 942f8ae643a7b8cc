"""From a sound to text."""

from typing import NamedTuple

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.outputs import describe_cut, output_text
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import warn
from glassformer.inference.beam import BeamStep, beam_search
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


@torch.inference_mode()
def transcribe(
    checkpoint: Checkpoint,
    spectrogram: Tensor,
    *,
    beam: int | None = None,
    max_tokens: int | None = None,
    tap: Tap = NO_TAP,
    log: list[BeamStep] | None = None,
) -> Transcript:
    """Of a spectrogram from `read_audio`."""
    checkpoint.require(checkpoint.speech, "transcribe")
    transformer = checkpoint.transformer
    decoding = checkpoint.decoding.override(beam=beam, max_tokens=max_tokens, temperature=0.0)
    require_memory(transformer, spectrogram, decoding)
    most = output_limit(transformer, spectrogram, decoding) + _LONGEST_PROMPT
    stepper = Stepper(Engine(transformer, tap), [spectrogram], decoding, most)
    language, prompt = _give_prompt(checkpoint, stepper)

    limit = transcript_limit(checkpoint, spectrogram, decoding, prompt)
    if decoding.beam > 1 or log is not None:
        ids = beam_search(stepper, [limit], log=log)[0][0].ids
    else:
        ids = [written[0] for written in write_tokens(stepper, [limit])]
    if log is None and (cut := describe_cut(checkpoint, ids)):  # a log shows the cut itself
        warn(f"The transcript was {cut}")
    return Transcript(output_text(checkpoint, ids).strip(), language, prompt, ids)


def transcript_limit(
    checkpoint: Checkpoint, spectrogram: Tensor, decoding: Decoding, prompt: list[int]
) -> int:
    limit = output_limit(checkpoint.transformer, spectrogram, decoding, given=len(prompt))
    return max(1, min(limit, checkpoint.config.max_length - len(prompt)))


@torch.inference_mode()
def speech_prompt(checkpoint: Checkpoint, spectrogram: Tensor) -> list[int]:
    """What the decoder reads first, for a caller that has the transcript already."""
    checkpoint.require(checkpoint.speech, "transcribe")
    stepper = Stepper(Engine(checkpoint.transformer), [spectrogram], checkpoint.decoding, 1)
    return _give_prompt(checkpoint, stepper)[1]


def _give_prompt(checkpoint: Checkpoint, stepper: Stepper) -> tuple[str, list[int]]:
    speech = checkpoint.speech
    assert speech is not None
    language = speech.language if speech.languages else "en"
    if language is None:  # the one that the model would write after the start token
        logits = stepper.logits()[0].tolist()
        language = max(speech.languages, key=lambda code: logits[speech.languages[code]])
    tokens = speech.languages.get(language), speech.tasks.get(speech.task), speech.no_timestamps_id
    stepper.extend_prompt([one for one in tokens if one is not None])
    return language, stepper.ids[0].tolist()
