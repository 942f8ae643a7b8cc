"""`patch` over many pairs, from lists and from files."""

import json

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from tests.helpers import random_checkpoint
from tests.questions.hooks import Pair, after, assert_close

ROWS = [
    ("a bad, bad cab", "a bad, fed cab", "##a", "##b"),
    ("he had a bed", "he fed a bed", "##c", "##d"),
    ("be a g", "he a g", "##a", "##e"),
]
HEADER = ("text", "versus", "word", "instead")


@pytest.fixture(scope="module")
def model():
    return gf.Model(random_checkpoint("decoder", alphabet="abcdefgh ,"))


def lines(rows, separator="\t", quote=""):
    return "".join(separator.join(quote + x + quote for x in row) + "\n" for row in rows)


@pytest.mark.parametrize("by", ["token", "head", "feed_forward"])
def test_the_mean_and_spread_are_those_of_single_pairs(model, by, capsys):
    answer, singles = model.patch(pairs=ROWS, by=by), [model.patch(*row, by=by) for row in ROWS]
    assert answer == model.patch(*map(list, zip(*ROWS, strict=True)), by=by)
    differences = [one["gap"] - one["versus_gap"] for one in singles]
    changes = np.zeros((3, *np.shape(answer["restored"])))
    for change, one, difference in zip(changes, singles, differences, strict=True):
        change[:, -len(one["restored"][0]) :] = np.array(one["restored"]) * difference
    shares = changes / np.mean(differences)
    assert np.allclose(answer["restored"], shares.mean(0), atol=1e-5)
    assert np.allclose(answer["spread"], shares.std(0, ddof=1), atol=1e-5)
    assert [one["gap"] for one in answer["pairs"]] == [one["gap"] for one in singles]
    assert singles[0]["spread"] is None
    answer.show()
    assert "mean over 3 pairs" in " ".join(capsys.readouterr().out.split())


def test_paths_are_averaged_too(model):
    def changes(answer):
        difference = answer["gap"] - answer["versus_gap"]
        return {
            str((x["sender"], x["receiver"])): x["restored"] * difference for x in answer["edges"]
        }

    singles = [changes(model.patch(*row, by="path")) for row in ROWS]
    answer = model.patch(pairs=ROWS, by="path", edges=9)
    found = changes(answer)
    assert len(found) == 9
    for (edge, mean), one in zip(found.items(), answer["edges"], strict=True):
        own = [single[edge] for single in singles]
        spread = one["spread"] * abs(answer["gap"] - answer["versus_gap"])
        assert [mean, spread] == pytest.approx([np.mean(own), np.std(own, ddof=1)], abs=1e-5)


@torch.no_grad()
def test_a_feed_forward_patch_equals_a_hook_on_transformers(tmp_path):
    pair, texts = Pair("bert", tmp_path), ["the old [MASK] a .", "the old [MASK] s ."]
    answer, seen = pair.ours.patch(*texts, 7, 9, by="feed_forward"), []
    first, second = map(pair.ours.trace, texts)
    with after(network := pair.feed_forward("encoder", 0), seen.append):
        pair.logits(first)
    assert max(map(abs, answer["restored"][0])) > 0.01
    for token, share in enumerate(answer["restored"][0]):
        here = torch.arange(seen[0].size(1))[:, None] == token
        with after(network, lambda x, here=here: seen[0].where(here, x)):
            logits = pair.logits(second)[answer["position"]]
        gap = answer["versus_gap"] + share * (answer["gap"] - answer["versus_gap"])
        assert_close(gap, logits[7] - logits[9])


FILES = {
    "plain.tsv": (lines([HEADER, *ROWS]), {}),
    "no_header.txt": (lines(ROWS), {}),
    "excel.csv": ("\ufeff" + lines([map(str.title, HEADER), *ROWS], ";").replace("\n", "\r\n"), {}),
    "shuffled.csv": (lines([("n", *x[::-1]) for x in (HEADER, *ROWS)], ",", '"') + "\n\n", {}),
    "own.tsv": (
        lines([("clean", "corrupt", "yes", "no"), *ROWS]),
        {"columns": "clean,corrupt,yes,no"},
    ),
    "rows.jsonl": ("\n".join(json.dumps(dict(zip(HEADER, x, strict=True))) for x in ROWS), {}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_what_its_rows_give(model, name, tmp_path):
    content, options = FILES[name]
    (tmp_path / name).write_bytes(content.encode())
    assert model.patch(pairs=tmp_path / name, **options) == model.patch(pairs=ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines([("clean text", "other text", "yes", "no"), *ROWS]), "Name them so in a header"),
        (lines([x[:2] for x in (HEADER, *ROWS)]), "With --word and --instead"),
        (lines([HEADER, *ROWS], ","), "Put quotes"),
        (lines([HEADER, ("a b", "a bb", "a", "b")]), "No pair can be patched. Line 2: A patch"),
        ("", "is empty"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(model, content, message, tmp_path):
    (file := tmp_path / "pairs.csv").write_text(content)
    with pytest.raises(gf.GlassformerError, match=message):
        model.patch(pairs=file)


def test_pairs_that_cannot_be_patched_are_counted_and_named(model, cli, tmp_path):
    save_folder(model.checkpoint, folder := tmp_path / "model")
    rows = [HEADER[:2], ROWS[0][:2], ("a b", "a bb"), (), ("a", "a"), ("a b", ""), ROWS[1][:2]]
    (file := tmp_path / "pairs.tsv").write_text(lines(rows))
    command = "patch", "--pairs", file, "--word", "##a", "--instead", "##b", "-m", folder
    result = cli(*command, "--json")
    answer = json.loads(result.out)
    assert [one["place"] for one in answer["left_out"]] == ["Line 3", "Line 5", "Line 6"]
    assert "Left out 3 of 5 pairs (line 3, line 5, line 6)" in result.err
    expected = model.patch(word="##a", instead="##b", pairs=[one[:2] for one in ROWS[:2]])
    assert np.allclose(answer["restored"], expected["restored"], atol=1e-5)
    assert "Left out: 3 pairs" in cli(*command).out


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["a", "b"], {}, "needs --word and --instead"),
        (["a"], {"pairs": ROWS}, "give no text"),
        ([], {"pairs": ROWS, "word": "a"}, "both --word and --instead"),
        ([], {"pairs": [ROWS[0][:3]]}, "index 0"),
        ([], {"pairs": []}, "no pairs"),
        ([], {"pairs": "missing.tsv"}, "missing.tsv"),
        ([], {"pairs": ROWS, "columns": "1,2"}, "go with a file"),
        ([["a", "b"], ["c"], "a", "b"], {}, "versus has 1 items"),
        (["a", ["b", "c"], "a", "b"], {}, "no list of inputs"),
    ],
)
def test_what_cannot_be_done_is_explained(model, arguments, options, message):
    with pytest.raises(gf.GlassformerError, match=message):
        model.patch(*arguments, **options)
