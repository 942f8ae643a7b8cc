"""The backward pass of real models of every kind, in each format."""

from dataclasses import replace

import pytest
import torch

from glassformer.render.figure.heatmap_data import heatmap_data
from glassformer.render.formats import save
from glassformer.render.gradients import as_step
from glassformer.render.overview import overview_steps
from glassformer.steps.backward import gradient_table
from glassformer.tracing.backward import sizes_sentence
from tests.helpers import random_config, random_transformer
from tests.render.document.reading import check_line
from tests.steps.test_gradients import CONFIGS
from tests.tracing.recordings import NEW_KINDS, with_loss

LARGE = {"vocab_size": 40, "d_model": 12, "tie_output": True, "source_vocab_size": None}
TIED = random_config(0, "encoder-decoder", **LARGE)


@pytest.mark.parametrize("config", [TIED, CONFIGS[5], NEW_KINDS["experts"], NEW_KINDS["sound"]])
def test_an_overview_works_out_every_gradient_from_what_it_records(config, markdown, shown):
    recording = with_loss(random_transformer(config), steps=overview_steps(config, backward=True))
    parts = markdown(recording)
    ours = {name: part for name, part in parts.items() if name.startswith("gradient.")}
    assert not any("No cell is worked out" in part.prose for part in ours.values())
    rest = [parts[title] for title in ("The loss", "Gradient descent", "Adam")]
    assert all(sum(map(check_line, part.lines)) for part in rest)
    assert sum(check_line(line) for part in ours.values() for line in part.lines) > 30
    printed = shown(recording)
    assert all(f"\n{name.removeprefix('gradient.')}  " in printed for name in ours)
    assert max(map(len, printed.splitlines())) <= 90


def test_a_tied_table_is_shown_once_by_its_largest_rows(markdown, shown):
    recording = with_loss(random_transformer(TIED))
    parts, true = markdown(recording), recording.gradients["encoder.E"]
    assert not {"gradient.decoder.E", "gradient.W_out"} & parts.keys()
    part = parts["gradient.encoder.E"]
    rows = [int(label[1:]) for label in part.labels["∂L/∂E"][0]]
    assert set(rows) == set(true.norm(dim=1).topk(8).indices.tolist())
    assert part.matrix("∂L/∂E").astype(float) == pytest.approx(true[rows, :8].numpy(), abs=6e-4)
    starts = [line.partition(" = ")[0] for line in part.lines[:3]]
    assert starts == ["from encoder embedding", "from decoder embedding", "from logits"]
    assert "[the rest: 35 terms]" in " ".join(shown(recording, ["decoder.output"]).split())

    gradient = gradient_table(TIED)["W_out"]
    data = heatmap_data(as_step(recording, gradient)[0], gradient)
    columns = [int(label[1:]) for label in data.columns.labels]
    assert (data.values[0] == true.T[:, columns].numpy()).all() and len(columns) == 14


def test_adam_is_torchs_even_for_a_tiny_gradient(markdown):
    recording, name = with_loss(random_transformer(TIED)), "decoder.0.self_attention.W_Q"
    for factor in (1, 1e-6):
        gradients = {x: one * factor for x, one in recording.gradients.items()}
        parts = markdown(replace(recording, gradients=gradients), ["decoder.0.self_attention.q"])
        weight = recording.parameters[name][:8, :8].double().flatten().requires_grad_()
        weight.grad = gradients[name][:8, :8].double().flatten()
        torch.optim.Adam([weight], 0.001, (0.9, 0.98), 1e-9).step()
        result = float(parts["Adam"].lines[-1].split()[-1].replace("−", "-"))
        assert result == pytest.approx(weight[weight.grad.abs().argmax()].item(), abs=1e-6)
        assert all(map(check_line, parts["Adam"].lines))


def test_the_line_of_a_very_unlikely_token_recomputes(markdown):
    edits = {"logits": lambda x: x - 9 * torch.eye(*x.shape).roll(1, dims=1)}
    (line,) = markdown(with_loss(random_transformer(TIED), edits=edits), ["probabilities"])[
        "gradient.probabilities"
    ].lines
    assert check_line(line) and len(line.split()[-1]) > 5


def test_the_sentence_on_sizes_follows_the_numbers():
    config = random_config(0, "decoder", decoder_layers=2, norm_placement="post")
    recording = with_loss(random_transformer(config))

    def sentence(first, last):
        sizes = dict.fromkeys(recording.loss.sizes, 0.0)
        sizes |= {"decoder.0.self_attention.W_Q": first, "decoder.1.self_attention.W_O": last}
        return sizes_sentence(replace(recording, loss=replace(recording.loss, sizes=sizes)))

    assert "last layer's weights is 4.0 times" in sentence(1, 4) and "warm-up" in sentence(1, 4)
    assert "first layer's weights is 4.0 times" in sentence(4, 1) and "warm" not in sentence(4, 1)


def test_a_figure_has_the_sizes_and_a_gradient(tmp_path):
    save(with_loss(random_transformer(TIED)), tmp_path / "x.svg")
    text = (tmp_path / "x.svg").read_text(encoding="utf-8")
    assert "length by layer" in text and "∂L/∂A = G Vᵀ" in text
