"""A live page as a visitor uses it, and the command that writes one."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

import glassformer as gf
from glassformer.api.live import export_page
from glassformer.api.model import Model
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.render.page import live
from tests.checkpoints.test_every_kind import WRITERS
from tests.helpers import random_checkpoint
from tests.render.live.visitor import bare, python_pass, request_for
from tests.render.page.reader import is_rounding_of

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
OUTPUT = "#outcome .output"
MARKUP = """<img src=x onerror="throw 1"></script><b>it</b>"""


@pytest.fixture(scope="module")
def checkpoint():
    return bare(load_checkpoint("starter"))


@pytest.fixture(scope="module")
def writer(export, tmp_path_factory):
    """A tiny language model with an odd name, as a folder."""
    folder = tmp_path_factory.mktemp("writer") / "<b>'&\"{{x}}"
    save_folder(random_checkpoint("decoder", decoder_layers=1), folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(live, "_MOST_IN_ONE_FILE", 100)
        return load_checkpoint(str(folder)), export(export_page, folder, (None, None))


def test_the_starters_file_is_small_and_names_no_folder(starter_page):
    content = starter_page.read_bytes()
    assert len(content) <= 15e6
    assert str(Path(gf.__file__).parent).encode() not in content
    assert b"Microsoft Corporation" in content and b"Apache License" in content


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
def test_typing_silencing_and_changing_a_number(starter_page, visit, checkpoint, browser):
    user = visit(starter_page, browser, address="start")
    user.type("#text", text := "We like tea.")
    trace = Model(checkpoint).trace(text)
    assert user.texts(OUTPUT) == [trace.output]

    user.page.locator(".tile").first.focus()
    user.press("Enter")
    silenced = [["decoder.0.cross_attention.heads", [0], 0]]
    changed = python_pass(checkpoint, request_for(text, silenced))
    assert user.texts(OUTPUT) == [changed.outcome()["output"], trace.output]
    user.click("button:text('Undo')")

    user.open("encoder.1.feed_forward.hidden", text=text, row=2, col=7)
    view = user.look()
    assert (
        is_rounding_of(view["answer"], trace["encoder.1.feed_forward.hidden"][2, 7]) and view["sum"]
    )
    user.page.focus("[data-key=value]")
    user.press("End", *["Backspace"] * 8, "5", "0", "0", "Enter")
    user.page.wait_for_selector("#outcome .changed")
    changed = python_pass(
        checkpoint, request_for(text, [["encoder.1.feed_forward.hidden", [2, 7], 500]])
    )
    assert user.texts(OUTPUT)[0] == changed.outcome()["output"] != trace.output
    user.page.reload()
    user.settle()
    assert user.texts(OUTPUT)[0] == changed.outcome()["output"]


def test_every_tab_fits_a_phone_and_keeps_typed_markup_as_text(starter_page, visit):
    user = visit(starter_page, width=375, address="start")
    user.page.fill("#text", MARKUP)
    user.settle()
    tabs = user.texts("#views a")
    assert {"Steps", "Compare", "Lens", "Weights", "More"} <= set(tabs)
    assert not {"Patch", "Link two words", "Backward"} & set(tabs) and not user.texts("#saving *")
    for title in tabs:
        user.page.locator("#views").get_by_text(title, exact=True).focus()
        user.press("Enter")
        assert user.texts("#views [aria-current]") == [title]
        assert not any(user.texts("main .notice")), title
        assert user.page.locator("img[src=x], b:text-is('it')").count() == 0, title
        assert user.page.evaluate("document.documentElement.scrollWidth") <= 375, title
    assert "glassformer serve" in user.texts("main")[0] and "Tatoeba" in user.texts("main")[0]


def test_two_texts_are_compared_and_every_number_is_downloaded(
    starter_page, visit, checkpoint, tmp_path
):
    texts = "She has a dog.", "He has a cat."
    user = visit(starter_page).open("compare", text=texts[0], versus=texts[1])
    traces = [Model(checkpoint).trace(one) for one in texts]
    assert user.texts("main .output") == [one.output for one in traces]
    user.open("more", text=texts[0])
    saved = json.loads(user.download("Download every number", tmp_path / "all.json").read_text())
    name = "encoder.2.self_attention.weights"
    torch.testing.assert_close(
        torch.tensor(saved["steps"][name]), traces[0][name], atol=1e-4, rtol=0
    )


def test_what_it_cannot_do_is_refused_and_the_next_request_is_answered(starter_page, visit):
    heads, weights = "decoder.0.self_attention.heads", "decoder.0.self_attention.weights"
    refused = {
        "at most 256": request_for("tea " * 300),
        "nothing to read": request_for(" \n"),
        "no “constructor”": request_for("Hi", [["constructor", [0], 1]]),
        "no “encoder.ids”": request_for("Hi", [["encoder.ids", [0], 1]]),
        "no place [-1]": request_for("Hi", [[heads, [-1], 0]]),
        "no place [0, 9000]": request_for("Hi", [["W_out", [0, 9000], 0]]),
        "within ±1,000,000": request_for("Hi", [[heads, [0], 1e9]]),
        "comes after its query": request_for("Hi", [[weights, [0, 0, 1], 1]]),
    }
    requests = [{"of": one, "names": []} for one in (*refused.values(), request_for("Hi Xyzzy"))]
    *answers, last = visit(starter_page).ask_all("trace", requests)
    for words, answer in zip(refused, answers, strict=True):
        assert words in answer["refused"]
    assert "“Xyzzy”" in last["about"]["warnings"][0]


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
def test_a_folder_opens_from_the_disk_and_writes(writer, visit, browser):
    checkpoint, page = writer
    user = visit(page, browser, address="write?text=a+bad&temperature=0")
    assert user.texts("#models option") == ["<b>'&\"{{x}}"]
    user.click("button:text('Draw 20')")
    user.page.wait_for_selector("main .chips button.chip:nth-child(20)")
    expected = Model(checkpoint).generate("a bad", max_tokens=20, temperature=0)
    assert user.texts("main .output") == [expected]


def test_the_chances_under_temperature_and_top_p(writer, visit):
    checkpoint, page = writer
    request = {"written": [4], "temperature": 0.7, "top_p": 0.8}
    found = visit(page).ask("step", of=request_for("a bad"), **request)
    logits = Model(checkpoint).trace("a badb")["logits"][-1].double()
    logits[:3] = -torch.inf  # the markers
    ranked, order = (logits / 0.7).softmax(dim=0).sort(descending=True)
    kept = ranked * (ranked.cumsum(dim=0) - ranked < 0.8)
    assert [one["id"] for one in found["candidates"]] == order[:10].tolist()
    chances = [one["chance"] for one in found["candidates"]]
    assert chances == pytest.approx((kept / kept.sum())[:10].tolist(), abs=1e-5)
    assert 1 < found["kept"] == kept.count_nonzero() < 10
    assert found["drawn"] in order[: found["kept"]]


def test_a_folder_runs_on_a_static_host_and_says_when_a_part_is_missing(
    writer, browser_named, tmp_path
):
    folder = shutil.copytree(writer[1].parent, tmp_path / "site")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        page = browser_named("chromium").new_page()
        page.goto(f"http://127.0.0.1:{host.server_port}/#start")
        page.wait_for_selector(OUTPUT)
        host.shutdown()
    (folder / "part-1.js").unlink()
    page.goto((folder / "index.html").as_uri())
    page.wait_for_selector("#loading:has-text('Keep its whole folder together')")
    page.close()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.html", "--round"], "--round is for worked examples"),
        (["a.html", "--example", "i-love-dogs", "-m", "starter"], "does not go with --example"),
        (["a.onnx", "--example", "i-love-dogs"], "is for a live page"),
        (["a.html", "--format", "marian"], "is for a folder"),
        (["a.html", "--example", "i-love-cats"], "There is no example"),
        (["none/a.html"], "Cannot write"),
        (["none/a.onnx"], "Cannot write"),
    ],
)
def test_the_command_refuses(cli, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    result = cli("export", *arguments)
    assert result.code and words in result.err and not list(tmp_path.iterdir())


def test_what_a_browser_cannot_run_is_refused_with_the_reason(cli, tmp_path, monkeypatch):
    WRITERS["vit"](tmp_path / "vit")
    assert (
        "a model of text" in cli("export", page := tmp_path / "a.html", "-m", tmp_path / "vit").err
    )
    monkeypatch.setattr(live, "_RUNTIME", tmp_path)
    assert "Install a wheel, or Node.js" in cli("export", page).err
    monkeypatch.setattr(live, "MOST_PARAMETERS", 1_000_000)
    assert (
        "has 2 million parameters, and a live page holds at most 1 million"
        in cli("export", page).err
    )
    assert not page.exists()
