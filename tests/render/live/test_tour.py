"""The tour of a live page, as a newcomer takes it."""

import re
from urllib.parse import parse_qsl, urlencode

import pytest
import torch

import glassformer as gf
from glassformer.api.live import export_page
from glassformer.api.playground.about import describe_model
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.loading import load_checkpoint
from tests.helpers import random_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
HORSE = "The horse stopped because it was tired."
COMMON = ["welcome", "tokens", "vectors", "places", "scores", "attention"]
LAST = ["silence", "weight", "end"]


class Tourist:
    def __init__(self, user):
        self.user, self.page = user, user.page
        self.settle()

    def settle(self):
        self.page.wait_for_selector(
            "body:has(main[aria-busy=false]) #tour[aria-busy=false]", state="attached"
        )
        return self

    def open(self, stop, text=HORSE):
        self.user.open(tour=stop, text=text)
        return self.settle()

    def click(self, selector):
        self.user.click(selector)
        self.settle()

    def press(self, key):
        self.page.keyboard.press(key)
        self.settle()

    def type(self, text):
        self.user.type("#text", text)
        self.settle()

    def travel(self, way):
        script = """(way) => new Promise((done) => {
            document.addEventListener("drawn", () => done(), { once: true });
            history[way]();
        })"""
        self.page.evaluate(script, way)
        self.settle()

    def stops(self):
        """From here to the end."""
        yield self.stop
        while self.page.inner_text("#tour .next") == "Next":
            self.click("#tour .next")
            yield self.stop

    def box(self, selector):
        return self.page.locator(selector).bounding_box()

    @property
    def settings(self):
        view, _, query = self.user.address.partition("?")
        return {"view": view, **dict(parse_qsl(query))}

    @property
    def stop(self):
        return self.settings.get("tour")

    @property
    def says(self):
        return self.page.text_content("#tour .says")

    def assert_makes_sense(self):
        assert not re.search(r"undefined|NaN|null|false|\[object", self.says), self.says
        assert self.page.locator("[data-toured]").count() == 1, self.stop
        assert self.page.locator("main .notice").count() == 0, self.stop


@pytest.fixture
def tour(visit, starter_page):
    def start(stop=None, text=HORSE, **options):
        address = f"?{urlencode({'tour': stop, 'text': text})}" if stop else ""
        return Tourist(visit(starter_page, address=address, **options))

    return start


@pytest.fixture(scope="module")
def model():
    return gf.load()


def greedy(model, text, **options):
    return model.translate(text, beam=1, **options)[0]


@pytest.mark.parametrize(("browser", "width"), [("firefox", 1280), ("chromium", 375)])
def test_an_empty_address_leads_through_every_stop(tour, browser, width):
    one = tour(browser=browser, width=width)
    one.page.set_viewport_size({"width": width, "height": 667})
    stops, buttons = [], []
    for stop in one.stops():
        one.assert_makes_sense()
        stops.append(stop)
        buttons.append(one.box("#tour .next"))
        thing, room = one.box("[data-toured]"), one.box("#tour")["y"]
        in_sight = min(thing["y"] + thing["height"], room) - max(thing["y"], 0)
        assert room > 400 and in_sight >= min(thing["height"], 0.9 * room) - 1, stop
        assert one.page.evaluate("document.documentElement.scrollWidth") <= width, stop
    assert stops == [*COMMON, "it", "layers", "output", "gender", *LAST]
    assert buttons == [buttons[0]] * len(stops)
    one.click("#tour .next")
    assert one.page.is_hidden("#tour") and one.stop is None


def test_its_numbers_are_those_of_the_visitors_own_pass(tour, model):
    one, text = tour("tokens"), "My neighbor has a dog."
    one.type(text)
    trace = model.trace(text, greedy(model, text))
    at = trace.tokens["encoder"].index("▁neighbor")
    assert f"▁neighbor is number {trace['encoder.ids'][at]}" in one.says
    assert one.settings["row"] == str(at)

    said = {stop: one.says.replace("−", "-") for stop in one.stops()}

    def number(stop, pattern):
        return float(re.search(pattern.replace("#", r"(-?\d+\.\d+)"), said[stop])[1])

    def near(value, within):
        return pytest.approx(float(value), abs=within)

    assert number("vectors", "vector: #") == near(trace["encoder.embedding"][at, 0], 1e-3)
    assert number("places", "token's: #") == near(trace["encoder.position"][at, 0], 1e-3)
    words = [n for n in range(5) if n != at]
    scores = trace["encoder.0.self_attention.scores"][0, at, words]
    assert number("scores", "score of #") == near(scores.max(), 1e-3)
    weights = torch.stack([trace[f"encoder.{n}.self_attention.weights"] for n in range(4)])
    assert number("attention", "gives #%") == near(100 * weights[:, :, at, words].max(), 0.11)
    likeness = torch.cosine_similarity(trace["encoder.input"], trace["encoder.output"])[at]
    assert number("layers", "likeness of #") == near(likeness, 0.01)
    assert number("output", "gets #%") == near(100 * trace["probabilities"].amax(1).min(), 0.11)
    first = trace.parameters["encoder.0.self_attention.W_O"][0, 0]
    assert number("weight", "starts with #") == near(first, 1e-3)


def test_a_chosen_token_is_followed_from_stop_to_stop(tour):
    one = tour("vectors")
    one.page.select_option("#tour select", "▁horse")
    one.settle().click("#tour .next")
    assert "▁horse stands at place 1" in one.says
    one.click("#tour button:text('first')")
    assert "▁horse stands at place 2" in one.says and one.settings["row"] == "2"


def test_it_finds_the_head_that_links_it_to_the_chosen_word(tour, model):
    one = tour("it", "Tom lives in Italy.")
    assert "%" not in one.says
    one.click("#tour button:text('The animal')")
    one.page.select_option("#tour select", "▁animal")
    trace = model.trace(one.settle().page.input_value("#text"))
    query, key = map(trace.tokens["encoder"].index, ("▁it", "▁animal"))
    layers = [trace[f"encoder.{n}.self_attention.weights"][:, query, key] for n in range(4)]
    layer, head = divmod(int(torch.cat(layers).argmax()), 4)
    assert f"in head {head} of layer {layer}" in one.says
    assert one.page.inner_text("main h1") == f"Layer {layer}, head {head}"
    shares = [float(x) for x in re.findall(r"([\d.]+)%", one.says)]
    expected = [100 * float(layers[layer][head]), 100 * float(torch.cat(layers).mean())]
    assert shares == pytest.approx(expected, abs=0.11)


def test_the_starter_is_as_unreliable_with_gender_as_the_tour_says(tour):
    one, written = tour("gender", "I love dogs."), []
    assert "%" not in one.says
    for noun in "horse", "dog", "cat":
        one.click(f"#tour button:text('{noun}')")
        written.append(re.search(r"weil (\w+)", one.page.inner_text("#outcome"))[1])
        assert f"the model gives ▁{written[-1]} " in one.says
    assert written == ["es", "er", "es"]


def silenced(layer, head):
    return {
        f"decoder.{layer}.cross_attention.heads": lambda x: x.index_fill(0, torch.tensor(head), 0)
    }


def test_it_tells_what_a_change_did_and_the_next_stop_starts_afresh(tour, model):
    one = tour("silence", width=375)
    one.click(".head-grid .tile >> nth=13")
    tile = one.box(".head-grid .tile >> nth=13")
    assert tile["y"] + tile["height"] <= one.box("#tour")["y"]
    changed = greedy(model, HORSE, edits=silenced(3, 1))
    assert f"“{changed}” instead of “{greedy(model, HORSE)}”" in one.says
    one.click("#tour .next")
    assert "changes" not in one.settings and "Nobody chose it" in one.says
    one.page.fill(".editing input", "50")
    one.press("Enter")
    assert "instead of" in one.says
    one.click("#changes button:text('Undo')")
    assert one.stop == "weight" and "Nobody chose it" in one.says
    one.open("silence").click(".head-grid .tile")
    assert "The answer is the same" in one.says


@pytest.mark.parametrize("beam", [1, 4])
def test_many_heads_of_the_grid_change_the_words_of_the_first_example(model, beam):
    first, second = describe_model("starter", load_checkpoint(None), [])["examples"]

    def words(**options):
        return re.findall(r"\w+", model.translate(first, beam=beam, **options)[0])

    changing = [words(edits=silenced(*divmod(n, 4))) != words() for n in range(16)]
    assert sum(changing) >= 6
    ids = [model.tokenizer.encode(text) for text in (first, second)]
    assert sum(one != other for one, other in zip(*ids, strict=True)) == 1


def test_it_is_in_the_address_and_can_be_left_and_taken_up(tour):
    one = tour("no-such-stop")
    assert "This tour shows how" in one.says
    one.page.dblclick("#tour .next")
    assert one.settle().stop == "vectors"
    before = one.settings, one.says
    one.page.reload()
    assert (one.settle().settings, one.says) == before
    one.travel("back")
    assert one.stop == "tokens" and "is number" in one.says
    one.click("#views a:text('Lens')")
    one.click("#tour button:text('Back to')")
    assert one.settings["view"] == "encoder.ids"
    one.click("#tour button:text('Leave')")
    one.click("#views a:text('Overview')")
    assert one.page.is_hidden("#tour") and one.stop is None
    one.page.click(".masthead button:text('Tour')")
    one.page.wait_for_selector("#tour .says")
    assert one.settle().settings["view"] == "encoder.ids"
    one.click("#tour button:text('Leave')")
    one.page.reload()
    assert one.settle().page.is_hidden("#tour")


def test_a_double_click_does_not_close_the_last_stop(tour):
    one = tour("weight")
    one.page.dblclick("#tour .next")
    assert one.settle().stop == "end"


def test_by_keyboard(tour):
    one = tour("scores")
    one.user.tab_to("Next")
    one.press("Enter")
    one.press("Space")
    assert one.stop == "it"
    for key in "Shift+Tab", "Shift+Tab", "Shift+Tab", "ArrowDown", "ArrowDown":
        one.press(key)
    assert "gives to ▁horse" in one.says
    one.press("Escape")
    assert one.page.is_hidden("#tour")
    one.press("Enter")
    one.page.wait_for_selector("#tour .next:focus")
    assert one.stop == "it"


def test_odd_texts(tour):
    one, markup = tour("welcome"), "<img src=x onerror=alert(1)> it"
    for text in "a", markup, "مرحبا بالعالم", "😀":
        for _ in one.open("welcome", text).stops():
            one.assert_makes_sense()
    assert markup in one.open("welcome", markup).says
    assert one.page.locator("#tour img").count() == 0


def test_with_no_text_it_offers_one(tour):
    one = tour("vectors", "")
    assert "needs a text" in one.says
    one.click("#tour .asks button")
    assert "its vector" in one.says and one.settings["view"] == "encoder.embedding"
    one.type(" ")
    assert "needs a text" in one.says


ONE_LAYER = {"encoder": {"encoder_layers": 1}, "decoder": {"decoder_layers": 1}}
EXPERTS = {"positions": "rotary", "experts": 3, "experts_per_token": 2}


@pytest.mark.parametrize(
    ("kind", "settings", "stops", "phrase"),
    [
        ("decoder", EXPERTS, ["layers", "experts", "output"], "turned like the hands"),
        (
            "encoder",
            {"headless": True, "pooling": "mean", "tie_output": False},
            ["layers"],
            "turned it into numbers",
        ),
    ],
    ids=["experts", "vectors"],
)
def test_other_models_get_the_stops_that_suit_them(
    kind, settings, stops, phrase, export, visit, tmp_path
):
    save_folder(random_checkpoint(kind, **ONE_LAYER[kind], **settings), tmp_path / "model")
    one = Tourist(visit(export(export_page, tmp_path / "model", (None, None))))
    said = {}
    for stop in one.open("welcome", "a bad face.").stops():
        one.assert_makes_sense()
        said[stop] = one.says
    assert list(said) == [*COMMON, *stops, *LAST]
    assert phrase in "".join(said.values())
    if kind == "decoder":
        one.click("#modes a:text('Write')")
        one.type("a fad")
        assert "waits while you write" in one.says
        one.click("#tour button:text('Back to')")
        assert one.settings["view"] == "overview"
