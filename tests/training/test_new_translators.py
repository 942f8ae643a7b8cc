"""What helps a translator that starts from nothing: its embeddings, biases and both directions."""

import pytest
import torch

import glassformer as gf
from glassformer.training.batches import NO_LABEL
from glassformer.training.defaults import choose_settings
from glassformer.training.initialisation import shrink_embeddings
from glassformer.training.loss import Objective
from glassformer.training.optimizer import Optimizer
from glassformer.training.settings import Request
from glassformer.training.trainer import Trainer
from tests.helpers import SMALL, set_flags
from tests.training.test_updates import settings_for

ENGLISH = ["The dog", "My sister", "The old man", "Our teacher", "The child", "His mother"]
GERMAN = [
    "Der Hund",
    "Meine Schwester",
    "Der alte Mann",
    "Unser Lehrer",
    "Das Kind",
    "Seine Mutter",
]
ENDINGS = {
    "is sleeping in the garden.": "schläft im Garten.",
    "does not want to eat anything.": "möchte nichts essen.",
    "is waiting for the train.": "wartet auf den Zug.",
    "has found a small house.": "hat ein kleines Haus gefunden.",
    "comes home in the evening.": "kommt am Abend nach Hause.",
}


def corpus(folder, same_language=False):
    rows = [
        (f"{a} {x}", f"Today {a.lower()} {x}" if same_language else f"{b} {y}")
        for a, b in zip(ENGLISH, GERMAN, strict=True)
        for x, y in ENDINGS.items()
    ]
    (path := folder / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows), "utf-8")
    return path


def translator(**config):
    torch.manual_seed(0)
    sizes = {"vocab_size": 9, "encoder_layers": 2, "decoder_layers": 2, "d_model": 16}
    return gf.Transformer(gf.Config(**sizes | config)).eval()


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"norm_placement": "pre"},
        {"norm_placement": "both", "norm": "rms"},
        {"qk_norm": True, "parallel_residual": True, "norm_placement": "pre"},
        {"tie_output": False},
        {"source_vocab_size": 7},
    ],
)
def test_smaller_embeddings_leave_the_head_as_it_was(config):
    plain, small, x = translator(**config), translator(**config), torch.randn(1, 3, 16)
    shrink_embeddings(small, 0.4)
    for embedder in "encoder_embedder", "decoder_embedder":
        tables = (one.get_parameter(f"{embedder}.tokens.weight") for one in (small, plain))
        torch.testing.assert_close(next(tables), 0.4 * next(tables))
    logits = [one.output_head.w_out(one.decoder(x, memory=x)) for one in (plain, small)]
    torch.testing.assert_close(*logits)


def test_embeddings_and_the_layers_vectors_take_smaller_steps():
    model = translator()
    before = {name: one.detach().clone() for name, one in model.named_parameters()}
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    ratios = {"adam_ratio": 1.0, "embedding_ratio": 0.5, "bias_ratio": 0.2}
    Optimizer(model, settings_for(weight_decay=0.3, **ratios)).step(0.1)
    for name, kept, step in [
        ("encoder_embedder.tokens.weight", 1 - 0.1 * 0.3, 0.05),
        ("decoder.layers.1.feed_forward.sublayer.w_1.bias", 1, 0.02),
        ("encoder.layers.0.self_attention.norm.weight", 1, 0.02),
        ("output_head.w_out.bias", 1, 0.1),
    ]:
        torch.testing.assert_close(model.get_parameter(name).data, kept * before[name] - step)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, (0.4, 0.15, 0.5)),
        ({"epochs": 20}, (0.4, 0.15, 0)),
        ({"settings": {"positions": "rotary"}}, (1, 0.15, 0.5)),
        ({"settings": {"scale_embeddings": False}}, (1, 0.15, 0.5)),
        ({"settings": {"optimizer": "paper"}}, (1, 1, 0)),
        ({"init": "starter"}, (1, 1, 0)),
    ],
)
def test_defaults(asked, expected):
    sizes = {"max_length": 64, "tokens": 460_000, "parameters": 2_300_000, "d_model": 128}
    request = Request(file=None, **{"epochs": 40} | asked)
    chosen = choose_settings(request, task="translation", is_reversible=True, **sizes)
    assert (chosen.embedding_ratio, chosen.bias_ratio, chosen.both_directions) == expected


@pytest.mark.parametrize("same_language", [False, True])
def test_a_long_run_between_two_languages_starts_in_both_directions(
    tmp_path, monkeypatch, no_curves, same_language
):
    seen, forward = [], Objective.forward

    def note(objective, batch):
        if objective.transformer.training:
            seen.append(batch)
        return forward(objective, batch)

    monkeypatch.setattr(Objective, "forward", note)
    settings = SMALL | {"batch_tokens": 5000, "stand_ins": False, "vocab_size": 400}
    file = corpus(tmp_path, same_language)
    tokenizer = gf.train(file, output=tmp_path / "m", epochs=40, settings=settings).tokenizer
    pairs = {tuple(line.split("\t")) for line in file.read_text("utf-8").splitlines()}

    def first_pair(batch):
        source = batch.ids[0] if batch.mask is None else batch.ids[0][batch.mask[0]]
        target = batch.labels[0][batch.labels[0] != NO_LABEL]
        return tuple(tokenizer.decode(ids.tolist()) for ids in (source, target))

    texts = list(map(first_pair, seen))
    assert len(texts) == 40 and all(one in pairs or one[::-1] in pairs for one in texts)
    backwards = [step for step, one in enumerate(texts) if one not in pairs]
    assert backwards == ([] if same_language else list(range(1, 20, 2)))


@pytest.mark.parametrize(
    "flags", [["--set", "shared_vocab=false"], ["--prefix", "German: "], ["--task", "chat"]]
)
def test_both_directions_is_refused_where_a_target_is_no_source(cli, tmp_path, flags):
    flags = [*flags, *set_flags(both_directions=0.5)]
    result = cli("train", corpus(tmp_path), "-o", tmp_path / "m", "--steps", 1, *flags)
    assert result.code == 2 and "both_directions needs" in result.err


def test_a_run_in_both_directions_resumes_to_the_same_weights(tmp_path, monkeypatch, no_curves):
    options = {"epochs": 30, "settings": SMALL | {"vocab_size": 400, "save_seconds": 0}}
    whole, update = gf.train(corpus(tmp_path), output=tmp_path / "a", **options), Trainer.update
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "update", lambda *x: update(*x) if x[1] < 7 else 1 / 0)
        gf.train(corpus(tmp_path), output=tmp_path / "b", **options)
    resumed = gf.train(corpus(tmp_path), output=tmp_path / "b", **options)
    weights = (one.transformer.state_dict() for one in (whole, resumed))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
