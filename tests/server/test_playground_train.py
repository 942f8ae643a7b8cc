"""The playground's Train: the choice of columns, long pairs, and what it says of a run."""

import json
import random
from urllib.parse import parse_qs, urlsplit

import pytest

from glassformer.api.playground.library import score_of
from glassformer.corpus.reading import open_corpus
from tests.server.conftest import serving
from tests.server.test_playground_models import ask, has_begun, library, put, train, until

__all__ = ["library"]  # the fixture
pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
UNIT = "".join(f'<tuv xml:lang="{x}"><seg>in {x}</seg></tuv>' for x in ("en", "de", "fr"))


@pytest.fixture
def trainer(user, models, library):
    """With a server and a data folder of its own"""
    with serving(models) as server:
        user.url = server.url
        yield user.open("train")


@pytest.mark.parametrize(
    ("name", "content", "has_header", "columns", "first"),
    [
        ("a.csv", "en,de,fr\nin en,in de,in fr\n", False, ("fr", "en"), ("in fr", "in en")),
        (
            "a.tmx",
            f"<tmx><body><tu>{UNIT}</tu></body></tmx>",
            False,
            ("de", "fr"),
            ("in de", "in fr"),
        ),
        ("a.jsonl", '{"a": "x y", "b": "z", "c": "w"}', False, ("c", "b"), ("w", "z")),
        ("a.csv", "Item,Stock,Name\ncup,12,Tasse\n", True, ("Item", "Name"), ("cup", "Tasse")),
        ("a.csv", "de,es\nder,ist\nvon,sein\n", True, ("es", "de"), ("ist", "der")),
        ("a.csv", "de,es\nder,ist\nvon,sein\n", False, ("Column 1", "Column 2"), ("de", "es")),
    ],
)
def test_the_columns_are_chosen_on_the_page(
    trainer, tmp_path, name, content, has_header, columns, first
):
    trainer.page.route("**/train?*", lambda one: one.fulfill(body="null"))
    trainer.give(name, content)
    assert "--" not in trainer.texts(".pair-file")[0]
    if has_header:
        trainer.click(".pair-file .toggle")
    for menu, column in zip(("Text", "Translation"), columns, strict=True):
        trainer.page.select_option(f"[data-key={menu}]", label=column)
    with trainer.page.expect_request("**/train?*") as sent:
        trainer.click("button:text('Train on these')")
    request = json.loads(parse_qs(urlsplit(sent.value.url).query)["request"][0])
    (tmp_path / name).write_text(content)
    assert next(iter(open_corpus(tmp_path / name, columns=request["columns"])))[:2] == first


def test_the_header_that_is_shown_holds_for_another_task(trainer):
    trainer.give("a.csv", "English,German,French\n" + "a b,c,d\n" * 3 + "e f,g,h\n")
    trainer.click("button:text('Label')")
    trainer.page.route("**/train?*", lambda one: one.fulfill(body="null"))
    with trainer.page.expect_request("**/train?*") as sent:
        trainer.click("button:text('Train on these')")
    assert "English%2CGerman" in sent.value.url and "classify" in sent.value.url


def test_a_run_outlasts_failed_requests_and_says_that_it_has_not_learnt(trainer):
    rng = random.Random(0)
    noise = "".join(f"{n},{rng.random()},{rng.random()}\n" for n in range(100))
    trainer.give("noise.csv", f"id,left,right\n{noise}")
    trainer.page.select_option("[data-key=Text]", label="right")
    trainer.page.dblclick("button:text('Train on these')")
    trainer.page.wait_for_selector(".run h1:has-text('is learning')")
    trainer.page.route("**/progress", lambda one: one.abort(), times=2)
    trainer.page.wait_for_selector("main .notice")
    trainer.page.wait_for_selector("main .notice", state="detached")
    trainer.give("other.csv", "a,b\n")
    assert "Stop it first" in trainer.texts("#trouble")[0]
    trainer.page.wait_for_selector(".watch input[type=range]:not([max='0'])")
    trainer.click("button:text('Stop')")
    trainer.page.wait_for_selector(".run .command")
    assert trainer.texts(".run h1") == ["“noise.csv” was stopped before it had learnt"]
    (said,) = trainer.texts(".run pre")
    assert "source 3 'right', target 2 'left'" in said and " --" not in said

    def as_if_it_had_finished(route):
        route.fulfill(json=route.fetch().json() | {"state": "finished"})

    trainer.page.route("**/progress", as_if_it_had_finished)
    trainer.page.wait_for_selector(".run h1:has-text('has not learnt the task')")
    trainer.page.unroute_all(behavior="wait")


def test_the_list_follows_the_disk_even_if_the_first_request_fails(trainer, library):
    trainer.page.route("**/progress", lambda one: one.abort(), times=1)
    trainer.page.reload()
    trainer.page.wait_for_selector(".toy")
    put(library, "from-elsewhere")
    trainer.page.wait_for_selector(".trained:has-text('from-elsewhere')")


def test_long_pairs_are_trained_on_and_the_longest_are_reported(models):
    rng = random.Random(0)
    texts = [" ".join(rng.choices(["one", "two", "three"], k=n)) for n in [1100] + [300] * 20]
    with serving(models) as server:
        train(server, "long.tsv", "".join(f"{x}\t{x.upper()}\n" for x in texts).encode())
        until(lambda: has_begun(server))
        run = ask(server, "progress")
    assert any(text.startswith(run["watched"]["text"]) for text in texts)
    assert "long.tsv: Left out as too long (over 1024 tokens): 1 pair (line 1)" in run["warnings"]


@pytest.mark.parametrize(
    ("accuracy", "guessing", "has_learnt"), [(60, 52, False), (90, 90, False), (90, 52, True)]
)
def test_a_classifier_must_beat_guessing(tmp_path, accuracy, guessing, has_learnt):
    entry = {"step": 9, "valid_loss": 1, "accuracy": accuracy, "guessing": guessing, "examples": 50}
    (tmp_path / "log.jsonl").write_text(json.dumps(entry))
    assert score_of(tmp_path)["hasLearnt"] is has_learnt


def test_guessing_is_the_share_of_the_commonest_label(tmp_path, cli):
    rows = "".join(f"the number {n},{'rare' if n % 4 == 0 else 'usual'}\n" for n in range(40))
    (data := tmp_path / "data.csv").write_text(f"text,label\n{rows}")
    (valid := tmp_path / "valid.csv").write_text(data.read_text().replace("the", "a"))
    cli("train", data, "--valid", valid, "--task", "classify", "--steps", 1, "-o", tmp_path / "m")
    assert json.loads((tmp_path / "m" / "log.jsonl").read_text())["guessing"] == 75
