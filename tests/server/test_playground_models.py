"""A model that was trained in the playground stays until its owner deletes it."""

import json
import os
import subprocess
import sys
import time
from urllib.parse import urlencode

import psutil
import pytest

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from tests.helpers import random_checkpoint
from tests.server.conftest import Served, serving

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
PAIRS = "".join(f"{n * 7919 % 10007}\t{n}\n" for n in range(300)).encode()


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSFORMER_DATA", str(tmp_path / "data"))
    return tmp_path / "data" / "playground-models"


def ask(server, route, **asked):
    status, answer, _ = server.ask(f"/playground/{route}", asked)
    assert status == 200, answer
    return answer


def train(server, name, content=b""):
    query = urlencode({"request": json.dumps({"name": name, "minutes": 30})})
    return server.ask(f"/playground/train?{query}", content)[:2]


def until(found):
    for _ in range(2400):
        if result := found():
            return result
        time.sleep(0.1)
    pytest.fail("It never happened.")


def has_begun(server):
    run = ask(server, "progress")
    assert run["state"] == "running", run["messages"]
    return run["watched"] and len(run["watched"]["moments"]) > 1


def put(library, name):
    save_folder(random_checkpoint("encoder-decoder"), library / name)
    return library / name


def test_stopping_the_server_saves_the_model_and_another_server_leaves_it_alone(models, library):
    with serving(models) as other:
        with serving(models) as server:
            assert train(server, "../../Mein Wörterbuch.tsv", PAIRS)[0] == 200
            assert train(server, "reverse")[0] == 409
            until(lambda: has_begun(server))
            (seen,) = ask(other, "about")["trained"]
            assert seen["learning"] and seen["model"] is None and seen["trouble"] is None
            assert other.ask("/playground/delete", {"model": seen["name"]})[0] == 409
        (kept,) = ask(other, "about")["trained"]
        assert kept["title"] == "Mein Wörterbuch.tsv" and kept["score"]["step"] > 0
        of = {"model": kept["name"], "text": "123"}
        expected = gf.load(kept["folder"]).trace("123").output
        assert ask(other, "trace", of=of)["about"]["output"] == expected
    (folder,) = library.iterdir()
    assert str(folder) == kept["folder"]
    assert os.name != "posix" or folder.stat().st_mode & 0o077 == 0
    # No copy of the pairs is left, as text or as tokens.
    left = {one.name for one in folder.iterdir() if not one.name.startswith(("model.", "token"))}
    assert left == {"playground.json", "log.jsonl", "curves.png", "watch.html"}


def test_a_killed_server_leaves_a_saved_model_and_no_learner(library, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "glassformer", "serve", "--port", "0", "--no-browser"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = next(one for one in process.stderr if "http://" in one)
            server = Served(int(line.split("127.0.0.1:")[1].split(".")[0]))
            train(server, "pairs.tsv", PAIRS)
            until(lambda: has_begun(server))
            children = psutil.Process(process.pid).children()
        finally:
            process.kill()

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert children and until(lambda: all(map(has_ended, children)))
    (folder,) = library.glob("[!.]*")
    assert gf.load(folder).translate(["123"]) and (folder / "log.jsonl").exists()
    assert not (folder / "unfinished-run").exists() and not list(scratch.glob("glassformer-*"))


def test_a_run_that_is_stopped_before_it_begins_leaves_nothing(models, library):
    earlier = put(library, "earlier")
    with serving(models) as server:
        train(server, "reverse")
        for _ in range(2):
            ask(server, "stop")
        until(lambda: ask(server, "progress")["state"] != "stopping")
        assert ask(server, "progress")["state"] == "cancelled"
    assert list(library.iterdir()) == [earlier]


def test_the_score_is_that_of_the_model_that_is_offered(models, library):
    scores = {50: 20.0, 100: 61.5, 150: 40.0}
    lines = (json.dumps({"step": n, "chrf": x, "valid_loss": 1}) for n, x in scores.items())
    (put(library, "mine") / "log.jsonl").write_text("\n".join(lines))
    with serving(models) as server:
        (mine,) = ask(server, "about")["trained"]
    assert mine["score"] == {"step": 100, "chrf": 61.5, "hasLearnt": True}


def test_damaged_folders_are_reported_and_can_be_deleted(models, library):
    for name in ("playground.json", "log.jsonl"):
        (put(library, "sound") / name).write_text("[1]")
    (library / "empty").mkdir()
    (library / "notes.txt").touch()
    (put(library, "garbled") / "model.json").write_bytes(b"\xff")
    weights = put(library, "cut") / "model.safetensors"
    with serving(models) as server:
        assert "cut" in [one["name"] for one in ask(server, "about")["models"]]
        weights.write_bytes(weights.read_bytes()[:-9])
        about = ask(server, "about")
        assert [one["name"] for one in about["models"]][2:] == ["sound"]
        damaged = [one for one in about["trained"] if one["trouble"]]
        assert sorted(one["name"] for one in damaged) == ["cut", "empty", "garbled"]
        for one in damaged:
            assert "damaged" in one["trouble"] and one["folder"] in one["trouble"]
            ask(server, "delete", model=one["name"])
    assert sorted(one.name for one in library.iterdir()) == ["notes.txt", "sound"]


def test_only_a_listed_model_can_be_deleted_or_downloaded(models, library):
    beside, mine = put(library.parent, "beside"), put(library, "mine")
    with serving(models) as server:
        for name in ("", ".", "..", "../beside", str(beside), str(mine), "mine/", "starter"):
            for route in ("delete", "download"):
                assert server.ask(f"/playground/{route}", {"model": name})[0] == 404
    assert beside.exists() and mine.exists()


def test_a_data_folder_that_cannot_be_written_is_named_before_any_training(models, library):
    library.parent.touch()
    with serving(models) as server:
        status, answer = train(server, "reverse")
        assert status == 400 and str(library) in answer["error"]
        assert ask(server, "about")["trained"] == [] and ask(server, "progress") is None
