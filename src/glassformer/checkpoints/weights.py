"""Building a Transformer around weights that already exist."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.errors import ModelError


class _SkipInitialisation(TorchFunctionMode):
    """Random values for placeholders are useless, and drawing them imports seconds of torch."""

    def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        kwargs = kwargs or {}
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def skeleton(config: Config) -> Transformer:
    """A model whose parameters have names and shapes but take no memory."""
    with torch.device("meta"), _SkipInitialisation():
        return Transformer(config)


def assemble(config: Config, weights: Mapping[str, Tensor], origin: str) -> Transformer:
    """Adopt `weights`, named as in `named_parameters()`, without copying those in float32."""
    transformer = skeleton(config)
    expected = dict(transformer.named_parameters())
    if missing := expected.keys() - weights.keys():
        raise ModelError(f"{origin} lacks tensors that its config needs: {some_of(missing)}.")
    if leftover := weights.keys() - expected.keys():
        raise ModelError(f"{origin} has tensors that its config does not use: {some_of(leftover)}.")
    adopted: dict[int, nn.Parameter] = {}
    for name, placeholder in expected.items():
        tensor = weights[name]
        if tensor.shape != placeholder.shape:
            raise ModelError(
                f"In {origin}, {name} has shape {tuple(tensor.shape)}, "
                f"but its config needs {tuple(placeholder.shape)}."
            )
        adopted[id(placeholder)] = nn.Parameter(tensor.float())
    # By identity, so that tied parameters stay one.
    everywhere = transformer.named_parameters(remove_duplicate=False)
    transformer.load_state_dict({name: adopted[id(old)] for name, old in everywhere}, assign=True)
    return transformer.eval()


def some_of(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:3]) + (f" and {len(ordered) - 3} more" if len(ordered) > 3 else "")
