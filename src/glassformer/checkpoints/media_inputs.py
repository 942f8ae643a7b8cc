"""The one way from a user's picture or sound to what a model's encoder takes."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.media.audio import load_audio
from glassformer.media.image import load_image, normalised
from glassformer.media.spectrogram import log_mel


class ImageInput(NamedTuple):
    pixels: Tensor  # (channels, side, side)
    picture: NDArray[np.uint8]  # (side, side, channels): resized and cropped, for display


class AudioInput(NamedTuple):
    spectrogram: Tensor  # (bands, frames)
    samples: NDArray[np.float32]  # of one channel, at the model's rate
    seconds: float
    frames: int  # those that hold the sound; the rest are padding


def read_image(checkpoint: Checkpoint, image: Any) -> ImageInput:
    """From a path, a file's bytes, a PIL image or an array."""
    checkpoint.require(settings := checkpoint.image, "read a picture")
    assert settings is not None
    picture = load_image(image, settings)
    return ImageInput(torch.from_numpy(normalised(picture, settings)), picture)


def read_audio(checkpoint: Checkpoint, audio: Any) -> AudioInput:
    """From a path, a file's bytes, or a pair of an array and its sample rate."""
    checkpoint.require(settings := checkpoint.audio, "read a sound")
    assert settings is not None
    samples = load_audio(audio, settings.sample_rate, settings.seconds)
    frames = min(max(1, math.ceil(len(samples) / settings.hop)), settings.frames)
    spectrogram = torch.from_numpy(log_mel(samples, settings))
    return AudioInput(spectrogram, samples, len(samples) / settings.sample_rate, frames)
