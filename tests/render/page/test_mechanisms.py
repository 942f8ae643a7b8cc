"""Grouped heads, sliding windows, parallel layers and pairs of texts."""

import pytest

from glassformer.tracing.recorder import record
from tests.helpers import random_checkpoint
from tests.render.page.checks import check_every_step
from tests.render.page.reader import is_rounding_of, recording_of

AT = "decoder.0.self_attention"


def test_a_head_says_whose_keys_it_shares_and_links_to_them(read):
    reader = read(recording_of("qwen"))
    note = "Head 4 shares the keys and values of key-value head 1 with heads 3 and 5."
    for address in ("attention?head=4", "token?head=4", f"{AT}.scores?head=4&row=2&col=1"):
        reader.visit(address)
        assert reader.texts(".sharing") == [note]
    reader.click(f".operands a[href*='{AT}.k_rotated']")
    assert reader.address == f"{AT}.k_rotated?head=1&row=1"
    assert reader.texts(".sharing") == ["Key-value head 1 is read by heads 3, 4 and 5."]
    assert reader.texts(".matrix .choice button") == ["0", "1"]


def test_walking_through_shared_keys_comes_back_to_the_same_head(read):
    recording = recording_of("qwen")
    reader = read(recording, f"#{AT}.q?head=5")
    for leaf, head in (("k", 1), ("v", 1), ("q_norm", 5)):
        reader.press("ArrowRight")
        cell = reader.look()["tables"][0]["cells"][0]
        assert is_rounding_of(cell["text"], recording.values[f"{AT}.{leaf}"][head, 0, 0])


def test_a_hidden_cell_gives_its_own_reason(read):
    reader = read(recording_of("qwen"))
    window, later = "the key is 3 away, and a window of 3 reaches 2", "comes after the query"
    for step in ("window_mask", "1.self_attention.masked", "1.self_attention.weights"):
        far, near, ahead = reader.visit_all(f"decoder.{step}?row=5&col={n}" for n in (2, 3, 9))
        assert window in far["working"]
        assert "may not" not in near["working"]
        assert later in ahead["working"]
    for step in ("mask", "0.self_attention.weights"):
        assert "may not" not in reader.visit(f"decoder.{step}?row=5&col=2")["working"]


@pytest.mark.parametrize("steps", [None, ["*.weights"]])
@pytest.mark.parametrize(("shape", "layers"), [("qwen", (1,)), ("qwen", ()), ("names", ())])
def test_a_window_is_hatched_in_the_layers_that_have_it(read, shape, layers, steps):
    recording = recording_of(shape, window=3, window_layers=layers, steps=steps)
    reader = read(recording, steps=steps)
    for layer in range(2):
        cells = reader.visit(f"attention?layer={layer}")["tables"][0]["cells"]
        weights = recording.values[f"{next(iter(recording.rows))}.{layer}.self_attention.weights"]
        assert [one["masked"] for one in cells] == (weights[0] == 0).flatten().tolist()
        assert len(reader.texts(".window")) == (layer in layers or not layers)


@pytest.mark.parametrize("parallel", [True, False])
def test_the_map_draws_a_parallel_feed_forward_beside_attention(read, parallel):
    reader = read(recording_of("pythia", parallel_residual=parallel))
    attention, feed_forward = (
        reader.page.locator(f".block.{kind}").bounding_box()
        for kind in ("self_attention", "feed_forward")
    )
    assert (feed_forward["y"] > attention["y"] + attention["height"]) == parallel
    assert (feed_forward["x"] > attention["x"]) != parallel


def test_a_pair_shows_its_segments_and_reads_their_rows(read):
    recording = record(
        random_checkpoint("encoder", segments=2).transformer,
        {"encoder": [4, 5, 6, 7, 8]},
        segments=[0, 0, 0, 1, 1],
    )
    reader, second = read(recording), recording.segments("encoder").index(1)
    assert reader.texts(".hero .chips:has(.segment) > *")[second + 1] == "segment 1"
    reader.click("a.block:has-text('+ Segment')")
    check_every_step(reader, recording, [recording.table["encoder.segment"]])
    for row, segment in ((second - 1, 0), (second, 1)):
        assert f"Read from row {segment}," in reader.visit(f"encoder.segment?row={row}")["working"]
        assert reader.visit(f"token?at={row}")["title"].endswith(f"segment {segment}")


def test_the_map_and_the_bar_have_both_norms_the_scale_and_the_caps(read):
    gemma = {"norm_placement": "both", "layer_scale": True, "score_cap": 2.0, "logit_cap": 3.0}
    recording = recording_of("gpt2", **gemma)
    reader, scaled = read(recording), recording.table[f"{AT}.update_scaled"]
    assert reader.texts(".pill") == ["Norm", "Norm", scaled.title, "Add"] * 2
    reader.click("a.pill >> nth=1")
    assert reader.address == f"{AT}.update_norm"
    assert {"capped", "update norm", "update scaled"} <= set(reader.texts(".siblings a"))
