import os
import signal
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import pytest

from glassformer.instruction_sets import available, library_of

# Test models are too small for threads to help, and tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
# A job in the background, or under nohup, starts with these ignored. Some tests send them.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def data_folder(tmp_path_factory):
    """No test sees or touches the models that the user has trained in the playground."""
    os.environ["GLASSFORMER_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def seeded():
    """A test draws the same numbers whichever tests ran before it."""
    import torch

    torch.manual_seed(0)


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process: `cli("translate", "Hello")`."""
    from glassformer.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run


def pytest_generate_tests(metafunc):
    if "kernel_path" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("with_kernels")
        paths = available() + ["no kernels"] * (not only)
        metafunc.parametrize("kernel_path", paths, indirect=True)


@pytest.fixture
def kernel_path(request, monkeypatch):
    """Runs a test on each instruction set that this processor has: the best on three threads."""
    import torch

    from glassformer import kernels
    from glassformer.kernels import products

    name, usable = request.param, available()
    path = library_of(name)
    monkeypatch.setattr(kernels, "library", kernels.open_library(path) if name in usable else None)
    monkeypatch.setattr(products, "WORTHWHILE", True)
    before = torch.get_num_threads()
    torch.set_num_threads(3 if [name] == usable[:1] else 1)
    yield name
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def browser_named():
    """Starts each browser once."""
    from tests.browsers import launch

    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver, ExitStack() as browsers:
        yield cache(lambda name: browsers.enter_context(launch(driver, name)))
