"""What a model reads of a picture or a sound, for a trace."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import require_fit
from glassformer.checkpoints.media_inputs import read_audio, read_image
from glassformer.core.tap import NO_TAP, Tap
from glassformer.generation.transcribe import speech_prompt, transcribe
from glassformer.tracing.axis import Frames, Patches
from glassformer.tracing.recorder import evaluating
from glassformer.tracing.text import Reading


def read_picture(checkpoint: Checkpoint, image: Any) -> Reading:
    pixels, picture = read_image(checkpoint, image)
    across = checkpoint.config.image_size // checkpoint.config.patch_size
    return Reading({}, None, text=_name(image, "a picture"), media=Patches(pixels, picture, across))


def read_sound(
    checkpoint: Checkpoint,
    audio: Any,
    target: str | None = None,
    *,
    language: str | None = None,
    task: str | None = None,
    tap: Tap = NO_TAP,  # for the search
) -> Reading:
    """The decoder reads its prompt and then `target`, or else its own transcript."""
    sound, settings, speech = read_audio(checkpoint, audio), checkpoint.audio, checkpoint.speech
    checkpoint.require(speech, "transcribe")
    assert settings is not None and speech is not None
    with evaluating(checkpoint.transformer):
        if target is None:
            found = transcribe(checkpoint, sound.spectrogram, language=language, task=task, tap=tap)
            output, ids = found.text, found.prompt_ids + found.ids
        else:
            output, tokenizer = target, checkpoint.target_tokenizer
            ids = speech_prompt(checkpoint, sound.spectrogram, language=language, task=task)
            # Whisper writes a space before its first word too.
            words = tokenizer.encode(f" {target.strip()}")
            ids += [one for one in words if one not in tokenizer.special_ids]
            ids = [*require_fit(checkpoint, ids, "The target"), *checkpoint.decoding.end_ids[:1]]
    frames = Frames(
        sound.spectrogram,
        sound.samples,
        settings.sample_rate,
        spacing=2 * settings.hop / settings.sample_rate,
        heard=math.ceil(sound.frames / 2),
        alignment_heads=speech.alignment_heads,
    )
    return Reading(
        {"decoder": ids[:-1]},
        ids[1:],
        output=output,
        text=_name(audio, "a sound"),
        own_output=target is None,
        media=frames,
    )


def _name(source: Any, otherwise: str) -> str:
    """Without its folder, since a page is shared."""
    return Path(source).name if isinstance(source, str | PathLike) else otherwise
