"""A model's weights under the names, and in the orientation, that the equations use."""

import re
from collections.abc import Iterator, Mapping

from torch import Tensor, nn

from glassformer.accelerate.snapshots import snapshot
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable

_TABLES = {"tokens": "E", "positions": "P", "segments": "S", "position_bias.table": "R"}
_TABLES |= {"class_token": "C"}
_OF_A_MAP = {"weight": "W", "bias": "b", "lora_a": "A", "lora_b": "B"}


def equation_parameters(model: nn.Module) -> dict[str, Tensor]:
    """Views, not copies: `encoder.0.self_attention.W_Q`, `decoder.E`, `W_out` and so on.

    Each view is of the parameter itself, so gradients reach it unless it is detached.
    """
    return {name: oriented(name, one) for name, one in named_parameters(model).items()}


def named_parameters(model: nn.Module) -> dict[str, Tensor]:
    """Under those names, but in torch's orientation."""
    return {_name_of(path): one for path, one in model.named_parameters(remove_duplicate=False)}


class KeptParameters(Mapping[str, Tensor]):
    """The same on the CPU, as they are now, whatever becomes of the model's own."""

    def __init__(self, model: nn.Module) -> None:
        named = model.named_parameters(remove_duplicate=False)
        self._paths, self._snapshot = {_name_of(path): path for path, _ in named}, snapshot(model)

    def __getitem__(self, name: str) -> Tensor:
        return oriented(name, self._snapshot[self._paths[name]])

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def merged_matrix(table: StepTable, parameters: Mapping[str, Tensor], step: Step) -> Tensor:
    """W + s A B, of a step that adds an adapter's part to that of W."""
    base, up = (table[name] for name in step.operands)
    W, A, B = (parameters[x.operands[1]].detach().float() for x in (base, table.input_of(up), up))
    return W + step.factor * A @ B


def _name_of(path: str) -> str:
    path = path.replace("media_embedder", "encoder")
    path = re.sub(r"_embedder|\.layers|\.sublayer|^output_head\.(?=w_out)", "", path)
    owner, _, kind = path.rpartition(".")
    if linear := re.fullmatch(r"(.*?)w_(\w+)", owner):
        letter = linear[2].upper() if len(linear[2]) == 1 else linear[2]
        return f"{linear[1]}{_OF_A_MAP[kind]}_{letter}"
    if kind == "scale":
        return f"{owner}.lambda"
    if owner.endswith("norm"):
        return f"{owner}.{'gamma' if kind == 'weight' else 'beta'}"
    stack, _, table = owner.partition(".")
    return f"{stack}.{_TABLES[table]}"


def oriented(name: str, parameter: Tensor) -> Tensor:
    return parameter.mT if name.rpartition(".")[2].startswith(("W_", "A_", "B_")) else parameter
