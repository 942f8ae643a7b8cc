import random

import pytest


@pytest.fixture
def pairs(tmp_path):
    """A task that a very small model learns in seconds: spell a word in capitals, backwards."""
    rng = random.Random(0)
    words = {"".join(rng.choices("abcde", k=rng.randint(2, 4))) for _ in range(900)}
    path = tmp_path / "pairs.txt"
    path.write_text("".join(f"{word}\t{word[::-1].upper()}\n" for word in sorted(words)))
    return path


@pytest.fixture
def no_curves(monkeypatch):
    """Drawing takes longer than these models take to train."""
    monkeypatch.setattr("glassformer.training.loop.draw_curves", lambda *_: None)
