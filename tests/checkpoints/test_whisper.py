"""Whisper against transformers, from a file's bytes on."""

import io
import json

import pytest
import soundfile
import torch

from glassformer import kernels
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.languages import with_languages
from glassformer.checkpoints.loading import load_checkpoint, open_checkpoint
from glassformer.checkpoints.media_inputs import read_audio
from glassformer.core.tap import Probe
from glassformer.errors import ConfigError, GlassformerWarning, ModelError
from glassformer.generation.transcribe import speech_prompt, transcribe
from glassformer.inference.decoders import Engine
from tests.checkpoints.media_peers import chirp, sound_file, write_whisper_peer
from tests.checkpoints.peers import edit_json, relative_gap

pytestmark = pytest.mark.filterwarnings("ignore:The transcript was cut")

FILE, GENERATION = sound_file(chirp()), "generation_config.json"


def their_features(processor):
    samples, rate = soundfile.read(io.BytesIO(FILE))
    return processor(samples, sampling_rate=rate, return_tensors="pt").input_features


def their_ids(peer, processor, **options):
    """With the prompt."""
    output = peer.generate(their_features(processor), return_dict_in_generate=True, **options)
    return output["sequences"][0].tolist()


def opened(folder):
    checkpoint = open_checkpoint(folder, torch.device("cpu"), "fp32")
    return checkpoint, read_audio(checkpoint, FILE).spectrogram


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    return *write_whisper_peer(folder, scale_embedding=True), *opened(folder)


def test_logits_equal_transformers(whisper):
    peer, processor, checkpoint, spectrogram = whisper
    ids = torch.tensor([speech_prompt(checkpoint, spectrogram) + list(range(40, 60))])
    expected = peer(their_features(processor), decoder_input_ids=ids).logits
    assert relative_gap(checkpoint.transformer(spectrogram[None], ids), expected) < 1e-4
    assert checkpoint.speech.alignment_heads == ((1, 0), (1, 1))
    assert Engine(checkpoint.transformer).passes or not kernels.library
    sound = read_audio(checkpoint, FILE)
    assert (sound.seconds, sound.frames) == (0.7, 70)


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize(
    "asked", [{}, {"language": "German"}, {"language": "zh", "task": "translate"}], ids=str
)
def test_the_prompt_and_the_text_equal_transformers(whisper, asked, beam):
    peer, processor, checkpoint, spectrogram = whisper
    checkpoint = with_languages(
        checkpoint, asked.get("language"), "en" if "task" in asked else None
    )
    ours = transcribe(checkpoint, spectrogram, beam=beam)
    theirs = their_ids(peer, processor, num_beams=beam, **asked)
    assert ours.prompt_ids + ours.ids == theirs and len(ours.ids) > 5
    assert ours.prompt_ids == speech_prompt(checkpoint, spectrogram)
    assert ours.prompt_ids[1] == checkpoint.speech.languages[ours.language]
    text = processor.decode(theirs, skip_special_tokens=True)
    assert ours.text.replace("⁇", "") == text.strip().replace("\ufffd", "")

    seen = []
    tap = Probe({"logits"}, lambda name, tensor: seen.append(name) or tensor)
    tapped = transcribe(checkpoint, spectrogram, beam=beam, tap=tap)
    assert seen and tapped == ours


def test_a_token_can_be_banned_in_the_first_place_alone(tmp_path):
    peer, processor = write_whisper_peer(tmp_path)
    usual = transcribe(*opened(tmp_path)).ids
    peer.generation_config.begin_suppress_tokens = list(set(usual))
    peer.generation_config.save_pretrained(tmp_path)
    ours = transcribe(*opened(tmp_path))
    assert ours.prompt_ids + ours.ids == their_ids(peer, processor)
    assert ours.ids[0] not in usual and set(ours.ids) & set(usual)


def test_languages_by_any_name_and_mistakes(whisper):
    *_, checkpoint, spectrogram = whisper
    for asked, code in [("de-CH", "de"), ("Javanese", "jw"), ("zh-TW", "zh"), ("EN", "en")]:
        prompt = speech_prompt(with_languages(checkpoint, asked, None), spectrogram)
        assert prompt[1] == checkpoint.speech.languages[code]
    with pytest.raises(ConfigError, match=r"no language 'fr'\. Its codes are de, en"):
        with_languages(checkpoint, "fr", None)
    with pytest.raises(ConfigError, match="only into English"):
        with_languages(checkpoint, "de", "zh")
    with pytest.raises(ModelError, match=r"Cannot read text .* --audio"):
        Preprocessor(checkpoint).read("hello")
    with pytest.warns(GlassformerWarning, match="cut at its limit of 2 tokens"):
        transcribe(checkpoint, spectrogram, max_tokens=2)
    assert len(transcribe(checkpoint, spectrogram, max_tokens=999).ids) <= 20


def test_a_model_for_english_alone_is_told_no_language(tmp_path):
    peer, processor = write_whisper_peer(tmp_path, multilingual=False)
    checkpoint, spectrogram = opened(tmp_path)
    ours = transcribe(with_languages(checkpoint, "English", "en"), spectrogram)
    assert len(ours.prompt_ids) == 2 and ours.language == "en"
    assert ours.prompt_ids + ours.ids == their_ids(peer, processor)
    with pytest.raises(ConfigError, match="no language 'de'"):
        with_languages(checkpoint, "de", None)
    with pytest.raises(ConfigError, match="does not translate"):
        with_languages(checkpoint, None, "de")


def test_a_folder_may_name_its_language_in_three_ways(tmp_path):
    _, processor = write_whisper_peer(tmp_path)
    names = ["startoftranscript", "jw", "translate", "notimestamps"]
    prompt = processor.tokenizer.convert_tokens_to_ids([f"<|{one}|>" for one in names])
    edit_json(tmp_path / "config.json", forced_decoder_ids=list(enumerate(prompt))[1:])
    assert load_checkpoint(tmp_path).speech.language is None  # generation_config.json wins
    edit_json(tmp_path / GENERATION, language="javanese", task="translate")
    assert speech_prompt(*opened(tmp_path)) == prompt
    (tmp_path / GENERATION).unlink()
    assert speech_prompt(*opened(tmp_path)) == prompt


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        (GENERATION, {"forced_decoder_ids": [[1, 50]]}, "forced_decoder_ids to"),
        (GENERATION, {"language": "elvish"}, "language to"),
        (GENERATION, {"alignment_heads": [[2, 0]]}, "alignment_heads"),
        (GENERATION, {"no_timestamps_token_id": 9999}, "token 9999"),
        ("config.json", {"architectures": ["WhisperForAudioClassification"]}, "lacks the head"),
        ("extractor", {"dither": 0.1}, "dither to"),
        ("extractor", {"feature_size": 80}, "feature_size to"),
        ("extractor", {"chunk_length": 30}, "chunk_length to"),
    ],
    ids=str,
)
def test_what_we_lack_is_refused_by_name(file, changes, message, tmp_path):
    _, processor = write_whisper_peer(tmp_path)
    if file == "extractor":
        settings = processor.feature_extractor.to_dict() | changes
        (tmp_path / "processor_config.json").write_text(json.dumps({"feature_extractor": settings}))
    else:
        edit_json(tmp_path / file, **changes)
    with pytest.raises(ModelError, match=message):
        load_checkpoint(tmp_path)
