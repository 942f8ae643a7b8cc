import os
from typing import NamedTuple

import pytest

# Test models are too small for threads to help, and tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"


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
