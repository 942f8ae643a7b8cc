import json
import random

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import glassformer as gf
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.errors import GlassformerError, InputError
from glassformer.inference.batching import pad
from glassformer.inference.label_scores import label_scores
from glassformer.training.batches import Batch
from glassformer.training.loss import Objective
from glassformer.training.trainer import Trainer
from glassformer.training.validation import Validator
from tests.checkpoints.media_peers import write_vision_peer
from tests.checkpoints.peers import write_peer

pytestmark = pytest.mark.usefixtures("no_curves")
WORDS = {"pet": ["dog", "cat"], "place": ["house", "street"], "other": ["red", "old"]}
SMALL = {"encoder_layers": 1, "d_model": 32, "d_ff": 32, "heads": 2, "batch_tokens": 200}
QUICK = {"learning_rate": 0.003, "batch_tokens": 400, "dropout": 0, "word_dropout": 0}


def rows(count, seed=0):
    rng, found = random.Random(seed), {}
    while len(found) < count:
        label = rng.choice(list(WORDS))
        words = [*rng.choices(["the", "a", "is", "I", "and"], k=4), rng.choice(WORDS[label])]
        found[" ".join(rng.sample(words, 5))] = label
    return list(found.items())


def write(path, table, header="text\tlabel"):
    path.write_text("".join(f"{line}\n" for line in [header, *map("\t".join, table)]))
    return path


@pytest.fixture
def labelled(tmp_path):
    return write(tmp_path / "train.tsv", rows(200))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    file, options = write(folder / "train.tsv", rows(200)), {"steps": 80, "settings": SMALL}
    gf.train(file, output=folder / "m", task="classify", watch="the dog => pet", **options)
    return folder / "m"


def accuracy(model, table):
    return np.mean(np.array(model.classify([x for x, _ in table])) == [y for _, y in table])


def test_a_classifier_is_learnt_from_nothing_and_explained(trained):
    model, table = gf.load(trained), rows(40, seed=1)
    assert accuracy(model, table) == 1
    label, trace = model.classify("the dog is a"), model.trace("the dog is a")
    assert label == "pet" == next(iter(label.scores))
    expected = trace["probabilities"][0].tolist()
    assert [label.scores[name] for name in sorted(WORDS)] == pytest.approx(expected, abs=1e-5)
    assert "pet" in json.dumps(model.why("the dog is a"))
    assert "pet (" in (trained / "watch.html").read_text()


def test_the_command_gives_a_label_for_each_line(cli, trained, tmp_path):
    (file := tmp_path / "a.txt").write_bytes("the dog\r\n\r\na\thouse\r\n".encode("utf-16"))
    assert cli("classify", "-m", trained, "-i", file).out == "pet\n\nplace\n"
    assert cli("classify", "-m", trained, "a cat", "a street").out == "pet\nplace\n"
    table = write(tmp_path / "a.tsv", found := rows(9, seed=2))
    lines = cli("classify", "-m", trained, "-i", table, "--json").out.splitlines()
    assert [(x["text"], x["label"]) for x in map(json.loads, lines)] == found
    long = cli("classify", "-m", trained, "dog", "house " * 400)
    assert "first 256 tokens of 1 text (line 2)" in long.err and long.out.count("\n") == 2
    assert "is empty" in cli("classify", "-m", trained, " ").err
    assert "Cannot classify" in cli("classify", "-m", "starter", "a").err


def test_evaluate_counts_what_is_wrong_and_what_is_missing(cli, trained, tmp_path):
    table = [("a dog", "Pet"), ("a cat", "place"), ("a house", "place"), ("a dog", "bird")]
    file = write(tmp_path / "test.tsv", [*table, ("no label", "")])
    result = cli("evaluate", file, "-m", trained, "--json")
    scores = json.loads(result.out)
    assert (scores["accuracy"], scores["examples"]) == (50, 4)
    assert {"label": "place", "predicted": "pet", "count": 1} in scores["confusions"]
    assert "no label: 1 example (line 6)" in result.err and "'bird'" in result.err
    assert "place → pet" in cli("evaluate", file, "-m", trained).out
    numbered = write(tmp_path / "n.tsv", [("a dog", "1"), ("a cat", "1"), ("a house", "2")])
    assert "100.00%" in cli("evaluate", numbered, "-m", trained).out
    other = write(tmp_path / "o.tsv", [("a dog", "x"), ("a cat", "x")])
    assert "none of the labels" in cli("evaluate", other, "-m", trained).err


def test_f1_equals_that_of_a_confusion_matrix():
    right, predicted = np.random.default_rng(0).integers(4, size=(2, 200))
    matrix = np.histogram2d(right, predicted, 4)[0]
    precision, recall = matrix.diagonal() / matrix.sum(0), matrix.diagonal() / matrix.sum(1)
    f1 = 200 * precision * recall / (precision + recall)
    scores = label_scores(list(map(str, predicted)), list(map(str, right)))
    assert [one["f1"] for one in scores["labels"].values()] == pytest.approx(f1)
    assert [one["recall"] for one in scores["labels"].values()] == pytest.approx(100 * recall)
    assert scores["macro_f1"] == pytest.approx(f1.mean())


def test_what_is_not_trained_on_as_it_stands_is_named(cli, tmp_path):
    odd = [("no label", ""), ("", "pet"), ("a fish", "fish"), ("dog " * 300, "Pet"), ("b", "Pet")]
    file = write(tmp_path / "a.tsv", [*odd, *rows(60), rows(1)[0]])
    settings = [f"--set={key}={value}" for key, value in SMALL.items()]
    result = cli("train", file, "--task", "classify", "-o", tmp_path / "m", "--steps", 1, *settings)
    for line in (
        "having no label: 1 example (line 2)",
        "empty: 1 example (line 3)",
        "one example, which is trained on: 1 ('fish')",
        "cut to 256 tokens: 1 text (line 5)",
        "nearly the same",
        "1 example (line 67)",
    ):
        assert line in result.err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([(text, "pet") for text, _ in rows(9)], "only the label 'pet'"),
        ([(text, text.upper()) for text, _ in rows(9)], "a label of their own"),
    ],
)
def test_data_with_nothing_to_learn_is_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        gf.train(write(tmp_path / "a.tsv", table), output=tmp_path / "m", task="classify")


@pytest.mark.parametrize(
    ("family", "head", "lora"),
    [
        ("bert", None, None),
        ("distilbert", "SequenceClassification", None),
        ("roberta", "Bare", 4),
        ("gpt2", None, None),
        ("mixtral", None, None),
        ("t5", None, None),
    ],
)
def test_any_encoder_or_decoder_learns(tmp_path, labelled, family, head, lora):
    write_peer(family, tmp_path / "base", head)
    options = {"task": "classify", "steps": 400 if lora else 120, "lora": lora}
    options["settings"] = QUICK | {"learning_rate": 0.02 if lora else 0.01}
    model = gf.train(labelled, output=tmp_path / "m", init=tmp_path / "base", **options)
    assert accuracy(model, rows(60, seed=1)) > 0.9


@pytest.mark.parametrize(("family", "lora"), [("bert", None), ("distilbert", 2), ("llama", 2)])
def test_transformers_reads_a_tuned_classifier(cli, tmp_path, labelled, family, lora):
    write_peer(family, tmp_path / "base")
    options = {"init": tmp_path / "base", "task": "classify", "lora": lora, "settings": QUICK}
    gf.train(labelled, output=tmp_path / "m", steps=9, **options).save(tmp_path / "copy")
    assert not cli("export", tmp_path / "out", "-m", tmp_path / "copy").code
    assert not (tmp_path / "out/base").exists()
    peer = transformers.pipeline("text-classification", tmp_path / "out", top_k=None)
    expected = {one["label"]: one["score"] for one in peer(["the dog"])[0]}
    assert gf.load(tmp_path / "m").classify("the dog").scores == pytest.approx(expected, abs=1e-5)


def test_labels_that_are_taken_for_translations_get_a_hint(tmp_path, labelled, capsys):
    gf.train(labelled, output=tmp_path / "m", steps=1, settings=SMALL | {"decoder_layers": 1})
    assert "If they are labels, give --task classify" in capsys.readouterr().err


def test_a_head_with_the_labels_is_kept(tmp_path, trained, capsys):
    fewer = write(tmp_path / "a.tsv", [row for row in rows(90, seed=3) if row[1] != "other"])
    model = gf.train(fewer, output=tmp_path / "m", init=trained, steps=2)
    assert "step 0  epoch 0.0" in (told := capsys.readouterr().err) and "replaced" not in told
    assert accuracy(model, rows(40, seed=1)) > 0.9


@pytest.mark.parametrize("family", [None, "bert", "gpt2"])
def test_pairs_of_texts(cli, tmp_path, family):
    table = [(x, y, label) for (x, _), (y, label) in zip(rows(200), rows(200, 1), strict=True)]
    file = write(tmp_path / "a.tsv", table, "premise\thypothesis\tlabel")
    options = {"settings": SMALL | {"positions": "learned"}, "steps": 250}
    if family:
        write_peer(family, tmp_path / "base")
        options = {"init": tmp_path / "base", "settings": QUICK, "steps": 3}
    model = gf.train(file, output=tmp_path / "m", task="classify", **options)
    firsts, seconds, right = zip(*table[:30], strict=True)
    labels = model.classify(firsts, pair=seconds)
    assert family or np.mean(np.array(labels) == right) > 0.8
    alone = model.trace(firsts[0], pair=seconds[0])["probabilities"][0]
    assert labels[0].scores["pet"] == pytest.approx(alone[1].item(), abs=1e-5)
    assert cli("classify", "-m", tmp_path / "m", "-i", file).out.split()[:30] == labels
    with pytest.raises(InputError, match="trained on pairs"):
        model.classify("a dog")


def test_a_folder_of_pictures_tunes_a_vit(cli, tmp_path):
    write_vision_peer("ViT", tmp_path / "vit")
    rng, folder = np.random.default_rng(0), tmp_path / "photos"
    for channel, label in enumerate(["red", "grün"]):
        (folder / label / "more").mkdir(parents=True)
        for number in range(15):
            pixels = rng.integers(100, size=(20, 30, 3), dtype=np.uint8)
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(
                folder / label / "more"[: number % 2 * 4] / f"{number}.png"
            )
    for name in ("red/.DS_Store", "red/Thumbs.db", "red/notes.txt", "loose.png"):
        (folder / name).write_text("no picture")
    options = "--init", tmp_path / "vit", "--steps", 30, "--set", "learning_rate=0.003"
    told = cli("train", folder, "-o", tmp_path / "m", *options).err
    assert "notes.txt" in told and "loose.png" in told and "Thumbs" not in told
    (folder / "red/notes.txt").unlink()
    assert (
        json.loads(cli("evaluate", folder, "-m", tmp_path / "m", "--json").out)["accuracy"] == 100
    )
    assert cli("classify", "-m", tmp_path / "m", "--image", folder / "red/0.png").out == "red\n"
    assert gf.load(tmp_path / "m").classify(image=[folder / "grün/0.png"]) == ["grün"]
    assert "lies in" in cli("train", folder, "-o", folder / "model", *options).err
    assert "--init" in cli("train", folder, "-o", tmp_path / "n").err


@pytest.mark.parametrize("family", ["bert", "llama", "bart"])
def test_labels_loss_and_gradients_equal_transformers(tmp_path, family):
    peer, tokenizer = write_peer(family, tmp_path, "SequenceClassification", num_labels=3)
    model, texts = gf.load(tmp_path), [text[:length] for text, _ in rows(2) for length in (5, 20)]
    ids = [torch.tensor([tokenizer(text).input_ids]) for text in texts]
    logits = torch.cat([peer.eval()(one).logits for one in ids])
    found = [[one.scores[f"LABEL_{n}"] for n in range(3)] for one in model.classify(texts)]
    assert torch.allclose(torch.tensor(found), logits.softmax(dim=-1), atol=1e-5)
    if family == "bart":
        return
    labels, (padded, mask) = torch.tensor([0, 1, 2, 1]), pad([x[0] for x in ids], "cpu")
    loss, _ = Objective(model.transformer, 0.1)(Batch(padded, None, mask, labels[:, None]))
    expected = torch.nn.functional.cross_entropy(
        logits, labels, reduction="sum", label_smoothing=0.1
    )
    (loss + expected).backward()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-4)
    table = next(one for one in model.transformer.parameters())
    assert torch.allclose(table.grad, peer.get_input_embeddings().weight.grad, atol=1e-4)


def test_a_cut_keeps_the_markers_and_the_shorter_text(tmp_path):
    _, tokenizer = write_peer("bert", tmp_path, "SequenceClassification")
    preprocessor = Preprocessor(gf.load(tmp_path).checkpoint)
    for first, second in ("the dog " * 30, ""), ("a", "the dog " * 30), ("the dog " * 30, "a"):
        read, was_cut = preprocessor.cut_to_fit(first, second, 16)
        expected = tokenizer(first, second or None, truncation=True, max_length=16)
        assert was_cut and read.ids == expected.input_ids
        assert not second or read.segments == expected.token_type_ids


@pytest.mark.parametrize("epochs", [2, 9])
def test_words_are_dropped_only_in_a_long_run(tmp_path, capsys, epochs):
    write_peer("bert", tmp_path / "base")
    file = write(tmp_path / "a.tsv", rows(40))
    gf.train(file, output=tmp_path / "m", init=tmp_path / "base", epochs=epochs)
    assert ("word dropout 0.15" in capsys.readouterr().err) == (epochs == 9)


@pytest.mark.parametrize(
    ("accuracies", "kept", "last"),
    [
        ([1, 94.6, 92.7, 93.9], 3, 3),  # a lucky early record; two standard errors are 2.02
        ([1, 94.6, 92.7, 92.5], 2, 3),  # clearly worse
        ([94, 93.5, 93.9], 0, 2),  # never better than the starting model
        ([94, 94.6, 93.9], 1, 2),
        ([1, 90, 91, 92, 93, 94, 95, 96], 7, 7),  # a gain, though the loss rises
        ([1, 94, 93, 93, 93, 93, 93, 99], 6, 6),  # out of patience
    ],
)
def test_the_latest_classifier_is_kept_unless_clearly_worse(
    tmp_path, labelled, monkeypatch, accuracies, kept, last
):
    weights, measure = [], Validator.measure

    def scripted(self):
        step = len(weights)
        weights.append([x.detach().clone() for x in self._checkpoint.transformer.parameters()])
        scores = {"accuracy": accuracies[step], "examples": 500, "valid_loss": 1 + step / 10}
        return measure(self) | scores

    monkeypatch.setattr(Validator, "measure", scripted)
    write_peer("bert", tmp_path / "base")
    options = {"steps": len(accuracies) - 1, "settings": QUICK | {"valid_steps": 1}}
    model = gf.train(labelled, output=tmp_path / "m", init=tmp_path / "base", **options)
    assert len(weights) == last + 1
    torch.testing.assert_close(list(model.transformer.parameters()), weights[kept], rtol=0, atol=0)


def test_keeping_a_tables_gradient_changes_no_weight(tmp_path, labelled, monkeypatch):
    write_peer("bert", tmp_path / "base")
    options = {"init": tmp_path / "base", "steps": 9, "settings": QUICK | {"accumulate": 2}}
    kept = gf.train(labelled, output=tmp_path / "kept", **options).transformer
    monkeypatch.setattr("glassformer.training.optimizer._kept_gradients", lambda _: {})
    plain = gf.train(labelled, output=tmp_path / "plain", **options).transformer
    table, start = (next(x.parameters()) for x in (kept, gf.load(tmp_path / "base").transformer))
    assert (table - start).abs().max() > 5e-3
    torch.testing.assert_close(table, next(plain.parameters()), atol=2e-4, rtol=0)


def test_a_lora_resumes_to_the_same_weights_and_keeps_the_base(tmp_path, labelled, monkeypatch):
    write_peer("bert", tmp_path / "base")
    options = {"init": tmp_path / "base", "steps": 9, "lora": 2}
    options["settings"] = {"save_seconds": 0, "learning_rate": 0.01}
    whole, update = gf.train(labelled, output=tmp_path / "whole", **options), Trainer.update

    def failing(self, step, *rest):
        return update(self, step, *rest) if step < 5 else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "update", failing)
        gf.train(labelled, output=tmp_path / "m", **options)
    resumed = gf.train(labelled, output=tmp_path / "m", **options).transformer.state_dict()
    base = gf.load(tmp_path / "base").transformer.state_dict()
    for name, weight in whole.transformer.state_dict().items():
        assert torch.equal(weight, resumed[name])
        if "lora_" in name:
            assert weight.any()
        elif not name.startswith("output_head"):
            assert torch.equal(weight, base[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lora": 4}, "--init"),
        ({"lora": 0, "init": "starter"}, "rank of 1 or more"),
        ({"task": "sort"}, "classify"),
        ({"settings": {"pooling": "mean"}}, "for --task classify"),
        ({"task": "classify", "settings": {"decoder_layers": 1}}, "encoder_layers alone"),
        ({"task": "classify", "watch": "a => fish", "settings": SMALL}, "label 'fish'"),
        ({"task": "chat", "init": "starter"}, "train for chat"),
    ],
)
def test_what_does_not_go_together_is_refused(tmp_path, labelled, options, message):
    with pytest.raises(GlassformerError, match=message):
        gf.train(labelled, output=tmp_path / "m", **options)
    assert not (tmp_path / "m").exists()
