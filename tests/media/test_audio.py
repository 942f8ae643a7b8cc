"""Sounds as people have them, and their spectrogram."""

import sys

import numpy as np
import pytest
import soundfile
from transformers import WhisperFeatureExtractor

from glassformer.errors import GlassformerWarning, InputError
from glassformer.media.audio import load_audio
from glassformer.media.spectrogram import AudioSettings, log_mel
from tests.checkpoints.media_peers import chirp, sound_file


def loaded(source):
    return load_audio(source, 16000, 30)


@pytest.mark.parametrize(("bands", "seconds"), [(80, 0.01), (80, 30), (128, 2)])
def test_the_spectrogram_equals_transformers(bands, seconds):
    samples = np.random.default_rng(0).normal(0, 0.1, int(16000 * seconds)).astype(np.float32)
    theirs = WhisperFeatureExtractor(bands)(samples, sampling_rate=16000).input_features[0]
    assert np.abs(log_mel(samples, AudioSettings(bands=bands)) - theirs).max() < 1e-4


@pytest.mark.parametrize(
    ("kind", "rate", "tolerance"),
    [("WAV", 8000, 1e-3), ("FLAC", 44100, 1e-3), ("OGG", 48000, 0.05), ("MP3", 22050, 0.05)],
)
def test_any_rate_and_stereo_give_the_same_sound(kind, rate, tolerance, tmp_path):
    stereo = chirp(rate=rate)[:, None] * [1.5, 0.5]
    (path := tmp_path / "sound.raw").write_bytes(sound_file(stereo, rate, kind))
    whole = (stereo * 2**15).astype(np.int16)
    for source in (path, path.read_bytes(), (stereo, rate), (stereo.T, rate), (whole, rate)):
        samples = loaded(source)
        assert abs(len(samples) - 11200) <= 1
        assert np.abs(samples[500:10500] - chirp()[500:10500]).max() < tolerance


def test_a_long_sound_is_refused_before_it_is_decoded(monkeypatch):
    assert len(loaded(sound_file(np.zeros(30 * 8000), 8000))) == 30 * 16000
    monkeypatch.delattr(soundfile.SoundFile, "read")
    long = np.zeros(30 * 8000 + 1)
    for source in (sound_file(long, 8000, "FLAC"), (long, 8000)):
        with pytest.raises(InputError, match=r"lasts 30\.01 seconds.* at most 30 seconds"):
            loaded(source)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3"])
def test_a_file_that_is_cut_short_is_refused(kind):
    file = sound_file(np.random.default_rng(0).normal(0, 0.1, 160_000), kind=kind)
    with pytest.raises(InputError, match="is damaged"):
        loaded(file[: 2 * len(file) // 3])


def test_an_ogg_without_its_last_page_gets_a_warning():
    file = sound_file(np.random.default_rng(0).normal(0, 0.1, 160_000), kind="OGG")
    with pytest.warns(GlassformerWarning, match="may be missing"):
        loaded(file[: file.rindex(b"OggS")])


def test_a_wav_that_was_written_to_a_pipe_claims_any_length():
    file = sound_file(chirp())
    assert np.array_equal(loaded(file[:40] + b"\xff" * 4 + file[44:]), loaded(file))


BAD = {
    "is empty": b"",
    "has no samples": sound_file(np.zeros(0)),
    "it has no samples": (np.zeros(0), 16000),
    "damaged, or is not WAV": b"Dear diary",
    "is MP4 or M4A": b"\0\0\0\x18ftypM4A " + bytes(99),
    "NaN or infinite": sound_file(np.array([0, np.nan]), subtype="FLOAT"),
    "are NaN or": (np.array([0, 1e300]), 16000),
    "as large as": (np.array([0, 1e30]), 16000),
    "a pair such as": chirp(),
    "sample rate must": (chirp(), 0),
    "must be floats": (np.arange(9), 16000),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_sound_is_refused(message):
    with pytest.raises(InputError, match=message):
        loaded(BAD[message])


def test_floats_on_the_scale_of_integers_get_a_warning():
    with pytest.warns(GlassformerWarning, match="within ±1"):
        loaded((chirp() * 2**15, 16000))


@pytest.mark.parametrize("library", ["soundfile", "soxr"])
def test_the_extra_is_named(library, monkeypatch):
    file = sound_file(chirp(), 8000)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"{library}.*glassformer\[audio\]"):
        loaded(file)
