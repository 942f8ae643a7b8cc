"""The step table must describe exactly what the forward pass does."""

import pytest
import torch
from torch.nn import functional

from glassformer.core.layers import ACTIVATIONS, FeedForward
from glassformer.core.rotary import frequencies
from glassformer.core.tap import Probe
from glassformer.errors import StepError
from glassformer.steps.table import shape_of, step_table
from glassformer.tracing.recorder import record
from tests.helpers import KINDS, random_classifier, random_config, random_transformer


def any_config(seed):
    return random_config(seed) if seed < 40 else random_classifier(seed, KINDS[seed % 3])


def ids_for(config):
    ids = {"encoder": [3, 4, 5, 2, 0], "decoder": [1, 5, 3]}
    return {stack: row for stack, row in ids.items() if getattr(config, f"{stack}_layers")}


class Everything:
    def __contains__(self, name):
        return True


@pytest.mark.parametrize("seed", range(60))
def test_the_table_lists_every_tapped_step_with_its_shape(seed):
    config = any_config(seed)
    ids, seen = ids_for(config), {}

    def visit(name, tensor):
        assert name not in seen
        seen[name] = tuple(tensor.shape[1:])
        return tensor

    inputs = [torch.tensor([row]) for row in ids.values()]
    random_transformer(config)(*inputs, tap=Probe(Everything(), visit))
    lengths = {stack: len(row) for stack, row in ids.items()}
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
        case "dot":
            return torch.einsum("hqd,hkd->hqk", x, rest[0][shared])
        case "pool":
            return x[[0 if config.pooling == "first" else -1]]
        case "rotate":
            angles = torch.arange(x.size(1))[:, None] * frequencies(config)
            pairs = angles.size(1)
            turned = torch.complex(x[..., :pairs], x[..., pairs : 2 * pairs]) * (1j * angles).exp()
            turned *= config.turn_gain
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


@pytest.mark.parametrize("seed", range(60))
def test_each_step_follows_from_its_operands(seed):
    config = any_config(seed)
    recording = record(random_transformer(config), ids_for(config))
    used = set()
    for step in recording.steps:
        used |= set(step.operands)
        operands = [recording.operand(name) for name in step.operands]
        assert all(operand is not None for operand in operands), step.name
        assert "<" not in step.formula + step.latex + step.sentence + step.title
        if step.operation not in ("given", "lookup", "bucket"):
            expected = recompute(step, operands, config)
            torch.testing.assert_close(recording.values[step.name], expected, atol=1e-4, rtol=1e-4)
    assert recording.parameters.keys() <= used
    described = recording.table.parameters
    assert {name: len(one.axes) for name, one in described.items()} == {
        name: tensor.dim() for name, tensor in recording.parameters.items()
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
