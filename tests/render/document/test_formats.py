"""The three formats of a walk: each keeps a user's text as text, and fits its page."""

import json
import re
import shutil
import subprocess

import pytest
from rich.cells import cell_len

from glassformer.render.formats import save
from glassformer.tracing.text import record_text
from tests.helpers import random_checkpoint
from tests.render.document.reading import ODD_TOKENS, SHOWN_TOKENS, as_html, read_walk

ODD_TEXT, SHOWN_TEXT = " ".join(ODD_TOKENS), " ".join(SHOWN_TOKENS)


@pytest.fixture
def example(tmp_path):
    def write(**keys):
        lines = (f"{key} = {json.dumps(value)}" for key, value in keys.items())
        (tmp_path / "mine.toml").write_text("\n".join(lines))
        return tmp_path / "mine.toml"

    return write


@pytest.fixture
def odd(example):
    return example(title=ODD_TEXT, note=f"1. {ODD_TEXT}\n\n- :smile: &lt; a--b", tokens=ODD_TOKENS)


def compiled(path, engine="pdflatex"):
    """The text of the PDF."""
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"needs {engine} and pdftotext")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", path.name]
    run = subprocess.run(command, cwd=path.parent, capture_output=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert "Overfull" not in run.stdout
    command = ["pdftotext", "-layout", path.with_suffix(".pdf"), "-"]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_text_stays_text_in_markdown(cli, odd, tmp_path):
    cli("explain", "--example", odd, "--train-step", "-o", tmp_path / "walk.md")
    markdown = (tmp_path / "walk.md").read_text(encoding="utf-8")
    parts = read_walk(markdown)
    assert parts["encoder.0.self_attention.weights"].labels["A"] == (SHOWN_TOKENS, SHOWN_TOKENS)
    assert parts[SHOWN_TEXT].prose.startswith(f"1. {SHOWN_TEXT} - :smile: &lt; a--b")
    ours = "h1 h2 h3 p pre code table thead tbody tr th td b strong span"
    assert set(re.findall(r"</?(\w+)", as_html(markdown))) == set(ours.split())
    assert "$" not in markdown.replace("<span>$</span>", "")  # or GitHub would see math


def test_text_stays_text_in_the_terminal(cli, odd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    out = cli("explain", "--example", odd).out
    assert out.startswith(SHOWN_TEXT)
    assert SHOWN_TOKENS in [line.split() for line in out.splitlines()]
    assert "\x1b" not in out


def test_text_stays_text_in_latex(cli, odd, tmp_path):
    result = cli("explain", "--example", odd, "--step", "*.weights", "-o", tmp_path / "walk.tex")
    assert "Warning" not in result.err
    text = compiled(tmp_path / "walk.tex")
    assert text.count("</script>") >= 5
    assert all(token in text for token in [*SHOWN_TOKENS, "a--b"])


@pytest.mark.parametrize("width", [40, 80, 120])
def test_the_terminal_fits_its_width_and_loses_no_number(cli, monkeypatch, width):
    def shown(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        return cli("explain", "--example", "i-like-cats", "--round", "--train-step").out

    narrow, wide = shown(width), shown(400)
    assert max(map(cell_len, narrow.splitlines())) <= width
    assert sorted(re.findall(r"−?\d+\.\d+", narrow)) == sorted(re.findall(r"−?\d+\.\d+", wide))


def test_all_three_formats_print_the_same_numbers(cli, tmp_path):
    flags = ("explain", "--example", "i-love-dogs", "--round", "--train-step")
    texts = [cli(*flags).out]
    for name in ("walk.md", "walk.tex"):
        cli(*flags, "-o", tmp_path / name)
        text = (tmp_path / name).read_text(encoding="utf-8")
        texts.append(text.rpartition(r"\begin{document}")[2])
    terminal, markdown, latex = (
        sorted(re.findall(r"-?\d+\.\d+", text.replace("−", "-"))) for text in texts
    )
    assert terminal == markdown == latex
    assert len(terminal) > 1000


@pytest.mark.parametrize("flag", ["--train-step", "--exercise"])
def test_an_example_compiles(cli, tmp_path, flag):
    cli("explain", "--example", "i-love-dogs", flag, "-o", tmp_path / "walk.tex")
    assert "Attention weights" in compiled(tmp_path / "walk.tex")


def test_a_real_model_compiles(tmp_path):
    checkpoint = random_checkpoint(d_model=16, activation="gelu_tanh", norm="rms", gated=True)
    save(record_text(checkpoint, "a bad cafe faced a hedge.", "ab"), tmp_path / "walk.tex")
    assert "the rest: 11 terms" in compiled(tmp_path / "walk.tex")


def test_tall_and_wide_matrices_fit_the_page(cli, example, tmp_path):
    words = [f"{'W' * (number % 30)}{number}" for number in range(90)]
    path = example(title="Wide", tokens=words[27:30], vocabulary=words, d_model=24)
    steps = ("--step", "*.embedding", "--step", "logits", "--step", "probabilities")
    cli("explain", "--example", path, *steps, "-o", tmp_path / "walk.tex")
    assert "89: WWW" in compiled(tmp_path / "walk.tex")


def test_every_latin_letter_compiles_and_other_scripts_warn(cli, example, tmp_path):
    latin = " ".join(map(chr, [*range(0x21, 0x7F), *range(0xA1, 0x250), *range(0x1E00, 0x1F00)]))
    path = example(tokens="кот 猫", note=latin)
    result = cli("explain", "--example", path, "--step", "*.ids", "-o", tmp_path / "walk.tex")
    assert "xelatex" in result.err
    assert "[U+732B]" in compiled(tmp_path / "walk.tex")
