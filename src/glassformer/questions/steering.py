"""Changing a model while it writes: silencing heads, and adding a direction to the stream."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor, require_fit
from glassformer.core.tap import Probe, Tap
from glassformer.devices import device_of
from glassformer.errors import ConfigError, InputError
from glassformer.questions.head_names import find_head
from glassformer.questions.interventions import (
    attention_sublayers,
    describe_sublayer,
    measuring,
)
from glassformer.steps.step import Sublayer
from glassformer.steps.table import step_table
from glassformer.tracing.edits import Edit, decoding_tap


@dataclass(frozen=True)
class Changes:
    checkpoint: Checkpoint
    silence: Sequence[str] = ()
    steer: str | None = None
    against: str | None = None
    layer: int | None = None
    strength: float | None = None

    def __post_init__(self) -> None:
        if (self.steer is None) != (self.against is None):
            raise ConfigError(
                "--steer and --against go together: the direction is their difference."
            )
        if self.steer is None and (self.layer, self.strength) != (None, None):
            raise ConfigError("--layer and --strength need --steer and --against.")
        if self.steer is not None and self.checkpoint.config.encoder_input != "tokens":
            raise ConfigError(
                f"--steer compares two texts in the encoder, and that of {self.checkpoint.name} "
                "reads no text. Use --silence, or edits= in Python."
            )
        if not math.isfinite(self._strength):
            raise ConfigError(f"--strength must be a number, not {self.strength}.")
        if self.steer is not None and not 0 <= self._layer < self._depth:
            raise ConfigError(f"--layer must be from 0 to {self._depth - 1}, not {self.layer}.")

    def __bool__(self) -> bool:
        return bool(self.silence) or self.steer is not None

    def tap(self, edits: Mapping[str, Edit] | None = None) -> Tap:
        """These changes, after the user's own edits."""
        own: dict[str, Edit] = {
            one.steps["heads"].name: partial(_without, heads) for one, heads in self._heads
        }
        if self.steer is not None:
            own[self._step] = self._vector.add
        return decoding_tap(self.checkpoint.config, edits, own)

    def described(self) -> dict[str, Any]:
        silenced = [
            describe_sublayer(sublayer) | {"head": head}
            for sublayer, heads in self._heads
            for head in heads
        ]
        steering = {"text": self.steer, "against": self.against, "step": self._step}
        steering_by = steering | {"layer": self._layer, "strength": self._strength}
        return {"silenced": silenced, "steering": None if self.steer is None else steering_by}

    @cached_property
    def _heads(self) -> list[tuple[Sublayer, list[int]]]:
        found: dict[str, set[int]] = {}
        config = self.checkpoint.config
        for name in self.silence:
            sublayer, head = find_head(self.checkpoint, name, "--silence")
            found.setdefault(sublayer.name, set()).add(head)
        return [(step_table(config).sublayers[name], sorted(x)) for name, x in found.items()]

    @property
    def _stack(self) -> str:
        """The one that reads the prompt."""
        return "encoder" if self.checkpoint.config.encoder_layers else "decoder"

    @property
    def _depth(self) -> int:
        return len(attention_sublayers(self.checkpoint.config, self._stack))

    @property
    def _layer(self) -> int:
        return self._depth // 2 if self.layer is None else self.layer

    @property
    def _strength(self) -> float:
        return 1.0 if self.strength is None else self.strength

    @property
    def _step(self) -> str:
        return (
            attention_sublayers(self.checkpoint.config, self._stack)[self._layer]
            .steps["input"]
            .name
        )

    @cached_property
    def _vector(self) -> Tensor:
        towards, away = (self._mean_stream(text or "") for text in (self.steer, self.against))
        if torch.equal(towards, away):
            raise InputError("The model reads --steer and --against alike. Let them differ.")
        return self._strength * (towards - away)

    def _mean_stream(self, text: str) -> Tensor:
        checkpoint, seen = self.checkpoint, dict[str, Tensor]()
        ids, markers = Preprocessor(checkpoint, "").read(text).ids, checkpoint.source_tokenizer
        # A decoder's first token draws spare attention, and its stream is huge whatever it says.
        end = checkpoint.decoding.end_id
        if self._stack == "decoder" and ids[0] not in markers.special_ids and end is not None:
            ids, first = require_fit(checkpoint, [end, *ids], "The text"), 1
        else:
            first = 0
        own = [at for at in range(first, len(ids)) if ids[at] not in markers.special_ids]
        if not own:
            raise InputError(f"'{text}' has no word to steer by.")
        transformer = checkpoint.transformer
        run = transformer.encode if self._stack == "encoder" else transformer.decode
        with measuring(checkpoint):
            row = torch.tensor([ids], device=device_of(transformer))
            run(row, tap=Probe({self._step}, seen.setdefault))
        return seen[self._step][0, own].float().mean(dim=0).cpu()


def _without(silenced: list[int], heads: Tensor) -> Tensor:
    return heads.index_fill(0, torch.tensor(silenced), 0)
