"""The page of a mixture of experts."""

import pytest

from tests.render.page.checks import check_every_step
from tests.render.page.reader import is_rounding_of, recording_of

EXPERTS = {"experts": 5, "experts_per_token": 2, "decoder_layers": 3, "expert_layers": (0, 2)}


def test_each_token_is_shown_with_its_experts_and_their_shares(read):
    recording = recording_of("gpt2", **EXPERTS)
    reader = read(recording, "#experts")
    reader.press("ArrowRight")
    chosen, shares = (recording.values[f"decoder.2.feed_forward.{x}"] for x in ("chosen", "shares"))
    cells = reader.texts(".routing td")
    assert list(map(int, cells[:5])) == chosen.flatten().bincount(minlength=5).tolist()
    assert sum(map(bool, cells[5:])) == chosen.numel()
    for row, experts in enumerate(chosen):
        assert all(map(is_rounding_of, [cells[5 + 5 * row + n] for n in experts], shares[row]))
    assert reader.texts(".routes thead th") == ["layer", "0", "2"]
    assert (
        list(map(int, reader.texts(".routes td:last-child .expert"))) == chosen.flatten().tolist()
    )
    reader.click(".routing a")
    assert is_rounding_of(reader.look()["answer"], shares[0, chosen[0].argmin()])
    view = reader.visit("decoder.0.feed_forward.chosen")
    assert not any(cell["coloured"] for cell in view["tables"][0]["cells"])
    reader.visit(next(step.name for step in recording.steps if "expert_hidden" in step.axes))
    assert reader.texts(".shape span")[0].endswith(" hidden units")
    assert "Experts" not in read(recording_of("gpt2")).texts("#views a")


@pytest.mark.filterwarnings("error::glassformer.errors.GlassformerWarning")
def test_experts_too_large_to_hold_give_each_cell_its_largest_terms(read):
    recording = recording_of("gpt2", d_model=256, d_expert=1024, experts=6)
    reader = read(recording)
    steps = [step for step in recording.steps if step.operation == "expert_linear"]
    check_every_step(reader, recording, 4 * steps)
    assert "behind the largest terms" in reader.texts("aside")[0]
