"""The tutorial is fresh, and its commands give the known figures. Each runs once for both."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import glassformer as gf
from docs.tutorial.generate import BERT, GPT2, HERE, PAGES, T5, WIDE, output_of, page
from docs.tutorial.prompts import pairs
from glassformer.checkpoints.huggingface.hub import fetch
from glassformer.errors import ModelError

HEADS = 'heads "$TIRED" -m $BERT --query it --key animal'
NUMBER = re.compile(r"[-+]?\d+\.(\d+)")
STALE = "The page is stale. Run: python -m docs.tutorial.generate"


def require(*names):
    for name in names:
        try:
            fetch(name)
        except ModelError as error:
            pytest.skip(f"cannot download {name}: {error}")


def first_row(output):
    return re.search(r"─\n(.*)", output)[1].split()


def same_but_for_last_digits(first, second):
    """A bar is drawn from the number beside it, so its length is not compared."""
    wording = [re.sub(r"[ █-▏]+", " ", NUMBER.sub("#", line)) for line in (first, second)]
    if wording[0] != wording[1]:
        return False
    pairs = zip(NUMBER.finditer(first), NUMBER.finditer(second), strict=True)
    return all(abs(float(a[0]) - float(b[0])) < 1.5 * 10 ** -len(a[1]) for a, b in pairs)


def test_the_comparison_forgives_only_a_last_digit():
    line = "3  10  0.866  ███▍  -0.00"
    assert same_but_for_last_digits(line, "3  10  0.867  ███▌  +0.00")
    assert not same_but_for_last_digits(line, "3  10  0.868  ███▍  -0.00")
    assert not same_but_for_last_digits(line, "3  11  0.866  ███▍  -0.00")


def test_bert_links_it_to_animal_in_layer_3_head_10():
    require(BERT)
    assert first_row(output_of(HEADS))[:3] == ["3", "10", "0.866"]


def test_the_second_sentence_brings_out_layer_6_head_10():
    require(BERT)
    row = first_row(output_of(HEADS + ' --versus "$WIDE"'))
    assert " ".join(row[:9]) == "6 10 0.335 → 0.013 street 0.060 → 0.581"
    weights = gf.load(BERT).trace(WIDE)["encoder.3.self_attention.weights"]
    assert weights[10, 9].argmax() == 2  # as the page says, the top head stays with "animal"


def test_t5_writes_il_for_the_wide_street():
    require(T5)
    output = output_of('why "$WIDE" -m $T5 --prefix "$FRENCH" --word il --instead elle')
    assert "qu'il était trop large" in output
    chances = [float(re.search(rf"^{word} +(\S+)", output, re.M)[1]) for word in ("il", "elle")]
    assert chances == pytest.approx([0.98, 0.01], abs=0.005)
    assert "now '" not in output  # as the page says, no word or head turns the choice round


def test_gpt2_shows_the_known_circuit():
    require(GPT2)
    model = gf.load(GPT2)
    texts = (f"When Mary and John went to the store, {x} gave a drink to" for x in ("John", "Mary"))
    answer = model.patch(*texts, "Mary", "John", by="head")
    assert [answer["gap"], answer["versus_gap"]] == pytest.approx([2.01, -1.79], abs=0.005)
    shares = np.array(answer["restored"]).flatten()
    order = np.argsort(-shares)[[0, 1, 2, 3, 4, 5, -1]]
    assert " ".join(f"{x // 12}.{x % 12}" for x in order) == "8.10 7.3 7.9 5.5 8.6 9.9 10.7"
    assert shares[order[[0, 5, 6]]] == pytest.approx([0.305, 0.127, -0.213], abs=0.001)
    best = sorted(model.heads()["heads"], key=lambda one: -one["induction"])[:5]
    assert {(5, 5), (6, 9)} < {(one["layer"], one["head"]) for one in best}


def test_the_kept_paths_are_of_the_generated_prompts_and_three_of_them_show_the_circuit():
    require(GPT2)
    kept, rows = json.loads((HERE / "circuit-paths.json").read_text("utf-8")), pairs()
    assert (HERE / "names.tsv").read_text("utf-8").splitlines()[1:] == list(map("\t".join, rows))
    assert [(one["text"], one["versus"]) for one in kept["pairs"]] == [one[:2] for one in rows]
    ends = ["logits", "9.9.q", "10.0.q"]
    fresh = gf.load(GPT2).patch(pairs=rows[:3], by="path", receiver=ends, edges=30)
    for own, stored in zip(fresh["pairs"], kept["pairs"], strict=False):
        assert own == pytest.approx(stored, abs=1e-3), STALE

    def senders(answer, *steps):
        into = [x for x in answer["edges"] if x["receiver"]["step"] in steps and x["restored"] > 0]
        return [f"{x['sender']['layer']}.{x['sender']['head']}" for x in into]

    queries = "decoder.9.self_attention.q", "decoder.10.self_attention.q"
    assert senders(kept, "logits")[:3] == ["9.9", "9.6", "10.0"]
    assert {"9.9", "9.6", "10.0"} < set(senders(fresh, "logits")[:5])
    assert all({"7.3", "7.9", "8.6", "8.10"} <= set(senders(x, *queries)) for x in (kept, fresh))


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_fresh(name, tmp_path):
    require(*PAGES[name])
    fresh = page(name, tmp_path).splitlines()
    stored = (HERE.parent / f"{name}.md").read_text("utf-8").splitlines()
    changed = [
        pair for pair in zip(stored, fresh, strict=False) if not same_but_for_last_digits(*pair)
    ]
    assert (changed, len(stored)) == ([], len(fresh)), STALE

    assert {one.name for one in tmp_path.iterdir()} == set(
        re.findall(r"tutorial/(\S+png)", "\n".join(stored))
    )
    for path in tmp_path.iterdir():
        with Image.open(path) as new, Image.open(HERE / path.name) as old:
            if new.info["Software"] == old.info["Software"]:  # each matplotlib draws its own way
                assert new.size == old.size, STALE
                difference = np.abs(np.asarray(new, int) - np.asarray(old, int))
                assert (difference > 16).mean() < 1e-3, STALE
