"""Walking a config as the forward pass walks the model, and noting each step on the way."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from glassformer.core.config import Config
from glassformer.steps.step import Axis, Operation, Parameter, Part, Step, Sublayer, SublayerKind
from glassformer.steps.wording import ACTIVATIONS, ROWS, WHOLE, WORDING

_ROWS: tuple[Axis, ...] = ("token", "width")
_HIDDEN: tuple[Axis, ...] = ("token", "hidden")
_GRID: tuple[Axis, ...] = ("head", "query", "key")
_PER_HEAD: tuple[Axis, ...] = ("head", "token", "d_head")
_SIDE_BY_SIDE: dict[Axis, Axis] = {"head": "all_heads", "kv_head": "all_kv_heads"}


def _subscript(letter: str) -> str:
    return letter if len(letter) == 1 else rf"{{\mathrm{{{letter}}}}}"


class Builder:
    """Each method adds its steps, and returns the name of the last."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.steps: dict[str, Step] = {}
        self.parameters: dict[str, Parameter] = {}
        self.sublayers: dict[str, Sublayer] = {}
        self.fill: dict[str, tuple[str, str]] = {}  # for the wording's slots, as text and as LaTeX
        self.stack = self.key_stack = self.owner = ""
        self.place: dict[str, Any] = {}

    def build(self) -> Self:
        config, last = self.config, ""
        self.say("whole", WHOLE[config.encoder_input])
        is_padded = config.encoder_input == "audio"
        self.say(
            "silence", ". Even the silence that pads a sound is not hidden" if is_padded else ""
        )
        if config.encoder_layers:
            last = self.stack_steps("encoder", config.encoder_layers)
        if config.decoder_layers:
            last = self.stack_steps("decoder", config.decoder_layers)
        self.output_steps(last)
        return self

    def enter(self, part: Part, layer: int | None = None, kind: SublayerKind | None = None) -> None:
        self.place = {"part": part, "layer": layer, "sublayer": kind}
        self.owner = f"{self.stack}.{layer}.{kind}" if kind else self.stack
        if part == "head":
            self.owner = "output_head"

    def name_of(self, role: str) -> str:
        bare = role in ("logits", "probabilities", "W_out", "b_out") and self.owner == "output_head"
        return role if bare else f"{self.owner}.{role}"

    def add(
        self,
        role: str,
        kind: str,
        operation: Operation,
        *operands: str,
        axes: tuple[Axis, ...] = _ROWS,
        **details: Any,
    ) -> str:
        name, wording, filled = self.name_of(role), WORDING[kind], self.filled
        self.steps[name] = Step(
            name=name,
            role="mask" if role == "window_mask" else role,
            owner=self.owner,
            stack=self.stack,
            key_stack=self.key_stack,
            title=filled(wording.title),
            sentence=filled(wording.sentence),
            formula=filled(wording.formula),
            latex=filled(wording.latex, 1),
            axes=axes,
            operation=operation,
            operands=operands,
            **self.place,
            **details,
        )
        return name

    def filled(self, template: str, form: int = 0) -> str:
        return re.sub(r"<(\w+)>", lambda slot: self.fill[slot[1]][form], template)

    def parameter(self, symbol: str, role: str, *axes: Axis, name: str = "") -> str:
        name, step = name or self.name_of(symbol), self.name_of(role)
        found = Parameter(name=name, symbol=symbol, step=step, stack=self.stack, axes=axes)
        return self.parameters.setdefault(name, found).name

    def say(self, slot: str, text: str, latex: str | None = None) -> None:
        self.fill[slot] = text, text if latex is None else latex

    def linear(
        self, role: str, kind: str, x: str, letter: str, bias: bool, axes: tuple[Axis, ...]
    ) -> str:
        """With a "choice" axis, there is a matrix for each expert."""
        columns: Axis = "concat" if axes[-1] == "d_head" else axes[-1]
        stacked: tuple[Axis, ...] = ("expert",) if axes[0] == "choice" else ()
        weights = [self.parameter(f"W_{letter}", role, *stacked, self.steps[x].axes[-1], columns)]
        self.say(f"b_{letter}", "")
        if bias:
            self.say(f"b_{letter}", f" + b_{letter}", f" + b_{_subscript(letter)}")
            weights.append(self.parameter(f"b_{letter}", role, *stacked, columns))
        if stacked:
            chosen = self.name_of("chosen")
            return self.add(role, kind, "expert_linear", x, chosen, *weights, axes=axes)
        return self.add(role, kind, "linear", x, *weights, axes=axes)

    def project(
        self, role: str, kind: str, x: str, letter: str, bias: bool, axes: tuple[Axis, ...]
    ) -> str:
        """A linear map of a layer, which may have an adapter."""
        config = self.config
        if not config.lora_rank or axes[0] == "choice":
            return self.linear(role, kind, x, letter, bias, axes)
        row, inputs = axes[-2], self.steps[x].axes[-1]
        outputs = _SIDE_BY_SIDE.get(axes[0], axes[-1])
        plain = WORDING[kind]
        self.say("adapted", plain.title)
        self.say("rank", str(config.lora_rank))
        for symbol in "WAB":
            self.say(symbol, f"{symbol}_{letter}", f"{symbol}_{_subscript(letter)}")
        # The plain formula reads "result = input W…".
        forms = [self.filled(one.partition(" W_")[0], form) for form, one in enumerate(plain[1:3])]
        (result, read), (_, read_latex) = (one.split(" = ") for one in forms)
        self.say("x", read, read_latex)
        self.say("b", *((f" + b_{letter}", f" + b_{_subscript(letter)}") if bias else ("",)))

        def step(part: str, x: str, symbol: str, rows: Axis, columns: Axis) -> str:
            own = f"{role}_{part}"
            weights = [self.parameter(f"{symbol}_{letter}", own, rows, columns)]
            if bias and symbol == "W":
                weights.append(self.parameter(f"b_{letter}", own, columns))
            return self.add(own, f"lora_{part}", "linear", x, *weights, axes=(row, columns))

        base = step("base", x, "W", inputs, outputs)
        up = step("up", step("down", x, "A", inputs, "rank"), "B", "rank", outputs)
        self.say(f"b_{letter}", "")
        name, s = self.add(role, kind, "adapt", base, up, axes=axes), config.lora_scale
        whole = f"<x> (<W> + {s:g} <A> <B>)<b>"
        self.steps[name] = replace(
            self.steps[name],
            factor=s,
            formula=self.filled(f"{result} = base + {s:g} · up = {whole}"),
            latex=self.filled(rf"{result} = \mathrm{{base}} + {s:g} \, \mathrm{{up}} = {whole}", 1),
        )
        return name

    def norm(self, role: str, x: str, kind: str = "") -> str:
        axes, name = self.steps[x].axes, self.name_of(role)
        symbols = ("gamma", "beta") if self.config.norm == "layer" else ("gamma",)
        weights = [self.parameter(one, role, axes[-1], name=f"{name}.{one}") for one in symbols]
        self.say("norm", *WORDING[self.config.norm][1:3])
        return self.add(role, kind or self.config.norm, "norm", x, *weights, axes=axes)

    def activation(self, role: str, x: str, function: str, kind: str = "activated") -> str:
        self.say("activation", *ACTIVATIONS[function])
        return self.add(role, kind, "activation", x, axes=self.steps[x].axes, function=function)

    def cap(self, role: str, kind: str, x: str, cap: float) -> str:
        self.say("cap", f"{cap:g}")
        return self.add(role, kind, "cap", x, axes=self.steps[x].axes, factor=cap)

    def lookup(self, role: str, kind: str, symbol: str, rows: Axis, *ids: str) -> str:
        return self.add(role, kind, "lookup", self.parameter(symbol, role, rows, "width"), *ids)

    def stack_steps(self, stack: str, depth: int) -> str:
        self.stack = self.key_stack = stack
        self.say("stack", stack)
        self.enter("embedder")
        reads = self.config.encoder_input if stack == "encoder" else "tokens"
        self.say("token", ROWS[reads][0])
        self.say("tokens", ROWS[reads][1])
        embed = {"tokens": self.token_steps, "image": self.image_steps, "audio": self.audio_steps}
        x = self.add("input", "stack_input", "copy", embed[reads]())
        self.mask_steps(reads)
        for layer in range(depth):
            x = self.sublayer(layer, "self_attention", x, self.attention)
            beside = self.name_of("input") if self.config.parallel_residual else None
            if stack == "decoder" and self.config.encoder_layers:
                x = self.sublayer(layer, "cross_attention", x, self.attention)
            x = self.sublayer(layer, "feed_forward", x, self.feed_forward, beside)
        self.enter("end")
        if self.config.has_final_norm:
            x = self.norm("final_norm", x)
        return self.add("output", "stack_output", "copy", x)

    def mask_steps(self, reads: str) -> None:
        causal, axes = self.stack == "decoder", _GRID[1:]
        window, only_in = self.config.window, self.config.window_layers
        self.say("reach", str((window or 0) - 1))
        layers = f"{'layers' if len(only_in) > 1 else 'layer'} {', '.join(map(str, only_in))}"
        self.say("used", f" This mask is for {layers}." if only_in else "")
        if only_in or not window:
            kind = "causal_mask" if causal else "open_mask" if reads == "tokens" else "media_mask"
            self.add("mask", kind, "given", axes=axes)
        if window:
            kind = "causal_window" if causal else "open_window"
            self.add("window_mask" if only_in else "mask", kind, "given", axes=axes, window=window)

    def token_steps(self) -> str:
        config, in_decoder = self.config, self.stack == "decoder"
        shifted = in_decoder and config.is_encoder_decoder
        ids = self.add("ids", "shifted_ids" if shifted else "ids", "given", axes=("token",))
        zero_start = in_decoder and config.zero_start_id is not None
        kind = "zero_start_embedding" if zero_start else "embedding"
        x = self.lookup("embedding", kind, "E", "vocabulary", ids)
        if config.scale_embeddings:
            factor = math.sqrt(config.d_model)
            x = self.add("embedding_scaled", "embedding_scaled", "scale", x, factor=factor)
        added = {}
        if config.positions == "learned":
            added["PE"] = self.lookup("position", "learned", "P", "position")
        elif config.positions.startswith("sinusoidal"):
            offset = config.sinusoid_offset
            self.say("p", f"(p + {offset})" if offset else "p", f"p + {offset}" if offset else "p")
            self.say("d", *(("(d − 2)", "(d - 2)") if config.sinusoid_endpoint else ("d",)))
            added["PE"] = self.add("position", config.positions, "given")
        if config.segments:
            added["SE"] = self.lookup("segment", "segment", "S", "segment")
        if added:
            self.say("added", " + ".join(added))
            kind = "embedding_sum" if "PE" in added else "segment_sum"
            x = self.add("sum", kind, "add", x, *added.values())
        return self.norm("norm", x) if config.embedding_norm else x

    def image_steps(self) -> str:
        self.say("size", str(self.config.patch_size))
        x = self.add("pixels", "pixels", "given", axes=("channel", "pixel_row", "pixel_column"))
        x = self.add("patches", "patches", "patches", x, axes=("patch", "patch_pixel"))
        x = self.linear("patch_embedding", "patch_embedding", x, "patch", True, ("patch", "width"))
        class_token = self.parameter("C", "embedding", "text", "width")
        x = self.add("embedding", "class_token", "prepend", class_token, x)
        position = self.lookup("position", "patch_position", "P", "position")
        return self.add("sum", "patch_sum", "add", x, position)

    def audio_steps(self) -> str:
        x = self.add("spectrogram", "spectrogram", "given", axes=("frame", "channel"))
        x = self.add("frame_windows", "frame_windows", "windows", x, axes=("frame", "frame_window"))
        x = self.linear("frame_hidden", "frame_hidden", x, "frame", True, ("frame", "width"))
        x = self.activation("frame_activated", x, "gelu")
        axes: tuple[Axis, ...] = ("token", "pair_window")
        x = self.add("pair_windows", "pair_windows", "windows", x, axes=axes, factor=2)
        x = self.linear("pair_hidden", "pair_hidden", x, "pair", True, _ROWS)
        x = self.activation("embedding", x, "gelu", "frame_embedding")
        position = self.lookup("position", "learned", "P", "position")
        return self.add("sum", "frame_sum", "add", x, position)

    def sublayer(
        self,
        layer: int,
        kind: SublayerKind,
        x: str,
        update: Callable[[str], str],
        beside: str | None = None,
    ) -> str:
        """A parallel sublayer reads the step `beside`, and not its own input."""
        self.enter("layer", layer, kind)
        first, pre_norm = len(self.steps), self.config.norm_placement != "post"
        x = sublayer_input = self.add("input", "input", "copy", x)
        if pre_norm:
            sublayer_input = self.norm("norm", beside or x, "parallel_norm" if beside else "")
        addend = update(sublayer_input)
        if self.config.norm_placement == "both":
            addend = self.norm("update_norm", addend, "update_norm")
        if self.config.layer_scale:
            scale = self.parameter("lambda", "update_scaled", "width")
            addend = self.add("update_scaled", "update_scaled", "multiply", addend, scale)
        x = self.add("sum", "parallel_sum" if beside else "sum", "add", x, addend)
        x = self.add("output", "output", "copy", x if pre_norm else self.norm("norm", x))
        self.sublayers[self.owner] = Sublayer(
            name=self.owner,
            stack=self.stack,
            layer=layer,
            kind=kind,
            steps={step.role: step for step in list(self.steps.values())[first:]},
            addend=self.steps[addend],
        )
        return x

    def attention(self, x: str) -> str:
        config, bias = self.config, self.config.attention_bias
        cross = self.place["sublayer"] == "cross_attention"
        self.key_stack = "encoder" if cross else self.stack
        self.say("read", *(("H_enc", r"H_{\mathrm{enc}}") if cross else ("X",)))
        key = ROWS[config.encoder_input if self.key_stack == "encoder" else "tokens"][0]
        key = "source token" if cross and key == "token" else key
        self.say("whose", f"a {key}'s")
        self.say("whom", f"each {key}")
        read = "encoder.output" if cross else x
        q = self.project("q", "q", x, "Q", bias, _PER_HEAD)
        grouped = "grouped_" if config.groups < config.heads else ""
        of_keys: tuple[Axis, ...] = ("kv_head" if grouped else "head", "key", "d_head")
        self.say("sharing", str(config.heads // config.groups))
        k = self.project("k", f"{grouped}k", read, "K", bias and config.key_bias, of_keys)
        v = self.project("v", f"{grouped}v", read, "V", bias, of_keys)
        self.say("prepared", "")
        if config.qk_norm:
            self.say("prepared", " Q and K are now the normed ones.")
            q = self.norm("q_norm", q, "q_norm")
            k = self.norm("k_norm", k, "k_norm")
        if config.positions == "rotary" and not cross:
            self.rotation_wording()
            self.say("prepared", " Q and K are now the rotated ones.")
            q = self.add("q_rotated", "q_rotated", "rotate", q, axes=_PER_HEAD)
            k = self.add("k_rotated", "k_rotated", "rotate", k, axes=of_keys)

        scores = self.add("scores", f"{grouped}scores", "dot", q, k, axes=_GRID)
        text, latex = "Q Kᵀ", r"Q K^{\top}"
        if config.scale_scores:
            factor = 1 / math.sqrt(config.d_scale or config.d_k)
            root = "d_k" if config.d_scale in (None, config.d_k) else f"{config.d_scale:g}"
            self.say("root", root)
            scores = self.add("scaled", "scaled", "scale", scores, axes=_GRID, factor=factor)
            text, latex = f"{text} / √{root}", rf"\frac{{{latex}}}{{\sqrt{{{root}}}}}"
        if config.score_cap:
            scores = self.cap("capped", "capped", scores, config.score_cap)
            text, latex = f"cap({text})", rf"\mathrm{{cap}}\left({latex}\right)"
        if config.positions == "relative" and not cross:
            table = self.parameter("R", "position_bias", "bucket", "head", name=f"{self.stack}.R")
            added = self.add("position_bias", "position_bias", "bucket", table, axes=_GRID)
            scores = self.add("biased", "biased", "add", scores, added, axes=_GRID)
            text, latex = f"{text} + B", f"{latex} + B"
        if cross:
            kind = "unmasked" if config.encoder_input == "tokens" else "unmasked_media"
            scores = self.add("masked", kind, "copy", scores, axes=_GRID)
        else:
            mask = "window_mask" if self.place["layer"] in config.window_layers else "mask"
            scores = self.add("masked", "masked", "add", scores, f"{self.stack}.{mask}", axes=_GRID)
            text, latex = f"{text} + M", f"{latex} + M"
        self.say("scores", text, latex)
        weights = self.add("weights", "weights", "softmax", scores, axes=_GRID)

        heads = self.add("heads", f"{grouped}heads", "mix", weights, v, axes=_PER_HEAD)
        self.key_stack = self.stack
        concat = self.add("concat", "concat", "concat", heads, axes=("token", "concat"))
        bias = config.has_attention_output_bias
        return self.project("update", "attention_update", concat, "O", bias, _ROWS)

    def rotation_wording(self) -> None:
        config = self.config.of_layer(self.place["layer"])
        pairs, base, times = config.rotary_pairs, f"{config.rotary_base:.10g}", config.turn_gain
        self.say("pairs", str(pairs))
        self.say("gain", *((f"{times:.4g} · ", rf"{times:.4g} \cdot ") if times != 1 else ("",)))
        rate, latex = f"{base}^(−i/{pairs})", rf"{base}^{{-i/{pairs}}}"
        if config.rotary_scaling != "none":
            rate, latex = f"{rate} / s_i", f"{latex} / s_i"
        self.say("rate", rate, latex)
        slowed = f"{config.rotary_factor:g}"
        if config.rotary_scaling != "linear":
            slowed = f"between 1 (fast pairs) and {slowed} (slow ones)"
        notes = ""
        if config.rotary_scaling != "none":
            notes += f" Turning is slowed to make room for longer texts: s_i is {slowed}."
        if times != 1:
            notes += f" The point is also scaled by {times:.4g}."
        if 2 * pairs < config.d_k:
            notes += f" Columns from {2 * pairs} on do not turn."
        self.say("notes", notes)

    def feed_forward(self, x: str) -> str:
        config = self.config.of_layer(self.place["layer"])
        if not config.experts:
            return self.network(x, "", _HIDDEN, "update", _ROWS)
        self.say("experts", str(config.experts))
        self.say("choices", str(config.experts_per_token))
        by_expert: tuple[Axis, ...] = ("token", "expert")
        by_choice: tuple[Axis, ...] = ("token", "choice")
        p = self.linear("router_scores", "router_scores", x, "router", False, by_expert)
        p = self.add("router_probabilities", "router_probabilities", "softmax", p, axes=by_expert)
        chosen = self.add("chosen", "chosen", "top", p, axes=by_choice)
        role = "chosen_probabilities"
        shares = self.add(role, role, "gather", p, chosen, axes=by_choice)
        if config.expert_renormalize:
            shares = self.add(
                "shares", "shares", "normalize", shares, axes=by_choice, function="sum"
            )
        hidden: tuple[Axis, ...] = ("choice", "token", "expert_hidden")
        outputs = self.network(x, "expert_", hidden, "expert_outputs", ("choice", *_ROWS))
        return self.add("update", "experts_update", "blend", shares, outputs)

    def network(
        self, x: str, whose: str, hidden: tuple[Axis, ...], last: str, axes: tuple[Axis, ...]
    ) -> str:
        """`whose` leads the wording's keys."""
        bias = self.config.feed_forward_bias
        units = self.project("hidden", f"{whose}hidden", x, "1", bias, hidden)
        units = self.activation("activated", units, self.config.activation)
        self.say("units", "F")
        if self.config.gated:
            gate = self.project("gate", f"{whose}gate", x, "gate", bias, hidden)
            units = self.add("gated", "gated", "multiply", units, gate, axes=hidden)
            self.say("units", "(F ⊙ G)", r"(F \odot G)")
        return self.project(last, f"{whose}feed_forward_update", units, "2", bias, axes)

    def output_steps(self, x: str) -> None:
        config = self.config
        self.enter("head")
        row: Axis = "token" if config.pooling == "none" else "text"
        rows: tuple[Axis, ...] = (row, "width" if config.d_pooled == config.d_model else "pooled")
        self.say("guessed", "label" if config.num_labels else "token")
        self.say("vectors", "each vector" if row == "token" else "that vector")
        if config.pooling != "none":
            is_class = config.encoder_input == "image" and config.pooling == "first"
            self.say("end", "class" if is_class else config.pooling)
            self.say("keeper", "model" if config.headless else "classifier")
            kind = "pooled" if config.pooling in ("first", "last") else f"pooled_{config.pooling}"
            x = self.add("pooled", kind, "pool", x, axes=rows, function=config.pooling)
        if config.output_transform:
            x = self.linear("hidden", "head_hidden", x, "hidden", True, rows)
            function = config.output_activation or config.activation
            kind = "squashed" if function == "tanh" else "activated"
            x = self.activation("activated", x, function, kind)
            if not config.num_labels:
                x = self.norm("norm", x)
        if config.scale_output:
            factor = 1 / math.sqrt(config.d_model)
            x = self.add("scaled", "head_scaled", "scale", x, axes=rows, factor=factor)
        if config.unit_length:
            self.add("unit", "unit", "normalize", x, axes=rows, function="length")
        if not config.headless:
            each, whole = self.fill["token"][0], self.fill["whole"][0]
            self.say("labelled", f"each {each}" if row == "token" else f"the {whole}")
            self.logit_steps(x, (row, "label" if config.num_labels else "vocabulary"))

    def logit_steps(self, x: str, axes: tuple[Axis, ...]) -> None:
        config = self.config
        self.say(
            "W_out", *(("Eᵀ", r"E^{\top}") if config.tie_output else ("W_out", r"W_{\mathrm{out}}"))
        )
        self.say("predicted", "coming next" if config.decoder_layers else "standing at this place")
        of_labels = "label_" if config.num_labels else ""
        special = {"none": "label_scores", "span": "span_scores"}
        kind = special.get(config.output_function, f"{of_labels}logits")
        role = "uncapped" if config.logit_cap else "logits"
        x = self.linear(role, kind, x, "out", config.output_bias, axes)
        if config.logit_cap:
            x = self.cap("logits", "capped_logits", x, config.logit_cap)
        if config.output_function == "softmax":
            self.add("probabilities", f"{of_labels}probabilities", "softmax", x, axes=axes)
        elif config.output_function == "sigmoid":
            self.activation("probabilities", x, "sigmoid", "sigmoid_probabilities")
