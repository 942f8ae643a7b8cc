"""torch's own tools take the model whole, and leave nothing behind."""

import pytest
import torch

from glassformer.core.rotary import frequencies
from tests.helpers import (
    random_bare_encoder,
    random_classifier,
    random_config,
    random_inputs,
    random_media_config,
    random_transformer,
)

SHALLOW = {"encoder_layers": 1, "decoder_layers": 1}
GEMMA = {"positions": "rotary", "d_head": 4, "window": 3, "window_layers": (0,), "score_cap": 2.0}
CONFIGS = {
    "relative": random_config(1, "encoder-decoder", positions="relative", experts=0, **SHALLOW),
    "rotary": random_config(2, "decoder", decoder_layers=2, experts=0, **GEMMA),
    "experts": random_config(3, "decoder", decoder_layers=1, experts=3),
    "classifier": random_classifier(4, pooling="first", encoder_layers=1, experts=0),
    "bare": random_bare_encoder(5, pooling="mean", encoder_layers=1, experts=0),
    "image": random_media_config(6, "image", encoder_layers=1, experts=0),
    "audio": random_media_config(7, "audio", experts=0, **SHALLOW),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_export_and_compile_give_the_same_numbers(name):
    config = CONFIGS[name]
    model = random_transformer(config)
    first, second = (tuple(random_inputs(config, 2)) for _ in range(2))
    masks = {"mask": torch.arange(5) < torch.tensor([[5], [3]])}
    masks = masks if config.encoder_input == "tokens" else {}
    expected = model(*second, **masks)
    exported = torch.export.export(model, first, masks).module()
    torch.testing.assert_close(exported(*second, **masks), expected)
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(*second, **masks), expected)
    assert torch.equal(model(*second, **masks), expected)
    assert torch.equal(random_transformer(config)(*second, **masks), expected)
    assert type(frequencies(config)) is torch.Tensor
