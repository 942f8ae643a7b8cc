"""Each operation's rules for gradients, against autograd on the model's own forward pass."""

from functools import cache

import pytest
import torch
from latex2mathml.converter import convert
from torch.nn import functional

from glassformer.render.document.calculation import calculation
from glassformer.steps.backward import as_latex, gradient_table, with_uses
from glassformer.steps.operations import RULES
from glassformer.tracing.arithmetic import work_out_gradient
from glassformer.tracing.backward import by_the_rules, decimals_to_show
from glassformer.tracing.parameters import equation_parameters
from tests.helpers import random_classifier, random_config, random_transformer
from tests.render.document.reading import check_line
from tests.tracing.recordings import every_kind, inputs_for, with_loss

SMALL = {"d_model": 3, "d_ff": 3, "heads": 2, "d_head": 2}
ROTARY = {"positions": "rotary", "d_head": 4, "rotary_fraction": 0.5, "heads": 4, "kv_heads": 2}
ROTARY |= {"rotary_scaling": "yarn", "rotary_factor": 4, "qk_norm": True, "tie_output": True}
PICTURE = {"encoder_input": "image", "positions": "learned", "segments": 0, "vocab_size": 0}
PICTURE |= {"channels": 3, "image_size": 6, "patch_size": 2, "zero_start_id": None}
CONFIGS = [
    random_config(0, "encoder-decoder", **SMALL | ROTARY),
    *(random_config(seed, kind, **SMALL) for seed in (1, 2) for kind in ("encoder", "decoder")),
    random_classifier(1, pooling="first_and_mean", output_function="softmax", **SMALL | PICTURE),
    *(
        random_classifier(0, pooling=pooling, output_function="softmax", **SMALL | tanh)
        for pooling in ("first", "mean", "max")
        for tanh in [{"output_transform": True, "output_activation": "tanh"}]
    ),
    *(
        one
        for one in every_kind(10, **SMALL)
        if one.output_function == "softmax" and not one.headless
    ),
]


@cache
def recording_of(config):
    return with_loss(random_transformer(config).double())


def test_the_rules_give_every_cell_that_autograd_gives():
    for config in CONFIGS:
        true = recording_of(config)
        floats = [name for name, one in true.values.items() if one.is_floating_point()]
        read = {name for step in true.steps for name in step.operands} | {"probabilities"}
        assert true.gradients.keys() == {*floats, *true.parameters} & read
        # Each gradient is wiped before it is worked out, and the next uses what the rule gave.
        wiped = {name: torch.full_like(one, torch.nan) for name, one in true.gradients.items()}
        ours = by_the_rules(type(true)(**vars(true) | {"gradients": wiped}), lambda _, x: x)
        for name, gradient in true.gradients.items():
            limit = 1e-9 + 1e-5 * (config.positions == "rotary") * max(1, gradient.abs().max())
            assert torch.allclose(ours.gradients[name], gradient, atol=limit), name


@pytest.mark.parametrize("config", CONFIGS[:5])
def test_the_recorded_gradients_are_those_of_a_plain_backward_call(config):
    recording, model = recording_of(config), random_transformer(config).double()
    segments = recording.segments("encoder") if config.encoder_layers else None
    logits = model(
        *(torch.tensor([ids]) for ids in inputs_for(config).values()),
        segments=segments and torch.tensor([segments]),
    )
    loss = functional.cross_entropy(logits[0], torch.tensor(recording.loss.labels), ignore_index=-1)
    loss.backward()
    assert recording.loss.value == pytest.approx(loss.item())
    for weight in model.parameters():
        weight.data = weight.grad
    for name, gradient in equation_parameters(model).items():
        torch.testing.assert_close(recording.gradients[name], gradient)
        assert recording.loss.sizes[name] == pytest.approx(gradient.norm().item(), abs=1e-6)


def test_the_lines_of_every_case_recompute_and_end_in_autograds_number():
    seen, visited, checked = [], set(), 0
    for config in CONFIGS:
        recording = recording_of(config)
        for name, gradient in gradient_table(config).items():
            kind = tuple((use.rule, use.transposed) for use in gradient.uses), gradient.axes
            kind += (recording.table[gradient.uses[0].step].factor > 1,)
            if kind in visited:
                continue
            visited.add(kind)
            values = recording.gradients[name]
            decimals = decimals_to_show(values, 3, 3, 12)
            cells = values.ne(0).nonzero().tolist(), values.eq(0).nonzero().tolist()
            for cell in {tuple(x[at]) for x in cells if x for at in (0, -1)}:
                parts = work_out_gradient(recording, name, cell, 2)
                seen += [part.case for part in parts]
                lines = calculation(parts, values[cell].item(), decimals, False, forward=3)
                checked += sum(map(check_line, lines))
    cases = [(key, one) for key, rule in RULES.items() for one in rule.cases if one.lines]
    assert [key for key, one in cases if one not in seen] == []
    assert checked > 400


def test_every_formula_is_latex():
    assert as_latex("∂L/∂Q = G_q_norm Wᵀ / √2") == (
        r"\partial L/\partial Q = G_{\mathrm{q\ norm}} W^{\top} / \sqrt{2}"
    )
    for latex in {one.latex for config in CONFIGS for one in gradient_table(config).values()}:
        assert latex.isascii() and "<" not in latex and convert(latex)


def test_a_cell_is_worked_out_only_from_what_was_recorded_and_not_edited():
    model, name = random_transformer(CONFIGS[0]), "encoder.0.self_attention.weights"
    assert not work_out_gradient(with_loss(model, steps=[name]), name, (0, 0, 0))
    steps = with_uses(model.config, [name, "logits"])
    assert work_out_gradient(with_loss(model, steps=steps), name, (0, 0, 0))
    assert len(work_out_gradient(with_loss(model, steps=steps), "W_out", (0, 0))) > 1
    edited = with_loss(model, edits={"encoder.0.self_attention.heads": torch.neg})
    assert not work_out_gradient(edited, name, (0, 0, 0))
