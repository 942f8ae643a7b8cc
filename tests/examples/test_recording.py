import pytest
import torch

from glassformer.errors import InputError
from glassformer.examples import load_example, record_example
from glassformer.tracing.parameters import equation_parameters


def test_i_love_dogs_has_its_known_numbers():
    recording = record_example(load_example("i-love-dogs"), round_steps=True)
    values = {name: one.tolist() for name, one in recording.values.items()}
    assert values["encoder.embedding"] == [[0.1, 0.3, 0.5], [-0.2, 0.4, 0.1], [0.3, -0.1, 0.8]]
    p = torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64)
    waves = torch.stack([p.sin(), p.cos(), p.sin()], dim=1)
    assert values["encoder.position"] == waves.round(decimals=2).tolist()
    assert values["encoder.sum"] == [[0.94, 0.84, 1.34], [0.71, -0.02, 1.01], [0.44, -1.09, 0.94]]


def test_i_like_cats_has_its_known_numbers():
    recording = record_example(load_example("i-like-cats"))
    rows = [[0.4, 0.5, 0.6], [0.7, 0.8, 0.9], [0.1, 0.2, 0.3]]
    assert recording.tokens.keys() == {"decoder"} and recording.token_ids("decoder") == [1, 2, 3]
    assert recording.values["decoder.embedding"].tolist() == rows
    assert recording.parameters["decoder.E"][0].tolist() == rows[2]
    assert recording.values["logits"].shape == (3, 10)


@pytest.mark.parametrize(
    ("name", "looks_at"),
    [
        ("i-love-dogs", [[0, 0, 0], [2, 2, 2], [1, 1, 1], [2, 0, 0]]),
        ("i-like-cats", [[0, 0, 1]]),
    ],
)
def test_the_bundled_examples_do_what_their_notes_say(name, looks_at):
    example = load_example(name)
    recording = record_example(example, train=True)
    (stack,) = example.ids
    assert recording.values[f"{stack}.0.self_attention.weights"].argmax(-1).tolist() == looks_at
    assert recording.values["logits"].argmax(-1).tolist() == example.labels
    assert recording.lesson.update.loss_after < recording.lesson.update.loss_before
    assert not example.seeded


@pytest.mark.parametrize("more", ["", "tie_output = true"])
def test_gradients_match_finite_differences(written, more):
    # GELU is smooth; a ReLU that reads exactly 0 has a different slope on either side.
    example = written(f'tokens = "a b"\ntarget = "x y"\nd_model = 3\nactivation = "gelu"\n{more}')
    update = record_example(example, train=True).lesson.update
    inputs = [torch.tensor([ids]) for ids in example.ids.values()]

    def loss():
        chances = example.transformer(*inputs)[0].softmax(-1)
        return -chances[range(3), example.labels].log().mean().item()

    parameters = equation_parameters(example.transformer)
    assert parameters.keys() - update.gradients.keys() == ({"W_out"} if more else set())
    with torch.no_grad():
        assert update.loss_before == pytest.approx(loss())
        for name, gradient in update.gradients.items():
            weight = parameters[name]
            torch.testing.assert_close(update.parameters_after[name], weight - 0.1 * gradient)
            cell = torch.unravel_index(gradient.abs().argmax(), gradient.shape)
            weight[cell] += 1e-7
            slope = (loss() - update.loss_before) / 1e-7
            weight[cell] -= 1e-7
            assert gradient[cell].item() == pytest.approx(slope, rel=1e-3, abs=1e-6), name


def test_a_decoder_cannot_train_without_labels(written):
    with pytest.raises(InputError, match="Add labels"):
        record_example(written('tokens = "a b"\ndecoder_layers = 1'), train=True)


def test_a_sheet_also_hides_the_steps_that_repeat_an_answer():
    lesson = record_example(load_example("i-love-dogs"), exercise="sheet").lesson
    at = "encoder.0.self_attention"
    assert lesson.blanks[f"{at}.input"] == lesson.questions["encoder.sum"]
    assert lesson.blanks[f"{at}.masked"] == lesson.questions[f"{at}.scaled"]
    ((head, token, column),) = lesson.questions[f"{at}.heads"]
    assert lesson.blanks[f"{at}.concat"] == {(token, 2 * head + column)}
