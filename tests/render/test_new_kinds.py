"""What the walks and figures say of pictures, sound, experts, vectors and answers."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from glassformer.checkpoints.loading import load_checkpoint
from glassformer.inference.answering import answer_question
from glassformer.render.figure.canvas import Canvas
from glassformer.render.figure.heatmap_data import heatmap_data
from glassformer.render.figure.media import SoundAttention, heads_over_picture
from glassformer.render.formats import save
from glassformer.render.overview import overview_steps
from glassformer.text.vocabulary import CharacterTokenizer
from glassformer.tracing.attention import heard_words
from glassformer.tracing.text import record_text
from tests.checkpoints.peers import write_peer
from tests.helpers import random_media_config
from tests.tracing.recordings import NEW_KINDS, recorded

SAID = "a\x1b $b$"


def spoken(**options):
    """Of 60 frames, 40 are heard."""
    tokenizer = CharacterTokenizer(list(dict.fromkeys(SAID)), sentences=True)
    sizes = {"audio_frames": 120, "vocab_size": len(tokenizer), "encoder_layers": 2}
    recording = recorded(random_media_config(0, "audio", **sizes), **options)
    ids = tokenizer.encode(SAID)[:6]
    return replace(recording, tokenizers={"decoder": tokenizer}, labels=ids, output=SAID)


def ending(walk):
    return " ".join(walk.rpartition("──\n")[2].rpartition("\n\n")[0].split())


def drawn(drawing):
    drawing.draw(Canvas(figure := Figure((drawing.width, drawing.height))))
    return figure.axes


@pytest.mark.parametrize("kind", ["picture", "sound"])
def test_patches_and_frames_are_not_called_tokens(kind):
    for step in recorded(NEW_KINDS[kind]).table.find(stack="encoder"):
        assert not re.search("(?<!class )(?<!like a )token|text", step.sentence), step.name


def test_a_sound_shows_the_frames_that_are_heard_and_ends_with_its_words(shown, markdown):
    recording, name = spoken(), "decoder.0.cross_attention.weights"
    walk, full = shown(recording), shown(recording, [name, "encoder.spectrogram"])
    for text in (walk, full, markdown(recording)["A trace"].prose):
        assert "fills 40 of the 60" in " ".join(text.split())
    assert "0.78s" in full and "0.79s" in full and "0.80s" not in full + walk
    assert ending(walk).endswith("“a\\x1b $b$”") and "\x1b" not in walk
    data = heatmap_data(recording, recording.table[name])
    assert "40 of 60" in data.columns.name
    assert (data.values == recording.values[name][..., :40].numpy()).all()


def test_the_overview_needs_no_other_steps(shown, tmp_path):
    def outputs(recording, suffixes):
        for suffix in suffixes:
            save(recording, tmp_path / f"a{suffix}")
        return shown(recording), [(tmp_path / f"a{suffix}").read_bytes() for suffix in suffixes]

    picture = replace(NEW_KINDS["picture"], encoder_layers=3, heads=1, kv_heads=None)
    experts = replace(NEW_KINDS["experts"], decoder_layers=3, expert_layers=(1, 2))
    for trace, suffixes in [
        (spoken, [".md", ".svg"]),
        (lambda **options: recorded(picture, **options), [".md", ".svg"]),
        (lambda **options: recorded(experts, **options), [".md"]),
    ]:
        whole = trace()
        part = trace(steps=overview_steps(whole.config))
        assert len(part.values) < len(whole.values)
        assert outputs(part, suffixes) == outputs(whole, suffixes)


def test_the_words_stand_under_the_spectrogram():
    recording = spoken()
    words = heard_words(recording)
    above, below = drawn(SoundAttention(recording.rows["encoder"], words))
    assert above.get_xlim() == below.get_xlim() == (0, 0.8)
    assert (above.images[0].get_array() == recording.values["encoder.spectrogram"][:80].T).all()
    assert [one.get_text() for one in below.get_yticklabels()] == SAID.split()
    assert [box.get_x() for box in below.patches] == [word.start for word in words]


def test_the_patch_that_is_attended_to_is_lit():
    recording = recorded(NEW_KINDS["picture"])
    (step,) = recording.table.find("weights")
    recording.values[step.name][0, 0] = 0
    recording.values[step.name][0, 0, recording.row_labels("encoder").index("r0c2")] = 0.5
    picture, shade = drawn(heads_over_picture(recording, step))[0].images
    assert (picture.get_array() == recording.rows["encoder"].picture).all()
    assert np.argwhere(shade.get_array()[..., 3] == 0).tolist() == [[0, 2]]


def test_the_table_of_experts_also_where_layer_0_is_dense(shown, markdown):
    recording, at = recorded(NEW_KINDS["experts"]), "decoder.1.feed_forward"
    experts, shares = (recording.values[f"{at}.{role}"].T for role in ("chosen", "shares"))
    cells = [
        [f"{expert} ({share:.2f})" for expert, share in zip(*row, strict=True)]
        for row in zip(experts, shares, strict=True)
    ]
    parts, walk = markdown(recording), " ".join(shown(recording).split())
    part = parts["Decoder: which token went to which expert"]
    assert part.tables["expert (share)"] == cells and "none in layer 0" in part.prose
    assert f"layer 1, choice 1 {' '.join(cells[1])}" in walk
    assert f"{at}.chosen" in walk and f"{at}.chosen" in parts
    assert "decoder.1.self_attention" not in walk


def test_a_bare_encoder_ends_with_its_vector(shown):
    recording = recorded(NEW_KINDS["mean"])
    first = f"{recording.values['output_head.unit'][0, 0]:.3f}".replace("-", "−")
    assert f"for the whole text. It has a length of 1.000: ({first}, " in ending(shown(recording))


@pytest.mark.filterwarnings("ignore:.*outside the model")
def test_a_question_ends_with_its_answer(shown, markdown, tmp_path):
    write_peer("bert", tmp_path, "QuestionAnswering", max_position_embeddings=66)
    checkpoint, question, context = load_checkpoint(tmp_path), "Who keeps goats?", "My sister does."
    recording = record_text(checkpoint, question, pair=context)
    answer = f"“{answer_question(checkpoint, question, context).text}”"
    assert ending(shown(recording)).endswith(answer)
    assert markdown(recording)["The answer"].prose.endswith(answer)
    assert "--pair" in ending(shown(record_text(checkpoint, question)))
