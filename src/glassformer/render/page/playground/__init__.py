"""The playground's page, and a recording's arrays for it, each packed when it is asked for."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from glassformer.errors import InputError
from glassformer.render.page import packing
from glassformer.render.page.description import describe
from glassformer.render.page.document import document
from glassformer.render.page.store import Packed
from glassformer.render.page.summaries import ATTENTION_SUMMARIES
from glassformer.tracing.recording import Recording

_FOLDER = Path(__file__).parent
_MOST_WHOLE = 600_000  # numbers of a parameter; a larger one goes a row or a column at a time
_LINE = re.compile(r"(row|column) ([0-9]{1,9})")


def playground_page() -> bytes:
    return document({}, [], _FOLDER.parent / "answer", _FOLDER.parent / "watch", _FOLDER)


class LiveArrays:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._drift = packing.pack_summaries(recording)
        # A table of positions is cut to the length of the text.
        self._large = {
            name: list(one.shape)
            for name, one in recording.parameters.items()
            if one.numel() > _MOST_WHOLE and not name.endswith(".P")
        }

    def description(self) -> dict[str, Any]:
        described = describe(self._recording, list(self._recording.values))
        return described | {"notice": "", "held": sorted(self.names), "large": self._large}

    @cached_property
    def names(self) -> frozenset[str]:
        recording = self._recording
        names = {*recording.values, *recording.parameters, *self._drift}
        names |= {f"{stack}#vocabulary" for stack in recording.rows}
        statistics = ("mean square",) if recording.config.norm == "rms" else ("mean", "variance")
        for step in recording.steps:
            derived = ATTENTION_SUMMARIES if step.name.endswith(".weights") else ()
            names |= {
                f"{step.name}#{x}" for x in (statistics if step.operation == "norm" else derived)
            }
        return frozenset(names)

    def packed(self, names: list[str]) -> dict[str, dict[str, Any]]:
        """As a saved page holds them."""
        found: dict[str, Packed] = {}
        for name in names:
            if name not in found:
                found |= self._with_its_kin(name)
        return {name: found[name].entry | {"blob": found[name].blob} for name in names}

    def _with_its_kin(self, name: str) -> Mapping[str, Packed]:
        recording, (base, _, part) = self._recording, name.partition("#")
        if base in self._large and (line := _LINE.fullmatch(part)):
            axis, index = int(line[1] == "column"), int(line[2])
            if index < self._large[base][axis]:
                return {name: packing.pack_line(recording, base, axis, index)}
        if name not in self.names or name in self._large:
            raise InputError(f"This pass has no array '{name[:200]}'.")
        if name in self._drift:
            return self._drift
        if part == "vocabulary":
            return packing.pack_vocabulary(recording, base, len(recording.parameters[f"{base}.E"]))
        if base in recording.values:
            return packing.pack_numbers_of(recording, recording.table[base])
        return packing.pack_parameter(recording, name)
