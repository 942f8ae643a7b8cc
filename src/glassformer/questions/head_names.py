"""From a head's name, as the answers print it, to its sublayer and its index."""

import re

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import ConfigError
from glassformer.questions.interventions import ATTENTIONS, attention_sublayers
from glassformer.steps.step import Sublayer

_HEAD = re.compile(rf"(?:({'|'.join(ATTENTIONS)})\.)?([0-9]{{1,9}})\.([0-9]{{1,9}})")


def find_head(checkpoint: Checkpoint, name: object, flag: str) -> tuple[Sublayer, int]:
    config = checkpoint.config
    if isinstance(name, float):  # 8.10 would be head 8.1
        raise ConfigError(f"{flag} takes a head's name as a string, such as '1.3', not {name}.")
    if not (parts := _HEAD.fullmatch(str(name).strip())):
        raise ConfigError(
            f"{flag} takes LAYER.HEAD, such as 1.3, not '{name}'. "
            "An encoder–decoder also has encoder.1.3 and cross.1.3."
        )
    kind = parts[1] or ("decoder" if config.decoder_layers else "encoder")
    layer, head = int(parts[2]), int(parts[3])
    if not (sublayers := attention_sublayers(config, kind)):
        raise ConfigError(f"{checkpoint.name} has no {kind} attention. Drop '{kind}.'.")
    if layer >= len(sublayers) or head >= config.heads:
        raise ConfigError(
            f"There is no head {name}: the layers are 0 to {len(sublayers) - 1}, "
            f"and the heads 0 to {config.heads - 1}."
        )
    return sublayers[layer], head
