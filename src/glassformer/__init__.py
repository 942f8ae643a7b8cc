"""One readable Transformer that trains, translates and shows every number."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glassformer.api import Model, load, train
    from glassformer.converted import from_torch
    from glassformer.core.config import Config
    from glassformer.core.transformer import Transformer
    from glassformer.errors import GlassformerError, GlassformerWarning
    from glassformer.trace import Trace
    from glassformer.verification import verify

__all__ = [
    "Config",
    "GlassformerError",
    "GlassformerWarning",
    "Model",
    "Trace",
    "Transformer",
    "from_torch",
    "load",
    "train",
    "verify",
]

# Imported on first use, so that `--help` does not wait for torch.
_HOMES = {
    "Config": "core.config",
    "GlassformerError": "errors",
    "GlassformerWarning": "errors",
    "Model": "api",
    "Trace": "trace",
    "Transformer": "core.transformer",
    "from_torch": "converted",
    "load": "api",
    "train": "api",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glassformer' has no attribute '{name}'")
    return getattr(import_module(f"glassformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
