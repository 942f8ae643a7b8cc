"""Each kind of import goes through our folder, torch's tools and the export's refusal."""

from dataclasses import fields
from functools import partial

import pytest
import torch

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.checkpoints.huggingface.export import export_marian
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import ModelError
from tests.checkpoints.media_peers import write_vision_peer, write_whisper_peer
from tests.checkpoints.peers import edit_json, write_modules, write_peer
from tests.helpers import random_checkpoint, random_inputs


def write_embedder(folder):
    write_peer("bert", folder, "Bare", num_hidden_layers=1)
    write_modules(folder, {"pooling_mode": "max"}, "Pooling", "Normalize")
    prompts = {"prompts": {"query": "the ", "passage": "a "}, "default_prompt_name": "query"}
    edit_json(folder / "config_sentence_transformers.json", **prompts)
    edit_json(folder / "sentence_bert_config.json", max_seq_length=9)


SHALLOW = {"encoder_layers": 1, "decoder_layers": 1}
FEW_EXPERTS = {"num_hidden_layers": 1, "num_experts": 2, "num_experts_per_tok": 1}
WRITERS = {
    "gemma2": partial(write_peer, "gemma2", num_hidden_layers=2),
    "gemma3": partial(write_peer, "gemma3_text"),
    "mixtral": partial(write_peer, "mixtral", **FEW_EXPERTS),
    "qwen3_moe": partial(write_peer, "qwen3_moe", **FEW_EXPERTS),
    "mbart": partial(write_peer, "mbart", **SHALLOW),
    "mt5": partial(write_peer, "mt5", num_layers=1, num_decoder_layers=1),
    "embedder": write_embedder,
    "answerer": partial(write_peer, "distilbert", head="QuestionAnswering", n_layers=1),
    "vit": partial(write_vision_peer, "ViT", num_hidden_layers=1),
    "dinov2": partial(write_vision_peer, "Dinov2", head="Model", num_hidden_layers=1),
    "whisper": partial(write_whisper_peer, encoder_layers=1),
}


@pytest.fixture(scope="module", params=WRITERS)
def checkpoint(request, tmp_path_factory):
    WRITERS[request.param](folder := tmp_path_factory.mktemp(request.param))
    return load_checkpoint(folder)


def test_our_folder_keeps_everything(checkpoint, tmp_path):
    save_folder(checkpoint, tmp_path)
    again, inputs = load_folder(tmp_path), random_inputs(checkpoint.config)
    assert torch.equal(again.transformer(*inputs), checkpoint.transformer(*inputs))
    assert again.target_tokenizer.to_bytes() == checkpoint.target_tokenizer.to_bytes()
    apart = ("transformer", "source_tokenizer", "target_tokenizer", "name", "task_prefixes")
    for name in (one.name for one in fields(Checkpoint) if one.name not in apart):
        assert getattr(again, name) == getattr(checkpoint, name), name


def test_torch_exports_and_compiles_it(checkpoint):
    model = checkpoint.transformer
    first, second = (tuple(random_inputs(model.config, 2, length=9)) for _ in range(2))
    expected = model(*second)
    torch.testing.assert_close(torch.export.export(model, first).module()(*second), expected)
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(*second), expected)


def test_marian_cannot_hold_it(checkpoint, tmp_path):
    with pytest.raises(ModelError, match=r"Cannot export with|Marian cannot express"):
        export_marian(checkpoint, tmp_path / "marian")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"norm_placement": "both", "final_norm": False}, "both sides"),
        ({"experts": 2}, "experts"),
        ({"score_cap": 2.0}, "soft cap"),
        ({"logit_cap": 2.0}, "soft cap"),
        ({"layer_scale": True}, "layer_scale"),
        ({"d_scale": 9.0}, "d_scale"),
    ],
)
def test_the_export_names_each_mechanism_that_marian_lacks(setting, named, tmp_path):
    with pytest.raises(ModelError, match=named):
        export_marian(random_checkpoint(**setting), tmp_path)
