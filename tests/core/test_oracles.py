"""The model against two readings of the paper that share no code with it."""

import numpy as np
import pytest
import torch
from torch import nn

from glassformer import Config
from glassformer.core.tap import NO_TAP, Probe
from glassformer.steps.table import step_table
from tests.core import specification
from tests.helpers import random_transformer

SIZES = {"vocab_size": 11, "encoder_layers": 2, "decoder_layers": 3, "d_model": 16, "d_ff": 24}


def tap_for(config, written_out):
    return Probe(step_table(config), lambda name, tensor: tensor) if written_out else NO_TAP


@pytest.mark.parametrize("written_out", [False, True])
@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"source_vocab_size": 9, "tie_output": False},
        {"d_model": 3, "d_head": 2},
        {"d_model": 7, "heads": 1},
    ],
)
def test_logits_match_numpy(variant, written_out):
    config = Config(**SIZES | variant)
    model = random_transformer(config)
    source, target = [3, 8, 1, 1, 5, 2], [1, 10, 4, 7]
    state = {name: value.double().numpy() for name, value in model.state_dict().items()}
    ours = model(torch.tensor([source]), torch.tensor([target]), tap=tap_for(config, written_out))
    expected = specification.logits(state, config, source, target)
    np.testing.assert_allclose(ours[0].detach(), expected, atol=1e-5, rtol=0)


def twins(ours, theirs):
    """Each parameter of torch's, with those of ours that make it up."""
    for kind in ("weight", "bias"):
        for stack in ("encoder", "decoder"):
            our_stack, their_stack = getattr(ours, stack), getattr(theirs, stack)
            modules = [(their_stack.norm, our_stack.final_norm)]
            for mine, other in zip(our_stack.layers, their_stack.layers, strict=True):
                attentions = [(other.self_attn, mine.self_attention.sublayer)]
                if stack == "decoder":
                    attentions.append((other.multihead_attn, mine.cross_attention.sublayer))
                for packed, apart in attentions:
                    parts = [getattr(one, kind) for one in (apart.w_q, apart.w_k, apart.w_v)]
                    yield getattr(packed, f"in_proj_{kind}"), parts
                    modules.append((packed.out_proj, apart.w_o))
                network = mine.feed_forward.sublayer
                modules += [(other.linear1, network.w_1), (other.linear2, network.w_2)]
                for number, sublayer in enumerate(mine.children(), 1):
                    modules.append((getattr(other, f"norm{number}"), sublayer.norm))
            for other, mine in modules:
                yield getattr(other, kind), [getattr(mine, kind)]


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("written_out", [False, True])
@pytest.mark.parametrize("placement", ["post", "pre"])
def test_outputs_and_gradients_match_torch(placement, written_out):
    config = Config(**SIZES, attention_bias=True, final_norm=True, norm_placement=placement)
    ours = random_transformer(config)
    theirs = nn.Transformer(16, 4, 2, 3, 24, 0.0, batch_first=True, norm_first=placement == "pre")
    pairs = list(twins(ours, theirs))
    assert len(pairs) == len(list(theirs.parameters()))
    for packed, parts in pairs:
        packed.data = torch.cat(parts).detach()

    source, target = torch.randn(2, 6, 16, requires_grad=True), torch.randn(2, 4, 16)
    real = torch.tensor([[True] * 6, [True] * 3 + [False] * 3])
    tap = tap_for(config, written_out)
    memory = ours.encoder(source, real, tap=tap.scope("encoder"))
    output = ours.decoder(target, None, memory, real, tap=tap.scope("decoder"))
    expected = theirs(
        source,
        target,
        tgt_mask=nn.Transformer.generate_square_subsequent_mask(4),
        src_key_padding_mask=~real,
        memory_key_padding_mask=~real,
    )
    torch.testing.assert_close(output, expected, atol=1e-5, rtol=0)

    direction = torch.randn_like(output) / 8
    output.backward(direction)
    source_gradient, source.grad = source.grad, None
    expected.backward(direction)
    torch.testing.assert_close(source_gradient, source.grad, atol=1e-5, rtol=0)
    for packed, parts in pairs:
        gradient = torch.cat([part.grad for part in parts])
        torch.testing.assert_close(gradient, packed.grad, atol=1e-5, rtol=0)
