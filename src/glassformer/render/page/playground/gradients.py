"""A pass's gradients for the playground's page, each computed when it is asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from glassformer.errors import InputError
from glassformer.render.page.backward import describe_backward, pack_gradient
from glassformer.render.page.store import Packed
from glassformer.steps.backward import PREFIX, gradient_table
from glassformer.steps.table import shape_of
from glassformer.tracing.recording import Recording

_MOST_AT_ONCE = 40_000_000  # numbers, unless one step and its weights have more
_MOST_SENT = 2_400_000  # numbers of a weight's gradient


class LiveGradients:
    """Together they are larger than the model, so it keeps one run of neighbours at a time."""

    def __init__(self, forward: Recording, record: Callable[[Sequence[str]], Recording]) -> None:
        self._record, config, table = record, forward.config, forward.table
        lengths = {stack: len(rows) for stack, rows in forward.rows.items()}
        self._runs: dict[str, list[str]] = {}  # for each gradient, the steps to record for it
        run, free = list[str](), _MOST_AT_ONCE
        for name, gradient in gradient_table(config).items():  # a weight follows its step
            if not gradient.is_weight:
                weights = (forward.parameters[x] for x in table[name].operands if x not in table)
                size = math.prod(shape_of(table[name], config, lengths))
                size += sum(one.numel() for one in weights)
                if run and size > free:
                    run, free = [], _MOST_AT_ONCE
                run.append(name)
                free -= size
            self._runs[name] = run
        self._kept: Recording | None = record(next(iter(self._runs.values())))
        self._about = describe_backward(replace(forward, loss=self._kept.loss), list(table))
        self.names = {PREFIX + name for name in self._runs}
        self.names |= {
            f"{PREFIX}{x}#{part}" for x in table.parameters for part in ("weights", "rows")
        }

    def description(self, held: list[str]) -> dict[str, Any]:
        return {"backward": self._about, "held": [*held, *sorted(self.names)]}

    def packed(self, names: list[str]) -> dict[str, dict[str, Any]]:
        if unknown := set(names) - self.names:
            raise InputError(f"This pass has no array '{min(unknown)[:200]}'.")
        asked = {name.removeprefix(PREFIX).partition("#")[0] for name in names}
        found = dict[str, Packed]()
        # First those that are at hand
        for name in sorted((x for x in self._runs if x in asked), key=self._lacks):
            if self._lacks(name):
                self._kept = None  # so that two never stand side by side
                self._kept = self._record(self._runs[name])
            assert self._kept is not None
            found |= pack_gradient(self._kept, name, _MOST_SENT)
        return {name: found[name].entry | {"blob": found[name].blob} for name in names}

    def _lacks(self, name: str) -> bool:
        return self._kept is None or name not in self._kept.gradients
