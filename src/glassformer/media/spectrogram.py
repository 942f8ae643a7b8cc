"""Whisper's log-mel spectrogram: how loud each band of frequencies is, in each short frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glassformer.errors import ConfigError

_HIGHEST_HERTZ = 8000
# Slaney's mel scale is linear up to 1,000 Hz, which is 15 mel, and logarithmic from there.
_KNEE_HERTZ, _KNEE_MEL, _LOG_STEP = 1000, 15, math.log(6.4) / 27


@dataclass(frozen=True, kw_only=True)
class AudioSettings:
    sample_rate: int = 16000
    window: int = 400  # samples in a frame
    hop: int = 160  # from one frame to the next
    bands: int = 80
    frames: int = 3000  # a shorter sound is padded with silence

    def __post_init__(self) -> None:
        largest = {"sample_rate": 2**18, "window": 2**13, "hop": 2**12}
        for name, most in (largest | {"bands": 2**14, "frames": 2**14}).items():
            if not 0 < (value := getattr(self, name)) <= most:
                raise ConfigError(f"A sound's {name} must be from 1 to {most:,}, not {value}.")

    @property
    def seconds(self) -> float:
        """The longest sound."""
        return self.frames * self.hop / self.sample_rate


def log_mel(samples: NDArray[np.float32], settings: AudioSettings) -> NDArray[np.float32]:
    """(bands, frames), of samples that last at most `settings.seconds`."""
    size, hop = settings.window, settings.hop
    padded = np.pad(samples, (0, max(0, settings.frames * hop - len(samples))))
    padded = np.pad(padded, size // 2, mode="reflect")  # so that frame i is centred on i × hop
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop][: settings.frames]
    heard = frames[: (len(samples) + size) // hop + 1]  # the others are silent
    power = np.abs(np.fft.rfft(heard * np.hanning(size + 1)[:-1])).T ** 2
    by_band = np.zeros((settings.bands, settings.frames))
    # Not as one product, after which NumPy's threads would spin on the cores that the model needs.
    for band, weights in zip(by_band, mel_filters(settings), strict=True):
        (used,) = weights.nonzero()
        band[: len(heard)] = (weights[used, None] * power[used]).sum(axis=0)
    loudness = np.log10(np.maximum(by_band, 1e-10))
    loudness = np.maximum(loudness, loudness.max() - 8)  # 80 dB below the loudest is silence
    return np.asarray((loudness + 4) / 4, dtype=np.float32)


def band_edges(settings: AudioSettings) -> NDArray[np.float64]:
    """In hertz, evenly spaced in mel. Band i rises from edge i, peaks at i + 1, ends at i + 2."""
    highest = _KNEE_MEL + math.log(_HIGHEST_HERTZ / _KNEE_HERTZ) / _LOG_STEP
    mel = np.linspace(0, highest, settings.bands + 2)
    above_knee = np.exp((mel - _KNEE_MEL) * _LOG_STEP)
    return _KNEE_HERTZ * np.where(mel < _KNEE_MEL, mel / _KNEE_MEL, above_knee)


def mel_filters(settings: AudioSettings) -> NDArray[np.float64]:
    """(bands, frequencies): triangles of equal area."""
    hertz = np.linspace(0, settings.sample_rate // 2, settings.window // 2 + 1)
    edges = band_edges(settings)[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return np.asarray(triangles.clip(min=0) * 2 / (high - low))
