"""What the playground's routes give, against the Python API."""

import random

import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from glassformer.steps.table import step_table
from glassformer.tracing.cells import Change, as_decoding_tap, as_edits
from glassformer.tracing.text import read_text, record_readings, record_text
from tests.helpers import random_checkpoint
from tests.server.conftest import serving

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
OF = {"model": "starter", "text": "I love dogs."}


@pytest.mark.parametrize("seed", range(12))
def test_under_changes_a_model_writes_what_its_trace_ranks_first(seed):
    rng, checkpoint = random.Random(seed), random_checkpoint("encoder-decoder")
    config, source = checkpoint.config, [4, 5, 6, 7, 2]
    shapes, changes = record_text(checkpoint, source, source).values, []
    for step in rng.sample([one for one in step_table(config).values() if one.axes[1:]][:-1], 8):
        place = [rng.randrange(min(size, 3)) for size in shapes[step.name].shape]
        if step.axes[-1] == "key":
            place[-1] = min(place[-2:])
        changes.append(Change(step.name, tuple(place), 9.0))
    reading = read_text(checkpoint, source, tap=as_decoding_tap(config, changes))
    logits = record_readings(checkpoint, [reading], as_edits(changes))[0].values["logits"].clone()
    logits[:, list(checkpoint.decoding.banned_ids)] = -torch.inf
    assert logits.argmax(dim=-1).tolist() == reading.labels


@pytest.mark.parametrize(
    ("wrong", "status", "cause"),
    [
        ({"model": "/etc"}, 404, "no model '/etc'"),
        ({"text": "a" * 2001}, 400, "2000"),
        ({"text": " \n"}, 400, "nothing to translate"),
        ({"languages": ["de", "fr"]}, 400, "between these languages"),
        ({"changes": [["logits", [-1], 0]]}, 400, "no place"),
        ({"changes": [["logits", [0], 1e9]]}, 400, "within ±1,000,000"),
        ({"changes": [["nowhere", [0], 0]]}, 400, "no step 'nowhere'"),
    ],
)
def test_a_refusal_names_its_cause(served, wrong, status, cause):
    found, answer, _ = served.ask("/playground/trace", {"of": OF | wrong})
    assert found == status and cause in answer["error"]


def test_a_change_that_misses_the_text_is_reported(served):
    changes = [["encoder.embedding", [40, 0], 1]]
    about = served.ask("/playground/trace", {"of": OF | {"changes": changes}})[1]["about"]
    assert "does nothing" in about["warnings"][0]


@pytest.mark.parametrize("prose", [True, False])
def test_outer_white_space_changes_no_views_answer(models, prose, tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSFORMER_DATA", str(tmp_path))
    model, text, versus = "starter", "I love dogs.", "I love cats."
    forms = ["{}\n", "\r\n{}\r\n \n", " {} ", "{}\t\n"]
    if not prose:  # such a model reads spaces, in Translate too, but no line's end
        model, text, versus, forms = "letters", "a bad face", "a bed face", forms[:2]
        checkpoint = random_checkpoint("encoder-decoder")
        checkpoint.prose = False
        save_folder(checkpoint, tmp_path / "playground-models" / model)

    def answers(form):
        of, word = {"model": model, "text": form.format(text)}, 1000 if prose else 5
        patch = {"versus": form.format(versus), "word": word, "instead": word + 1, "by": "head"}
        about = server.ask("/playground/trace", {"of": of})[1]["about"]
        translated = server.ask("/playground/translate", of)[1]["text"]
        assert about["output"].strip() == translated.strip()
        lens = server.ask("/playground/lens", {"of": of})[1]["probabilities"]
        restored = server.ask("/playground/patch", {"of": of} | patch)[1]["restored"]
        return about["output"], about["words"], lens, restored

    with serving(models) as server:
        assert list(map(answers, forms)) == [answers("{}")] * len(forms)


def test_lines_that_are_read_as_one_text_are_reported(served):
    about = served.ask("/playground/trace", {"of": OF | {"text": "I love\ndogs.\n"}})[1]["about"]
    assert about["output"] == "Ich liebe Hunde." and "as one text" in about["warnings"][0]


def test_temperature_and_top_p_by_their_definitions(served, writer):
    asked = {"of": {"model": writer, "text": "The"}, "written": [5], "temperature": 2, "top_p": 0.6}
    answer = served.ask("/playground/step", asked)[1]
    model = gf.load(writer)
    logits = model.transformer(torch.tensor([[*model.tokenizer.encode("The"), 5]]))[0, -1].detach()
    logits[list(model._checkpoint.decoding.banned_ids)] = -torch.inf
    ranked = (logits / 2).softmax(dim=-1).sort(descending=True)
    kept = int((ranked.values.cumsum(dim=0) < 0.6).sum()) + 1
    assert answer["kept"] == kept and answer["drawn"] in ranked.indices[:kept]
    best = answer["candidates"][0]
    assert best["id"] == ranked.indices[0]
    assert best["chance"] == pytest.approx(
        float(ranked.values[0] / ranked.values[:kept].sum()), rel=1e-3
    )


def test_every_route_needs_the_key_where_there_is_one(locked):
    assert locked.ask("/")[0] == 200
    for route in ("about", "trace", "train", "download", "delete"):
        assert "needs an API key" in locked.ask(f"/playground/{route}", {})[1]["error"]
    assert locked.ask("/playground/about", {}, authorization="Bearer sesame")[0] == 200
