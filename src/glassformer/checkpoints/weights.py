"""Building a Transformer around weights that already exist."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.devices import total_memory
from glassformer.errors import ModelError

_DEPTHS = "encoder_layers", "decoder_layers"
MOST_LAYERS = 1000
# Far beyond any trained model
_LARGEST = {
    **dict.fromkeys(_DEPTHS, MOST_LAYERS),
    **dict.fromkeys(("experts", "channels", "image_size", "audio_frames"), 2**14),
    **dict.fromkeys(("heads", "d_head", "segments", "relative_buckets", "sinusoid_offset"), 2**16),
    **dict.fromkeys(("d_model", "d_ff", "d_expert", "lora_rank"), 2**20),
    "max_length": 2**24,
    **dict.fromkeys(("vocab_size", "source_vocab_size", "num_labels"), 2**26),
}
_BYTES_A_SINUSOID = 40  # the table is worked out in float64, by way of several copies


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


def count_parameters(config: Config) -> int:
    """Counted on one layer of each kind, since even placeholders for a million take long."""

    def shallow(config: Config) -> Transformer:
        depths = {name: min(getattr(config, name), 1) for name in _DEPTHS}
        length = config.max_length if config.positions == "learned" else 1
        alike = {"window_layers": (), "rotary_window_base": None, "expert_layers": ()}
        return skeleton(replace(config, **depths | alike, max_length=length))  # type: ignore[arg-type]

    def size(module: nn.Module) -> int:
        return sum(map(Tensor.numel, module.parameters()))

    usual = shallow(config)
    dense = shallow(config.of_layer(-1)) if config.expert_layers else usual
    total = size(usual)
    for stack in ("encoder", "decoder"):
        if depth := getattr(config, f"{stack}_layers"):
            full, plain = (size(one.get_submodule(f"{stack}.layers")) for one in (usual, dense))
            with_experts = len({index for index in config.expert_layers if index < depth})
            total += with_experts * full + (depth - with_experts) * plain - full
    return total


def require_memory_for(config: Config, origin: str, weights: bool = True) -> None:
    """Refuse a model that cannot be real or cannot fit, before anything is allocated for it."""
    for name, most in _LARGEST.items():
        if (size := getattr(config, name) or 0) > most:
            raise ModelError(
                f"{origin} claims {name} = {size:,}, and glassformer opens models with up to "
                f"{most:,}. Its config is probably damaged: restore it from a copy."
            )
    parameters = count_parameters(config)
    needed, memory = 4 * parameters if weights else 0, total_memory()
    if config.positions.startswith("sinusoidal"):
        needed += _BYTES_A_SINUSOID * config.max_length * config.d_model
    if needed > memory:
        raise ModelError(
            f"{origin} has {parameters:,} parameters and needs {needed / 1e9:,.1f} GB of memory, "
            f"but this machine has {memory / 1e9:,.1f} GB. Choose a smaller model."
        )


def require_names(expected: Iterable[str], found: Iterable[str], origin: str) -> None:
    expected, found = set(expected), set(found)
    if missing := expected - found:
        raise ModelError(f"{origin} lacks tensors that its config needs: {some_of(missing)}.")
    if leftover := found - expected:
        raise ModelError(f"{origin} has tensors that its config does not use: {some_of(leftover)}.")


def assemble(config: Config, weights: Mapping[str, Tensor], origin: str) -> Transformer:
    """Adopt `weights`, named as in `named_parameters()`, without copying those in float32."""
    transformer = skeleton(config)
    expected = dict(transformer.named_parameters())
    require_names(expected, weights, origin)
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
