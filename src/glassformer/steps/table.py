"""The step table: every step that a config has, in order, and the ways to find one."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from glassformer.core.config import Config
from glassformer.errors import StepError, did_you_mean
from glassformer.steps.builder import Builder
from glassformer.steps.step import Axis, Parameter, Part, Step, Sublayer, SublayerKind


class StepTable(Mapping[str, Step]):
    """By name. A name is only a key: what it says is in the step's fields."""

    def __init__(self, config: Config) -> None:
        built = Builder(config).build()
        self._steps = built.steps
        self.parameters: Mapping[str, Parameter] = built.parameters
        self.sublayers: Mapping[str, Sublayer] = built.sublayers

    def __getitem__(self, name: str) -> Step:
        return self._steps[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def find(
        self,
        role: str | None = None,
        stack: str | None = None,
        layer: int | None = None,
        sublayer: SublayerKind | None = None,
        part: Part | None = None,
    ) -> list[Step]:
        """The steps that have all of the given fields."""
        asked = {"role": role, "stack": stack, "layer": layer, "sublayer": sublayer, "part": part}
        given = [(field, value) for field, value in asked.items() if value is not None]
        return [one for one in self.values() if all(getattr(one, f) == v for f, v in given)]

    def beside(self, step: Step, role: str) -> Step | None:
        """The step with that role in the same sublayer, embedder or head, if there is one."""
        if step.sublayer:
            return self.sublayers[step.owner].steps.get(role)
        return next(iter(self.find(role, step.stack, part=step.part)), None)

    def input_of(self, step: Step) -> Step:
        """Its first operand. A map with an adapter counts as one step, as if that were merged."""
        read = self[step.operands[0]]
        return self.input_of(read) if step.operation == "adapt" else read

    def sublayers_of(self, stack: str, kind: SublayerKind | None = None) -> list[Sublayer]:
        found = self.sublayers.values()
        return [one for one in found if one.stack == stack and kind in (None, one.kind)]

    def depth(self, stack: str) -> int:
        return len(self.sublayers_of(stack, "feed_forward"))

    def streams(self, stack: str) -> list[Step]:
        """The residual stream as it enters the first layer, and as it leaves each."""
        last = {one.layer: one.steps["output"] for one in self.sublayers_of(stack)}
        return [*self.find("input", stack, part="embedder"), *last.values()]


@lru_cache(maxsize=16)
def step_table(config: Config) -> StepTable:
    return StepTable(config)


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The names that any glob matches, in their own order. A glob that matches none is an error."""
    names, found = list(names), set[str]()
    for pattern in patterns:
        matched = {name for name in names if fnmatchcase(name, pattern)}
        if not matched:
            ends = any(name.endswith(f".{pattern}") for name in names)
            hint = f" Did you mean '*.{pattern}'?" if ends else did_you_mean(pattern, names)
            raise StepError(f"This model has no step '{pattern}'.{hint}")
        found |= matched
    return [name for name in names if name in found]


def glob_of(step: Step) -> str:
    """For its whole layer, or for the output head before the logits; otherwise for it alone."""
    if step.layer is not None:
        return f"{step.stack}.{step.layer}.*"
    is_bare = step.name == step.role
    return "output_head.*" if step.part == "head" and not is_bare else step.name


def shape_of(step: Step, config: Config, lengths: Mapping[str, int]) -> tuple[int, ...]:
    """`lengths` gives the number of rows in each stack."""
    sizes = axis_sizes(step, config, lengths)
    return tuple(sizes[axis] for axis in step.axes)


def axis_sizes(step: Step, config: Config, lengths: Mapping[str, int]) -> dict[Axis, int]:
    """Of the axes that this step or its parameters could have."""
    in_encoder = step.stack == "encoder"
    return {
        "head": config.heads,
        "kv_head": config.groups,
        "text": 1,
        "label": config.num_labels,
        "token": lengths[step.stack],
        "query": lengths[step.stack],
        "key": lengths[step.key_stack],
        "width": config.d_model,
        "d_head": config.d_k,
        "concat": config.heads * config.d_k,
        "hidden": config.d_ff,
        "rank": config.lora_rank,
        "all_heads": config.heads * config.d_k,
        "all_kv_heads": config.groups * config.d_k,
        "vocabulary": (in_encoder and config.source_vocab_size) or config.vocab_size,
        "pooled": config.d_pooled,
        "expert": config.experts,
        "choice": config.experts_per_token,
        "expert_hidden": config.d_expert or config.d_ff,
        "channel": config.channels,
        "pixel_row": config.image_size,
        "pixel_column": config.image_size,
        "patch": lengths[step.stack] - 1,
        "patch_pixel": config.channels * config.patch_size**2,
        "frame": 2 * lengths[step.stack],
        "frame_window": 3 * config.channels,
        "pair_window": 3 * config.d_model,
        "position": config.encoder_length if in_encoder else config.max_length,
        "segment": config.segments,
        "bucket": config.relative_buckets,
    }
