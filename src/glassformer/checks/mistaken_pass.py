"""Running our forward pass with mistakes made on purpose, through the tap."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from glassformer.checks.report import Cause
from glassformer.core.config import Config
from glassformer.core.tap import Probe, Tap
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable

# A part that is verified by itself runs as the steps that it would be in a small decoder.
STACK = "decoder"
_SMALL = Config(vocab_size=1, encoder_layers=0, decoder_layers=1)
PART_TABLE = StepTable(_SMALL)
_ALL_STEPS = replace(_SMALL, positions="rotary", qk_norm=True, score_cap=1.0, gated=True, experts=2)
FULL_TABLE = StepTable(_ALL_STEPS)
SUBLAYER, NETWORK = FULL_TABLE.sublayers_of(STACK)


@dataclass(frozen=True)
class EditContext:
    """What an edit may read: the earlier steps of its sublayer, and the weights."""

    step: Step
    values: dict[str, Tensor]
    reference: "Reference"

    def __getitem__(self, role: str) -> Tensor:
        return self.values[self.reference.table.sublayers[self.step.owner].steps[role].name]

    @property
    def previous(self) -> Tensor:
        return self.values[next(reversed(self.values))]

    @property
    def hidden(self) -> Tensor:
        """(B, 1, T, S), true where the mask hides a key."""
        if self.step.sublayer == "cross_attention":
            return torch.tensor(False)
        _, mask = self.reference.table.sublayers[self.step.owner].steps["masked"].operands
        return self.values[mask][:, None].isneginf()

    def affine(self, normalised: Tensor) -> Tensor:
        """With the gain and the shift of this step, a norm, if the reference has them."""
        gamma, beta = self.step.operands[1:]
        weights = self.reference.parameters
        return weights.get(gamma, 1) * normalised + weights.get(beta, 0)


Edit = Callable[[Tensor, EditContext], Tensor]  # from our value of a step to the mistaken one


@dataclass(frozen=True, eq=False)
class Mistake:
    """With no `fix`, it is a legitimate variant. Forms of one mistake share its name."""

    name: str
    description: str
    fix: str
    # By the step's role; "norm" is any norm. There are none if it shows in how a pass is wired.
    edits: Mapping[str, Edit] = field(default_factory=dict)
    combines: tuple["Mistake", ...] = ()  # mistakes in one step, which need an edit of their own
    stacks: bool = False  # whether it may follow another edit of the same step


def causes(mistakes: Iterable[Mistake]) -> list[Cause]:
    each = (one for mistake in mistakes for one in mistake.combines or [mistake])
    return [Cause(one.name, one.description, one.fix) for one in each if one.fix]


@dataclass(eq=False)
class Reference:
    """Our forward pass, or a part of it, on fixed inputs."""

    run: Callable[[Tap], object]
    d_model: int = 1
    eps: float = 0.0
    parameters: Mapping[str, Tensor] = field(default_factory=dict)
    table: StepTable = field(default_factory=lambda: FULL_TABLE)
    centred: bool = True  # false for RMSNorm
    activation: Callable[[Tensor], Tensor] = torch.relu
    variants: Sequence[Mistake] = ()  # choices of theirs for which our model has no setting

    def replay(
        self, mistakes: Sequence[Mistake] = (), carry: Callable[[str, Tensor], Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Every step. The pass goes on with what `carry` makes of a step, if it is given."""
        computed: dict[str, Tensor] = {}
        carried: dict[str, Tensor] = {}
        edits = [pair for mistake in (*self.variants, *mistakes) for pair in mistake.edits.items()]

        def visit(name: str, tensor: Tensor) -> Tensor:
            place = EditContext(self.table[name], carried, self)
            if place.step.role == "weights":
                # A query that sees no key gives zeros, NaN or an average, as the code has it.
                blind = place["masked"].isneginf().all(dim=-1, keepdim=True)
                tensor = tensor.masked_fill(blind, torch.nan)
            for role, edit in edits:
                if role == place.step.role or role == place.step.operation == "norm":
                    tensor = edit(tensor, place)
            computed[name] = tensor
            carried[name] = tensor if carry is None else carry(name, tensor)
            return carried[name]

        with torch.no_grad():
            self.run(Probe(self.table, visit, known=self.table))
        return computed
