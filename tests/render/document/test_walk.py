import pytest
import torch

from glassformer.render.formats import save
from glassformer.tracing.recorder import record
from tests.helpers import random_config, random_transformer
from tests.render.document.reading import check_line, read_walk

IDS = {"encoder": [3, 0, 5, 2, 4] * 4, "decoder": [1, 4, 3]}


@pytest.fixture
def walk(tmp_path):
    def run(recording, steps=None):
        save(recording, tmp_path / "walk.md", steps)
        return read_walk((tmp_path / "walk.md").read_text(encoding="utf-8"))

    return run


def model(seed=0, **fixed):
    sizes = {"d_model": 12, "heads": 3, "vocab_size": 40, "encoder_layers": 2}
    return random_transformer(random_config(seed, "encoder-decoder", **sizes | fixed), seed)


@pytest.mark.parametrize("seed", range(5))
def test_a_long_sum_of_a_real_model_is_cut_and_still_adds_up(walk, seed):
    lines = [line for part in walk(record(model(seed), IDS)).values() for line in part.lines]
    assert sum(map(check_line, lines)) > 30
    assert any("[the rest: 7 terms]" in line for line in lines)


def test_a_window_says_what_it_leaves_out_and_shows_true_numbers(walk):
    recording = record(model(), IDS)
    parts = walk(recording)
    weights = parts["encoder.0.self_attention.weights"]
    assert "the first 2 of 3 heads, the first 16 of 20 queries" in weights.prose
    true = recording.values["encoder.0.self_attention.weights"][1, :16, :16]
    assert weights.matrix("A, head 1").astype(float) == pytest.approx(true.numpy(), abs=5.1e-4)
    assert "only layer 0" in parts["A trace"].prose
    assert not any(name.startswith("encoder.1.") for name in parts)

    columns = [int(label[1:]) for label in parts["logits"].labels["logits"][1]]
    logits = recording.values["logits"]
    assert set(logits.argmax(dim=1).tolist()) <= set(columns)
    shown = parts["logits"].matrix("logits").astype(float)
    assert shown == pytest.approx(logits[:, columns].numpy(), abs=5.1e-4)


def test_a_recording_of_some_steps_shows_just_those(walk):
    name = "encoder.1.self_attention.weights"
    parts = walk(record(model(), IDS, steps=[name]))
    assert [key for key, part in parts.items() if part.tables] == [name]
    assert parts[name].matrix("A, head 2").shape == (20, 20)
    assert "No cell is worked out" in parts[name].prose


def test_an_edited_step_is_shown_and_not_worked_out(walk):
    name = "encoder.1.self_attention.heads"
    part = walk(record(model(), IDS, {name: torch.zeros_like}))[name]
    assert "was edited" in part.prose
    assert not part.lines


def test_numbers_that_are_not_finite_are_printed(walk):
    recording = record(model(), IDS, {"encoder.embedding": lambda x: x / 0})
    assert walk(recording)["encoder.output"].tables["H"][0][0] == "nan"
