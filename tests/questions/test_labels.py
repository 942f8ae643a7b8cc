"""`heads` and `why` on classifiers and pairs, against hooks on transformers' own models."""

import json
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
import transformers

import glassformer as gf
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import InputError
from tests.checkpoints.peers import write_peer
from tests.helpers import random_checkpoint
from tests.questions.oracles import without_head

TEXT, PAIR = "the old ferry leaves", "die alte"
NAMES = ["Good", "[bold]", "\x1b[31m"]
PROBLEMS = {
    "softmax": "single_label_classification",
    "sigmoid": "multi_label_classification",
    "none": "regression",
}


def classifier(folder, family="bert", kind="Sequence", function="softmax", names=NAMES):
    """Ours, theirs, and their tokenizer."""
    base, tokenizer = write_peer(family, folder)
    config = base.config
    config.id2label, config.problem_type = dict(enumerate(names)), PROBLEMS[function]
    peer = getattr(transformers, f"AutoModelFor{kind}Classification").from_config(config).eval()
    for tensor in peer.parameters():
        tensor.data += 0.3 * torch.randn_like(tensor)
    peer.save_pretrained(folder)
    return gf.Model(load_checkpoint(folder)), peer.requires_grad_(False), tokenizer


@contextmanager
def silenced(peer, layer, head):
    width = peer.config.hidden_size // peer.config.num_attention_heads
    columns = torch.arange(head * width, (head + 1) * width)
    dense = peer.bert.encoder.layer[layer].attention.output.dense
    with dense.register_forward_pre_hook(lambda _, x: x[0].index_fill(2, columns, 0)):
        yield


@contextmanager
def blanked(table, positions):
    with table.register_forward_hook(lambda _, __, x: x.index_fill(1, torch.tensor(positions), 0)):
        yield


def check_changes(answer, peer, gap):
    assert answer["gap"] == pytest.approx(gap(), abs=1e-4)
    assert len(answer["heads"]) == 6 and answer["typical_head_change"] > 1e-3
    for one in answer["heads"]:
        with silenced(peer, one["layer"], one["head"]):
            assert answer["gap"] + one["change"] == pytest.approx(gap(), abs=1e-4)
    assert {one["word"] for one in answer["source_words"]} == {*TEXT.split(), *PAIR.split()}
    for one in answer["source_words"]:
        with blanked(peer.bert.embeddings.word_embeddings, one["positions"]):
            assert answer["gap"] + one["change"] == pytest.approx(gap(), abs=1e-4)
    assert json.loads(json.dumps(answer)) == answer


@pytest.mark.parametrize("function", PROBLEMS)
@pytest.mark.parametrize("instead", [None, "good"])
def test_why_a_pair_has_its_label(tmp_path, capsys, function, instead):
    model, peer, tokenizer = classifier(tmp_path, function=function)
    inputs = tokenizer(TEXT, PAIR, return_tensors="pt")
    assert inputs["token_type_ids"].any()
    logits = peer(**inputs).logits[0]
    other = 0 if instead or logits[0] > logits[2] else 2

    def gap():
        x = peer(**inputs).logits[0]
        if function == "sigmoid":
            p = x.sigmoid()
            return (p[1] / (p[0] if instead else 1 - p[1])).log().item()
        return (x[1] - (x[other] if instead or function == "softmax" else 0)).item()

    answer = model.why(TEXT, "[BOLD]", instead, pair=PAIR)
    check_changes(answer, peer, gap)
    chances = {"softmax": logits.softmax(0).tolist(), "sigmoid": logits.sigmoid().tolist()}
    chance = pytest.approx(chances[function][1], abs=1e-5) if function in chances else None
    assert (answer["word"]["word"], answer["word"]["probability"]) == ("[bold]", chance)
    rival = {"softmax": NAMES[other], "sigmoid": "not [bold]", "none": None}[function]
    assert (answer["instead"] or {}).get("word") == ("Good" if instead else rival)

    answer.show()
    out = capsys.readouterr().out
    assert "'[bold]'" in out and PAIR in out and f"{gap():+.2f}." in out and "\x1b" not in out
    assert ("ln P" in out) == (function != "none")


def test_the_default_is_the_likeliest_label_and_an_unknown_one_lists_them(tmp_path):
    model, peer, tokenizer = classifier(tmp_path)
    ranked = peer(**tokenizer(TEXT, return_tensors="pt")).logits[0].argsort(descending=True)
    answer = model.why(TEXT)
    assert [answer[key]["word"] for key in ("word", "instead")] == [NAMES[n] for n in ranked[:2]]
    with pytest.raises(InputError, match=r"no label 'god'.*labels are: Good, \[bold\]"):
        model.why(TEXT, "god")
    with pytest.raises(InputError, match="Both labels are 'Good'"):
        model.why(TEXT, "good", "GOOD")
    with pytest.raises(InputError, match="Name the word"):
        gf.Model(random_checkpoint()).why("ab")


def test_why_a_word_has_its_label(tmp_path):
    names = [f"tag{number}" for number in range(30)]
    model, peer, tokenizer = classifier(tmp_path, kind="Token", names=names)
    inputs = tokenizer(TEXT, PAIR, return_tensors="pt")
    row = inputs.word_to_tokens(2).start
    best, second = peer(**inputs).logits[0, row].topk(2).indices.tolist()

    def gap():
        return -peer(**inputs).logits[0, row, [best, second]].diff().item()

    answer = model.why(TEXT, "ferry", pair=PAIR)
    assert answer["subject"]["positions"][0] == row
    assert [answer[key]["word"] for key in ("word", "instead")] == [names[best], names[second]]
    check_changes(answer, peer, gap)

    alone = model.why("ferry", "ferry")
    label = alone["word"]["word"]
    assert model.why("ferry", label.upper()) == alone
    for asked, message in [
        (None, f"gives each word a label.*ferry \\({label}\\)"),
        (alone["instead"]["word"], "No words have the label"),
        ("fery", "no word or label 'fery'. Did you mean 'ferry'"),
    ]:
        with pytest.raises(InputError, match=message):
            model.why("ferry", asked)
    many = "a " * 40  # more words than labels
    commonest = model.trace(many)["logits"][1:-1].argmax(dim=1).mode().values
    with pytest.raises(InputError, match=r"\d words have the label"):
        model.why(many, names[commonest])


@pytest.mark.parametrize(
    ("kind", "function"), [*(("Sequence", one) for one in PROBLEMS), ("Token", "softmax")]
)
def test_heads_are_judged_by_the_label(tmp_path, capsys, kind, function):
    model, peer, tokenizer = classifier(tmp_path, kind=kind, function=function)
    inputs = tokenizer(TEXT, PAIR, return_tensors="pt")
    rows, columns = inputs.word_to_tokens(1, sequence_index=1), inputs.word_to_tokens(1)

    def measured():
        x = peer(**inputs).logits[0]
        x = x[rows.start] if kind == "Token" else x
        return {"softmax": x.log_softmax(0), "sigmoid": x.sigmoid().log(), "none": x}[function]

    value, best = measured().max(dim=0)
    answer = model.heads(TEXT, "alte", "old", pair=PAIR)
    assert f"'{NAMES[best]}'" in answer["metric"]["name"]
    assert answer["metric"]["value"] == pytest.approx(value.item(), abs=1e-4)
    peer.set_attn_implementation("eager")
    attentions = peer(**inputs, output_attentions=True).attentions
    for one in answer["heads"]:
        weights = attentions[one["layer"]][0, one["head"], slice(*rows), slice(*columns)]
        assert one["weight"] == pytest.approx(weights.sum(dim=1).mean().item(), abs=1e-5)
        with silenced(peer, one["layer"], one["head"]):
            assert one["silenced"] == pytest.approx((measured()[best] - value).item(), abs=1e-4)
    answer.show()
    assert "\x1b" not in capsys.readouterr().out


def test_a_classifier_with_two_stacks_loses_a_word_in_both(tmp_path):
    model, peer, tokenizer = classifier(tmp_path, "bart")
    inputs = tokenizer(TEXT, PAIR, return_tensors="pt")
    answer = model.why(TEXT, NAMES[0], NAMES[1], pair=PAIR)
    assert len(answer["source_words"]) == 6
    for one in answer["source_words"]:
        with (
            blanked(peer.model.encoder.embed_tokens, one["positions"]),
            blanked(peer.model.decoder.embed_tokens, [at + 1 for at in one["positions"]]),
        ):
            logits = peer(**inputs).logits[0]
        gap = (logits[0] - logits[1]).item()
        assert answer["gap"] + one["change"] == pytest.approx(gap, abs=1e-4)
    link = model.heads(TEXT, "ferry", "ferry", attention="cross")
    assert link["query"]["positions"] == [at + 1 for at in link["key"]["positions"]]


def test_a_decoder_with_grouped_heads_is_classified_by_its_last_token(capsys):
    head = {"num_labels": 2, "pooling": "last", "tie_output": False}
    later = {"heads": 4, "kv_heads": 2, "positions": "rotary", "norm_placement": "pre"}
    checkpoint = random_checkpoint("decoder", parallel_residual=True, **head, **later)
    checkpoint = replace(checkpoint, label_names=("no", "yes"))
    ids = torch.tensor([checkpoint.source_tokenizer.encode("ab cd")])
    answer = gf.Model(checkpoint).why("ab cd", "yes")
    for one in answer["heads"]:
        logits = without_head(checkpoint.transformer, one["sublayer"], one["head"])(ids)[0, 0]
        assert answer["gap"] + one["change"] == pytest.approx(logits.diff().item(), abs=1e-4)
        assert one["kv_head"] == one["head"] // 2
    answer.show()
    gf.Model(checkpoint).heads("ab cd", "cd", "ab").show()
    assert capsys.readouterr().out.count("head  kv") == 2
