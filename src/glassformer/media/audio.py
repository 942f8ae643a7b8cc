"""From a sound to samples of one channel, at the rate that a model wants."""

import re
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glassformer.errors import InputError, warn
from glassformer.media.files import MediaFile, needing, opened, unreadable

Samples = NDArray[np.float32]

MOST_SAMPLES = 100_000_000  # of all channels together
_UNKNOWN_LENGTH = 2**63 - 1
# libsndfile reads what there is of a file that is cut short, and only notes it in its log.
_SHORT_WAV = re.compile(r"^\s*data\s*: (\d+) \(should be \d+\)", re.MULTILINE)
_UNENDED_OGG, _PART_OF_A_PAGE = "lacks an end-of-stream bit", "Junk after the last page"
_PLACEHOLDER_BYTES = 0x7FFF0000  # a program that writes to a pipe claims this many, or more


def load_audio(source: Any, rate: int, most_seconds: float) -> Samples:
    """`source` is a path, a file's bytes, or a pair of an array and its sample rate."""
    if isinstance(source, str | PathLike | bytes):
        channels, own_rate, name = _decoded(source, most_seconds)
    else:
        (channels, own_rate), name = _from_array(source, most_seconds), "The sound"
    if not channels.size:
        raise InputError(f"{name} is empty: it has no samples.")
    if not np.isfinite(channels).all():
        raise InputError(f"{name} has samples that are NaN or infinite.")
    if (peak := np.abs(channels).max()) > 2**31:
        raise InputError(f"{name} has samples as large as {peak:g}. They should be within ±1.")
    if peak > 8:
        warn(f"{name} has samples as large as {peak:g}, and the model expects them within ±1.")
    samples: Samples = channels.mean(axis=1)
    if own_rate != rate:
        with needing("audio"):
            import soxr
        samples = soxr.resample(samples, own_rate, rate)
    return samples


def _decoded(source: MediaFile, most_seconds: float) -> tuple[Samples, float, str]:
    with needing("audio"):
        import soundfile

    with opened(source, "The sound") as (file, name):
        try:
            sound = soundfile.SoundFile(_Nameless(file))
        except soundfile.SoundFileError as error:
            raise unreadable(file, name, "WAV, FLAC, OGG or MP3") from error
        with sound:
            rate, stated, log = sound.samplerate, sound.frames, sound.extra_info
            if stated == _UNKNOWN_LENGTH:
                raise InputError(f"{name} is damaged, or does not state its length. Save it again.")
            _require_short(name, stated, sound.channels, rate, most_seconds)
            try:
                channels = sound.read(stated, dtype="float32", always_2d=True)
            except soundfile.SoundFileError as error:
                raise InputError(f"{name} is damaged: it cannot be decoded to its end.") from error
    # An MP3's header may only estimate its length.
    if len(channels) < stated - rate // 4 or _is_cut_short(log):
        raise InputError(f"{name} is damaged: its end is missing.")
    if _UNENDED_OGG in log:
        warn(f"{name} has no mark at its end, so a part of it may be missing.")
    return channels, rate, name


def _is_cut_short(log: str) -> bool:
    if claimed := _SHORT_WAV.search(log):
        return int(claimed[1]) < _PLACEHOLDER_BYTES
    return _UNENDED_OGG in log and _PART_OF_A_PAGE in log


class _Nameless:
    """soundfile would take the format from a name that ends in .raw, and not from the content."""

    def __init__(self, file: Any) -> None:
        self.read, self.readinto = file.read, file.readinto
        self.seek, self.tell = file.seek, file.tell


def _from_array(source: Any, most_seconds: float) -> tuple[Samples, float]:
    try:
        given, rate = source if isinstance(source, tuple) else ()
        array, rate = np.asarray(given), float(rate)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            "A sound is a path, a file's bytes, or a pair such as (samples, 16000)."
        ) from error
    if not 1 <= rate <= 10**7:
        raise InputError(f"A sample rate must be from 1 to 10,000,000, not {rate:g}.")
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype in ("i2", "i4")):
        raise InputError(
            "Samples must be floats, int16 or int32, as (samples,) or (samples, channels), "
            f"not {array.dtype} of shape {array.shape}."
        )
    array = array[:, None] if array.ndim == 1 else array
    array = array.T if array.shape[0] < array.shape[1] else array  # torch's order
    _require_short("The sound", len(array), array.shape[1], rate, most_seconds)
    full_scale = 1 if array.dtype.kind == "f" else -np.iinfo(array.dtype).min
    with np.errstate(over="ignore"):
        return array.astype(np.float32) / np.float32(full_scale), rate


def _require_short(name: str, length: int, channels: int, rate: float, most_seconds: float) -> None:
    if length > most_seconds * rate:
        raise InputError(
            f"{name} lasts {np.ceil(100 * length / rate) / 100:,.2f} seconds, and the model hears "
            f"at most {most_seconds:g} seconds. Cut it into shorter parts."
        )
    if length * channels > MOST_SAMPLES:
        raise InputError(
            f"{name} has more than {MOST_SAMPLES:,} samples. Lower its rate, or mix its channels."
        )
