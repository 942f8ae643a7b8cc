"""Pictures, sounds and the other kinds of model, in the playground's page."""

import pytest
import torch

import glassformer as gf
from glassformer.render.page import playground
from glassformer.text.visible import visible
from tests.checkpoints.media_peers import chirp, image_file, noise_image, sound_file
from tests.render.page.checks import check_products
from tests.render.page.reader import is_rounding_of
from tests.server.visitor import in_each_browser

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
FIRST, SECOND = (image_file(noise_image(seed=seed)) for seed in (0, 1))
SOUND = sound_file(chirp())


def shows(user, trace, step, *place):
    """Whether that cell has the trace's number, and its arithmetic."""
    cell = zip(("head", "row", "col")[-len(place) :], place, strict=True)
    settings = [x for x in user.address.partition("?")[2].split("&") if x[:3] not in "hea row col"]
    view = user.visit(f"{step}?{'&'.join([*settings, *(f'{x}={n}' for x, n in cell)])}")
    return is_rounding_of(view["answer"], trace[step][place]) and view["sum"]


@in_each_browser
def test_pictures_are_dropped_pasted_refused_and_taken_back(user, served_kinds, kinds):
    user.url, model = served_kinds.url, gf.load(kinds["vit"])
    assert user.open(model=kinds["vit"]).texts(".first-drop h1") == ["Drop a picture here"]
    user.give("<b>one.png", FIRST, "image/png", on=".first-drop .drop")
    assert user.texts("#file bdi") == ["<b>one.png"] and user.texts(".looked .patches")
    user.give("two.png", SECOND, "image/png", event="paste")
    before = user.address, user.texts("#prompt"), user.texts("main")
    for name, content, cause in [("cut.png", FIRST[:99], "damaged"), ("a.txt", "", "is empty")]:
        user.give(name, content)
        user.page.wait_for_selector(f"#trouble:has-text('{cause}'):has-text('{name}')")
        assert (user.address, user.texts("#prompt"), user.texts("main")) == before
    user.page.evaluate("history.back()")
    user.page.wait_for_selector("#file bdi:text('one.png')")
    user.page.reload()
    user.settle()
    user.click("[data-key='tile 0 1']")
    edits = {"encoder.0.self_attention.heads": lambda x: x * torch.tensor([1, 0])[:, None, None]}
    assert shows(user, model.trace(image=FIRST, edits=edits), "logits", 0, 3)


def test_a_sound_goes_to_the_model_that_hears(user, served_kinds, kinds, tmp_path):
    user.url, model = served_kinds.url, gf.load(kinds["whisper"])
    user.open("write").give("chirp.wav", SOUND, "audio/wav")
    assert user.texts("#outcome .output") == [visible(model.generate(audio=SOUND), keep="\n")]
    assert user.texts(".spectrogram") and "Patch" not in user.texts("#views a")
    for view, part in {"attention": ".head-grid", "lens": ".answer-section"}.items():
        user.go(view)
        assert user.texts(f"main {part}"), view
    trace = model.trace(audio=SOUND)
    assert shows(user, trace, "encoder.0.self_attention.weights", 1, 30, 40)
    assert shows(user, trace, "encoder.0.self_attention.heads", 1, 30, 2)
    user.page.goto(user.download("Save as a page", tmp_path / "walk.html").as_uri())
    user.settle()
    assert shows(user, trace, "encoder.0.self_attention.weights", 1, 30, 40)


def test_a_file_that_cannot_be_shown_says_what_to_do(user, served_kinds, kinds):
    output = user.open("translate").texts(".passage")
    user.give("cat.jpg", FIRST, "image/jpeg", on=".drop")
    user.page.wait_for_selector("#trouble:has-text('glassformer serve -m google/vit-base')")
    assert user.texts(".passage") == output
    user.url = served_kinds.url
    user.open(model=kinds["dinov2"], image="of-an-earlier-server")
    assert "Drop it again" in user.texts("main .notice")[0]
    user.page.set_input_files("#file input", {"name": "a", "mimeType": "", "buffer": FIRST})
    user.page.wait_for_selector("#outcome h2:text('Vector')")


def test_experts_an_answer_and_two_vectors(user, served_kinds, kinds, monkeypatch):
    monkeypatch.setattr(playground, "_MOST_WHOLE", 0)  # so each expert's comes a column at a time
    user.url, text = served_kinds.url, "The old ferry"
    user.open("experts", model=kinds["mixtral"], text=text)
    assert user.texts("#views [aria-current]") == ["Experts"] and not user.texts("main .notice")
    trace = gf.load(kinds["mixtral"]).trace(text)
    step = trace._recording.table["decoder.0.feed_forward.gate"]
    assert trace["decoder.0.feed_forward.chosen"].any()
    for cell in ((0, row, 2) for row in range(len(trace["logits"]))):
        check_products(shows(user, trace, step.name, *cell), trace._recording, step, cell)

    user.open("experts", model=kinds["answerer"], text=text).page.fill(
        "#context", "It left in the rain."
    )
    user.settle()
    span = gf.load(kinds["answerer"]).answer(text, "It left in the rain.")
    assert user.texts("#outcome mark") == [span.text] and not user.texts("main .notice")

    user.open("compare", model=kinds["embedder"], text="a", versus="the")
    one, other = gf.load(kinds["embedder"]).embed(["a", "the"])
    assert is_rounding_of(user.texts(".cosine")[0], torch.cosine_similarity(one, other, dim=0))
