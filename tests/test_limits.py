"""The limits on models, traces and searches, under a cap on memory and processor time."""

import json
import subprocess
import sys

import pytest

from glassformer.checkpoints.folder import save_folder
from tests.helpers import random_checkpoint

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from glassformer.cli import main
for arguments in json.loads(sys.argv[1]):
    try:
        main([*arguments, "--device", "cpu"])
    except SystemExit as stop:
        print(stop.code)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_what_is_too_large_is_refused_before_it_is_allocated(tmp_path):
    save_folder(random_checkpoint("encoder", max_length=9000), tmp_path / "long")
    save_folder(random_checkpoint(), tmp_path / "wide")
    save_folder(random_checkpoint(d_head=20_000), tmp_path / "heavy")
    description = tmp_path / "wide" / "model.json"
    description.write_text(description.read_text().replace('"d_model": 8', '"d_model": 800000'))
    (tmp_path / "pairs.tsv").write_text("One dog.\tEin Hund.\nTwo dogs.\tZwei Hunde.\n")
    commands = [
        (["train", "pairs.tsv", "-o", "m", "--set", "d_model=400000"], "Choose a smaller model"),
        (["train", "pairs.tsv", "-o", "m", "--set", "max_length=9000000000"], "Choose a smaller"),
        (["translate", "a", "-m", "wide"], "Choose a smaller model"),
        (["explain", "a" * 9000, "-m", "long"], "--step"),
        (["explain", "a" * 9001, "-m", "long"], "at most 9,000"),
        (["translate", "a" * 60, "-m", "heavy", "--beam", "10000"], "Narrow the beam"),
        (["translate", "Hello.", "--beam", "900000000"], "from 1 to 10,000"),
    ]
    command = [sys.executable, "-c", CAPPED, json.dumps([arguments for arguments, _ in commands])]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=600)
    assert result.stdout.split() == ["2"] * len(commands), result.stderr
    for message, (_, expected) in zip(result.stderr.splitlines(), commands, strict=True):
        assert expected in message
