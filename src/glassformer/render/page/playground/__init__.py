"""The playground's page, and a pass's arrays for it, each packed when it is asked for."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from glassformer.core.config import Config
from glassformer.errors import InputError
from glassformer.questions.views import views_of
from glassformer.render.page import Screen, packing, whole_page
from glassformer.render.page.answer import pack_view
from glassformer.render.page.contents import steps_to_record
from glassformer.render.page.description import describe
from glassformer.render.page.document import document
from glassformer.render.page.store import Packed, pack_json
from glassformer.render.page.summaries import ATTENTION_SUMMARIES
from glassformer.steps.table import step_table
from glassformer.tracing.axis import Frames
from glassformer.tracing.recording import Recording

_FOLDER = Path(__file__).parent
_MOST_WHOLE = 600_000  # numbers of a matrix; a larger one goes a row or a column at a time
_MOST_AMONG_FRAMES = 30_000_000  # weights of all layers, which one view holds in the browser
_AT_ONE_PASS = 4  # steps that are not kept
_LINE = re.compile(r"(row|column) ([0-9]{1,9}) of ([0-9]{1,9})")


def playground_page() -> bytes:
    return document({}, [], _FOLDER.parent / "watch", _FOLDER)


class LiveArrays:
    """Of a large trace it keeps only a part, and records any other step when that is asked for.

    Most of a sound's trace is the attention among its frames, and most of that is of padding.
    So those steps are never kept, and go to the page with only the rows that are heard.
    """

    def __init__(
        self,
        config: Config,
        rows: Mapping[str, Sized],
        record: Callable[[Sequence[str]], Recording],
        with_search: Callable[[Recording], Recording],
    ) -> None:
        self._record, self._with_search, self._table = record, with_search, step_table(config)
        self._cut: dict[str, int] = {}
        if isinstance(frames := rows.get("encoder"), Frames):
            most = _MOST_AMONG_FRAMES // (config.encoder_layers * config.heads * len(frames))
            self._cut = {
                step.name: max(1, min(frames.heard, most))
                for step in self._table.find(stack="encoder")
                if step.axes[-2:] == ("query", "key")
            }
        self._of_page = steps_to_record(config, rows) or list(self._table)
        self.recording = recording = record([x for x in self._of_page if x not in self._cut])
        self.size = sum(one.nbytes for one in recording.values.values())
        self._views = views_of(recording)
        self._summaries = packing.pack_summaries(recording)
        parameters = self._table.parameters
        embeddings = (one for one in parameters.values() if one.symbol == "E")
        self._vocabularies = {f"{one.stack}#vocabulary": one for one in embeddings}
        # A table of positions is cut to the length of the text.
        self._large = {
            name: list(one.shape)
            for name, one in recording.parameters.items()
            if one.dim() > 1
            and one.numel() > _MOST_WHOLE
            and "position" not in parameters[name].axes
        }

    def description(self) -> dict[str, Any]:
        worked = {
            step.name: self._cut[name]
            for step in self._table.values()
            for name in (step.name, *step.operands)
            if name in self._cut
        }
        own = {"notice": "", "held": sorted(self.names), "large": self._large, "workedRows": worked}
        return describe(self.recording, list(self._table)) | own | {"views": self._views}

    def page(self, screen: Screen, backward: Callable[[Sequence[str]], Recording] | None) -> bytes:
        """As `explain` saves it, with what is on the screen. `backward` adds gradients."""
        lacking = [x for x in self._table if x in screen.steps and x not in self._of_page]
        wanted = {*self._of_page, *lacking[:_AT_ONE_PASS]}
        steps = [name for name in self._table if name in wanted]
        is_kept = not backward and wanted <= self.recording.values.keys()
        whole = self.recording if is_kept else (backward or self._record)(steps)
        return whole_page(replace(whole, search=self._searched.search), None, screen)

    def beside_another(self, about: dict[str, Any]) -> Iterator[dict[str, Packed]]:
        """What a saved page needs to compare its own pass with this one."""
        yield {"second#description": pack_json(about | {"held": [], "words": {}})}
        for step in reversed(self._table.find("weights")):  # Compare opens on the last
            arrays = packing.pack_numbers_of(self.recording, step)
            yield {f"second#{name}": one for name, one in arrays.items()}

    @cached_property
    def _searched(self) -> Recording:
        return self._with_search(self.recording)

    @cached_property
    def names(self) -> frozenset[str]:
        names = {*self._table, *self._summaries, *self._vocabularies, *self.recording.parameters}
        names |= {f"view#{view}" for view in self._views}
        is_rms = self.recording.config.norm == "rms"
        for step in self._table.values():
            derived: Sequence[str] = ATTENTION_SUMMARIES if step.role == "weights" else ()
            if step.operation == "norm":
                derived = ("mean square",) if is_rms else ("mean", "variance")
            names |= {f"{step.name}#{part}" for part in derived}
        return frozenset(names)

    def packed(self, names: list[str]) -> dict[str, dict[str, Any]]:
        """As a saved page holds them."""
        bases = {name.partition("#")[0] for name in names if name not in self._summaries}
        lacking = [x for x in self._table if x in bases and x not in self.recording.values]
        found: dict[str, Packed] = {}
        for start in range(0, len(lacking), _AT_ONE_PASS):
            found |= self._recorded_anew(lacking[start : start + _AT_ONE_PASS])
        for name in names:
            if name not in found:
                found |= self._with_derived(name)
        return {name: found[name].entry | {"blob": found[name].blob} for name in names}

    def _recorded_anew(self, names: list[str]) -> dict[str, Packed]:
        whole, found = self._record(names), dict[str, Packed]()
        cut = {x: whole.values[x][..., : self._cut[x], :] for x in names if x in self._cut}
        recording = replace(whole, values=whole.values | cut)
        for name in names:
            found |= packing.pack_numbers_of(recording, self._table[name])
        return found

    def _with_derived(self, name: str) -> Mapping[str, Packed]:
        recording, (base, _, part) = self.recording, name.partition("#")
        if base in self._large and (line := _LINE.fullmatch(part)):
            axis, index, matrix = int(line[1] == "column"), int(line[2]), int(line[3])
            matrices, *sides = [1, *self._large[base]][-3:]
            if matrix < matrices and index < sides[axis]:
                return {name: packing.pack_line(recording, base, matrix, axis, index)}
        if name not in self.names or name in self._large:
            raise InputError(f"This pass has no array '{name[:200]}'.")
        if base == "view":
            writes = part == "search" or (part == "cache" and "encoder" not in recording.rows)
            return pack_view(part, self._searched if writes else recording)
        if name in self._summaries:
            return self._summaries
        if table := self._vocabularies.get(name):
            size = len(recording.parameters[table.name])
            return packing.pack_vocabulary(recording, table.stack, size)
        if base in self._table:
            return packing.pack_numbers_of(recording, self._table[base])
        return packing.pack_parameter(recording, name)
