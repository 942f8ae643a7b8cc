"""The step table: every step that a config has, in order, with its operands and its wording."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from glassformer.core.config import Config
from glassformer.errors import StepError, did_you_mean
from glassformer.tracing.step import Axis, Operation, Step
from glassformer.tracing.wording import ACTIVATIONS, WORDING

_ROWS: tuple[Axis, ...] = ("token", "width")
_HIDDEN: tuple[Axis, ...] = ("token", "hidden")
_GRID: tuple[Axis, ...] = ("head", "query", "key")
_PER_HEAD: tuple[Axis, ...] = ("head", "token", "d_head")


@lru_cache(maxsize=16)
def step_table(config: Config) -> Mapping[str, Step]:
    table = _Table(config)
    last = ""
    for stack, depth in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
        if depth:
            last = table.stack_steps(stack, depth)
    table.output_steps(last)
    return table.steps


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


def shape_of(step: Step, config: Config, lengths: Mapping[str, int]) -> tuple[int, ...]:
    """`lengths` gives the number of tokens in each stack."""
    sizes = {
        "head": config.heads,
        "token": lengths[step.stack],
        "query": lengths[step.stack],
        "key": lengths[step.key_stack],
        "width": config.d_model,
        "d_head": config.d_k,
        "concat": config.heads * config.d_k,
        "hidden": config.d_ff,
        "vocabulary": config.vocab_size,
    }
    return tuple(sizes[axis] for axis in step.axes)


class _Table:
    """Walks a config as the forward pass walks the model. Each method returns its last step."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.steps: dict[str, Step] = {}
        self.stack = self.key_stack = ""
        self.fill: dict[str, tuple[str, str]] = {"activation": ACTIVATIONS[config.activation]}

    def add(
        self,
        name: str,
        kind: str,
        operation: Operation,
        *operands: str,
        axes: tuple[Axis, ...] = _ROWS,
        factor: float = 1.0,
    ) -> str:
        def filled(template: str, form: int = 0) -> str:
            return re.sub(r"<(\w+)>", lambda slot: self.fill[slot[1]][form], template)

        title, formula, latex, sentence = WORDING[kind]
        words = filled(title), filled(sentence), filled(formula), filled(latex, 1)
        self.steps[name] = Step(
            name, *words, axes, operation, operands, self.stack, self.key_stack, factor
        )
        return name

    def say(self, slot: str, text: str, latex: str | None = None) -> None:
        self.fill[slot] = text, text if latex is None else latex

    def linear(
        self, name: str, kind: str, x: str, letter: str, bias: bool, axes: tuple[Axis, ...]
    ) -> str:
        owner = name.rpartition(".")[0] + "." if "." in name else ""
        subscript = letter if len(letter) == 1 else rf"{{\mathrm{{{letter}}}}}"
        self.say(f"b_{letter}", f" + b_{letter}" * bias, f" + b_{subscript}" * bias)
        weights = [f"{owner}W_{letter}", f"{owner}b_{letter}"][: 1 + bias]
        return self.add(name, kind, "linear", x, *weights, axes=axes)

    def norm(self, name: str, x: str) -> str:
        weights = [f"{name}.gamma", f"{name}.beta"][: 2 if self.config.norm == "layer" else 1]
        return self.add(name, self.config.norm, "norm", x, *weights)

    def stack_steps(self, stack: str, depth: int) -> str:
        self.stack = self.key_stack = stack
        self.say("stack", stack)
        x = self.add(f"{stack}.input", "stack_input", "copy", self.embedding_steps())
        mask = "causal_mask" if stack == "decoder" else "open_mask"
        self.add(f"{stack}.mask", mask, "given", axes=("query", "key"))
        for layer in range(depth):
            x = self.sublayer(f"{stack}.{layer}.self_attention", x, self.attention)
            if stack == "decoder" and self.config.encoder_layers:
                x = self.sublayer(f"{stack}.{layer}.cross_attention", x, self.attention)
            x = self.sublayer(f"{stack}.{layer}.feed_forward", x, self.feed_forward)
        if self.config.has_final_norm:
            x = self.norm(f"{stack}.final_norm", x)
        return self.add(f"{stack}.output", "stack_output", "copy", x)

    def embedding_steps(self) -> str:
        config, at = self.config, self.stack
        shifted = at == "decoder" and config.is_encoder_decoder
        ids = self.add(f"{at}.ids", "shifted_ids" if shifted else "ids", "given", axes=("token",))
        zero_start = at == "decoder" and config.zero_start_id is not None
        kind = "zero_start_embedding" if zero_start else "embedding"
        x = self.add(f"{at}.embedding", kind, "lookup", f"{at}.E", ids)
        if config.scale_embeddings:
            x = self.add(
                f"{at}.embedding_scaled",
                "embedding_scaled",
                "scale",
                x,
                factor=math.sqrt(config.d_model),
            )
        added = {}
        if config.positions == "learned":
            added["PE"] = self.add(f"{at}.position", "learned", "lookup", f"{at}.P")
        elif config.positions != "relative":
            added["PE"] = self.add(f"{at}.position", config.positions, "given")
        if config.segments:
            added["SE"] = self.add(f"{at}.segment", "segment", "lookup", f"{at}.S")
        if added:
            self.say("added", " + ".join(added))
            x = self.add(f"{at}.sum", "embedding_sum", "add", x, *added.values())
        return self.norm(f"{at}.norm", x) if config.embedding_norm else x

    def sublayer(self, at: str, x: str, update: Callable[[str, str], str]) -> str:
        pre_norm = self.config.norm_placement == "pre"
        x = self.add(f"{at}.input", "input", "copy", x)
        read = self.norm(f"{at}.norm", x) if pre_norm else x
        x = self.add(f"{at}.sum", "sum", "add", x, update(at, read))
        return self.add(
            f"{at}.output", "output", "copy", x if pre_norm else self.norm(f"{at}.norm", x)
        )

    def attention(self, at: str, x: str) -> str:
        config, bias = self.config, self.config.attention_bias
        cross = at.endswith("cross_attention")
        self.key_stack = "encoder" if cross else self.stack
        self.say("read", *(("H_enc", r"H_{\mathrm{enc}}") if cross else ("X",)))
        self.say("whose", "a source token's" if cross else "a token's")
        self.say("whom", "each source token" if cross else "each token")
        read = "encoder.output" if cross else x
        q = self.linear(f"{at}.q", "q", x, "Q", bias, _PER_HEAD)
        k = self.linear(f"{at}.k", "k", read, "K", bias, ("head", "key", "d_head"))
        v = self.linear(f"{at}.v", "v", read, "V", bias, ("head", "key", "d_head"))

        scores = self.add(f"{at}.scores", "scores", "dot", q, k, axes=_GRID)
        text, latex = "Q Kᵀ", r"Q K^{\top}"
        if config.scale_scores:
            scores = self.add(
                f"{at}.scaled",
                "scaled",
                "scale",
                scores,
                axes=_GRID,
                factor=1 / math.sqrt(config.d_k),
            )
            text, latex = f"{text} / √d_k", rf"\frac{{{latex}}}{{\sqrt{{d_k}}}}"
        if config.positions == "relative" and not cross:
            added = self.add(
                f"{at}.position_bias", "position_bias", "bucket", f"{self.stack}.R", axes=_GRID
            )
            scores = self.add(f"{at}.biased", "biased", "add", scores, added, axes=_GRID)
            text, latex = f"{text} + B", f"{latex} + B"
        if cross:
            scores = self.add(f"{at}.masked", "unmasked", "copy", scores, axes=_GRID)
        else:
            scores = self.add(
                f"{at}.masked", "masked", "add", scores, f"{self.stack}.mask", axes=_GRID
            )
            text, latex = f"{text} + M", f"{latex} + M"
        self.say("scores", text, latex)
        weights = self.add(f"{at}.weights", "weights", "softmax", scores, axes=_GRID)

        heads = self.add(f"{at}.heads", "heads", "mix", weights, v, axes=_PER_HEAD)
        self.key_stack = self.stack
        concat = self.add(f"{at}.concat", "concat", "concat", heads, axes=("token", "concat"))
        return self.linear(f"{at}.update", "attention_update", concat, "O", bias, _ROWS)

    def feed_forward(self, at: str, x: str) -> str:
        bias = self.config.feed_forward_bias
        units = self.linear(f"{at}.hidden", "hidden", x, "1", bias, _HIDDEN)
        units = self.add(f"{at}.activated", "activated", "activation", units, axes=_HIDDEN)
        self.say("units", "F")
        if self.config.gated:
            gate = self.linear(f"{at}.gate", "gate", x, "gate", bias, _HIDDEN)
            units = self.add(f"{at}.gated", "gated", "multiply", units, gate, axes=_HIDDEN)
            self.say("units", "(F ⊙ G)", r"(F \odot G)")
        return self.linear(f"{at}.update", "feed_forward_update", units, "2", bias, _ROWS)

    def output_steps(self, x: str) -> None:
        config = self.config
        if config.output_transform:
            x = self.linear("output_head.hidden", "head_hidden", x, "hidden", True, _ROWS)
            x = self.add("output_head.activated", "activated", "activation", x)
            x = self.norm("output_head.norm", x)
        if config.scale_output:
            x = self.add(
                "output_head.scaled",
                "head_scaled",
                "scale",
                x,
                factor=1 / math.sqrt(config.d_model),
            )
        self.say(
            "W_out", *(("Eᵀ", r"E^{\top}") if config.tie_output else ("W_out", r"W_{\mathrm{out}}"))
        )
        self.say("predicted", "coming next" if config.decoder_layers else "standing at this place")
        axes: tuple[Axis, ...] = ("token", "vocabulary")
        x = self.linear("logits", "logits", x, "out", config.output_bias, axes)
        self.add("probabilities", "probabilities", "softmax", x, axes=axes)
