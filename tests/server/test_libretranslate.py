"""LibreTranslate's API, with its own Python client and by hand."""

from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit

import pytest
import torch
from libretranslatepy import LibreTranslateAPI

import glassformer as gf
from glassformer.api.directions import Models
from glassformer.api.languages import Detector
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.languages import translated_languages
from tests.checkpoints.peers import write_peer
from tests.helpers import random_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
PAIR = {"source": "en", "target": "de"}
AUTO = PAIR | {"source": "auto"}
GERMAN = "Wir fahren morgen früh nach Hamburg."
FRENCH = "Nous partons demain matin pour la montagne."
FORM = {"content_type": "application/x-www-form-urlencoded"}


def file_form(name, content, **fields):
    parts = [f'name="{key}"\r\n\r\n{value}'.encode() for key, value in (PAIR | fields).items()]
    parts.append(f'name="file"; filename="{name}"\r\n\r\n'.encode() + content)
    body = b"".join(b"--b\r\nContent-Disposition: form-data; " + one + b"\r\n" for one in parts)
    return {"body": body + b"--b--\r\n", "content_type": "multipart/form-data; boundary=b"}


def upload(served, name, content, **fields):
    return served.ask("/translate_file", **file_form(name, content, **fields))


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
    assert [one["language"] for one in answer["detectedLanguage"]] == ["en", "en", "ru"]
    assert [len(set(one)) for one in answer["alternatives"]] == [2, 0, 0]
    assert answer["translatedText"][0] not in answer["alternatives"][0]
    assert [len(one) for one in answer["warnings"]] == [0, 0, 1]
    form = served.ask(
        "/translate?target=de", urlencode({"q": "Yes.\r\nNo.", "source": "en"}), **FORM
    )
    assert form[1] == {"translatedText": gf.load().translate("Yes.\nNo.")[0]}


def test_a_form_is_utf8_whether_or_not_it_is_escaped(served):
    text = "Tom’s café costs 5 € in 東京."
    expected = served.ask("/translate", {"q": text} | PAIR)[1]
    for sent in (text, quote(text), text.replace("é", "%C3%A9")):
        assert (
            served.ask("/translate", f"q={sent}&source=en&target=de".encode(), **FORM)[1]
            == expected
        )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"q=caf\xe9", "utf-8"),
        (b"q=caf%E9", "utf-8"),
        (b"q=Tom & Mary", "%26"),
        (b"q=Tom" + b"&" * 30, "%26"),
        (b"q=Tom&q=Mary", "q twice"),
    ],
)
def test_a_form_that_would_lose_text_is_refused(served, body, message):
    status, answer, _ = served.ask("/translate", body + b"&source=en&target=de", **FORM)
    assert status == 400 and message in answer["error"]


@pytest.mark.parametrize("text", ["Hello", "OK", "Help", "Tom", "Save changes", "Error 404", "42"])
def test_a_short_text_is_taken_for_the_language_that_is_translated(served, text):
    _, answer, _ = served.ask("/translate", {"q": text} | AUTO)
    assert answer.pop("detectedLanguage")["language"] == "en"
    assert answer == served.ask("/translate", {"q": text} | PAIR)[1]
    assert served.ask("/detect", {"q": text})[1][0]["language"] == "en"


def test_what_is_in_the_target_language_comes_back_unchanged(served):
    page = f"<p class='the first thing to know about this'>{GERMAN} &uuml;ber</p>"
    for text, format in ((GERMAN, "text"), (page, "html")):
        _, answer, _ = served.ask("/translate", {"q": text, "format": format} | AUTO)
        assert answer.pop("detectedLanguage")["language"] == "de"
        assert answer == {"translatedText": text}
    content = f"# {GERMAN}\r\n".encode("utf-16")
    address = upload(served, "a.md", content, source="auto")[1]["translatedFileUrl"]
    assert served.ask(urlsplit(address).path)[1] == content


def test_a_language_that_is_not_served_is_refused(served):
    for status, answer, _ in (
        served.ask("/translate", {"q": FRENCH} | AUTO),
        served.ask("/translate", {"q": f"<p>{FRENCH}</p>", "format": "html"} | AUTO),
        upload(served, "a.txt", FRENCH.encode(), source="auto"),
    ):
        assert status == 400 and "seems to be French" in answer["error"]
    (guess,) = served.ask("/detect", {"q": FRENCH})[1]
    assert guess["language"] in ("en", "de") and guess["confidence"] < 5


def test_each_text_of_a_list_goes_by_its_own_language(served):
    long = "We walked along the river for hours, and then we went home to have our dinner."
    texts = [GERMAN, "I love dogs.", FRENCH, long, long]
    _, answer, _ = served.ask("/translate", {"q": texts} | AUTO)
    assert answer["translatedText"][:3] == [GERMAN, "Ich liebe Hunde.", FRENCH]
    assert [one["language"] for one in answer["detectedLanguage"]][:3] == ["de", "en", "fr"]
    assert answer["warnings"][:2] == [[], []] and "French" in answer["warnings"][2][0]


def test_a_source_that_has_no_name_takes_all_but_the_target():
    detector = Detector(["roa"], ["de"])
    assert [detector.ranked(x)[0].language for x in (FRENCH, GERMAN)] == ["roa", "de"]
    detector = Detector(["zh-Hans", "zh-Hant"], ["en"])
    texts = "这个问题很难回答，我们明天再说。", "這個問題很難回答，我們明天再說。"
    assert [detector.ranked(one)[0].language for one in texts] == ["zh-Hans", "zh-Hant"]


@pytest.mark.parametrize("source", ["en-US", "en_gb", "eng", "auto"])
def test_a_regional_code_finds_its_language(served, source):
    asked = {"q": "I love dogs.", "source": source, "target": "de-DE"}
    assert served.ask("/translate", asked)[1]["translatedText"] == "Ich liebe Hunde."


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
    declared = pairs("en:fa=my-mt")["en", "fa"]
    assert translated_languages(declared.translator(None).checkpoint) == ("en", "fa")
    with pytest.raises(gf.GlassformerError, match="to de, not to fr"):
        pairs("en:fr=starter")
    write_peer("nllb", tmp_path / "nllb")
    assert pairs("en:fa=nllb")["en", "fa"].codes == ("eng_Latn", "pes_Arab")
    with pytest.raises(gf.GlassformerError, match="does not translate en to tlh"):
        pairs("en:tlh=nllb")
    found = pairs("nllb")
    assert found["fr", "zh-Hant"].codes == ("fra_Latn", "zho_Hant")
    assert found["fr", "de"].translator(None).best(["rain"]) == gf.load("nllb").translate(
        "rain", source_language="fra_Latn", target_language="deu_Latn"
    )


def test_an_unknown_parameter_is_reported(served):
    status, answer, _ = served.ask("/translate", {"q": "I am tired.", "formality": "more"} | PAIR)
    assert status == 200 and "'formality' is unknown" in answer["warnings"][0]
