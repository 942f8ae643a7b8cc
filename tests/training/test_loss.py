"""The quick loss is the plain one or declines, and experts are kept in balance."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from glassformer.accelerate.training import prepare_for_training
from glassformer.training.batches import NO_LABEL, Batch
from glassformer.training.loss import Objective, balancing_loss
from tests.helpers import random_config, random_transformer


class Doubled(nn.Linear):
    def forward(self, input):
        return 2 * super().forward(input)


def subclass(model):
    model.output_head.w_out.__class__ = Doubled


def hook(model):
    model.output_head.register_forward_hook(lambda module, given, logits: 3 * logits)


@pytest.mark.parametrize(("cap", "change"), [(None, id), (1.5, id), (None, subclass), (None, hook)])
def test_the_loss_is_that_of_the_models_own_logits(cap, change):
    model = random_transformer(random_config(0, "decoder", logit_cap=cap, dropout=0.0))
    change(model)
    ids = torch.randint(6, (3, 8))
    logits = model(ids[:, :-1]).flatten(0, 1)
    expected = functional.cross_entropy(logits, ids[:, 1:].flatten(), reduction="sum")
    prepare_for_training(model)
    loss, _ = Objective(model, 0.0)(Batch(ids[:, :-1], None, None, ids[:, 1:]))
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=0)  # products may be of 16 bits


def test_the_balancing_loss_is_that_of_transformers():
    mixtral = pytest.importorskip("transformers.models.mixtral.modeling_mixtral")
    scores = torch.randn(20, 6, generator=torch.Generator().manual_seed(0))
    ours = balancing_loss(scores.softmax(dim=-1), scores.topk(2).indices)
    torch.testing.assert_close(ours, mixtral.load_balancing_loss_func((scores,), 6, 2))


def test_padding_does_not_count_in_the_balance():
    model = random_transformer(random_config(1, "encoder-decoder", experts=4, dropout=0.0))
    source, target = torch.randint(6, (2, 1, 5))

    def loss(source, target, mask, labels, weight=1.0):
        return Objective(model, 0.0, weight)(Batch(source, target, mask, labels))[0]

    padded = [functional.pad(x, (0, 3)) for x in (source, target, source >= 0)]
    labels = functional.pad(target, (0, 3), value=NO_LABEL)
    torch.testing.assert_close(loss(*padded, labels), loss(source, target, None, target))
    assert loss(source, target, None, target) > loss(source, target, None, target, 0.0) + 1
