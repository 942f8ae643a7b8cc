"""The search in the kernels gives what the search in Python gives."""

import random

import psutil
import pytest
import torch
from torch import nn

from glassformer import kernels
from glassformer.accelerate.precision import prepare
from glassformer.checkpoints.checkpoint import Decoding
from glassformer.inference import replayed_search
from glassformer.inference.loops import ends_in_loop, is_repetitive
from glassformer.inference.search import Method, Searches, search
from tests.helpers import random_config, random_transformer

pytestmark = pytest.mark.skipif(kernels.library is None, reason="the C kernels are not built here")
CPU = torch.device("cpu")


def model(seed, precision="fp32", **fixed):
    rng = random.Random(seed)
    sizes = {name: rng.choice([8, 24, 32]) for name in ("d_model", "d_ff", "d_head")}
    sizes |= {"vocab_size": rng.randint(9, 40), "logit_cap": None, "scale_scores": True}
    transformer = random_transformer(random_config(seed, "encoder-decoder", **sizes | fixed), seed)
    prepare(transformer, CPU, precision)
    return transformer


def sentences(rng, count):
    return [[rng.randrange(6) for _ in range(rng.randint(1, 14))] for _ in range(count)]


def random_method(rng):
    choices = {
        "other_end_ids": [(), (), (7,)],
        "first_id": [None, None, 4],
        "end_at_limit": [False, True],
        "banned_ids": [(), (0, 1)],
        "banned_first_ids": [(), (2, 5)],
        "no_repeat_ngram": [0, 0, 2, 3],
        "min_tokens": [0, 3],
        "min_length": [0, 0, 6],
        "max_tokens": [None, 1, 5, 12, 30],
        "beam": [1, 1, 2, 5],
        "length_penalty": [0.0, 1.0, 2.5, -1.0],
        "length_form": ["paper", "power"],
        "stopping": ["exact", "near", "no_gain", "beam_full"],
        "renormalize": [False, True],
    }
    decoding = Decoding(start_id=1, end_id=2, **{x: rng.choice(y) for x, y in choices.items()})
    return Method(decoding, rng.choice([None, 1, decoding.beam]), stops_loops=rng.random() < 0.5)


def outputs(transformer, sources, methods, in_kernels=True):
    """The methods are under way together. Each of them searches for every source."""
    with Searches(transformer, len(sources)) as searches:
        assert searches._replayed
        if not in_kernels:
            searches._replayed.rules_for = lambda *_: None
        for n, method in enumerate(methods):
            searches.add(dict(enumerate(sources, n * len(sources))), method, urgent=n % 2)
        assert bool(searches._plain) != in_kernels
        return [found for _, found in sorted(searches)]


@pytest.mark.with_kernels
@pytest.mark.parametrize("seed", range(24))
def test_any_model_with_any_settings(kernel_path, seed):
    rng = random.Random(seed)
    transformer, sources = model(seed), sentences(rng, rng.choice([1, 3, 30]))
    methods = [random_method(rng) for _ in range(4)]
    pairs = list(
        zip(*(outputs(transformer, sources, methods, x) for x in (True, False)), strict=True)
    )
    for found, expected in pairs:
        scores = [[one.score for one in side] for side in (found, expected)]
        assert scores[0] == pytest.approx(scores[1], rel=1e-3, abs=1e-3, nan_ok=True)
        assert [one.ids for one in found] == [one.ids for one in expected]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_no_digit_depends_on_which_rows_meet(precision, monkeypatch):
    transformer = model(3, precision, d_model=64, d_ff=256)
    sources, method = (
        sentences(random.Random(0), 90),
        Method(Decoding(start_id=1, end_id=2, beam=3), 3),
    )
    expected = outputs(transformer, sources, [method])
    for threads, rows, room in (1, 128, 1 << 30), (3, 4, 1 << 30), (2, 128, 1):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        monkeypatch.setattr(replayed_search, "_MOST_CACHED_ROWS", rows)
        for name in "_SOURCE_BYTES", "_INT8_SOURCE_BYTES":
            monkeypatch.setattr(replayed_search, name, room)
        assert outputs(transformer, sources[::-1], [method]) == expected[::-1]


@pytest.mark.parametrize("in_kernels", [True, False])
@pytest.mark.parametrize("n_best", [None, 1])
def test_a_loop_is_stopped_unless_the_source_repeats_itself_too(in_kernels, n_best):
    transformer = model(0, output_bias=True)
    transformer.output_head.w_out.bias.data[5] = 1000
    decoding, sources = Decoding(start_id=1, end_id=2, max_tokens=50), [[3, 4, 3], [3, 3, 3]]
    methods = [Method(decoding, n_best, stops_loops) for stops_loops in (True, False)]
    found = outputs(transformer, sources, methods, in_kernels)
    assert [one[0].ids for one in found] == [[5] * 18, [5] * 50, [5] * 50, [5] * 50]


def test_what_counts_as_a_loop():
    phrase = list(range(9))
    assert ends_in_loop([20, *phrase * 4]) and ends_in_loop([1, 2] * 9)
    assert not any(map(ends_in_loop, ([20, *phrase * 3], [*phrase * 4, 20], [1] * 16, [])))
    assert is_repetitive([20, *phrase * 3, 21]) and not is_repetitive([1, 1, 2, 2, *phrase * 2])


def scaled_embeddings(transformer):
    transformer.encoder_embedder.register_forward_hook(lambda _, __, x: 3 * x)


def capped_logits(transformer):
    head = transformer.output_head
    head.w_out = nn.Sequential(head.w_out, nn.Hardtanh(-0.1, 0.1)).eval()


def limited_rows(transformer):
    transformer.decoder_embedder.tokens.max_norm = 0.01


@pytest.mark.parametrize("change", [scaled_embeddings, capped_logits, limited_rows])
def test_an_embedder_or_a_head_that_does_more_is_called(change):
    transformer, decoding = (
        model(1, embedding_norm=False),
        Decoding(start_id=1, end_id=2, max_tokens=4),
    )
    before = search(transformer, [[3, 4, 5]], decoding, n_best=1)
    change(transformer)
    with Searches(transformer, 1) as searches:
        assert searches._replayed is None
    assert search(transformer, [[3, 4, 5]], decoding, n_best=1) != before


def test_settings_and_sources_that_the_kernels_lack_go_to_python():
    transformer, decoding = model(2), Decoding(start_id=1, end_id=2, max_tokens=4)
    for lacking in {"repetition_penalty": 2.0}, {"banned_sequences": ((3, 4),)}, {"beam": 200}:
        with Searches(transformer, 1) as searches:
            searches.add({0: [3]}, Method(decoding.override(**lacking)))
            assert searches._plain
    with pytest.raises(IndexError):
        search(transformer, [[3], [10_000]], decoding)


def test_leaving_early_stops_its_threads():
    transformer, sources = model(4), sentences(random.Random(1), 400)
    search(transformer, sources, decoding := Decoding(start_id=1, end_id=2, beam=2))
    threads = psutil.Process().num_threads()
    with pytest.raises(KeyboardInterrupt), Searches(transformer, 800) as searches:
        searches.add(dict(enumerate(sources)), Method(decoding))
        for _ in searches:
            raise KeyboardInterrupt
    assert psutil.Process().num_threads() <= threads


def test_sources_start_longest_first_whenever_they_came(monkeypatch):
    monkeypatch.setattr(replayed_search, "_SOURCE_BYTES", 1)  # so one at a time
    method, lengths = Method(Decoding(start_id=1, end_id=2, max_tokens=2)), [3, 9, 1, 7, 12, 2, 8]
    with Searches(model(4), 1) as searches:
        for group in lengths[:2], lengths[2:5], lengths[5:]:
            searches.add({length: [3] * length for length in group}, method)
        searches.add({0: [3]}, method, urgent=True)
        ended = iter(searches)
        assert [next(ended)[0] for _ in range(3)] == [0, 12, 9]
        searches.add({10: [3] * 10, 4: [3] * 4}, method)
        assert [key for key, _ in ended] == [10, 8, 7, 4, 3, 2, 1]
