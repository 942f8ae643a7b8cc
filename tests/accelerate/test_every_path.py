"""For any config: plain = traced = cached = replayed, in training, in 8 bits and with a beam."""

import copy
import random
from dataclasses import fields

import pytest
import torch

from glassformer import Config, kernels
from glassformer.accelerate.precision import prepare
from glassformer.accelerate.replay import ReplayedDecoder
from glassformer.accelerate.training import prepare_for_training
from glassformer.checkpoints.checkpoint import Decoding
from glassformer.core.tap import Probe
from glassformer.inference.batching import pad
from glassformer.inference.decoders import CachedDecoder, Engine
from glassformer.inference.search import search
from glassformer.steps.table import step_table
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

SEEDS, CPU = range(60), torch.device("cpu")
PIECES = [11, 1, 1, 7, *[1] * 8]  # longer than every window


def config_of(seed):
    rng = random.Random(seed)
    sizes = {name: rng.choice([8, 16, 40]) for name in ("d_model", "d_ff", "d_head")}
    sizes |= {"heads": rng.choice([1, 2, 4, 6]), "dropout": 0.0}
    sizes |= {"activation": rng.choice(["relu", "gelu", "gelu_tanh", "swish"])}
    sizes |= random_lora(seed)
    if seed >= 57:
        return random_bare_encoder(seed, **sizes)
    if seed >= 50:
        return random_media_config(seed, "image" if seed % 2 else "audio", **sizes)
    if seed >= 48:  # as Gemma 3
        sizes |= {"positions": "rotary", "window": 3, "window_layers": (0,), "decoder_layers": 2}
        return random_config(seed, "decoder", rotary_window_base=20, **sizes)
    if seed % 8 == 7:
        return random_classifier(seed, KINDS[seed % 3], **sizes)
    return random_config(seed, rng.choice(["decoder", "encoder-decoder"]), **sizes)


WRITERS = [one for one in SEEDS if (c := config_of(one)).decoder_layers and not c.num_labels]


def test_the_configs_below_reach_every_setting():
    """A new setting must be added to `random_config`."""
    configs = [config_of(seed) for seed in SEEDS]
    alike = {one.name for one in fields(Config) if len({getattr(c, one.name) for c in configs}) < 2}
    assert alike == {"max_length", "dropout", "relative_buckets", "relative_max_distance"}
    assert {config.rotary_scaling for config in configs} == {"none", "linear", "llama3", "yarn"}
    assert {config.norm_placement for config in configs} == {"post", "pre", "both"}
    assert {config.activation for config in configs} == {"relu", "gelu", "gelu_tanh", "swish"}


def error(found, exact):
    return float((found - exact).abs().max() / exact.abs().max())


def batch_for(config, seed):
    """The model's arguments, their mask, and the sources as a decoder takes them."""
    rng, inputs = random.Random(seed), random_inputs(config, 3, sum(PIECES))
    if not config.is_encoder_decoder:
        return inputs, None, []
    if config.encoder_input != "tokens":
        return inputs, None, list(inputs[0])
    sources = [[rng.randrange(6) for _ in range(length)] for length in (24, 2, 9)]
    padded, mask = pad(sources, CPU)
    return [padded, inputs[1]], mask, sources


def like(model, inputs):
    return [x.to(next(model.parameters())) if x.is_floating_point() else x for x in inputs]


def decoded(decoder, ids):
    return torch.stack([decoder.step(piece) for piece in ids.split(PIECES, dim=1)], dim=1)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_path_gives_the_plain_numbers(kernel_path, seed):
    config = config_of(seed)
    plain = random_transformer(config, seed)
    exact = copy.deepcopy(plain).double()
    inputs, mask, sources = batch_for(config, seed)

    def logits_and_gradients(model, **options):
        logits = model(*like(model, inputs), mask=mask, **options)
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
        logits, gradients = logits_and_gradients(training)
    assert error(logits, truth[0]) < 1e-5 + 10 * noise[0]
    # At ReLU's corner the smallest difference changes one unit's gradient outright.
    corner = 0.01 if config.activation == "relu" else 0
    assert error(gradients, truth[1]) < 1e-5 + 10 * noise[1] + corner

    if not config.decoder_layers:
        return
    prepare(plain, CPU)
    with torch.inference_mode():
        states = exact.states(*like(exact, inputs), mask=mask)
        states = states[:, torch.tensor(PIECES).cumsum(0) - 1]
        decoders = CachedDecoder(exact, sources, 28), Engine(plain).start(sources, 28)
        cached, quick = (decoded(decoder, inputs[-1]) for decoder in decoders)
    assert isinstance(decoders[1], ReplayedDecoder) == (kernels.library is not None)
    torch.testing.assert_close(cached, states)
    assert error(quick, states) < 1e-5 + 10 * noise[0]


@pytest.mark.parametrize("seed", WRITERS)
@torch.inference_mode()
def test_in_8_bits_the_replay_gives_what_the_modules_give(seed):
    config = config_of(seed)
    with torch.inference_mode(False):
        model = random_transformer(config, seed)
    inputs, _, sources = batch_for(config, seed)
    in_floats = decoded(CachedDecoder(model, sources, 28), inputs[-1])
    with torch.inference_mode(False):
        prepare(model, CPU, "int8")
    decoders = CachedDecoder(model, sources, 28), Engine(model).start(sources, 28)
    cached, quick = (decoded(decoder, inputs[-1]) for decoder in decoders)
    assert isinstance(decoders[1], ReplayedDecoder) == (kernels.library is not None)

    def typical(found, expected):  # since a last digit can tip a rounding, and all that follows
        return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).median()

    assert typical(quick, cached) < typical(cached, in_floats) < 0.5


@pytest.mark.parametrize("seed", WRITERS)
def test_a_beam_scores_its_outputs_as_the_plain_pass_does(kernel_path, seed):
    config = config_of(seed)
    model = random_transformer(config, seed)
    exact = copy.deepcopy(model).double()
    sources = batch_for(config, seed)[2] or [[3, 4, 5]]
    start_id = 1 if config.is_encoder_decoder else None
    decoding = Decoding(start_id=start_id, beam=3, max_tokens=6, length_penalty=0, spare_tokens=0)
    prepare(model, CPU)
    for source, found in zip(sources, search(model, sources, decoding, n_best=3), strict=True):
        for ids, score in found:
            if config.is_encoder_decoder:
                inputs = [torch.as_tensor(source)[None], torch.tensor([[1, *ids[:-1]]])]
            else:
                inputs = [torch.tensor([source + ids[:-1]])]
            log_p = exact(*like(exact, inputs))[0, -len(ids) :].log_softmax(dim=-1)
            assert score == pytest.approx(log_p[range(len(ids)), ids].sum().item(), abs=2e-3)
