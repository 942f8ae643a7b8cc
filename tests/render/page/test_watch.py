"""The page of `train --watch`, in a browser."""

import pytest
from torch import tensor
from torch.nn.functional import cross_entropy

import glassformer as gf
from glassformer.training.validation import Validator
from tests.helpers import SMALL


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_the_slider_leads_to_the_trained_models_attention(open_file, tmp_path):
    source, target = "<b>a", "</script>"
    (tmp_path / "pairs.tsv").write_text(f"{source}\t{target}\nab\tc\n")
    (tmp_path / "valid.tsv").write_text("ba\tc\n")
    settings = SMALL | {"tokenizer": "character", "kv_heads": 1, "prose": False}
    data = {"file": tmp_path / "pairs.tsv", "valid": tmp_path / "valid.tsv"}
    model = gf.train(**data, output=tmp_path / "m", steps=30, watch=source, settings=settings)
    page = open_file(tmp_path / "m" / "watch.html")
    assert page.inner_text("h1") == f"Learning “{source}”" and page.inner_text("output") == "Step 0"

    def cells():
        return [float(one) for one in page.locator(".weights tr + tr td").all_inner_texts()]

    page.get_by_label("Layer 0, head 1").press("Enter")
    untrained = cells()
    page.get_by_label("Moment of the run").press("End")
    expected = model.trace(source, target)["decoder.0.cross_attention.weights"][1].flatten()
    assert page.inner_text("output") == "Step 30"
    assert untrained != cells() == pytest.approx(expected.tolist(), abs=0.011)
    page.get_by_role("button", name="Encoder").click()
    assert len(cells()) == 25
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("() => /^Step [1-9]$/.test(document.querySelector('output').value)")
    for head in (page.get_by_label(f"Layer 0, head {n}") for n in (0, 1)):
        head.click(delay=400)  # longer than a moment lasts
        assert head.get_attribute("aria-pressed") == "true"
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_the_kept_model_has_a_moment_though_it_is_not_the_last(
    open_file, tmp_path, monkeypatch, capsys
):
    measure, scores = Validator.measure, iter([10, 90, 20])
    monkeypatch.setattr(Validator, "measure", lambda self: measure(self) | {"chrf": next(scores)})
    (tmp_path / "pairs.tsv").write_text("ab\tc\nba\td\naa\tcd\n")
    settings = SMALL | {"tokenizer": "character", "prose": False, "valid_steps": 14}
    options = {"steps": 42, "watch": "ab => c", "settings": settings}
    model = gf.train(tmp_path / "pairs.tsv", output=tmp_path / "m", **options)
    ending = capsys.readouterr().err.splitlines()[-1]
    assert "step 28 " in ending and ending.endswith("chrF 90.0")
    page = open_file(tmp_path / "m" / "watch.html")
    slider = page.get_by_label("Moment of the run")
    slider.press("End")
    assert "kept is that of step 28" in page.inner_text("main")
    while int(page.inner_text("output").split()[1]) > 28:
        slider.press("ArrowLeft")
    assert "This is the model that was kept" in page.inner_text("main")
    loss = cross_entropy(model.trace("ab", "c")["logits"], tensor(model.tokenizer.encode("c")))
    assert float(page.inner_text(".own").split()[-1]) == pytest.approx(loss.item(), abs=0.006)
