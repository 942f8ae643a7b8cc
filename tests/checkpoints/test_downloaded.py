"""Real checkpoints against transformers. benchmarks/checkpoints.py has the long comparisons."""

import io
import shutil
import subprocess
import sys
from unittest.mock import Mock

import huggingface_hub
import pytest
import soundfile
import soxr
import tokenizers
import torch
import transformers
from matplotlib import cbook
from PIL import Image

from glassformer.checkpoints.huggingface.hub import UnreachableError, fetch
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.checkpoints.media_inputs import read_audio, read_image
from glassformer.errors import GlassformerWarning, ModelError
from glassformer.generation.generate import generate
from glassformer.generation.transcribe import transcribe
from glassformer.inference.answering import answer_question
from glassformer.inference.embedding import embed
from glassformer.inference.search import search
from glassformer.translation.translator import Translator
from tests.checkpoints.peers import (
    ENGLISH,
    GERMAN,
    largest_differences,
    loading_memory,
    open_peer,
    peer_output,
    relative_gap,
    varied_lines,
)

T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
BERT, GPT2 = "google-bert/bert-base-uncased", "distilbert/distilgpt2"
SMOL, PYTHIA = "HuggingFaceTB/SmolLM2-135M-Instruct", "EleutherAI/pythia-70m"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENCODERS = ("FacebookAI/roberta-base", "distilbert/distilbert-base-uncased", "dslim/bert-base-NER")


def downloaded(name):
    try:
        return fetch(name)
    except UnreachableError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", [T5, FLAN, BERT, GPT2, PYTHIA, SENTIMENT, *ENCODERS])
def test_ids_text_logits_attention_and_output_equal_transformers(name):
    peer, their_tokenizer = open_peer(downloaded(name))
    checkpoint = load_checkpoint(name)
    tokenizer = checkpoint.source_tokenizer
    for line in varied_lines(1000):
        ids = tokenizer.encode(line)
        assert ids == their_tokenizer(line).input_ids, line
        assert "".join(tokenizer.stream(ids)) == tokenizer.decode(ids), line
    for ids in map(tokenizer.encode, [*ENGLISH, *GERMAN, "Vraiment ? Oui , il l ' a dit ."]):
        assert tokenizer.decode(ids) == their_tokenizer.decode(ids, skip_special_tokens=True)
    logits, attention = largest_differences(checkpoint, peer, ENGLISH[:2], GERMAN[:2])
    # Pythia's scores pass 100,000, where neighbouring floats lie 0.008 apart.
    assert logits < 1e-4 and attention < (0.05 if name == PYTHIA else 1e-4)
    if not checkpoint.config.decoder_layers:
        theirs = their_tokenizer(ENGLISH[0], GERMAN[0], return_token_type_ids=True)
        ours = tokenizer.encode_pair(ENGLISH[0], GERMAN[0], literal=False)
        assert ours == (theirs.input_ids, theirs.token_type_ids)

    for beam in (1, 4) if checkpoint.config.decoder_layers else ():
        source = tokenizer.encode("translate English to German: " + ENGLISH[beam])
        decoding = checkpoint.decoding.override(beam=beam, max_tokens=20)
        ours = search(checkpoint.transformer, [source], decoding)[0][0].ids
        assert ours == peer_output(peer, source, num_beams=beam, max_new_tokens=20)


def test_a_chat_model_answers_as_in_transformers():
    folder = downloaded(SMOL)
    (peer, their_tokenizer), checkpoint = open_peer(folder), load_checkpoint(SMOL)
    # transformers drops the file's splitting of digits, which the model was trained with.
    stored = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    for line in varied_lines(1000):
        assert checkpoint.source_tokenizer.encode(line) == stored.encode(line).ids, line
    assert max(largest_differences(checkpoint, peer, ENGLISH[:2], [])) < 1e-4

    messages = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = Preprocessor(checkpoint).chat_ids(messages)
    assert (
        prompt
        == their_tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
    )
    ours = search(checkpoint.transformer, [prompt], checkpoint.decoding)[0][0].ids
    assert ours == peer_output(peer, prompt, max_new_tokens=50)
    assert "Paris" in checkpoint.target_tokenizer.decode(ours)


def test_a_downloaded_model_is_found_without_asking_the_hub(monkeypatch):
    folder = downloaded(T5)
    monkeypatch.setattr(huggingface_hub, "model_info", asking := Mock())
    assert fetch(T5) == folder and not asking.called


def test_t5_translates_without_being_told_how():
    downloaded(T5)
    checkpoint = load_checkpoint("t5-small")
    with pytest.warns(GlassformerWarning, match="translate English to German: "):
        assert Translator(checkpoint).best(["I love dogs."]) == ["Ich liebe Hunde."]
    assert "chiens" in "".join(generate(checkpoint, "translate English to French: I love dogs."))


def test_a_command_that_does_not_fit_says_what_the_model_can_do():
    downloaded(BERT)
    with pytest.raises(ModelError, match=r"encoder-only\. Use explain"):
        Translator(load_checkpoint(BERT))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_loading_takes_little_more_memory_than_the_weights():
    """On the family whose matrices must all be transposed."""
    peak, weights = loading_memory(downloaded(GPT2))
    assert weights <= peak <= 1.3 * weights


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "facebook/dinov2-small"])
@torch.inference_mode()
def test_a_photo_gives_the_numbers_of_transformers(name, record_property):
    folder, photo = downloaded(name), cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    is_vit, checkpoint = "vit" in name, load_checkpoint(name)
    kind = transformers.ViTForImageClassification if is_vit else transformers.Dinov2Model
    processor = transformers.ViTImageProcessorPil if is_vit else transformers.BitImageProcessorPil
    with Image.open(photo) as image:
        inputs = processor.from_pretrained(folder)(image, return_tensors="pt")
    output = kind.from_pretrained(folder)(**inputs)
    ours = checkpoint.transformer(read_image(checkpoint, photo).pixels[None])[:, 0]
    record_property(
        "gap", gap := relative_gap(ours, output["logits" if is_vit else "pooler_output"])
    )
    assert gap < 1e-4


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng makes the speech")
@torch.inference_mode()
def test_whisper_writes_what_transformers_writes(record_property):
    folder = downloaded("openai/whisper-tiny")
    file = subprocess.check_output(
        ["espeak-ng", "--stdout", "-s", "140", "The weather is nice today."]
    )
    checkpoint, (peer, _) = load_checkpoint(folder), open_peer(folder)
    spectrogram = read_audio(checkpoint, file).spectrogram
    samples = soxr.resample(*soundfile.read(io.BytesIO(file), dtype="float32"), 16000)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    heard = {"encoder_outputs": peer.model.encoder(features)}

    ours = transcribe(checkpoint, spectrogram)
    ids = peer.generate(**heard, return_dict_in_generate=True)["sequences"]
    assert ours.prompt_ids + ours.ids == ids[0].tolist()
    assert ours.language == "en" and "today" in ours.text
    logits = checkpoint.transformer(spectrogram[None], ids)
    record_property("gap", gap := relative_gap(logits, peer(**heard, decoder_input_ids=ids).logits))
    assert gap < 1e-4 and len(checkpoint.speech.alignment_heads) == 6


@torch.inference_mode()
def test_minilm_embeds_as_its_modules_say(record_property):
    name, texts = "sentence-transformers/all-MiniLM-L6-v2", [*ENGLISH, " ".join(ENGLISH * 6)]
    peer, tokenizer = open_peer(downloaded(name))
    inputs = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
    sums = (peer(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(dim=1)
    with pytest.warns(GlassformerWarning, match="first 256 tokens"):
        ours = embed(load_checkpoint(name), texts)
    record_property("gap", gap := relative_gap(ours, sums / sums.norm(dim=1, keepdim=True)))
    assert gap < 1e-4


@torch.inference_mode()
def test_distilbert_finds_an_answer_beyond_the_first_window(record_property):
    name = "distilbert/distilbert-base-cased-distilled-squad"
    (peer, tokenizer), checkpoint = open_peer(downloaded(name)), load_checkpoint(name)
    question, context = "What does my sister keep?", f"{ENGLISH[3]} " * 45 + ENGLISH[1]
    answer = answer_question(checkpoint, question, context)
    assert "three goats" in answer.text and len(tokenizer(context).input_ids) > 384
    ids = torch.tensor([answer.window.ids])
    theirs = torch.stack(peer(ids).to_tuple(), dim=-1)
    record_property("gap", gap := relative_gap(checkpoint.transformer(ids), theirs))
    assert gap < 1e-4
