import pytest

from glassformer.render.formats import save
from glassformer.render.terminal import walk as terminal
from tests.render.document.reading import read_walk


@pytest.fixture
def shown(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def show(recording, steps=None):
        terminal.show(recording, steps)
        return capsys.readouterr().out

    return show


@pytest.fixture
def markdown(tmp_path):
    def write(recording, steps=None):
        save(recording, tmp_path / "walk.md", steps)
        return read_walk((tmp_path / "walk.md").read_text(encoding="utf-8"))

    return write
