"""Each thing that can be wrong with a model's name or folder gets a message of its own."""

import os
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file

from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.huggingface import hub
from glassformer.checkpoints.loading import STARTER, load_checkpoint
from glassformer.checkpoints.weights import count_parameters
from glassformer.core.transformer import Transformer
from glassformer.errors import ModelError
from tests.checkpoints.peers import edit_json, write_peer
from tests.helpers import random_checkpoint, random_config

WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bart")
    write_peer("bart", folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture(autouse=True)
def asked(monkeypatch, tmp_path):
    """The names that would have gone to the Hub."""
    names = []

    def fetch(name, revision, weights):
        names.append(name)
        raise ModelError("asked the Hub")

    monkeypatch.setattr(hub, "fetch", fetch)
    monkeypatch.chdir(tmp_path)
    return names


def refused(model, message):
    with pytest.raises(ModelError, match=message):
        load_checkpoint(model)


@pytest.mark.parametrize(
    "name",
    [
        "my-model",
        "./a",
        "../a",
        "/no/such",
        "~/no-such",
        "a/b/c",
        "a/b/",
        "runs/b",
        "C:\\a",
        "a b/c",
    ],
)
def test_a_path_never_goes_to_the_network(name, asked):
    Path("runs").mkdir()
    refused(name, "There is no folder")
    refused(Path("owner/name"), "There is no folder")
    assert not asked


def test_names_go_to_the_hub_unless_a_folder_has_them(asked):
    for name in ("owner/name-1.5", "gpt2", "t5-small"):
        refused(name, "asked the Hub")
    save_folder(random_checkpoint(), Path("gpt2"))
    assert load_checkpoint("gpt2").config.is_encoder_decoder
    assert asked == ["owner/name-1.5", "openai-community/gpt2", "google-t5/t5-small"]


def test_the_starter_has_a_name_unless_a_model_here_has_it():
    Path("starter").mkdir()
    assert load_checkpoint("starter").name == "the starter model"
    save_folder(random_checkpoint(), Path("starter"))
    assert load_checkpoint("starter").config.d_model == 8


def test_what_is_no_model_folder(folder, tmp_path):
    refused("", "name is empty")
    refused("x" * 5000, "Cannot read")
    refused(folder / WEIGHTS, "is a file. Name the model's folder")
    refused(tmp_path, "neither model.json nor config.json")
    (tmp_path / "unfinished-run").mkdir()
    refused(tmp_path, "Training has saved no model")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "family 'mamba'. glassformer opens these: .*marian"),
        ({"model_type": None}, "has no model_type"),
        ({"architectures": ["BartForQuestionAnswering"]}, "lacks the head"),
        ({"activation_function": "mish"}, 'activation_function to "mish".* It knows relu'),
        ({"normalize_before": True}, "normalize_before to true"),
        ({"decoder_ffn_dim": 21}, "must equal encoder_ffn_dim"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"d_model": "wide"}, 'd_model to "wide"'),
        ({"d_model": 13}, "impossible model"),
        ({"encoder_layers": 10**6}, "encoder_layers = 1,000,000"),
        ({"max_position_embeddings": 10**30}, "max_length = "),
        ({"d_model": 3 * 10**5, "encoder_layers": 500}, "GB of memory"),
        ({"encoder_layers": 3}, "lacks tensors .*: encoder.layers.2.fc1.bias"),
        ({"encoder_layers": 1}, "does not use: encoder.layers.1.fc1.bias"),
        ({"tie_word_embeddings": False}, "lacks tensors .*lm_head.weight"),
        ({"max_position_embeddings": 50}, r"has shape \(96, 12\)"),
    ],
)
def test_a_config_that_we_cannot_run(folder, changes, message):
    edit_json(folder / "config.json", **changes)
    refused(folder, message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_beams": 0}, "impossible generation setting"),
        ({"forced_bos_token_id": 9999}, "name token 9999"),
        ({"bad_words_ids": "none"}, "bad_words_ids"),
    ],
)
def test_impossible_generation_settings(folder, changes, message):
    edit_json(folder / "generation_config.json", **changes)
    refused(folder, message)


@pytest.mark.parametrize(
    "name",
    ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS],
)
@pytest.mark.parametrize("share", [0, 0.9])
def test_a_damaged_file_is_named(folder, name, share):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(share * len(content))])
    refused(folder, f"{name} is damaged")


def test_missing_files(folder):
    for name in ("tokenizer.json", "merges.txt"):
        (folder / name).unlink()
    refused(folder, "no tokenizer. It needs tokenizer.json, or vocab.json and merges.txt")
    (folder / WEIGHTS).unlink()
    refused(folder, "has no weights")


def test_shards_must_be_there_and_beside_their_index(folder):
    (folder / WEIGHTS).unlink()
    index = folder / f"{WEIGHTS}.index.json"
    index.write_text('{"weight_map": {"a": "part-1.safetensors"}}')
    refused(folder, "part-1.safetensors is missing")
    edit_json(index, weight_map={"a": "../part-1.safetensors"})
    refused(folder, "is damaged")


def test_quantised_tensors_are_refused(folder):
    tensors = load_file(folder / WEIGHTS)
    save_file({name: one.to(torch.int8) for name, one in tensors.items()}, folder / WEIGHTS)
    refused(folder, "quantised")


def test_a_tokenizer_larger_than_its_model(folder):
    tensors = {name: one.clone() for name, one in load_file(folder / WEIGHTS).items()}
    tensors["model.shared.weight"] = tensors["model.shared.weight"][:200]
    tensors["final_logits_bias"] = tensors["final_logits_bias"][:, :200]
    save_file(tensors, folder / WEIGHTS)
    edit_json(folder / "config.json", vocab_size=200)
    refused(folder, "tokenizer of .* but the model has 200")


def test_the_code_of_a_folder_never_runs(folder, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (folder / "modeling.py").write_text(f"import os; os.mkdir({str(tmp_path / 'made')!r})")
    edit_json(folder / "config.json", auto_map={"AutoModel": "modeling.Model"})
    load_checkpoint(folder)
    (folder / WEIGHTS).unlink()
    torch.save({"weight": Maker()}, folder / "pytorch_model.bin")
    refused(folder, "never runs a model's code")
    assert not (tmp_path / "made").exists()
    for content in (b"", b"version https://git-lfs", pickle.dumps([1], protocol=2)):
        (folder / "pytorch_model.bin").write_bytes(content)
        refused(folder, "is damaged")


def test_our_own_format_is_checked_before_anything_is_allocated(tmp_path, monkeypatch):
    save_folder(random_checkpoint(), tmp_path)
    description = tmp_path / "model.json"
    text = description.read_text()
    for old, new, message in [
        ('"decoder_layers": 2', '"decoder_layers": 1000000', "decoder_layers = 1,000,000"),
        ('"max_length": 64', '"max_length": 10000000000', "max_length = 10,000,000,000"),
        ('"end_id": 2', '"end_id": 99', "name token 99"),
        ('"start_id": 1', '"start_id": null', "needs a start token"),
    ]:
        description.write_text(text.replace(old, new))
        refused(tmp_path, message)
    description.write_text(text)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000))
    refused(tmp_path, "GB of memory")


@pytest.mark.parametrize("seed", range(10))
def test_parameters_are_counted_without_building_them(seed):
    config = random_config(seed)
    assert count_parameters(config) == sum(one.numel() for one in Transformer(config).parameters())


def test_an_empty_tokenizer_is_named_and_no_library_logs(tmp_path, capfd):
    folder = shutil.copytree(STARTER, tmp_path / "model")
    (folder / "tokenizer.model").write_bytes(b"")
    with pytest.raises(ModelError, match=r"tokenizer\.model is missing or damaged"):
        load_checkpoint(folder)
    assert capfd.readouterr().err == ""
