"""The step table must describe exactly what the forward pass does."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from glassformer.checkpoints.weights import count_parameters
from glassformer.core.functions import ACTIVATIONS
from glassformer.core.layers import FeedForward
from glassformer.core.rotary import frequencies
from glassformer.core.tap import Probe
from glassformer.errors import StepError
from glassformer.steps.table import shape_of, step_table
from glassformer.tracing.parameters import equation_parameters
from glassformer.tracing.recorder import record
from tests.helpers import (
    KINDS,
    random_bare_encoder,
    random_classifier,
    random_config,
    random_inputs,
    random_lora,
    random_media_config,
    random_transformer,
)


def any_config(seed):
    return replace(plain_config(seed), **random_lora(seed))


def plain_config(seed):
    if seed >= 72:
        return random_bare_encoder(seed)
    if seed >= 60:
        return random_media_config(seed, "image" if seed % 3 else "audio")
    return random_config(seed) if seed < 40 else random_classifier(seed, KINDS[seed % 3])


def run(config, visit):
    """Returns the model and each stack's number of rows."""
    model, inputs = random_transformer(config), random_inputs(config)
    with torch.no_grad():
        model(*inputs, tap=Probe(Everything(), visit))
    media = config.encoder_input != "tokens"
    return model, {"encoder": config.encoder_length if media else 5, "decoder": 5}


def ids_for(config):
    ids = {"encoder": [3, 4, 5, 2, 0], "decoder": [1, 5, 3]}
    return {stack: row for stack, row in ids.items() if getattr(config, f"{stack}_layers")}


class Everything:
    def __contains__(self, name):
        return True


@pytest.mark.parametrize("seed", range(78))
def test_the_table_lists_every_tapped_step_with_its_shape(seed):
    config = any_config(seed)
    seen = {}

    def visit(name, tensor):
        assert name not in seen
        seen[name] = tuple(tensor.shape[1:])
        return tensor

    _, lengths = run(config, visit)
    assert seen == {name: shape_of(s, config, lengths) for name, s in step_table(config).items()}


def recompute(step, operands, config):
    x, *rest = operands
    shared = torch.arange(config.heads) * config.groups // config.heads
    match step.operation:
        case "copy":
            return x
        case "scale":
            return x * step.factor
        case "add":
            return sum(operands)
        case "multiply":
            return x * rest[0]
        case "linear":
            y = x @ rest[0] + (rest[1] if len(rest) == 2 else 0)
            return torch.stack(y.split(config.d_k, dim=1)) if "d_head" in step.axes else y
        case "adapt":
            y = x + config.lora_scale * rest[0]
            return torch.stack(y.split(config.d_k, dim=1)) if "d_head" in step.axes else y
        case "dot":
            return torch.einsum("hqd,hkd->hqk", x, rest[0][shared])
        case "pool":
            beside = torch.cat([x[0], x[1:].mean(0)])
            pools = {"first": x[0], "last": x[-1], "mean": x.mean(0), "max": x.amax(0)}
            return (pools | {"first_and_mean": beside})[step.function][None]
        case "cap":
            return step.factor * (x / step.factor).tanh()
        case "normalize":
            return x / (x.sum(-1) if step.function == "sum" else x.norm(dim=-1))[:, None]
        case "patches":
            size, starts = config.patch_size, range(0, config.image_size, config.patch_size)
            squares = [x[:, i : i + size, j : j + size] for i in starts for j in starts]
            return torch.stack(squares).flatten(1)
        case "prepend":
            return torch.cat(operands)
        case "windows":  # as torch's convolution sees them
            picks = torch.eye(3 * x.size(1)).view(-1, x.size(1), 3)
            return functional.conv1d(x.T, picks, stride=int(step.factor), padding=1).T
        case "top":
            return (-x).argsort(stable=True)[:, : config.experts_per_token]
        case "gather":
            return x.take_along_dim(rest[0], dim=1)
        case "expert_linear":
            chosen, weight, *bias = rest
            rows = x.expand(chosen.size(1), -1, -1)
            y = torch.einsum("cti,ctio->cto", rows, weight[chosen.T])
            return y + bias[0][chosen.T] if bias else y
        case "blend":
            return torch.einsum("tc,ctd->td", x, rest[0])
        case "rotate":
            angles = torch.arange(x.size(1))[:, None] * frequencies(config.of_layer(step.layer))
            pairs = angles.size(1)
            turned = torch.complex(x[..., :pairs], x[..., pairs : 2 * pairs]) * (1j * angles).exp()
            turned *= config.of_layer(step.layer).turn_gain
            return torch.cat([turned.real, turned.imag, x[..., 2 * pairs :]], dim=-1)
        case "softmax":
            return x.softmax(-1)
        case "mix":
            return x @ rest[0][shared]
        case "concat":
            return torch.cat(list(x), dim=1)
        case "activation":
            return (ACTIVATIONS | {"sigmoid": torch.sigmoid})[step.function](x)
        case "norm":
            norm = functional.layer_norm if config.norm == "layer" else functional.rms_norm
            return norm(x, x.shape[-1:], *rest, eps=config.norm_eps)
    raise AssertionError(step.operation)


@pytest.mark.parametrize("seed", range(78))
def test_each_step_follows_from_its_operands(seed):
    config = any_config(seed)
    values, used, table = {}, set(), step_table(config)
    model, _ = run(config, lambda name, x: values.setdefault(name, x[0])[None])
    parameters = {name: one.detach() for name, one in equation_parameters(model).items()}
    for step in table.values():
        used |= set(step.operands)
        operands = [(values | parameters)[name] for name in step.operands]
        assert "<" not in step.formula + step.latex + step.sentence + step.title
        if step.operation not in ("given", "lookup", "bucket"):
            expected = recompute(step, operands, config)
            torch.testing.assert_close(values[step.name], expected, atol=1e-4, rtol=1e-4)
    assert parameters.keys() <= used
    assert count_parameters(config) == sum(one.numel() for one in model.parameters())
    described = table.parameters
    assert {name: len(one.axes) for name, one in described.items()} == {
        name: tensor.dim() for name, tensor in parameters.items()
    }


def test_a_tap_that_the_table_lacks_is_an_error(monkeypatch):
    config = random_config(0, "decoder")
    monkeypatch.setattr(FeedForward, "forward", lambda self, x, tap: tap("new", x))
    with pytest.raises(StepError, match=r"taps decoder\.0\.feed_forward\.new"):
        record(random_transformer(config), ids_for(config), steps=["logits"])


@pytest.mark.parametrize("seed", range(12))
def test_the_sublayers_addends_make_up_the_residual_stream(seed):
    config = random_config(seed, norm_placement="pre")
    recording = record(random_transformer(config), ids_for(config))
    table, values = recording.table, recording.values
    for stack in recording.rows:
        first, *later = table.streams(stack)
        assert len(later) == getattr(config, f"{stack}_layers")
        added = sum(values[one.addend.name] for one in table.sublayers_of(stack))
        torch.testing.assert_close(values[first.name] + added, values[later[-1].name])
