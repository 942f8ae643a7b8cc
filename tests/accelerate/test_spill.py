"""In int8 the float weights are in files, and still serve traces and edits."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import regex
import torch

import glassformer as gf
from glassformer import kernels
from glassformer.checkpoints.loading import STARTER

pytestmark = pytest.mark.skipif(kernels.library is None, reason="the C kernels are not built here")
TEXT = "I am tired."


@pytest.fixture(autouse=True)
def _as_a_large_model(monkeypatch):
    monkeypatch.setattr("glassformer.accelerate.spill._LARGE_TABLE_BYTES", 0)
    monkeypatch.setattr("glassformer.accelerate.spill._LARGE_TABLE_ROWS", 0)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_floats_take_no_memory_until_they_are_read():
    (model := gf.load(precision="int8")).translate(TEXT)
    weight = model._checkpoint.transformer.output_head.w_out.weight

    def resident():
        maps = Path("/proc/self/smaps").read_text()
        return int(regex.search(rf"(?ms)^0*{weight.data_ptr():x}-.*?^Rss: *(\d+)", maps)[1])

    assert resident() == 0
    weight.sum()
    assert resident() == weight.nbytes // 1024


def test_a_trace_is_the_float_pass_even_once_the_folder_is_gone(tmp_path):
    model = gf.load(shutil.copytree(STARTER, tmp_path / "model"), precision="int8")
    shutil.rmtree(tmp_path / "model")
    assert torch.equal(model.trace(TEXT, "Ich")["logits"], gf.load().trace(TEXT, "Ich")["logits"])


def test_an_edit_stays():
    model = gf.load(precision="int8")
    weight, before = model.transformer.output_head.w_out.weight, model.translate(TEXT)
    weight.data[500] += 1
    edited = weight[500].clone()
    assert gf.load(precision="int8").translate(TEXT) == before
    model.translate(TEXT)
    assert torch.equal(weight[500], edited)


def test_without_a_temporary_folder_it_warns_and_works(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.warns(gf.GlassformerWarning, match="stay in memory"):
        model = gf.load(precision="int8")
    assert model.translate(TEXT) == gf.load().translate(TEXT)
