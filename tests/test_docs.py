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


def test_the_equations_page_quotes_the_code_that_runs():
    sections = (
        text_of("docs/equations.md").partition("## The bare module")[0].split("](../src/")[2:]
    )
    assert len(sections) > 8
    for section in sections:
        code = text_of("src/" + section.partition(")")[0])
        for line in python_blocks(section)[0].splitlines():
            assert line in code


def test_every_config_field_and_setting_is_documented():
    for page, names in {
        "equations": [one.name for one in fields(Config)],
        "training": _TYPES,
    }.items():
        assert [name for name in names if f"`{name}`" not in text_of(f"docs/{page}.md")] == []


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
@pytest.mark.parametrize("page", ["equations", "translating", "tracing"])
def test_the_examples_run(page):
    (example,) = (block for block in python_blocks(text_of(f"docs/{page}.md")) if "import" in block)
    names = {}
    exec(example, names)
    assert "model" in names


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
