"""A recorded pass, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from glassformer.core.config import Config
from glassformer.steps.step import Axis, Step
from glassformer.steps.table import StepTable, step_table
from glassformer.steps.wording import WHOLE
from glassformer.text.tokenizer import Tokenizer
from glassformer.text.visible import token_label, visible
from glassformer.tracing.axis import Frames, Rows, Tokens
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.loss import Loss


@dataclass(frozen=True, kw_only=True)
class Recording:
    """`values` may hold only some of the table's steps, so a view must expect gaps."""

    config: Config
    values: dict[str, Tensor]  # on the CPU, without a batch axis, in the table's order
    # Of the loss, by step and by weight, from the loss back; or else of a chosen logit, by step
    gradients: dict[str, Tensor] = field(default_factory=dict)
    # The values that follow from an edit that is being learnt, with autograd's graph
    attached: dict[str, Tensor] = field(default_factory=dict)
    loss: Loss | None = None  # if there was a backward pass
    parameters: Mapping[str, Tensor]
    rows: dict[str, Rows]  # what each stack read
    tokenizers: dict[str, Tokenizer] = field(default_factory=dict)  # by stack
    labels: list[int] | None = None  # for each row of the logits, the token that did follow
    label_names: tuple[str, ...] = ()  # a classifier's
    model_name: str = "the model"
    text: str = ""
    texts: tuple[str, ...] = ()  # from which the tokenizer made the first stack's ids
    pair: tuple[str, str] | None = None  # if `text` is of two, each of them
    output: str | None = None
    own_output: bool = True  # false if the output is a target that the user gave
    edited: frozenset[str] = frozenset()
    arguments: str = ""  # with which `explain` records this again, if it was `explain` that did
    lesson: Lesson | None = None
    search: Mapping[str, Any] | None = None  # the one view that needs the model itself

    @property
    def table(self) -> StepTable:
        return step_table(self.config)

    @property
    def steps(self) -> list[Step]:
        return [self.table[name] for name in self.values]

    @property
    def whole(self) -> str:
        """What the model was given: a "text", a "picture" or a "sound"."""
        return WHOLE[self.config.encoder_input]

    @property
    def tokens(self) -> dict[str, list[str]]:
        """As the vocabulary spells them. A view shows `label`s, which are safe to print."""
        return {
            stack: [self.piece(stack, one) for one in rows.ids]
            if isinstance(rows, Tokens)
            else self.row_labels(stack)
            for stack, rows in self.rows.items()
        }

    def token_ids(self, stack: str) -> list[int]:
        """Empty if the stack's rows are not tokens."""
        rows = self.rows[stack]
        return rows.ids if isinstance(rows, Tokens) else []

    def segments(self, stack: str) -> list[int] | None:
        rows = self.rows[stack]
        return rows.segments if isinstance(rows, Tokens) else None

    def row_label(self, stack: str, index: int) -> str:
        rows = self.rows[stack]
        return self.label(stack, rows.ids[index]) if isinstance(rows, Tokens) else rows.label(index)

    def row_labels(self, stack: str) -> list[str]:
        return [self.row_label(stack, index) for index in range(len(self.rows[stack]))]

    def piece(self, stack: str, token_id: int) -> str:
        tokenizer = self.tokenizers.get(stack)
        return f"#{token_id}" if tokenizer is None else tokenizer.any_piece(token_id)

    def label(self, stack: str, token_id: int) -> str:
        return token_label(self.piece(stack, token_id))

    def label_name(self, index: int) -> str:
        """Safe to print."""
        return visible(self.label_names[index]) if self.label_names else f"LABEL_{index}"

    def axis_label(self, step: Step, axis: Axis, index: int) -> str:
        if axis in ("token", "query", "key"):
            return self.row_label(step.key_stack if axis == "key" else step.stack, index)
        if axis == "vocabulary":
            return self.label(step.stack, index)
        if axis == "label":
            return self.label_name(index)
        if axis == "patch":
            return self.row_label(step.stack, index + 1)
        if axis == "frame" and isinstance(rows := self.rows[step.stack], Frames):
            return f"{index * rows.spacing / 2:.2f}s"
        return {"text": self.whole, "vector": ""}.get(axis, str(index))

    def axis_labels(self, step: Step, axis: Axis) -> list[str]:
        if axis in ("token", "query", "key"):
            size = len(self.rows[step.key_stack if axis == "key" else step.stack])
        elif axis in ("text", "label"):
            size = 1 if axis == "text" else self.config.num_labels
        else:
            size = self.values[step.name].size(step.axes.index(axis))
        return [self.axis_label(step, axis, index) for index in range(size)]

    def unpadded(self, step: Step) -> Tensor:
        """Its values, without those for the silence that pads a sound."""
        kept = []
        for axis in step.axes:
            rows = self.rows.get(step.key_stack if axis == "key" else step.stack)
            each = {"token": 1, "query": 1, "key": 1, "frame": 2}.get(axis)
            kept.append(slice(each * rows.heard if each and isinstance(rows, Frames) else None))
        return self.values[step.name][tuple(kept)]

    def operand(self, name: str) -> Tensor | None:
        """A step or a parameter; None for a step that was not recorded."""
        return self.values[name] if name in self.values else self.parameters.get(name)

    def norm_statistics(self, step: Step) -> dict[str, Tensor]:
        """For each row of a norm's input, what the norm measures. Empty for other steps."""
        x = self.operand(step.operands[0]) if step.operation == "norm" else None
        if x is None:
            return {}
        if self.config.norm == "rms":
            return {"mean square": x.square().mean(dim=-1)}
        return {"mean": x.mean(dim=-1), "variance": x.var(dim=-1, correction=0)}
