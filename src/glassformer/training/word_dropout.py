"""Word dropout: hide whole tokens, so that none is relied on."""

import torch
from torch import Tensor, nn

from glassformer.core.embedding import token_tables


def drop_words(model: nn.Module, rate: float) -> None:
    """While `model` trains, a share `rate` of its tokens are read as zeros. Positions stay."""

    def hide(table: nn.Module, _: object, vectors: Tensor) -> Tensor:
        if not table.training:
            return vectors
        return vectors * (torch.rand_like(vectors[..., :1]) >= rate)

    if rate:
        for table in token_tables(model):
            table.register_forward_hook(hide)
