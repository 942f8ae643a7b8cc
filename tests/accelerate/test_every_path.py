"""For any config: plain = traced = cached = replayed, and the training kernels' gradients too."""

import copy
import random
from dataclasses import fields

import pytest
import torch

from glassformer import Config, kernels
from glassformer.accelerate.precision import prepare
from glassformer.accelerate.replay import ReplayedDecoder
from glassformer.accelerate.training import prepare_for_training
from glassformer.core.tap import Probe
from glassformer.inference.batching import pad
from glassformer.inference.decoders import CachedDecoder, Engine
from glassformer.steps.table import step_table
from tests.helpers import KINDS, random_classifier, random_config, random_transformer

SEEDS, CPU = range(48), torch.device("cpu")
PIECES = [11, 1, 1, 7, *[1] * 8]  # longer than every window


def config_of(seed):
    rng = random.Random(seed)
    sizes = {name: rng.choice([8, 16, 40]) for name in ("d_model", "d_ff", "d_head")}
    sizes |= {"heads": rng.choice([1, 2, 4, 6]), "dropout": 0.0}
    # A smooth activation: at ReLU's corner the smallest difference changes a gradient.
    sizes |= {"activation": rng.choice(["gelu", "gelu_tanh", "swish"])}
    if seed % 8 == 7:
        return random_classifier(seed, KINDS[seed % 3], **sizes)
    return random_config(seed, rng.choice(["decoder", "encoder-decoder"]), **sizes)


def test_the_configs_below_reach_every_setting():
    """A new setting must be added to `random_config`."""
    configs = [config_of(seed) for seed in SEEDS]
    alike = {one.name for one in fields(Config) if len({getattr(c, one.name) for c in configs}) < 2}
    assert alike == {"max_length", "dropout", "relative_buckets", "relative_max_distance"}
    assert {config.rotary_scaling for config in configs} == {"none", "linear", "llama3", "yarn"}


def error(found, exact):
    return float((found - exact).abs().max() / exact.abs().max())


@pytest.mark.parametrize("seed", SEEDS)
def test_every_path_gives_the_plain_numbers(kernel_path, seed):
    config, rng = config_of(seed), random.Random(seed)
    plain = random_transformer(config, seed)
    exact = copy.deepcopy(plain).double()
    ids, sources, mask = torch.randint(6, (3, sum(PIECES))), [], None
    inputs = [ids]
    if config.is_encoder_decoder:
        sources = [[rng.randrange(6) for _ in range(length)] for length in (24, 2, 9)]
        padded, mask = pad(sources, CPU)
        inputs = [padded, ids]

    def logits_and_gradients(model, **options):
        logits = model(*inputs, mask=mask, **options)
        gradients = torch.autograd.grad(logits.sin().sum(), list(model.parameters()))
        return logits.detach(), torch.cat([one.flatten() for one in gradients])

    everything = Probe(step_table(config), lambda name, tensor: tensor)
    truth, rounded = logits_and_gradients(exact, tap=everything), logits_and_gradients(plain)
    torch.testing.assert_close(logits_and_gradients(exact), truth)
    # Some random models magnify any rounding, so torch's own float32 sets the scale.
    noise = [error(*pair) for pair in zip(rounded, truth, strict=True)]

    prepare_for_training(training := copy.deepcopy(plain).train())
    with pytest.MonkeyPatch.context() as patch:  # products in 16 bits have a test of their own
        patch.setattr("glassformer.kernels.products.WORTHWHILE", False)
        for found, right, scale in zip(logits_and_gradients(training), truth, noise, strict=True):
            assert error(found, right) < 1e-5 + 10 * scale

    if not config.decoder_layers:
        return
    prepare(plain, CPU)
    with torch.inference_mode():
        states = exact.states(*inputs, mask=mask)[:, torch.tensor(PIECES).cumsum(0) - 1]
        decoders = CachedDecoder(exact, sources, 28), Engine(plain).start(sources, 28)
        cached, quick = (
            torch.stack([decoder.step(piece) for piece in ids.split(PIECES, dim=1)], dim=1)
            for decoder in decoders
        )
    assert isinstance(decoders[1], ReplayedDecoder) == (kernels.library is not None)
    torch.testing.assert_close(cached, states)
    assert error(quick, states) < 1e-5 + 10 * noise[0]
