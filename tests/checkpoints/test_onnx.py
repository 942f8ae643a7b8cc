"""The exported graph, run by ONNX Runtime."""

from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch

import glassformer as gf
from glassformer.checkpoints import onnx_graph
from glassformer.checkpoints.folder import save_folder
from glassformer.core.tap import Probe
from glassformer.errors import ModelError
from glassformer.steps.table import step_table
from tests.helpers import (
    random_bare_encoder,
    random_checkpoint,
    random_config,
    random_inputs,
    random_media_config,
    random_transformer,
)

# Each export takes seconds. Live pages test more kinds of graph.
CONFIGS = {
    **{f"random {seed}": random_config(seed) for seed in (2, 5, 7)},
    "vectors": random_bare_encoder(2),
    "pictures": random_media_config(3, "image"),
    "sound": random_media_config(4, "audio"),
}


def run(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    given = [*inputs, torch.zeros_like(inputs[0])]  # the last, if it takes segments
    feeds = {one.name: x.numpy() for one, x in zip(session.get_inputs(), given, strict=False)}
    names = [one.name for one in session.get_outputs()]
    return dict(zip(names, map(torch.from_numpy, session.run(None, feeds)), strict=True))


@pytest.mark.parametrize("name", CONFIGS)
def test_every_step_is_an_output_at_any_size(name, tmp_path):
    model = random_transformer(config := CONFIGS[name]).float().eval()
    onnx_graph.write_onnx(model, path := tmp_path / "model.onnx", name)
    for rows, length in (1, 1), (3, 9):
        inputs, steps = random_inputs(config, rows, length), {}
        inputs = [x.float() if x.is_floating_point() else x for x in inputs]
        answer = model(*inputs, tap=Probe(step_table(config), steps.setdefault))
        found = run(path, *inputs)
        torch.testing.assert_close(found, steps, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(next(iter(found.values())), answer, atol=1e-4, rtol=1e-4)


def test_the_command_writes_a_valid_file_without_the_paths_of_this_machine(cli, tmp_path):
    save_folder(random_checkpoint(encoder_layers=1, decoder_layers=1), tmp_path / "model")
    cli("export", path := tmp_path / "model.onnx", "-m", tmp_path / "model")
    onnx.checker.check_model(path, full_check=True)
    assert str(Path(gf.__file__).parent).encode() not in path.read_bytes()
    trace = gf.load(tmp_path / "model").trace("a bad face.")
    found = run(path, trace["encoder.ids"][None], trace["decoder.ids"][None])
    torch.testing.assert_close(found["logits"][0], trace["logits"], atol=1e-4, rtol=0)


def test_a_model_beyond_the_format_is_refused_with_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_graph, "_MOST_BYTES", 1000)
    with pytest.raises(ModelError, match="an ONNX file holds"):
        onnx_graph.write_onnx(gf.load().transformer, tmp_path / "model.onnx", "it")
    assert not list(tmp_path.iterdir())
