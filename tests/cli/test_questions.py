"""`heads` and `why` on the command line."""

import json

import pytest

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from tests.helpers import random_checkpoint

ODD = "[bold] <b> $ \\ | \x1b[31m"
TEXT, TARGET = f"ab {ODD} cd", f"dc {ODD} ba"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    save_folder(random_checkpoint(alphabet=TEXT), path)
    return path


def test_json_is_what_python_returns(cli, folder):
    model, shared = (
        gf.load(folder),
        (TEXT, "-m", folder, "--target", TARGET, "--prefix", "d ", "--json"),
    )
    result = cli("heads", *shared, "--query", "ba", "--key", "cd", "--versus", "cd ab")
    expected = model.heads(TEXT, "ba", "cd", versus="cd ab", target=TARGET, prefix="d ")
    assert (json.loads(result.out), result.err) == (expected, "")
    result = cli("why", *shared, "--word", "ba", "--instead", "dd")
    assert json.loads(result.out) == model.why(TEXT, "ba", "dd", target=TARGET, prefix="d ")


@pytest.mark.parametrize(
    "question",
    [
        ("heads", "--query", "cd", "--key", "[bold]"),
        ("heads", "--query", "ba", "--key", "\x1b", "--versus", f"{ODD} a"),
        ("why", "--word", "ba", "--instead", "[bold]"),
    ],
)
@pytest.mark.parametrize("columns", [40, 100])
def test_text_stays_text_and_fits(cli, folder, monkeypatch, question, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    result = cli(*question, TEXT, "-m", folder, "--target", TARGET)
    assert result.code == 0 and "\x1b" not in result.out
    assert "[bold] <b> $ \\ | \\x1b[31m" in result.out
    assert max(map(len, result.out.splitlines())) <= columns


def test_the_tables_show_the_numbers(cli, folder):
    model, shared = gf.load(folder), (TEXT, "-m", folder, "--target", TARGET)
    answer = model.heads(TEXT, "cd", "ab", target=TARGET)
    shown = " ".join(cli("heads", *shared, "--query", "cd", "--key", "ab").out.split())
    assert answer["metric"]["name"] in shown
    assert all(f"{h['layer']} {h['head']} {h['weight']:.3f}" in shown for h in answer["heads"])

    answer = model.why(TEXT, "ba", "dd", target=TARGET)
    shown = " ".join(cli("why", *shared, "--word", "ba", "--instead", "dd").out.split())
    top = answer["heads"][0]
    assert f"{-top['change']:+.2f} {answer['gap'] + top['change']:+.2f}" in shown


def test_a_missing_word_is_one_message(cli, folder):
    result = cli("why", "ab", "-m", folder, "--target", "cd", "--word", "dd")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("Error: There is no 'dd' in the target.")
