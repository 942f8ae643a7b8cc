"""Containers, forks and signals."""

import os
import subprocess
import sys

import pytest

import glassformer as gf
from glassformer import devices

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork and SIGTERM")
POOL = """
import multiprocessing, torch, glassformer as gf
torch.set_num_threads(2)
texts, model = ["I am tired."] * 50, gf.load()
def again(anew):
    return (gf.load() if anew else model).translate(texts)
expected = model.translate(texts)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(again, [False, True]).get(timeout=60) == [expected] * 2
"""


@posix
def test_a_forked_pool_works_after_loading():
    subprocess.run([sys.executable, "-c", POOL], check=True)


def test_a_containers_cap_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_MEMORY_CAPS", [cap := tmp_path / "memory.max"])
    cap.write_text("max\n")
    model = gf.load()
    cap.write_text("5000000\n")
    with pytest.raises(gf.GlassformerError, match="Narrow the beam"):
        model.translate("Hi.", beam=100)
    with pytest.raises(gf.GlassformerError, match="GB of memory"):
        gf.load()


def test_a_very_wide_beam_says_at_once_what_it_will_cost():
    with pytest.warns(gf.GlassformerWarning, match="times as long"):
        gf.load().translate("Hi.", beam=1001)
