"""The manual must stay true to the code."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from glassformer import Config
from glassformer.training.settings import _TYPES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text_of(name):
    return (ROOT / name).read_text("utf-8")


def python_blocks(text):
    return re.findall(r"```python\n(.*?)```", text, re.S)


@pytest.mark.parametrize(("page", "blocks"), [("equations", 13), ("from-2017-to-llama", 13)])
def test_the_equations_quote_the_code_that_runs(page, blocks):
    sections = text_of(f"docs/{page}.md").partition("## The bare module")[0].split("](../src/")[1:]
    quoted = [(one.partition(")")[0], block) for one in sections for block in python_blocks(one)]
    assert len(quoted) == blocks
    for path, block in quoted:
        code = [line.strip() for line in text_of(f"src/{path}").splitlines()]
        assert [line for line in block.splitlines() if line not in code] == []


def test_every_config_field_and_setting_is_documented():
    for page, names in {
        "equations": [one.name for one in fields(Config)],
        "training": _TYPES,
    }.items():
        assert [name for name in names if f"`{name}`" not in text_of(f"docs/{page}.md")] == []


def run_example(page):
    blocks = python_blocks(text_of(page))
    exec(next(block for block in blocks if "import glassformer" in block), names := {})
    return names


def test_the_bare_module_has_the_shape_that_its_example_states():
    assert "# (8, 9, 1000)" in text_of("docs/equations.md")
    assert run_example("docs/equations.md")["logits"].shape == (8, 9, 1000)


def test_the_edit_in_the_tracing_example_silences_one_head():
    names = run_example("docs/tracing.md")
    silent = ~names["edited"]["encoder.0.self_attention.heads"].flatten(1).any(dim=1)
    assert silent.nonzero().tolist() == [[2]]
    assert names["change"].abs().max() > 1e-3


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_the_translating_example_calls_what_exists():
    assert run_example("docs/translating.md")["model"].config.is_encoder_decoder


def test_the_experiments_example_runs():
    names = run_example("docs/experiments.md")
    assert names["lens"]["tokens"][-1][1] == "▁liebe" and names["text"].original


def test_the_data_sets_example_runs():
    names = run_example("docs/data-sets.md")
    assert names["vectors"].shape == (3, names["model"].config.d_ff)
    assert len(names["along"]["texts"]) == 3 and len(names["paths"]["pairs"]) == 2


def test_the_learnt_edit_in_the_tracing_example_changes_the_word():
    names = run_example("docs/tracing.md")
    exec("import torch\n" + python_blocks(text_of("docs/tracing.md"))[-1], names)
    assert names["trace"]["logits"][1].argmax() == names["word"]


def test_the_readmes_example_translates_as_the_readme_says():
    names = run_example("README.md")
    stated = re.search(r'translate "I love dogs." +# (.*)', text_of("README.md"))[1]
    assert names["trace"].output == stated


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]
