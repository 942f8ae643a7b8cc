"""A model's weights under the names, and in the orientation, that the equations use."""

import re

from torch import Tensor, nn

_TABLES = {"tokens": "E", "positions": "P", "segments": "S", "position_bias.table": "R"}


def equation_parameters(model: nn.Module) -> dict[str, Tensor]:
    """Views, not copies: `encoder.0.self_attention.W_Q`, `decoder.E`, `W_out` and so on.

    Each view is of the parameter itself, so gradients reach it unless it is detached.
    """
    parameters = {}
    for path, parameter in model.named_parameters(remove_duplicate=False):
        path = re.sub(r"_embedder|\.layers|\.sublayer|^output_head\.(?=w_out)", "", path)
        owner, _, kind = path.rpartition(".")
        if linear := re.fullmatch(r"(.*?)w_(\w+)", owner):
            letter = linear[2].upper() if len(linear[2]) == 1 else linear[2]
            name = f"{linear[1]}{'W' if kind == 'weight' else 'b'}_{letter}"
            parameters[name] = parameter.T if kind == "weight" else parameter
        elif owner.endswith("norm"):
            parameters[f"{owner}.{'gamma' if kind == 'weight' else 'beta'}"] = parameter
        else:
            stack, _, table = owner.partition(".")
            parameters[f"{stack}.{_TABLES[table]}"] = parameter
    return parameters
