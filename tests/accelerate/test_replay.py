"""A captured pass gives what the pass itself gives, and is not used where it could not."""

import copy
import random

import pytest
import torch
from torch import nn

from glassformer import kernels
from glassformer.accelerate.precision import prepare
from glassformer.accelerate.replay import ReplayedDecoder
from glassformer.checkpoints.checkpoint import Decoding
from glassformer.core.layers import FeedForward
from glassformer.inference.decoders import CachedDecoder, Engine
from glassformer.inference.search import search
from tests.helpers import random_config, random_transformer

pytestmark = pytest.mark.skipif(kernels.library is None, reason="the C kernels are not built here")
SOURCES = [[3, 4, 5], [4]]


def model(seed, kind="encoder-decoder", **fixed):
    rng = random.Random(seed)
    sizes = {name: rng.choice([8, 24, 40, 64]) for name in ("d_model", "d_ff", "d_head")}
    return random_transformer(random_config(seed, kind, **sizes | fixed), seed)


def start_decoder(transformer, sources):
    return Engine(transformer).start(sources, 40)


def sentences(rng, count):
    return [[rng.randrange(6) for _ in range(rng.randint(1, 30))] for _ in range(count)]


@pytest.mark.with_kernels
@pytest.mark.parametrize("seed", range(30))
def test_any_model_through_forks_and_finished_rows(kernel_path, seed):
    rng = random.Random(seed)
    transformer = model(seed, "encoder-decoder" if seed % 3 else "decoder")
    count, beam = rng.choice([1, 2, 9, 70]), 1
    sources = sentences(rng, count) if seed % 3 else []
    with torch.inference_mode():
        exact = CachedDecoder(copy.deepcopy(transformer).double(), sources, 40)
        prepare(transformer, torch.device("cpu"))  # its beams share sources; `exact`'s do not
        replayed, called = (
            start_decoder(transformer, sources),
            CachedDecoder(transformer, sources, 40),
        )
        assert isinstance(replayed, ReplayedDecoder)
        for step in range(6):
            ids = torch.randint(6, (count * beam, 1 if step else rng.choice([1, 17])))
            expected = exact.step(ids)
            ours, torchs = ((one.step(ids) - expected).abs().max() for one in (replayed, called))
            assert torchs < 0.01
            assert ours < 1e-4 + 10 * torchs  # some random models magnify any rounding
            kept = torch.randperm(count)[: max(1, count - step % 2)]
            rows = (beam * kept[:, None] + torch.randint(beam, (len(kept), 3))).flatten()
            for decoder in (replayed, called, exact):
                decoder.reorder(rows, kept)
            count, beam = len(kept), 3


@pytest.mark.parametrize("seed", range(8))
def test_int8_is_replayed_as_its_modules_compute_it(seed):
    transformer, ids = model(seed, scale_scores=True), torch.tensor([[1], [2]])
    with torch.inference_mode():
        exact = CachedDecoder(transformer, SOURCES, 40).step(ids)
    prepare(transformer, torch.device("cpu"), "int8")
    with torch.inference_mode():
        replayed = start_decoder(transformer, SOURCES)
        assert isinstance(replayed, ReplayedDecoder)
        called = CachedDecoder(transformer, SOURCES, 40).step(ids)
        # A last bit can move a value to the next integer, so the two are close rather than equal.
        assert (replayed.step(ids) - called).norm() < 0.3 * (exact - called).norm()


@pytest.mark.with_kernels
def test_in_int8_a_sentence_does_not_depend_on_its_neighbours(kernel_path):
    transformer, sources = model(1, d_model=64, d_ff=256), sentences(random.Random(0), 40)
    prepare(transformer, torch.device("cpu"), "int8")
    decoding = Decoding(start_id=1, end_id=2, beam=3, max_tokens=6)
    alone = [search(transformer, [source], decoding)[0] for source in sources]
    assert search(transformer, sources, decoding) == alone


def first_feed_forward(transformer):
    return transformer.decoder.layers[0].feed_forward.sublayer


def scale_in_place(transformer, _):
    first_feed_forward(transformer).w_1.weight.data.mul_(3)


def new_weights(transformer, _):
    weight = first_feed_forward(transformer).w_1.weight
    weight.data = torch.randn_like(weight)


def new_layer(transformer, _):
    first_feed_forward(transformer).w_2 = nn.Linear(8, 8).eval()


def known_activation(transformer, _):
    first_feed_forward(transformer).activation = nn.functional.gelu


def unknown_activation(transformer, _):
    first_feed_forward(transformer).activation = torch.tanh


def in_place_activation(transformer, _):
    first_feed_forward(transformer).activation = lambda x: x.mul_(2)


def added_number(transformer, _):
    first_feed_forward(transformer).activation = lambda x: x + 1


def weighted_sum(transformer, _):
    first_feed_forward(transformer).activation = lambda x: x.add(x, alpha=2)


def hook(transformer, _):
    first_feed_forward(transformer).register_forward_hook(lambda *_: torch.ones(8))


def patched_class(_, monkeypatch):
    monkeypatch.setattr(FeedForward, "forward", lambda self, x, tap: x.sin())


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        *[(one, ReplayedDecoder) for one in (scale_in_place, new_weights, new_layer)],
        (known_activation, ReplayedDecoder),
        *[(one, CachedDecoder) for one in (unknown_activation, in_place_activation, added_number)],
        *[(one, CachedDecoder) for one in (weighted_sum, hook, patched_class)],
    ],
)
def test_a_change_to_the_model_is_followed(change, kind, monkeypatch):
    transformer, ids = model(0, d_model=8, d_ff=8, activation="relu"), torch.tensor([[1], [2]])
    with torch.inference_mode():
        before = start_decoder(transformer, SOURCES).step(ids)
    change(transformer, monkeypatch)
    with torch.inference_mode():
        decoder = start_decoder(transformer, SOURCES)
        after = decoder.step(ids)
        torch.testing.assert_close(after, CachedDecoder(transformer, SOURCES, 40).step(ids))
    assert isinstance(decoder, kind)
    assert not torch.allclose(before, after)


def test_what_the_kernels_cannot_take_is_called():
    others = [model(0, d_model=12), model(0, d_head=5), model(0).double(), model(0).train()]
    for transformer in others:
        assert isinstance(start_decoder(transformer, SOURCES), CachedDecoder)
