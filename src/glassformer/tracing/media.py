"""What a model reads of a picture or a sound, for a trace."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import require_fit, require_utf8
from glassformer.checkpoints.media_inputs import read_audio, read_image
from glassformer.checkpoints.outputs import output_text
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import InputError
from glassformer.generation.transcribe import speech_prompt, transcribe
from glassformer.text.imported import encode_literally
from glassformer.tracing.axis import Frames, Patches
from glassformer.tracing.recorder import evaluating
from glassformer.tracing.text import Reading, TextOrIds

_NOUNS = {"tokens": "a text", "image": "a picture", "audio": "a sound"}
_EXAMPLES = {"image": "google/vit-base-patch16-224", "audio": "openai/whisper-tiny"}


def require_one_input(
    checkpoint: Checkpoint, text: Any, image: Any, audio: Any, **text_options: Any
) -> None:
    """Of the kind that the model reads. Only a text may be missing, or have `text_options`."""
    inputs = {"a text": text, "--image": image, "--audio": audio}
    if len(given := [name for name, one in inputs.items() if one is not None]) > 1:
        raise InputError(f"Give {' or '.join(given)}, and only one: a model reads one input.")
    reads = checkpoint.config.encoder_input
    kind = "image" if image is not None else "audio" if audio is not None else "tokens"
    if kind != reads:
        wrong = f", not {_NOUNS[kind]}" if given else ""
        advice = f"Give one with --{reads} FILE ({reads}= in Python)"
        if reads == "tokens":
            advice = f"Drop --{kind}, or name a model such as -m {_EXAMPLES[kind]}"
        raise InputError(f"{checkpoint.name} reads {_NOUNS[reads]}{wrong}. {advice}.")
    for name, value in text_options.items():
        if kind != "tokens" and value is not None and value is not False:
            raise InputError(f"--{name} goes with a text, not with {_NOUNS[kind]}. Drop it.")


def read_picture(checkpoint: Checkpoint, image: Any) -> Reading:
    pixels, picture = read_image(checkpoint, image)
    across = checkpoint.config.image_size // checkpoint.config.patch_size
    patches = Patches(pixels, picture, across)
    return Reading({}, None, text=file_name(image, "a picture"), media=patches)


def read_sound(
    checkpoint: Checkpoint,
    audio: Any,
    target: TextOrIds | None = None,
    *,
    tap: Tap = NO_TAP,  # for the search
) -> Reading:
    """The decoder reads its prompt and then `target`, or else its own transcript."""
    sound, settings, speech = read_audio(checkpoint, audio), checkpoint.audio, checkpoint.speech
    checkpoint.require(speech, "transcribe")
    assert settings is not None and speech is not None
    with evaluating(checkpoint.transformer):
        if target is None:
            found = transcribe(checkpoint, sound.spectrogram, tap=tap)
            output, ids = found.text, found.prompt_ids + found.ids
        else:
            ids = speech_prompt(checkpoint, sound.spectrogram)
            ids += _transcript_ids(checkpoint, target) if isinstance(target, str) else target
            require_fit(checkpoint, ids[:-1], "The target")
            output = output_text(checkpoint, ids).strip()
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
        text=file_name(audio, "a sound"),
        own_output=target is None,
        media=frames,
    )


def _transcript_ids(checkpoint: Checkpoint, text: str) -> list[int]:
    """With the end token. Whisper writes a space before its first word too."""
    require_utf8(text, "The target")
    tokenizer = checkpoint.target_tokenizer
    ids = encode_literally(tokenizer, f" {text.strip()}".rstrip())
    words = [one for one in ids if one not in tokenizer.special_ids]
    return [*words, *checkpoint.decoding.end_ids[:1]]


def file_name(source: Any, otherwise: str) -> str:
    """Without its folder, since a page is shared."""
    return Path(source).name if isinstance(source, str | PathLike) else otherwise
