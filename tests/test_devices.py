import os
import subprocess
import sys

import pytest
import torch

import glassformer as gf
from glassformer.devices import choose_device

# In a process of its own, with torch's real threads: 8 at the start, of which 1 core may be used.
CHOOSE = """
import os, torch
os.environ.pop("OMP_NUM_THREADS", None)
torch.set_num_threads(8)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from glassformer.devices import choose_device
{}
choose_device("cpu")
print(torch.get_num_threads())
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cores cannot be limited")
@pytest.mark.parametrize(
    ("choice", "threads"),
    [
        ("", 1),
        ("choose_device('cpu', 8)", 8),
        ("choose_device('cpu', 3)", 3),
        ("torch.set_num_threads(5)", 5),
        ("os.environ['OMP_NUM_THREADS'] = '8'", 8),
    ],
)
def test_threads_fit_the_cores_unless_the_user_chose(choice, threads):
    output = subprocess.check_output([sys.executable, "-c", CHOOSE.format(choice)])
    assert int(output) == threads


@pytest.fixture(params=["cuda", "mps"])
def gpu(request, monkeypatch):
    """torch claims to have one. Whatever tried to use it would fail."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: request.param == "cuda")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: request.param == "mps")
    return request.param


def test_only_cuda_is_used_unasked(gpu):
    assert choose_device().type == {"cuda": "cuda", "mps": "cpu"}[gpu]
    assert choose_device(gpu).type == gpu


@pytest.mark.filterwarnings("ignore:int8 is emulated")
@pytest.mark.parametrize("command", ["translate", "generate"])
def test_int8_means_the_cpu_unless_a_device_is_named(gpu, cli, command):
    arguments = command, "I love dogs.", "--precision", "int8"
    assert cli(*arguments).out.strip() == "Ich liebe Hunde."
    assert "int8 runs on a CPU" in cli(*arguments, "--device", gpu).err


@pytest.mark.filterwarnings("ignore:int8 is emulated")
def test_int8_means_the_cpu_in_python(gpu):
    assert gf.load(precision="int8").translate("I love dogs.") == ["Ich liebe Hunde."]


@pytest.mark.filterwarnings("ignore:int8 is emulated")
def test_int8_means_the_cpu_in_the_server(gpu, cli, monkeypatch):
    monkeypatch.setattr("glassformer.server.app.run", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    assert cli("serve", "--port", "0", "--precision", "int8").code == 0
