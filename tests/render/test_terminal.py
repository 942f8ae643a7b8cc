import re

import pytest
import torch

from glassformer.tracing.recorder import record
from glassformer.tracing.text import record_text
from tests.helpers import random_checkpoint, random_config, random_transformer


@pytest.mark.parametrize("seed", range(8))
def test_the_walk_of_any_model_reaches_probabilities_in_a_few_screens(seed, shown):
    config = random_config(seed)
    ids = {
        stack: [3, 4, 5, 2]
        for stack in ("encoder", "decoder")
        if getattr(config, f"{stack}_layers")
    }
    recording = record(random_transformer(config), ids)
    lines = shown(recording).splitlines()
    assert any(line.startswith("probabilities  p = softmax(logits)") for line in lines)
    assert len(lines) < (260 if config.experts else 200)
    assert max(map(len, lines)) <= 80
    everything = shown(recording, ["*"])
    assert all(f"\n{name}  " in everything for name in recording.values)


def test_a_step_in_full_shows_every_number(shown):
    name = "encoder.1.feed_forward.hidden"
    recording = record_text(random_checkpoint(d_ff=40), "abc", "d", steps=[name])
    text = shown(recording, [name])
    rows = [
        [
            float(cell)
            for cells in re.findall(rf"^  {label} +(.*)$", text, re.M)
            for cell in cells.split()
        ]
        for label in ("a", "b", "c", "</s>")
    ]
    torch.testing.assert_close(torch.tensor(rows), recording.values[name], atol=5.1e-4, rtol=0)


def test_attention_is_shaded_with_or_without_colour(shown, monkeypatch):
    recording = record_text(random_checkpoint("decoder"), "abc")
    assert "█1.00" in shown(recording)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert re.search(r"\x1b\[[\d;]*48;[\d;]+m ?1\.00", shown(recording))


def test_text_stays_text(shown):
    text = "[bold]:dog:\x1b[2J\n"
    recording = record_text(random_checkpoint(alphabet=text), text, text)
    for steps in (None, ["*.ids", "logits"]):
        output = shown(recording, steps)
        assert "[bold]:dog:\\x1b[2J\\n" in output
        assert "\x1b" not in output
