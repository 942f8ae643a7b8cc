"""docs/verify.md is run from top to bottom, and must print what it shows."""

import re
import runpy
import sys
from pathlib import Path

from glassformer.checks.catalogue import NAMES

PAGE = (Path(__file__).parents[2] / "docs" / "verify.md").read_text(encoding="utf-8")


def wording(report):
    """Probing inputs are random, and another torch may draw other ones."""
    return re.sub(r" *-?\d+\.\d+", " #", report)


def test_the_page_goes_from_broken_to_passing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    mine, codes = Path("mine.py"), []
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", PAGE, flags=re.DOTALL):
        if kind == "console":
            command, shown = text.split("\n", 1)
            result = cli(*command.split()[2:])
            assert wording(result.out) == wording(shown)
            codes.append(result.code)
        elif kind == "diff":
            for old, new in re.findall(r"^-(.*)\n\+(.*)", text, flags=re.MULTILINE):
                assert old in mine.read_text()
                mine.write_text(mine.read_text().replace(old, new))
        elif kind == "toml":
            Path("answers.toml").write_text(text)
        elif not mine.exists():
            mine.write_text(text)
        elif kind == "python":
            Path("snippet.py").write_text(text)
            for name, test in runpy.run_path("snippet.py").items():
                if name.startswith("test_"):
                    test()
    del sys.modules["mine"]
    assert codes == [1, 0, 1]
    assert Path("inside.html").exists()


def test_the_page_lists_every_catalogued_mistake():
    table = PAGE.partition("## The catalogue")[2].partition("\n\nOne check")[0]
    assert set(re.findall(r"`(.*?)`", table)) == NAMES
