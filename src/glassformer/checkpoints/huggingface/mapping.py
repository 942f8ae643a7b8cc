"""From a family's stored tensors to our Transformer."""

import re
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from glassformer.accelerate.spill import to_float32
from glassformer.checkpoints.huggingface.families.family import Family
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.weight_files import LazyTensors
from glassformer.checkpoints.weights import assemble, require_names, skeleton
from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.errors import ModelError

SOURCE, TARGET = "encoder_embedder.tokens.weight", "decoder_embedder.tokens.weight"
OUTPUT = "output_head.w_out.weight"
_SHARED = "shared.weight"


def import_weights(
    family: Family, settings: JsonFile, config: Config, stored: LazyTensors, origin: str
) -> Transformer:
    stored = {family.plain_name(name): read for name, read in stored.items()}
    config = family.amended(config, stored, origin)
    config, tables = _token_tables(family, config, stored, origin)
    ours = [name for name, _ in skeleton(config).named_parameters()]
    theirs = {name: family.their_name(name, config) for name in ours if name not in tables}
    spare = {name for name in stored if re.fullmatch(family.unused, name)} - {*theirs.values()}
    require_names(theirs.values(), stored.keys() - spare, origin)

    @lru_cache(maxsize=2)  # a matrix and a bias may each hold three of ours
    def read(name: str) -> Tensor:
        return _checked(stored[name](), name, origin)

    weights = {name: tables[name] for name in ours if name in tables}
    for name, their_name in theirs.items():
        try:
            tensor = family.converted(name, read(their_name), settings)
        except (RuntimeError, IndexError, ValueError) as error:
            raise ModelError(f"In {origin}, {their_name} has not its config's shape.") from error
        weights[name] = to_float32(tensor)
    return assemble(config, weights, origin)


def _token_tables(
    family: Family, config: Config, stored: LazyTensors, origin: str
) -> tuple[Config, dict[str, Tensor]]:
    """Take the embeddings and the output matrix out of `stored`, and tie those that are equal.

    A tied table is stored under any of its names, or under several, whatever the config says.
    """
    reads_tokens = config.encoder_layers and config.encoder_input == "tokens"
    roles = [role for role, has in ((SOURCE, reads_tokens), (TARGET, config.decoder_layers)) if has]
    if not roles:
        return config, {}
    output = [] if config.num_labels or config.headless else [OUTPUT]  # with a row for each token
    names = {role: family.their_name(role, config) for role in (*roles, *output)}
    found: dict[str, Tensor] = {}
    for name in (_SHARED, *names.values()):
        if name in stored:
            table = _checked(stored.pop(name)(), name, origin)
            found[name] = next((one for one in found.values() if torch.equal(one, table)), table)
            del table
    once = {id(table): table for table in found.values()}  # however many its names
    once = {key: to_float32(table) for key, table in once.items()}
    found = {name: once[id(table)] for name, table in found.items()}

    source, target = names[roles[0]], names[roles[-1]]
    tied = [names[OUTPUT]] if config.tie_output else []
    shared = [] if config.source_vocab_size else [_SHARED, source, target]
    aliases = {
        roles[0]: [source, *shared, *(tied if shared else [])],
        roles[-1]: [target, *shared, *tied],
        **{role: [names[role], *([target, *shared] if tied else [])] for role in output},
    }
    tables = {}
    for role, options in aliases.items():
        name = next((option for option in options if option in found), options[0])
        require_names([name], found.keys() & {name}, origin)
        tables[role] = found[name]
    if tables[roles[0]] is not tables[roles[-1]] and not config.source_vocab_size:
        config = replace(config, source_vocab_size=config.vocab_size)
    elif config.source_vocab_size and tables[SOURCE] is tables[TARGET]:
        tables[SOURCE] = tables[SOURCE].clone()  # equal by chance: each trains by itself
    return replace(config, tie_output=tables.get(OUTPUT) is tables[roles[-1]]), tables


def _checked(tensor: Tensor, name: str, origin: str) -> Tensor:
    if not tensor.is_floating_point() or tensor.element_size() < 2 or not tensor.dim():
        raise ModelError(
            f"In {origin}, {name} is {tensor.dtype} of shape {tuple(tensor.shape)}, not an array "
            "of floats. If the model is quantised, use its original."
        )
    return tensor
