import json
import time

import pytest
import torch

import glassformer as gf
from glassformer.text.vocabulary import WordTokenizer
from glassformer.training.vectors import load_vectors
from tests.helpers import SMALL, set_flags


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def test_a_task_is_learned_and_can_be_fine_tuned(cli, pairs, tmp_path):
    folder = tmp_path / "model"
    flags = set_flags(**SMALL, tokenizer="character", dropout=0, valid_steps=200)
    result = cli("train", pairs, "-o", folder, "--steps", 400, *flags)
    assert (result.code, result.out) == (0, "")
    assert all(word in result.err for word in ("held out", "valid loss", "BLEU", "→", "not prose"))
    files = {"model.json", "model.safetensors", "tokenizer.json", "log.jsonl", "curves.png"}
    assert {path.name for path in folder.iterdir()} == files
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(cli("evaluate", pairs, "-m", folder, "--json").out)["exact"] > 95

    lower = tmp_path / "lower.tsv"
    lower.write_text(pairs.read_text().lower())
    gf.train(lower, output=tmp_path / "tuned", init=folder, steps=40)
    before, *_, after = log_of(tmp_path / "tuned")
    assert before["step"] == 0
    assert after["valid_loss"] < before["valid_loss"] / 2


def test_later_mechanisms_learn_the_task_too(cli, pairs, tmp_path, no_curves):
    later = {"positions": "rotary", "rotary_fraction": ".5", "kv_heads": 1, "qk_norm": "true"}
    later |= {
        "window": 3,
        "window_layers": "0",
        "norm_placement": "pre",
        "parallel_residual": "true",
    }
    flags = set_flags(
        **SMALL | later, tokenizer="character", dropout=0, valid_steps=300, prose="true"
    )
    result = cli("train", pairs, "-o", tmp_path / "m", "--steps", 600, *flags)
    assert result.code == 0 and "not prose" not in result.err
    config = gf.load(tmp_path / "m").config
    assert (config.rotary_fraction, config.window_layers, config.kv_heads) == (0.5, (0,), 1)
    assert json.loads(cli("evaluate", pairs, "-m", tmp_path / "m", "--json").out)["exact"] > 80


def test_experts_learn_and_the_balancing_loss_spreads_their_work(pairs, tmp_path, no_curves):
    def busiest_share(weight):
        settings = SMALL | {"experts": 4, "tokenizer": "character", "valid_steps": 50}
        settings["balancing_loss"] = weight
        model = gf.train(pairs, output=tmp_path / str(weight), steps=100, settings=settings)
        first, *_, last = log_of(tmp_path / str(weight))
        assert last["valid_loss"] < first["valid_loss"]
        sources = [line.split("\t")[0] for line in pairs.read_text().splitlines()[:100]]
        name = "encoder.0.feed_forward.chosen"
        chosen = torch.cat([one[name] for one in model.trace(sources, "A", steps=name)])
        return chosen.flatten().bincount().max() / chosen.numel()

    assert busiest_share(1.0) < busiest_share(0.0)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("experts=1", "at most experts"),
        ("rotary_base=500", "needs positions=rotary"),
        ("rotary_scaling=dynamic", "one of linear, llama3"),
        ("window_layers=first", "a list of whole numbers"),
        ("kv_heads=3", "multiple of kv_heads"),
    ],
)
def test_a_mechanism_that_cannot_act_is_refused(cli, pairs, tmp_path, setting, message):
    result = cli("train", pairs, "-o", tmp_path / "m", "--set", setting)
    assert result.code == 2 and message in result.err


def test_the_starter_is_fine_tuned_by_its_name(pairs, tmp_path, no_curves):
    tuned = gf.train(pairs, output=tmp_path / "m", init="starter", steps=1)
    assert tuned.config.vocab_size == gf.load().config.vocab_size


def test_a_language_model_continues_its_text_beyond_its_length(cli, tmp_path, no_curves):
    text = tmp_path / "text.txt"
    text.write_text("one two three\n" * 200)
    settings = SMALL | {
        "encoder_layers": 0,
        "max_length": 16,
        "tokenizer": "character",
        "dropout": 0,
    }
    model = gf.train(text, output=tmp_path / "lm", task="lm", steps=250, settings=settings)
    assert model.generate("one t", max_tokens=37, temperature=0) == ("one two three\n" * 3)[5:]
    assert (
        json.loads(cli("evaluate", text, "-m", tmp_path / "lm", "--json").out)["perplexity"] < 1.3
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"tokenizer": "word", "shared_vocab": False, "tie_output": False, "optimizer": "paper"},
        {
            "d_model": 3,
            "d_head": 2,
            "positions": "learned",
            "norm_placement": "pre",
            "optimizer": "adam",
        },
    ],
)
@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_ten_lines_are_enough_to_run(tmp_path, settings, no_curves):
    source, target = tmp_path / "a.en", tmp_path / "a.de"
    source.write_text("".join(f"We saw {n} small birds today.\n" for n in range(10)))
    target.write_text("".join(f"Wir sahen heute {n} kleine Vögel.\n" for n in range(10)), "utf-8")
    settings = SMALL | {"vocab_size": 8000} | settings
    model = gf.train(source, target, output=tmp_path / "m", epochs=2, settings=settings)
    assert model.config.vocab_size < 1000
    assert bool(model.config.source_vocab_size) == ("shared_vocab" in settings)
    assert log_of(tmp_path / "m")[-1]["epoch"] == 2
    assert "<s>" not in model.translate(["We saw 3 small birds today."])[0]


def test_it_stops_when_validation_stops_improving_and_keeps_the_best(
    pairs, tmp_path, monkeypatch, no_curves
):
    losses, seen = iter([3.0, 1.0, 2.0, 1.5]), []

    def measure(validator):
        seen.append(validator._checkpoint.transformer.output_head.w_out.bias.detach().clone())
        return {"valid_loss": next(losses), "samples": []}

    monkeypatch.setattr("glassformer.training.loop.Validator.measure", measure)
    settings = SMALL | {"valid_steps": 2, "patience": 2}
    model = gf.train(pairs, output=tmp_path / "m", steps=1000, settings=settings)
    assert [entry["step"] for entry in log_of(tmp_path / "m")] == [2, 4, 6, 8]
    assert torch.equal(model.transformer.output_head.w_out.bias, seen[1])


def test_minutes_fit_the_schedule_to_the_clock(pairs, tmp_path, monkeypatch, no_curves):
    rates = []
    monkeypatch.setattr(time, "monotonic", lambda: 2.0 * len(rates))  # two seconds a step
    monkeypatch.setattr(
        "glassformer.training.loop.Trainer.update",
        lambda _, step, rate, reverse: rates.append(rate) or (1.0, 1),
    )
    gf.train(pairs, output=tmp_path / "m", minutes=1, steps=500, settings=SMALL | {"warmup": 3})
    assert len(rates) == 30
    assert rates[0] < rates[2] == max(rates) > 15 * rates[-1]


def test_what_is_left_out_is_counted(cli, tmp_path, no_curves):
    data, valid = tmp_path / "data.tsv", tmp_path / "valid.tsv"
    data.write_text("aaaa\tAAAA\nbbbb\tBBBB\naaaa\tAAAA\ncccc\t\nabababababab\tA\nbaba\tBABA\n")
    valid.write_text("baba\tBABA\n")
    flags = set_flags(**SMALL, tokenizer="character", max_length=8)
    err = cli("train", data, "--valid", valid, "-o", tmp_path / "m", "--steps", 1, *flags).err
    for reason, line in {"duplicate": 3, "empty": 4, "too long": 5, "validation": 6}.items():
        assert any(reason in row and f"line {line}" in row for row in err.splitlines()), reason
    assert "2 pairs" in err


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--set", "heads=3"], "multiple of heads"),
        (["--set", "droput=0.1"], "Did you mean 'dropout'"),
        (["--set", "dropout=much"], "a number"),
        (["--set", "dropout=nan"], "dropout"),
        (["--set", "word_dropout=1"], "word_dropout must be below 1"),
        (["--set", "both_directions=1"], "both_directions must be below 1"),
        (["--set", "embedding_ratio=0"], "embedding_ratio must be above 0"),
        (["--set", "optimizer=sgd"], "adam, muon, paper"),
        (["--set", "epochs=2"], "--epochs"),
        (["--set", "dropout"], "KEY=VALUE"),
        (["--set", "d_model=4000000"], "GB of memory"),
        (["--set", "decoder_layers=1000000000"], "GB of memory"),
        (["--set", "decoder_layers=0"], "decoder_layers"),
        (set_flags(max_length=2, tokenizer="character"), "max_length"),
        (["--preset", "huge"], "tiny, small, base, big"),
        (["--minutes", "0"], "--minutes"),
        (["--valid", "absent.tsv"], "absent.tsv"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--init", ".", "--set", "heads=2"], "Drop heads"),
        (["--device", "abacus"], "abacus"),
    ],
)
def test_a_bad_request_names_its_cause_and_leaves_nothing(cli, pairs, tmp_path, flags, named):
    result = cli("train", pairs, "-o", tmp_path / "m", "--steps", 1, *flags)
    assert result.code == 2
    assert named in result.err.splitlines()[-1]
    assert not (tmp_path / "m").exists()


def test_a_finished_model_is_replaced_only_when_asked(cli, pairs, tmp_path, no_curves):
    config = tmp_path / "settings.toml"
    config.write_text("".join(f"{key} = {value}\n" for key, value in SMALL.items()))
    command = ["train", pairs, "-o", tmp_path / "m", "--steps", 1, "--config", config]
    assert cli(*command).code == 0
    refused = cli(*command, "--set", "d_ff=8")
    assert refused.code == 2
    assert "--overwrite" in refused.err
    assert cli(*command, "--set", "heads=5", "--overwrite").code == 2
    assert gf.load(tmp_path / "m").config.d_ff == 32
    assert cli(*command, "--set", "d_ff=8", "--overwrite").code == 0
    assert gf.load(tmp_path / "m").config.d_ff == 8


@pytest.mark.parametrize("header", ["", "3 4\n"])
@pytest.mark.parametrize("width", [3, 4, 9])
def test_word_vectors_keep_their_geometry(tmp_path, header, width):
    path = tmp_path / "vectors.txt"
    path.write_text(header + "road 1 2 0 1\n. . . 5 5 5 5\nstreet 1 2 0.5 1 \ncat -3 0 1 2\n")
    tokenizer = WordTokenizer(["Road", "street", "cat", "owl"], sentences=True)
    embedding = torch.nn.Embedding(len(tokenizer), width)
    assert load_vectors(embedding, tokenizer, path) == 3
    given = torch.tensor([[1, 2, 0, 1], [1, 2, 0.5, 1], [-3, 0, 1, 2]])
    given, rows = given / given.norm(dim=1).mean(), embedding.weight[3:6].detach()
    torch.testing.assert_close(rows @ rows.T, given @ given.T, atol=1e-4, rtol=0)


def test_train_starts_from_vectors_or_says_why_not(cli, pairs, tmp_path, no_curves):
    vectors = tmp_path / "vectors.txt"
    command = ["train", pairs, "-o", tmp_path / "m", "--steps", 1, "--vectors", vectors]
    command += set_flags(**SMALL, tokenizer="character")
    for content, message in [
        ("a 1 2\nb 1 x\n", "Line 2"),
        ("z 1 2\n", "no token"),
        ("a 1 2\n", "2 tokens start"),
    ]:
        vectors.write_text(content)
        assert message in cli(*command).err
