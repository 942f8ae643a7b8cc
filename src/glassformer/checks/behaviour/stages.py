"""A model that has no forward, and leaves its caller to encode, decode and project."""

import re
from typing import Any

from torch import Tensor, nn

from glassformer.checks.calling import parameters_of
from glassformer.checks.names import role_of


class EncodeDecodeWrapper(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, src: Tensor, tgt: Tensor, src_mask: Tensor, tgt_mask: Tensor) -> Any:
        memory = self.model.encode(src, src_mask)
        values = {"src.*mask|(enc|mem).*mask": src_mask, ".*mask": tgt_mask}
        arguments = {}
        for name in (one.name for one in parameters_of(self.model.decode)):
            masks = [mask for pattern, mask in values.items() if re.fullmatch(pattern, name)]
            arguments[name] = masks[0] if masks else memory if role_of(name, ["memory"]) else tgt
        states = self.model.decode(**arguments)
        return self.model.project(states) if hasattr(self.model, "project") else states
