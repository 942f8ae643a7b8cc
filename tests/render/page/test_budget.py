"""What a page holds when it cannot hold everything."""

import re
import warnings
from dataclasses import replace

import pytest
import torch

import glassformer as gf
from glassformer.errors import GlassformerWarning
from glassformer.render.page import contents
from glassformer.render.page.terms import rank_weights
from tests.render.page.checks import check_every_step
from tests.render.page.reader import recording_of

LONG = {"text": "a bad face." * 5, "target": "fed a" * 6, "encoder_layers": 4, "d_model": 64}


def test_the_starter_fits_its_budget_with_nothing_left_out(tmp_path):
    text = "The animal did not cross the street because it was too tired."
    trace = gf.load().trace(text, "Das Tier überquerte die Straße nicht, weil es zu müde war.")
    with warnings.catch_warnings(action="error", category=GlassformerWarning):
        trace.save(tmp_path / "walk.html")
    assert (tmp_path / "walk.html").stat().st_size < 5_000_000


@pytest.mark.filterwarnings("error::glassformer.errors.GlassformerWarning")
def test_weights_too_large_to_hold_still_give_each_cell_its_largest_terms(read, tmp_path):
    recording = recording_of("gpt2", decoder_layers=4, d_model=256, d_ff=1024, heads=4)
    reader = read(recording)
    assert (tmp_path / "walk.html").stat().st_size < 5_000_000
    check_every_step(reader, recording, [s for s in recording.steps if s.operation == "linear"])
    reader.visit("decoder.3.feed_forward.update")
    assert "behind the largest terms" in reader.texts("aside")[0]


@pytest.mark.parametrize("seed", range(5))
def test_ranking_finds_the_largest_terms_of_every_cell(seed):
    torch.manual_seed(seed)
    x, weights = torch.randn(4, 700), torch.randn(700, 500)  # more than one block
    ranked = rank_weights(x, weights)
    for terms in (3, 5):
        largest = (x[:, :, None] * weights).abs().topk(terms, dim=1).indices
        expected = (largest + 700 * torch.arange(500)).unique()
        assert ranked.places[ranked.ranks < terms].tolist() == expected.tolist()


def test_over_budget_it_says_what_it_left_out_and_how_to_get_it(read, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_SMALL_BUDGET", 1_110_000)
    recording = replace(recording_of(**LONG), arguments="'a b'")
    with pytest.warns(GlassformerWarning, match="leaves out the numbers of") as caught:
        reader = read(recording)
    assert (tmp_path / "walk.html").stat().st_size < 1_110_000
    assert reader.texts(".notice") == [str(caught[0].message)]
    assert re.search(r"encoder layers \d–3", str(caught[0].message))

    kept = ["encoder.0.self_attention.q", "encoder.3.self_attention.weights"]
    left = "encoder.3.self_attention.q"
    assert [bool(view["tables"]) for view in reader.visit_all([*kept, left])] == [True, True, False]
    (command,) = reader.texts(".command")
    assert command.startswith("glassformer explain --step") and command.endswith(" 'a b'")
    flags = re.findall(r"--step (\S+)", command)
    reader = read(recording_of(**LONG, steps=flags), steps=flags)
    check_every_step(reader, recording, [recording.table[left]])


def test_a_search_for_terms_that_would_take_too_long_is_cut_short(read, monkeypatch):
    monkeypatch.setattr(contents, "_MOST_PRODUCTS", 1e7)
    with pytest.warns(GlassformerWarning, match="weights behind the arithmetic"):
        reader = read(recording_of("gpt2", decoder_layers=4, d_model=256, d_ff=1024))
    first, last = reader.visit_all(f"decoder.{n}.self_attention.q" for n in (0, 3))
    assert first["sum"]
    assert 'trace(text, steps=["decoder.3.self_attention.q"' in last["working"]


@pytest.mark.parametrize(("words", "kept"), [(1000, True), (2500, False)])
def test_logits_come_before_later_layers_unless_they_are_large(read, monkeypatch, words, kept):
    monkeypatch.setattr(contents, "_SMALL_BUDGET", 1_100_000)
    alphabet = [*"a bdfce.", *(chr(0x4E00 + n) for n in range(words))]
    sizes = {"decoder_layers": 6, "d_model": 64, "d_ff": 256}
    with pytest.warns(GlassformerWarning, match=r"layers \d–5"):
        reader = read(recording_of("gpt2", LONG["text"], alphabet=alphabet, **sizes))
    assert bool(reader.visit("logits")["tables"]) == kept
