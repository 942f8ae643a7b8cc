"""No output replaces an input, and a partial output is private and does not last."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import glassformer as gf
from glassformer import examples
from glassformer.checkpoints.loading import STARTER
from glassformer.errors import OutputError
from glassformer.files import replacing, write_text
from tests.helpers import COMMAND

posix = pytest.mark.skipif(os.name != "posix", reason="it needs modes, links and signals")
PAIRS = "Good morning.\tMoin!\nGood night.\tNacht!\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tm.tsv").write_text(PAIRS)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@posix
@pytest.mark.parametrize("flag", ["--memory", "--glossary"])
@pytest.mark.parametrize("name", ["tm.tsv", "sub/../tm.tsv", "soft.txt", "hard.txt", "up/tm.tsv"])
def test_an_input_is_not_replaced_under_any_name(cli, folder, flag, name):
    Path("sub").mkdir()
    Path("soft.txt").symlink_to("tm.tsv")
    Path("hard.txt").hardlink_to("tm.tsv")
    Path("up").symlink_to(folder)
    result = cli("translate", "-i", "tm.tsv", flag, "tm.tsv", "-o", name, "-m", "./never-opened")
    assert result.code == 2 and f"Cannot write {name}: it is" in result.err
    assert Path("tm.tsv").read_text() == PAIRS


@posix
@pytest.mark.parametrize(
    "command", ["translate", "generate", "explain", "heads", "why", "lens", "patch"]
)
def test_no_command_replaces_a_file_of_its_model(cli, folder, command):
    shutil.copytree(STARTER, "m")
    Path("out.html").symlink_to("m/model.json")
    before = contents(folder)
    extra = ["--versus", "a", "--word", "b", "--instead", "c"] if command == "patch" else []
    for output in "out.html", "m/model.safetensors":
        result = cli(command, "Hi.", "-m", "m", "-o", output, *extra)
        assert result.code == 2 and "input" in result.err
    assert contents(folder) == before


def test_the_hubs_cache_is_an_input_and_a_translation_beside_a_model_is_not(
    cli, folder, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder))
    assert "among the inputs" in cli("translate", "Hi.", "-m", "a/b", "-o", "tm.tsv").err
    shutil.copytree(STARTER, "m")
    Path("m/test.de").write_text("old")
    assert cli("translate", "I love dogs.", "-m", "m", "-o", "m/test.de").code == 0
    assert Path("m/test.de").read_text() == "Ich liebe Hunde.\n"


def test_an_example_is_not_replaced_by_its_explanation(cli, folder):
    shutil.copy(Path(examples.__file__).with_name("i-love-dogs.toml"), "mine.md")
    assert "it is an input" in cli("explain", "--example", "mine.md", "-o", "mine.md").err


@pytest.mark.parametrize("role", ["file", "valid", "vectors", "config"])
@pytest.mark.parametrize("name", ["log.jsonl", "tokenizer.json", "unfinished-run/data.tsv"])
def test_a_run_replaces_none_of_its_inputs(folder, role, name):
    (path := folder / "m" / name).parent.mkdir(parents=True)
    path.write_text("dropout = 0.1" if role == "config" else PAIRS)
    before = contents(folder)
    with pytest.raises(OutputError, match="input"):
        gf.train(**{"file": "tm.tsv", role: path}, output="m", overwrite=True, steps=1)
    assert contents(folder) == before


def test_a_run_does_not_replace_the_model_that_it_starts_from(cli, folder):
    shutil.copytree(STARTER, "m")
    result = cli("train", "tm.tsv", "--init", "m", "-o", folder / "m", "--overwrite")
    assert result.code == 2 and "it is the input m" in result.err


@pytest.mark.parametrize(
    ("stream", "arguments", "message"),
    [
        ("stdin", ["translate", "-o", "tm.tsv"], "standard input is read from it"),
        ("stdout", ["translate", "-i", "tm.tsv"], "Standard output goes to tm.tsv"),
        ("stdout", ["corpus", "tm.tsv"], "Standard output goes to tm.tsv"),
        ("stdout", ["evaluate", "a.tsv", "--memory", "tm.tsv"], "Standard output goes to tm.tsv"),
        ("stdout", ["verify", "tm.tsv:Model"], "Standard output goes to tm.tsv"),
        ("stdout", ["lens", "Hi.", "--json", "-o", "tm.tsv"], "Both -o and standard output"),
    ],
)
def test_a_redirection_counts(cli, folder, monkeypatch, stream, arguments, message):
    with Path("tm.tsv").open("a+") as file, monkeypatch.context() as patch:
        patch.setattr(sys, stream, file)
        result = cli(*arguments)
    assert result.code == 2 and message in result.err
    assert Path("tm.tsv").read_text() == PAIRS


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o664])
def test_a_scratch_file_is_no_more_readable_than_its_output(folder, mode):
    (path := Path("tm.tsv")).chmod(mode)
    with replacing(path) as scratch:
        assert not scratch.stat().st_mode & 0o077
        scratch.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="it gives a file away")
def test_an_output_keeps_its_owner_and_group(folder):
    os.chown(path := Path("tm.tsv"), 1234, 5678)
    write_text(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_the_next_writer_clears_what_a_killed_one_left_but_not_a_live_ones(cli, folder):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    names = [f".out[1].partial-{pid}.txt" for pid in (dead.pid, os.getpid(), os.getppid())]
    for name in names:
        Path(name).touch()
    write_text(Path("out[1].txt"), "new")
    assert {path.name for path in folder.iterdir()} == {"tm.tsv", "out[1].txt", names[2]}
    Path(f"marian/.export.partial-{dead.pid}").mkdir(parents=True)
    assert "exists already" not in cli("export", "marian", "-m", "./absent").err


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_stopped_translation_leaves_nothing(folder, name):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "translate", "-o", "tm.tsv"], **pipes) as process:
        process.stdin.write("Ça va à l'été.\n".encode("cp1252"))
        process.stdin.flush()
        assert b"Warning: Reading" in process.stderr.readline()  # so the work has begun
        process.send_signal(signal.Signals[name])
        assert process.wait(60) == -signal.Signals[name]
    assert contents(folder) == {folder / "tm.tsv": PAIRS.encode()}


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_removes_scratch_files_and_copies_of_pipes(folder, name):
    script = (
        "import signal, pathlib, glassformer.cli as cli, glassformer.files as files\n"
        "from glassformer.text.streams import InputFile\n"
        "def work(*_, **__):\n"
        "    copy = InputFile(None).rereadable()\n"
        "    with files.replacing(pathlib.Path('tm.tsv')):\n"
        f"        signal.raise_signal(signal.{name})\n"
        "cli.build_app = lambda: work\n"
        "cli.main()"
    )
    environment = os.environ | {"TMPDIR": str(folder)}
    done = subprocess.run([sys.executable, "-c", script], input=b"text", env=environment)
    assert done.returncode == -signal.Signals[name]
    assert list(folder.iterdir()) == [folder / "tm.tsv"]
