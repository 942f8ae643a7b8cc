"""The fast parts of a training step against plain ones."""

import pytest
import torch
from torch.nn import functional

from glassformer.core.tap import Probe
from glassformer.training.batches import NO_LABEL, Batch, PairBatches, TextBatches
from glassformer.training.defaults import choose_settings
from glassformer.training.distributed import ProcessGroup
from glassformer.training.loss import Objective
from glassformer.training.muon import Muon
from glassformer.training.optimizer import Optimizer, learning_rate
from glassformer.training.settings import Request
from glassformer.training.token_file import TokenFile, token_file_writer
from glassformer.training.trainer import Trainer
from tests.helpers import random_config, random_transformer

CPU = torch.device("cpu")


def store_of(path, rows):
    with token_file_writer(path) as add:
        for row in rows:
            add(row)
    return TokenFile(path)


def pair_batches(folder, tokens=20):
    sources = store_of(folder / "s", [[3 + n % 3] * (1 + n % 7) for n in range(40)])
    targets = store_of(folder / "t", [[3 + n % 2] * (n % 5) + [2] for n in range(40)])
    return PairBatches(sources, targets, 1, tokens, seed=0)


def settings_for(**given):
    request = Request(file=None, steps=1000, settings=given)
    sizes = {"max_length": 64, "tokens": 1000, "parameters": 1000, "d_model": 512}
    return choose_settings(request, task="translation", **sizes)


@pytest.mark.parametrize("seed", range(6))
def test_the_chunked_loss_equals_cross_entropy(seed):
    model = random_transformer(random_config(seed, "encoder-decoder"), seed).double()
    ids, target_ids, labels = torch.randint(6, (3, 30, 20))  # several chunks
    labels[::2, 15:] = NO_LABEL
    smoothed, plain = Objective(model, 0.1)(Batch(ids, target_ids, None, labels))
    logits = model(ids, target_ids).mT
    expected = functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=0.1)
    torch.testing.assert_close(smoothed, expected)
    torch.testing.assert_close(plain, functional.cross_entropy(logits, labels, reduction="sum"))
    gradients = [
        torch.autograd.grad(loss / 7, list(model.parameters())) for loss in (smoothed, expected)
    ]
    torch.testing.assert_close(*gradients)


def test_muon_follows_torchs():
    torch.manual_seed(0)
    ours = [torch.zeros(shape, requires_grad=True) for shape in [(16, 32), (16, 32), (48, 16)]]
    theirs = [torch.zeros_like(matrix, requires_grad=True) for matrix in ours]
    optimizers = Muon(ours, 0.1, 0.5), torch.optim.Muon(theirs, lr=0.1, weight_decay=0.5)
    for _ in range(3):
        for mine, other in zip(ours, theirs, strict=True):
            other.grad = torch.randn_like(mine)
            mine.grad = other.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for mine, other in zip(ours, theirs, strict=True):
        assert (mine - other).norm() < 0.03 * other.norm()  # torch's works in bfloat16


def test_schedules():
    paper, ours = settings_for(optimizer="paper"), settings_for(learning_rate=1.0, warmup=10)
    rates = [learning_rate(paper, 512, step, 0.5) for step in (1000, 4000, 16_000)]
    assert rates == pytest.approx([1.747e-4, 6.988e-4, 3.494e-4], rel=1e-3)
    rates = [learning_rate(ours, 512, step, step / 100) for step in (5, 10, 30, 65, 100)]
    assert rates == pytest.approx([0.5, 1, 1, 0.5, 0])


def test_an_epoch_has_each_pair_once_with_the_target_shifted(tmp_path):
    batches = pair_batches(tmp_path)
    plans = [batches.rows(index).tolist() for index in range(2 * batches.per_epoch)]
    first, second = plans[: batches.per_epoch], plans[batches.per_epoch :]
    assert first != second
    assert sorted(row for rows in second for row in rows) == list(range(40))
    for rows in first:
        batch = batches.tensors(rows, CPU)
        assert max(batch.ids.numel(), batch.labels.numel()) <= 20
        for row, read, labels in zip(
            rows, batch.target_ids.tolist(), batch.labels.tolist(), strict=True
        ):
            target = batches.targets[row].tolist()
            assert [label for label in labels if label != NO_LABEL] == target
            assert read[: len(target)] == [1, *target[:-1]]


def test_windows_of_text_predict_the_next_token(tmp_path):
    batches = TextBatches(store_of(tmp_path / "t", [range(60), range(60, 101)]), 8, 24, seed=0)
    for index in range(3 * batches.per_epoch):
        batch = batches.tensors(batches.rows(index), CPU)
        assert batch.ids.shape == (3, 8)
        assert torch.equal(batch.labels, batch.ids + 1)


def test_accumulated_batches_weigh_each_token_alike(tmp_path, monkeypatch):
    # In float64, which the kernels leave alone, so that the match can be close.
    model = random_transformer(random_config(0, "encoder-decoder", dropout=0.0)).double()
    batches = pair_batches(tmp_path)
    whole = batches.tensors([row for index in range(3) for row in batches.rows(index)], CPU)
    logits = model(whole.ids, whole.target_ids, mask=whole.mask)
    loss = functional.cross_entropy(logits.mT, whole.labels, label_smoothing=0.1)
    expected = torch.autograd.grad(loss, list(model.parameters()))

    monkeypatch.setattr("glassformer.training.trainer.Optimizer.step", lambda *_: True)
    Trainer(model, batches, settings_for(accumulate=3), ProcessGroup(CPU), seed=0).update(0, 0.0)
    torch.testing.assert_close([one.grad for one in model.parameters()], expected)


def test_word_dropout_hides_whole_tokens_on_both_sides_and_only_in_training(tmp_path):
    model = random_transformer(random_config(0, "encoder-decoder", zero_start_id=None))
    Trainer(
        model, pair_batches(tmp_path), settings_for(word_dropout=0.3), ProcessGroup(CPU), seed=0
    )
    ids, seen = torch.full((500, 8), 3), {}
    probe = Probe({"embedding"}, seen.setdefault)
    torch.manual_seed(0)
    for embedder in (model.encoder_embedder, model.decoder_embedder):
        for training, share in ((True, 0.3), (False, 0)):
            embedder.train(training)(ids, torch.arange(8), None, probe)
            vectors = seen.pop("embedding")
            hidden = (vectors == 0).all(dim=-1)
            assert hidden.float().mean().item() == pytest.approx(share, rel=0.1)
            assert (vectors[~hidden] == embedder.tokens.weight[3]).all()


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_weight_decay_shrinks_every_matrix_and_no_vector(optimizer):
    model = random_transformer(random_config(0, "encoder-decoder"))
    before = [one.detach().clone() for one in model.parameters()]
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    Optimizer(model, settings_for(optimizer=optimizer, weight_decay=0.5)).step(0.1)
    for old, new in zip(before, model.parameters(), strict=True):
        assert new.norm() < 0.99 * old.norm() if old.dim() == 2 else torch.equal(new, old)


def test_adam_steps_at_its_share_of_muons_rate():
    model = random_transformer(random_config(0, "encoder-decoder"))
    embedding = model.decoder_embedder.tokens.weight
    before = embedding.detach().clone()
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    Optimizer(model, settings_for(adam_ratio=0.7, embedding_ratio=1, weight_decay=0.0)).step(0.1)
    torch.testing.assert_close(embedding.detach(), before - 0.07)


@pytest.mark.parametrize(("instructions", "dropout"), [("avx2", 0.2), ("avx512-vnni", 0.3)])
def test_quicker_kernels_repeat_the_data_more_often_and_get_more_dropout(
    instructions, dropout, monkeypatch
):
    monkeypatch.setattr("glassformer.kernels.instructions", instructions)
    sizes = {"max_length": 64, "tokens": 460_000, "parameters": 2_300_000, "d_model": 128}
    by_time = choose_settings(Request(file=None, minutes=30), task="translation", **sizes)
    by_epochs = choose_settings(Request(file=None, epochs=20), task="translation", **sizes)
    assert (by_time.dropout, by_epochs.dropout) == (dropout, 0.2)
