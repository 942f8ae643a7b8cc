"""Worked examples in which every weight and input can be changed."""

import json

import pytest
import torch

from glassformer.api.live import export_example
from glassformer.examples import load_example, record_example
from glassformer.render.page.backward import describe_backward, pack_gradient
from glassformer.render.page.packing import pack_update
from glassformer.tracing.cells import Change, as_edits
from glassformer.tracing.parameters import equation_parameters
from glassformer.tracing.recorder import record
from tests.render.live.visitor import assert_near, assert_same_steps, request_for
from tests.render.page.reader import is_rounding_of

# Between them and the two bundled ones, every mechanism that an example's file can name
FILES = {
    "translator": """
        tokens = "I love dogs"
        target = "ich liebe Hunde"
        heads = 2
        activation = "gelu"
        attention_bias = true
        tie_output = true
    """,
    "llama": """
        tokens = "a b"
        labels = "b c"
        decoder_layers = 1
        heads = 2
        kv_heads = 1
        positions = "rotary"
        qk_norm = true
        window = 2
        gated = true
        norm = "rms"
        norm_placement = "pre"
        activation = "swish"
    """,
    "parallel": """
        tokens = "a b c"
        labels = "b c a"
        decoder_layers = 1
        parallel_residual = true
        norm_placement = "pre"
        activation = "gelu_tanh"
    """,
}


@pytest.fixture(scope="module")
def cats(export):
    return export(export_example, "i-like-cats", 2, False)


def assert_like_python(user, request, recording):
    found = user.ask("exact", of=request)
    assert_same_steps(found["steps"], recording.values, 1e-6)
    gradients = {name: torch.atleast_2d(one) for name, one in recording.gradients.items()}
    assert_same_steps(found["gradients"], gradients, 1e-6)


@pytest.mark.parametrize(
    ("name", "round_steps"), [("i-love-dogs", True), *((name, False) for name in FILES)]
)
def test_forward_backward_and_the_next_pass_are_pythons(name, round_steps, export, visit, tmp_path):
    if name in FILES:
        (path := tmp_path / "example.toml").write_text(FILES[name], encoding="utf-8")
        name = str(path)
    user = visit(export(export_example, name, 2, round_steps))
    example = load_example(name, 12)
    recording = record_example(example, round_steps=round_steps, train=True)
    request = request_for(recording.text)
    assert_like_python(user, request, recording)

    expected = json.loads(json.dumps(describe_backward(recording, list(recording.table))))
    found = user.describe(request, backward=True)["backward"]
    for about in found, expected:
        about["layers"] = [[title, *map(float, sizes)] for title, *sizes in about["layers"]]
        for loss in about["loss"], about["after"]["loss"]:
            loss["rows"] = [one | {"p": float(one["p"])} for one in loss["rows"]]
    assert_near(found, expected | {"sentence": ""})
    packed = pack_update(recording)
    for gradient in recording.gradients:
        packed |= pack_gradient(recording, gradient)
    arrays = {name: one.entry | {"blob": one.blob} for name, one in packed.items()}
    assert user.differing(request, arrays) == []


def test_other_words_labels_weights_and_steps_reach_the_gradients(cats, visit):
    example = load_example("i-like-cats", 12)
    weights = [["decoder.E", [5, 1], -1.5], ["decoder.0.self_attention.W_Q", [0, 2], 0.75]]
    steps = [
        Change("decoder.0.self_attention.weights", (0, 2, 1), 0.9),
        Change("decoder.0.feed_forward.norm", (1, 0), 2),
    ]
    for name, place, value in weights:
        equation_parameters(example.transformer)[name].data[tuple(place)] = value
    text, labels = "you love fish and cats", "love fish and cats ."
    ids, right = map(example.tokenizers["decoder"].encode, (text, labels))
    recording = record(example.transformer, {"decoder": ids}, as_edits(steps), labels=right)
    assert_like_python(visit(cats), request_for(text, weights + steps, labels=labels), recording)


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
def test_a_reader_changes_a_weight_by_keyboard_and_takes_it_back(cats, visit, browser):
    user, example = visit(cats, browser, address="backward"), load_example("i-like-cats")
    before = user.texts(".losses strong")[0]
    user.click("[data-key='tab weights']")
    user.page.get_by_label("W_out[0, 3]").focus()
    # The view follows the first number while the second is being typed.
    for key in "Tab", "3", "Tab", "-", "1", ".", "2", "5", "Enter":
        user.page.keyboard.press(key, delay=40)
    user.page.wait_for_selector("td:has([data-set]) + td [data-set]")
    user.settle()
    assert user.page.evaluate("document.activeElement.ariaLabel") == "W_out[0, 5]"
    user.click("[data-key='tab backward']")
    equation_parameters(example.transformer)["W_out"].data[0, 4:6] = torch.tensor([3, -1.25])
    recording = record_example(example, backward=True)
    assert is_rounding_of(after := user.texts(".losses strong")[0], recording.loss.value)
    assert after != before
    view = user.visit(f"gradient.W_out?row=1&col=4&{user.address.partition('?')[2]}")
    assert is_rounding_of(view["answer"], recording.gradients["W_out"][1, 4])
    user.click("[data-key='tab weights']")
    assert user.page.get_by_label("W_out[0, 5]").input_value() == "-1.25"
    user.click("button:text('Undo')")
    assert [user.page.get_by_label(f"W_out[0, {n}]").input_value() for n in (4, 5)] == ["3", "-0.5"]


def test_what_an_example_cannot_read_is_refused_in_its_own_words(cats, visit):
    requests = [request_for("I like <b>tea</b>"), request_for("I " * 13), request_for(" ")]
    unknown, long, empty = visit(cats).ask_all("trace", [{"of": x, "names": []} for x in requests])
    assert "no word “<b>tea</b>”" in unknown["refused"] and "fish" in unknown["refused"]
    assert "at most 12" in long["refused"] and "nothing to read" in empty["refused"]
