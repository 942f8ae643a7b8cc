"""What stands in for a package that is not installed."""

import inspect
from typing import Any

from torch import nn


def _linear(inputs: int, outputs: int, bias: bool = True, **_: Any) -> nn.Module:
    return nn.Linear(inputs, outputs, bias)


# On one device, the layers of fairscale, in which Meta wrote Llama, are torch's.
_ON_ONE_DEVICE: dict[str, Any] = {
    "get_model_parallel_world_size": lambda: 1,
    **dict.fromkeys(["ColumnParallelLinear", "RowParallelLinear"], _linear),
    **dict.fromkeys(
        ["ParallelEmbedding", "VocabParallelEmbedding"], lambda *sizes, **_: nn.Embedding(*sizes)
    ),
}


class MissingPackage:
    """It can be logged to, derived from and used as a decorator, but never gives a number."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _ON_ONE_DEVICE.get(name) or MissingPackage(f"{self._name}.{name}")

    def __call__(self, *arguments: Any, **_: Any) -> Any:
        decorates = len(arguments) == 1 and inspect.isfunction(arguments[0])
        return arguments[0] if decorates else self

    def __mro_entries__(self, _: object) -> tuple[type, ...]:
        return (nn.Module,)

    def __bool__(self) -> bool:
        raise ModuleNotFoundError(f"{self._name} is not installed")

    def __repr__(self) -> str:
        return f"<{self._name}, which is not installed>"
