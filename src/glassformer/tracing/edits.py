"""A user's changes to named steps."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from glassformer.core.config import Config
from glassformer.core.tap import NO_TAP, Probe, Tap
from glassformer.errors import ConfigError, StepError
from glassformer.steps.table import matching, shape_of, step_table

Edit = Tensor | Callable[[Tensor], Tensor]
RowEdits = Mapping[str, Edit] | Sequence[Mapping[str, Edit] | None] | None  # for all, or for each


class Edits:
    """The keys of each mapping are step names or globs."""

    def __init__(self, config: Config, *edits: Mapping[str, Edit] | None) -> None:
        self.by_step: dict[str, list[Edit]] = {}
        self.by_pattern: dict[str, list[str]] = {}  # the steps that each key names
        self.applied: set[str] = set()
        self._config = config
        for pattern, edit in (item for one in edits for item in _checked(one).items()):
            self.by_pattern[pattern] = matching(step_table(config), [pattern])
            for name in self.by_pattern[pattern]:
                self.by_step.setdefault(name, []).append(edit)

    def apply(self, name: str, tensor: Tensor) -> Tensor:
        """On one row, without the batch axis."""
        for edit in self.by_step.get(name, ()):
            tensor = _edited(name, tensor, edit)
            self.applied.add(name)
            if not tensor.is_floating_point():
                self._require_known(name, tensor)
        return tensor

    def _require_known(self, name: str, indices: Tensor) -> None:
        """Of tokens or of experts."""
        config, step = self._config, step_table(self._config)[name]
        count = config.experts if step.role == "chosen" else config.vocab_size
        if (step.role, step.stack) == ("ids", "encoder"):
            count = config.source_vocab_size or count
        if ((indices < 0) | (indices >= count)).any():
            raise ConfigError(f"The edit of {name} must give numbers from 0 to {count - 1:,}.")

    def require_applied(self) -> None:
        """After a pass, which may be of only part of a model."""
        for pattern, names in self.by_pattern.items():
            if self.applied.isdisjoint(names):
                raise StepError(f"This pass has no step '{pattern}', so its edit would do nothing.")


class PaddedBatch:
    """Its rows as a user sees them: each without its padding, and with its own edits."""

    def __init__(
        self, config: Config, lengths: Sequence[Mapping[str, int]], edits: RowEdits = None
    ) -> None:
        self._config, self._table, self._lengths = config, step_table(config), lengths
        if isinstance(edits, list | tuple):
            self.edits = [Edits(config, one) for one in edits]
        else:
            self.edits = [Edits(config, _checked(edits))] * len(lengths)
        self.edited = {name for one in self.edits for name in one.by_step}

    def row(self, name: str, tensor: Tensor, row: int) -> Tensor:
        if len(self._lengths) == 1:
            return tensor[0]
        shape = shape_of(self._table[name], self._config, self._lengths[row])
        return tensor[row][tuple(map(slice, shape))]

    def apply(self, name: str, tensor: Tensor) -> Tensor:
        if name not in self.edited:
            return tensor
        changed = tensor.clone()
        for row, edits in enumerate(self.edits):
            self.row(name, changed, row).copy_(edits.apply(name, self.row(name, tensor, row)))
        return changed

    def require_applied(self) -> None:
        for edits in self.edits:
            edits.require_applied()


def is_list_of_edits(given: object) -> bool:
    """As opposed to one edit, which may be written as a list of numbers."""
    return isinstance(given, list | tuple) and any(
        one is None or callable(one) or getattr(one, "ndim", 0) for one in given
    )


def _checked(edits: object) -> Mapping[str, Edit]:
    if edits is None:
        return {}
    if not isinstance(edits, Mapping) or not all(isinstance(key, str) for key in edits):
        raise ConfigError(
            f"edits takes a dict from a step's name to a tensor or a function, not {edits!r:.60}. "
            "Only trace and activations take a list of them, with one for each input."
        )
    for name, edit in edits.items():
        if is_list_of_edits(edit):
            raise ConfigError(
                f"The edit of {name} is a list. Give one tensor or function. Only trace and "
                "activations take a list, with one for each input."
            )
    return edits


def decoding_tap(config: Config, *edits: Mapping[str, Edit] | None) -> Tap:
    """Applies the edits to each row, such as a beam's, at each step of decoding."""
    changes = Edits(config, *edits)
    for pattern, names in changes.by_pattern.items():
        if "probabilities" in names:
            raise ConfigError(
                f"Decoding reads the logits, so the edit '{pattern}' of the probabilities would "
                "do nothing. Edit 'logits', or use a glob that leaves out 'probabilities'."
            )

    def visit(name: str, batch: Tensor) -> Tensor:
        if not batch.numel():  # the source's keys and values, after the first step
            return batch
        return torch.stack([changes.apply(name, row) for row in batch])

    return Probe(changes.by_step, visit) if changes.by_step else NO_TAP


def _edited(name: str, tensor: Tensor, edit: Edit) -> Tensor:
    # A copy, so that an edit in place cannot reach the weights or an earlier step.
    new = edit(tensor.to("cpu", copy=True)) if callable(edit) else edit
    try:
        new = torch.as_tensor(new)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(f"The edit of {name} gave {type(new).__name__}, not a tensor.") from error
    if new.shape != tensor.shape:
        raise ConfigError(
            f"The edit of {name} has shape {tuple(new.shape)}, "
            f"but the step has {tuple(tensor.shape)}."
        )
    if not tensor.is_floating_point() and (new != new.long()).any():
        raise ConfigError(f"The edit of {name} gave numbers that are not whole, and so no ids.")
    return new.to(tensor)
