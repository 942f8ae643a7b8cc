"""What a pass costs, from the step table alone: no weight is needed."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from glassformer.core.config import Config
from glassformer.steps.step import Axis, Parameter, Step
from glassformer.steps.table import axis_sizes, step_table

BYTES = 4  # of a number in float32

_PRODUCTS = ("linear", "expert_linear", "dot", "mix")  # the operations that multiply matrices
_LENGTHS = (10, 100, 1_000, 10_000, 100_000)
# An axis that is not here goes by its own name.
_SYMBOLS: dict[Axis, tuple[str, str]] = {
    "width": ("d", "width"),
    "head": ("h", "heads"),
    "kv_head": ("g", "key-value heads"),
    "d_head": ("d_k", "width of a head"),
    "hidden": ("d_ff", "hidden units"),
    "rank": ("r", "rank of an adapter"),
    "all_heads": ("d_q", "width of all heads"),
    "all_kv_heads": ("d_kv", "width of all key-value heads"),
    "vocabulary": ("V", "vocabulary"),
    "label": ("C", "labels"),
    "pooled": ("d_pool", "pooled width"),
    "expert": ("E", "experts"),
    "choice": ("k", "experts for each token"),
    "expert_hidden": ("d_e", "hidden units of an expert"),
    "position": ("P", "positions"),
    "segment": ("S", "segments"),
    "bucket": ("B", "buckets of distance"),
    "patch": ("p", "patches"),
    "patch_pixel": ("d_p", "numbers in a patch"),
    "frame": ("f", "frames of the spectrogram"),
    "frame_window": ("w", "numbers in three frames"),
    "pair_window": ("u", "three widths"),
}

_Terms = Counter[tuple[str, ...]]  # a sum of products of symbols, with their coefficients


def product_axes(step: Step, config: Config) -> tuple[Axis, ...] | None:
    """Of a matrix product: the result's axes, and the one that each of its cells sums over."""
    if step.operation not in _PRODUCTS:
        return None
    return (*step.axes, step_table(config)[step.operands[0]].axes[-1])


def flops_of(step: Step, config: Config, lengths: Mapping[str, int]) -> int:
    """A multiplication and an addition for each term. As is usual, only products count."""
    axes, sizes = product_axes(step, config), axis_sizes(step, config, lengths)
    return 2 * math.prod(sizes[axis] for axis in axes) if axes else 0


def bytes_per_row(config: Config) -> int:
    """What the cache holds for one token: a key and a value in each layer's key-value heads."""
    return 2 * config.decoder_layers * config.groups * config.d_k * BYTES


def count_cost(config: Config, lengths: Mapping[str, int]) -> dict[str, Any]:
    """`lengths` gives the number of rows in each stack."""
    table, symbols = step_table(config), _Symbols(config, lengths)
    by_part: dict[tuple[str, str], list[Step]] = {}
    for step in table.values():
        part: str = step.sublayer or step.part
        if step.sublayer == "feed_forward" and table.beside(step, "chosen"):
            part = "experts"
        by_part.setdefault((step.stack, part), []).append(step)
    weights: dict[str, list[Parameter]] = {}
    for one in table.parameters.values():
        if not _is_tied(one, config):
            weights.setdefault(one.step, []).append(one)

    parts, idle = [], 0
    for (stack, part), steps in by_part.items():
        layers, parameters, flops = len({x.layer for x in steps}), _Terms(), _Terms()
        for step in steps:
            for one in weights.get(step.name, ()):
                term = symbols.of(step, _weight_axes(one, step))
                parameters[term] += 1
                if step.operation == "expert_linear":
                    unused = config.experts - config.experts_per_token
                    idle += symbols.value(_Terms([term])) // config.experts * unused
            if axes := product_axes(step, config):
                flops[symbols.of(step, axes)] += 2
        if activations := _activation_bytes(steps, config, lengths):
            found = {"stack": stack, "part": part, "layers": layers}
            for key, terms in (("parameters", parameters), ("flops", flops)):
                found |= {key: symbols.value(terms), f"{key}_formula": _formula(terms, layers)}
            memory = {"weight_bytes": BYTES * symbols.value(parameters)}
            parts.append(found | memory | {"activation_bytes": activations})
    keys = "parameters", "flops", "weight_bytes", "activation_bytes"
    totals: dict[str, Any] = {key: sum(one[key] for one in parts) for key in keys}
    own = list(lengths.values())[-1]
    longer = [one for one in _LENGTHS if one > own][:4]
    return totals | {
        "active_parameters": totals["parameters"] - idle,
        "lengths": dict(lengths),
        "parts": parts,
        "symbols": list(symbols.used.values()),
        "tied": [one.name for one in table.parameters.values() if _is_tied(one, config)],
        "max_length": config.encoder_length if not config.decoder_layers else config.max_length,
        "fixed_source": config.encoder_input == "audio",
        "growth": [_totals(config, lengths), *(_totals(config, _at(config, x)) for x in longer)],
    }


def _is_tied(parameter: Parameter, config: Config) -> bool:
    """Whether it is an earlier one under another name."""
    if parameter.symbol == "E" and parameter.stack == "decoder" and config.encoder_layers:
        return config.encoder_input == "tokens" and not config.source_vocab_size
    return parameter.symbol == "W_out" and config.tie_output


def _weight_axes(parameter: Parameter, step: Step) -> tuple[Axis, ...]:
    """W_K and W_V have columns only for the key-value heads."""
    if step.by_head and parameter.axes[-1] == "concat":
        return (*parameter.axes[:-1], step.axes[0], "d_head")
    return parameter.axes


def _activation_bytes(steps: list[Step], config: Config, lengths: Mapping[str, int]) -> int:
    computed = (step for step in steps if step.operation != "copy")
    sizes = (map(axis_sizes(step, config, lengths).__getitem__, step.axes) for step in computed)
    return BYTES * sum(map(math.prod, sizes))


def _at(config: Config, length: int) -> dict[str, int]:
    """Every stack at that length. A sound always has the same."""
    source = config.encoder_length if config.encoder_input == "audio" else length
    lengths = {"encoder": source, "decoder": length}
    return {stack: one for stack, one in lengths.items() if step_table(config).depth(stack)}


def _totals(config: Config, lengths: Mapping[str, int]) -> dict[str, int]:
    steps = list(step_table(config).values())
    flops = [(step, flops_of(step, config, lengths)) for step in steps]
    return {
        "length": list(lengths.values())[-1],
        "flops": sum(count for _, count in flops),
        "pair_flops": sum(count for step, count in flops if step.operation in ("dot", "mix")),
        "activation_bytes": _activation_bytes(steps, config, lengths),
        "cache_bytes": bytes_per_row(config) * sum(lengths.values()),
    }


class _Symbols:
    """Names the sizes that the formulas use."""

    def __init__(self, config: Config, lengths: Mapping[str, int]) -> None:
        self._config, self._lengths = config, lengths
        self.used: dict[str, dict[str, Any]] = {}

    def of(self, step: Step, axes: tuple[Axis, ...]) -> tuple[str, ...]:
        sizes, names = axis_sizes(step, self._config, self._lengths), list[str]()
        for axis in axes:
            name, meaning = _SYMBOLS.get(axis, (axis, axis))
            if axis in ("token", "query", "key"):
                name, meaning = "n", "rows"
                if self._config.is_encoder_decoder:
                    stack = step.key_stack if axis == "key" else step.stack
                    name, meaning = "m" if stack == "encoder" else "n", f"rows of the {stack}"
            if axis == "concat":
                names += self.of(step, ("head", "d_head"))
            elif axis != "text":  # which is one row
                if name in self.used and self.used[name]["size"] != sizes[axis]:
                    name, meaning = f"{name}′", f"{meaning} of the {step.stack}"
                self.used[name] = {"symbol": name, "size": sizes[axis], "meaning": meaning}
                names.append(name)
        return tuple(sorted(names, key=lambda name: (name not in "mn", name.startswith("d"), name)))

    def value(self, terms: _Terms) -> int:
        return sum(
            count * math.prod(self.used[name]["size"] for name in term)
            for term, count in terms.items()
        )


def _formula(terms: _Terms, layers: int) -> str:
    """As in 6 × (8·n·h·d·d_k + 4·n²·h·d_k), with anything that the layers share after it."""

    def product(term: tuple[str, ...], count: int) -> str:
        powers = [name + {1: "", 2: "²"}[power] for name, power in Counter(term).items()]
        return "·".join(powers if count == 1 else [str(count), *powers])

    each = " + ".join(product(x, n // layers) for x, n in terms.items() if not n % layers)
    shared = [product(term, count) for term, count in terms.items() if count % layers]
    return " + ".join([f"{layers} × ({each})" if layers > 1 else each or "0", *shared])
