"""LibreTranslate's API, with its own Python client and by hand."""

from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit

import pytest
import torch
from libretranslatepy import LibreTranslateAPI

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from glassformer.server.models import Models
from tests.checkpoints.peers import write_peer
from tests.helpers import random_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
PAIR = {"source": "en", "target": "de"}
FORM = {"content_type": "application/x-www-form-urlencoded"}


def upload(served, name, content, **fields):
    parts = [f'name="{key}"\r\n\r\n{value}'.encode() for key, value in (PAIR | fields).items()]
    parts.append(f'name="file"; filename="{name}"\r\n\r\n'.encode() + content)
    body = b"".join(b"--b\r\nContent-Disposition: form-data; " + one + b"\r\n" for one in parts)
    kind = "multipart/form-data; boundary=b"
    return served.ask("/translate_file", body + b"--b--\r\n", content_type=kind)


def test_the_client_gets_what_the_command_line_prints(served, cli):
    client, text = LibreTranslateAPI(served.url), "I love dogs. Tom has {n} cats & a café.\n\n👍"
    assert client.translate(text, "EN", "de") + "\n" == cli("translate", text).out
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]
    assert client.detect("Wo ist bitte der nächste Bahnhof?")[0]["language"] == "de"
    assert client.detect("👍") == [{"language": "en", "confidence": 0}]


def test_lists_auto_alternatives_and_warnings(served):
    texts = ["I am very tired today.", "", "Где вокзал?"]
    asked = {"q": texts, "source": "auto", "target": "de", "alternatives": "2", "api_key": None}
    status, answer, _ = served.ask("/translate", asked)
    assert status == 200 and answer["translatedText"] == gf.load().translate(texts)
    assert [one["language"] for one in answer["detectedLanguage"]] == ["en"] * 3
    assert [len(set(one)) for one in answer["alternatives"]] == [2, 0, 0]
    assert answer["translatedText"][0] not in answer["alternatives"][0]
    assert [len(one) for one in answer["warnings"]] == [0, 0, 1]
    form = served.ask(
        "/translate?target=de", urlencode({"q": "Yes.\r\nNo.", "source": "en"}), **FORM
    )
    assert form[1] == {"translatedText": gf.load().translate("Yes.\nNo.")[0]}


def test_html_keeps_its_markup(served):
    page = '<p class="a">I love <b>dogs</b>.</p><code>x = 1</code>'
    _, answer, _ = served.ask("/translate", {"q": page, "format": "html", "alternatives": 1} | PAIR)
    assert answer == {
        "translatedText": gf.load().translate(page, format="html")[0],
        "alternatives": [],
    }


@pytest.mark.parametrize("name", ["a b.md", "../../notes.TXT"])
def test_a_file_comes_back_as_the_command_line_writes_it(served, cli, tmp_path, name):
    path = tmp_path / name.rpartition("/")[2]
    path.write_bytes("I like the *café*.\n\nTom is here.\n".encode("utf-16"))
    status, answer, _ = upload(served, name, path.read_bytes(), source="auto")
    assert status == 200 and answer["translatedFileUrl"].startswith(served.url)
    _, content, headers = served.ask(urlsplit(answer["translatedFileUrl"]).path)
    cli("translate", "-i", path, "-o", tmp_path / "out")
    assert content == (tmp_path / "out").read_bytes() and headers.get_filename() == path.name


def test_a_bad_file_is_refused_under_its_own_name(served):
    status, answer, _ = upload(served, "menu.json", b'{\n"a": }')
    assert status == 400 and "Line 2 of menu.json" in answer["error"]
    assert upload(served, "a.exe", b"x")[0] == 400
    assert served.ask("/download_file/..%2Fmodel.json")[0] == 404


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (PAIR, "`q`"),
        ({"q": ""} | PAIR, "`q`"),
        ({"q": [1]} | PAIR, "$.q[0]"),
        ({"q": "Hi", "source": "en"}, "`target`"),
        ({"q": "Hi", "source": "de", "target": "en"}, "translates de to en"),
        ({"q": "Hi", "source": "auto", "target": "xx"}, "translates to xx"),
        ({"q": "Hi", "format": "pdf"} | PAIR, "format"),
        ({"q": "Hi", "alternatives": "many"} | PAIR, "alternatives"),
        ({"q": "a" * 100_001} | PAIR, "100,000 characters"),
        ({"q": "\ud800 a"} | PAIR, "Invalid request"),
        ("[1]", "Expected `object`"),
        ("{" * 5000, "Invalid request"),
        (b'{"q": "\xff"}', "Invalid request"),
    ],
    ids=range(13),
)
def test_a_mistake_gets_400_and_its_cause(served, body, message):
    status, answer, _ = served.ask("/translate", body, content_type="application/json")
    assert status == 400 and message in answer["error"]


def test_the_other_routes(served):
    assert served.ask("/health")[:2] == (200, {"status": "ok"})
    assert served.ask("/suggest", {"q": "a", "s": "b"} | PAIR)[0] == 403
    settings = served.ask("/frontend/settings")[1]
    assert ".docx" in settings["supportedFilesFormat"] and not settings["keyRequired"]
    assert settings["language"]["target"] == {"code": "de", "name": "German"}


def test_a_key(locked):
    assert LibreTranslateAPI(locked.url, "sesame").translate("Tom", "en", "de")
    for key, status in ((None, 400), ("wrong ö", 403)):
        with pytest.raises(HTTPError) as refusal:
            LibreTranslateAPI(locked.url, key).translate("Tom", "en", "de")
        assert refusal.value.code == status
    assert upload(locked, "a.txt", b"Tom")[0] == 400


def test_a_models_languages_are_found_or_declared(tmp_path, monkeypatch):
    def pairs(*names):
        return Models(names, torch.device("cpu"), "fp32").directions

    monkeypatch.chdir(tmp_path)
    for name in ("my-mt", "opus-mt-fr-es"):
        save_folder(random_checkpoint(), tmp_path / name)
    assert set(pairs("my-mt", "opus-mt-fr-es", "it:zh=my-mt")) == {
        ("src", "tgt"),
        ("fr", "es"),
        ("it", "zh-Hans"),
    }
    assert pairs("starter", "en:de=my-mt")["en", "de"].model == "starter"
    write_peer("nllb", tmp_path / "nllb")
    found = pairs("nllb")
    assert found["fr", "zh-Hant"].codes == ("fra_Latn", "zho_Hant")
    assert found["fr", "de"].translator(None).best(["rain"]) == gf.load("nllb").translate(
        "rain", source_language="fra_Latn", target_language="deu_Latn"
    )
