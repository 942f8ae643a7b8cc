"""Keywords that hold one value for all inputs, or a list with one for each."""

from collections.abc import Mapping, Sequence
from typing import Any

from glassformer.errors import InputError
from glassformer.tracing.edits import Edit, is_list_of_edits

Edits = (
    Mapping[str, Edit | Sequence[Edit | None]] | Sequence[Mapping[str, Edit] | None] | None
)  # for all inputs, or for each

_INPUTS = ("text", "image", "audio")


def spread(options: Mapping[str, Any]) -> tuple[list[dict[str, Any]], bool]:
    """Each input's own keywords, and whether the inputs came as a list."""
    lists = {name: list(given) for name, given in options.items() if is_list(name, given)}
    inputs = next((name for name in _INPUTS if name in lists), None)
    count = 1 if inputs is None else len(lists[inputs])
    edits, by_step = options.get("edits"), {}
    if isinstance(edits, Mapping):
        by_step = {step: list(one) for step, one in edits.items() if is_list_of_edits(one)}
    if inputs is None:
        lists.pop("gradient", None)  # its two words
    named = lists | {f"The edit of {step}": items for step, items in by_step.items()}
    for name, items in named.items():
        if inputs is None or len(items) != count:
            given = f"are {count} inputs" if inputs else "is no list of inputs"
            raise InputError(f"{name} has {len(items)} items, but there {given}.")
    if by_step and isinstance(edits, Mapping):
        rows = ({**edits, **{x: one[n] for x, one in by_step.items()}} for n in range(count))
        lists["edits"] = [{x: one for x, one in row.items() if one is not None} for row in rows]
    each = [{**options, **{x: items[n] for x, items in lists.items()}} for n in range(count)]
    return each, inputs is not None


def is_list(name: str, given: Any) -> bool:
    """Whether the keyword of this name holds many values. Ids, pixels and samples are one."""
    if name == "image":
        return isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 4
    if name in ("audio", "gradient"):
        return isinstance(given, list)
    if name not in ("text", "versus", "target", "pair"):
        return isinstance(given, list | tuple) or bool(getattr(given, "ndim", 0))
    if hasattr(given, "ndim"):
        return bool(given.ndim > 1 or (given.ndim and isinstance(next(iter(given), None), str)))
    if not isinstance(given, Sequence) or isinstance(given, str | bytes):
        return False
    return not given or any(isinstance(one, Sequence) or getattr(one, "ndim", 0) for one in given)
