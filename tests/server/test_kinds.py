"""Pictures, sounds and the other kinds of model, through the routes."""

import gc
import json
import weakref
from urllib.parse import urlencode

import pytest
import torch

import glassformer as gf
from glassformer.api.directions import Models
from glassformer.api.playground import passes
from glassformer.server import limits
from glassformer.server.log import discreetly
from glassformer.steps.table import step_table
from glassformer.text.visible import visible
from tests.checkpoints.media_peers import chirp, image_file, noise_image, sound_file
from tests.server.conftest import serving

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
PICTURE, SOUND = image_file(noise_image()), sound_file(chirp())
FILES = {"vit": PICTURE, "dinov2": PICTURE, "whisper": SOUND}
KINDS = "gemma2", "mixtral", "embedder", "answerer", *FILES
CONTEXT = "The old ferry left in the rain."


def upload(server, model, content, name="mine", **headers):
    query = urlencode({"request": json.dumps({"model": model, "name": name})})
    return server.ask(f"/playground/upload?{query}", content, **headers)[:2]


def request_for(server, kinds, kind):
    if kind in FILES:
        return {"model": kinds[kind], "file": upload(server, kinds[kind], FILES[kind])[1]}
    context = CONTEXT if kind == "answerer" else None
    return {"model": kinds[kind], "text": "The old ferry", "context": context}


def about(server, of, **more):
    status, answer, _ = server.ask("/playground/trace", {"of": of | more})
    assert status == 200, answer
    return answer["about"]


def test_each_kind_gives_what_python_gives(served_kinds, kinds):
    found = {x: about(served_kinds, request_for(served_kinds, kinds, x)) for x in KINDS[2:]}
    model = {kind: gf.load(kinds[kind]) for kind in found}
    assert found["whisper"]["output"] == visible(model["whisper"].generate(audio=SOUND), keep="\n")
    best = model["vit"].trace(image=PICTURE)["logits"].argmax()
    assert found["vit"]["predictions"]["rows"][0]["candidates"][0]["id"] == best
    assert "only the first 9 tokens" in found["embedder"]["warnings"][-1]
    found["embedder"] = about(served_kinds, {"model": kinds["embedder"], "text": "a"})
    vectors = model["dinov2"].embed(image=PICTURE), model["embedder"].embed("a")
    for kind, vector in zip(("dinov2", "embedder"), vectors, strict=True):
        assert found[kind]["vector"] == pytest.approx(vector.tolist(), abs=1e-5)
    span = model["answerer"].answer("The old ferry", CONTEXT)
    assert found["answerer"]["marked"] == [CONTEXT[: span.start], span.text, CONTEXT[span.end :]]


def test_a_silenced_head_changes_the_transcript_as_in_python(served_kinds, kinds):
    of, steps = request_for(served_kinds, kinds, "whisper"), "decoder.{}.cross_attention.heads"
    changes = [[steps.format(layer), [head], 0] for layer in (0, 1) for head in (0, 1)]
    found, model = about(served_kinds, of, changes=changes), gf.load(kinds["whisper"])
    changed = model.generate(audio=SOUND, edits={steps.format("*"): torch.zeros_like})
    changed, plain = (visible(one, keep="\n") for one in (changed, model.generate(audio=SOUND)))
    assert found["output"] == changed != plain == found["original"]["output"]


def test_the_probability_of_a_transcript_leaves_out_the_prompt(served_kinds, kinds):
    of, model = request_for(served_kinds, kinds, "whisper"), gf.load(kinds["whisper"])
    written = [row["id"] for row in about(served_kinds, of)["predictions"]["rows"]][3:]
    changes, edits = (
        [["encoder.output", [n], 0] for n in range(50)],
        {"encoder.output": torch.zeros_like},
    )
    original = about(served_kinds, of, changes=changes)["original"]
    for key, used in (("chance", None), ("changedChance", edits)):
        chances = model.trace(audio=SOUND, edits=used)["probabilities"][3:].double()
        expected = chances[range(len(written)), written].prod()
        assert original[key] == pytest.approx(float(expected), rel=1e-3, abs=0)


@pytest.mark.parametrize("kind", KINDS)
def test_every_array_can_be_fetched_and_every_step_changed(served_kinds, kinds, kind):
    of = request_for(served_kinds, kinds, kind)
    names = about(served_kinds, of)["held"]
    status, arrays, _ = served_kinds.ask("/playground/arrays", {"of": of, "names": names})
    assert status == 200 and list(arrays) == names
    steps = step_table(gf.load(kinds[kind]).config).values()
    steps = [one for one in steps if one.role not in ("ids", "probabilities")]
    of["changes"] = [[x.name, [0] * len(x.axes), 1] for x in steps]
    if kind in ("gemma2", "mixtral"):
        writing = {"of": of, "written": [5], "temperature": 1, "top_p": 1}
        assert served_kinds.ask("/playground/step", writing)[0] == 200
    found = about(served_kinds, of)
    assert [one["name"] for one in found["steps"] if one["edited"]] == [x.name for x in steps]


@pytest.mark.parametrize("kind", KINDS)
def test_each_route_answers_or_says_why_not(served_kinds, kinds, kind):
    of, model = request_for(served_kinds, kinds, kind), kinds[kind]
    writes, has_logits = kind in KINDS[:2], kind not in ("embedder", "dinov2")
    words = {"versus": "The old rain", "word": 3, "instead": 4, "by": "head"}
    link = {"attention": "decoder" if writes else "encoder", "query": "ferry", "key": "The"}
    if kind == "answerer":
        link |= {"query": "rain", "key": "left"}
    for path, body, works in [
        ("/playground/save", {"of": of}, True),
        ("/playground/lens", {"of": of}, has_logits),
        ("/playground/patch", {"of": of | {"text": "The old old"}} | words, None),
        ("/playground/heads", {"of": of} | link, kind not in FILES),
        ("/playground/step", {"of": of, "written": [], "temperature": 1, "top_p": 1}, writes),
        ("/playground/trace", {"of": {"model": model, "text": "a"}}, kind not in FILES),
        ("/playground/translate", {"model": model, "text": "The old ferry"}, False),
        ("/v1/completions", {"model": model, "prompt": "The", "max_tokens": 2}, writes),
        ("/v1/chat/completions", {"model": model, "messages": [{"role": "user"}]}, False),
    ]:
        status, answer, _ = served_kinds.ask(path, body)
        assert status in (200, 400, 404) and works in (None, status == 200), (path, answer)
        assert status == 200 or works is None or model in str(answer), (path, answer)
    assert upload(served_kinds, model, PICTURE)[0] == (200 if FILES.get(kind) is PICTURE else 400)


def test_the_protocols_offer_only_what_they_can_serve(served_kinds, kinds):
    listed = served_kinds.ask("/v1/models")[1]["data"]
    assert [one["id"] for one in listed] == [kinds["gemma2"], kinds["mixtral"]]
    assert served_kinds.ask("/languages")[1] == []
    status, answer, _ = served_kinds.ask("/translate", {"q": "a", "source": "src", "target": "tgt"})
    assert status == 400 and "No model here translates" in answer["error"]
    with pytest.raises(gf.GlassformerError, match="model of speech"):
        Models([f"en:de={kinds['whisper']}"], torch.device("cpu"), "fp32")


def test_a_token_can_be_sent_only_to_an_expert_that_exists(served_kinds, kinds):
    of = request_for(served_kinds, kinds, "mixtral")
    (step,) = (one for one in about(served_kinds, of)["steps"] if one["operation"] == "top")
    for value in (2, -1, 0.5):
        changed = of | {"changes": [[step["name"], [0, 0], value]]}
        assert "one of 0 to 1" in served_kinds.ask("/playground/trace", {"of": changed})[1]["error"]


def test_a_bad_file_is_refused_by_name_and_never_logged(served_kinds, kinds, capfd):
    with discreetly():
        for kind, content, cause in [
            ("vit", PICTURE[:200], "damaged"),
            ("vit", SOUND, "is not JPEG"),
            ("vit", b"", "empty"),
            ("whisper", b"Quagga" * 50, "is not WAV"),
            ("whisper", sound_file(chirp(1.5)), "hears at most 1 second"),
        ]:
            status, answer = upload(served_kinds, kinds[kind], content, "Quagga.x")
            assert status == 400 and cause in answer["error"] and "Quagga.x" in answer["error"]
        status, answer = upload(served_kinds, kinds["vit"], b"", content_length=str(31 << 20))
    assert status == 400 and "30 MB" in answer["error"]
    assert capfd.readouterr() == ("", "")


def test_files_and_traces_stay_within_their_bounds(kinds, monkeypatch):
    monkeypatch.setattr(limits, "STORED_BYTES", 3 * len(PICTURE))  # two, with their overhead
    monkeypatch.setattr(passes, "_MOST_BYTES", 0)
    alive, beside, record = weakref.WeakSet(), [], passes.ForwardPass.record

    def counted(self, steps, *more):
        gc.collect(0)
        beside.append(len(alive))
        alive.add((recording := record(self, steps, *more)).values["logits"])
        return recording

    monkeypatch.setattr(passes.ForwardPass, "record", counted)
    model = kinds["vit"]
    with serving(Models([model], torch.device("cpu"), "fp32")) as server:
        first, second = ({"model": model, "file": upload(server, model, PICTURE)[1]} for _ in "12")
        assert upload(server, model, b"x" * 3 * len(PICTURE))[0] == 400
        assert about(server, first) == about(server, second) == about(server, first)
        assert beside == [0, 0, 0]
        upload(server, model, PICTURE)
        status, answer, _ = server.ask("/playground/trace", {"of": first})
        assert status == 404 and "Drop it again" in answer["error"]
        assert about(server, second)


def test_the_attention_among_frames_is_recorded_only_when_it_is_asked_for(
    served_kinds, kinds, monkeypatch
):
    recorded, record = [], passes.ForwardPass.record
    monkeypatch.setattr(
        passes.ForwardPass, "record", lambda *given: recorded.append(given[1]) or record(*given)
    )
    of, name = request_for(served_kinds, kinds, "whisper"), "encoder.0.self_attention.weights"
    assert name in about(served_kinds, of)["held"]
    arrays = served_kinds.ask("/playground/arrays", {"of": of, "names": [name]})[1]
    assert name not in recorded[0] and recorded[1:] == [[name]]
    assert arrays[name]["shape"] == [2, 35, 50]  # 0.7 s are heard, of 1 s
