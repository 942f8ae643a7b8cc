"""Calling someone else's code, and saying what was tried when it raises."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from inspect import Parameter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from glassformer.checks.arguments import COMMON, overrides
from glassformer.checks.names import role_of
from glassformer.errors import InputError

_Way = TypeVar("_Way")
_Result = TypeVar("_Result")

_LIBRARIES = (Path(__file__).parent, Path(torch.__file__).parent, Path(np.__file__).parent)
_THEIR_OWN = ("eps", "rotary_base", "experts", "choices", "layer")  # defaults that are kept
_WRAP_IT = (
    "If it is meant to be called in another way, verify a small function or module that wraps it."
)


class CallError(InputError):
    """Their code raised, or gave something that cannot be judged."""

    def __init__(self, call: str, outcome: str, advice: str = _WRAP_IT) -> None:
        super().__init__(f"Could not run {call}\n{outcome}\n{advice}".rstrip())
        self.evidence = {"call": call, "outcome": outcome}


@cache
def is_theirs(file: str) -> bool:
    return not any(Path(file).is_relative_to(one) for one in _LIBRARIES)


def name_of(target: Any) -> str:
    if isinstance(target, partial):
        return name_of(target.func)
    return str(getattr(target, "__name__", type(target).__name__))


def parameters_of(target: Any) -> list[Parameter]:
    function = target.forward if isinstance(target, nn.Module) else target
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # torch's built-in functions have stand-ins with a signature
        stand_in = torch.overrides.get_testing_overrides().get(function)
        if stand_in is None:
            raise CallError(name_of(target), "Its arguments cannot be read.") from None
        signature = inspect.signature(stand_in)
    open_ended = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    fixed = target.keywords if isinstance(target, partial) else {}
    parameters = signature.parameters.values()
    return [one for one in parameters if one.kind not in open_ended and one.name not in fixed]


def global_of(function: Any, name: str) -> Any:
    """None if there is none. Asking `__builtins__` runs the line of a file that sets it."""
    for space in ("__globals__", "__builtins__"):
        with suppress(KeyError):
            return getattr(function, space, {})[name]
    return None


def is_required(parameter: Parameter) -> bool:
    return parameter.default is Parameter.empty


def required_names(target: Any) -> list[str]:
    return [one.name for one in parameters_of(target) if is_required(one)]


def roles_of(target: Any, roles: Iterable[str], in_order: Sequence[str] = ()) -> dict[str, str]:
    """Each argument's role by its name. Required ones left over take what is left of `in_order`."""
    roles, parameters = list(roles), parameters_of(target)
    named = {one.name: role for one in parameters if (role := role_of(one.name, roles))}
    spare = [role for role in in_order if role not in named.values()]
    known = named.keys() | overrides().keys()
    unnamed = [x for x in required_names(target) if x not in known and not role_of(x, COMMON)]
    return named | dict(zip(unnamed, spare, strict=False))


def settings_for(
    target: Any, roles: Mapping[str, str], values: Mapping[str, Any]
) -> dict[str, Any]:
    """Values for the arguments that are required, and for optional sizes, to keep them in step."""
    settings = {}
    for one in parameters_of(target):
        role = roles.get(one.name, "")
        is_size = type(one.default) in (int, float) and role not in _THEIR_OWN and one.name != "n"
        is_size |= one.default is None and role in ("kv_heads", "vocabulary")
        if one.name in overrides():
            settings[one.name] = overrides()[one.name]
        elif role in values and (is_required(one) or is_size):
            wants_module = role == "dropout" and "Dropout" in str(one.annotation)
            settings[one.name] = nn.Dropout(values[role]) if wants_module else values[role]
        elif is_required(one) and (
            role := role_of(one.name, ("switch", "device", "rotary_base")) or ""
        ):
            settings[one.name] = COMMON[role]
    return settings


def describe(target: Any, arguments: Mapping[str, Any]) -> str:
    return f"{name_of(target)}({', '.join(f'{k}={_brief(v)}' for k, v in arguments.items())})"


def call(target: Any, arguments: Mapping[str, Any]) -> Any:
    own = {one.name: one for one in parameters_of(target)}
    arguments = {name: overrides()[name] for name in own if name in overrides()} | dict(arguments)
    if missing := [name for name, one in own.items() if is_required(one) and name not in arguments]:
        outcome = f"There is no telling what to give it for {', '.join(missing)}."
        raise CallError(f"{name_of(target)}(…)", outcome)
    only = [one.name for one in own.values() if one.kind is Parameter.POSITIONAL_ONLY]
    named = {name: value for name, value in arguments.items() if name not in only}
    try:
        return target(*(arguments[name] for name in only if name in arguments), **named)
    except (Exception, SystemExit) as error:
        raise CallError(describe(target, arguments), error_text(error)) from error


def error_text(error: BaseException) -> str:
    """Their exception, and the last line of their own code that it passed through."""
    text = f"It raised {type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and is_theirs(frame.filename):
            return f"{text}\nat {Path(frame.filename).name}:{frame.lineno}: {frame.line}"
    return text


def try_each(
    ways: Iterable[_Way], attempt: Callable[[_Way], _Result], most: int | None = None
) -> list[tuple[_Way, _Result]]:
    """If no way runs, the error is that of the first, which is the likeliest."""
    results, errors = [], []
    for way in ways:
        try:
            results.append((way, attempt(way)))
        except CallError as error:
            errors.append(error)
        if len(results) == most:
            break
    if not results:
        raise errors[0]
    return results


def tensors_in(result: Any) -> list[Tensor]:
    """The arrays in whatever was returned: one, a tuple, a dictionary or an object's `logits`."""
    result = getattr(result, "logits", result)
    if isinstance(result, Tensor):
        return [result]
    if isinstance(result, Mapping):
        result = tuple(result.values())
    if isinstance(result, tuple | list) and not _is_nested_numbers(result):
        return [tensor for item in result for tensor in tensors_in(item)]
    try:
        return [torch.from_numpy(np.array(result))]
    except (TypeError, ValueError):
        return []


def result_text(result: Any) -> str:
    return f"It returned {', '.join(map(_brief, tensors_in(result))) or _brief(result)}"


def _is_nested_numbers(items: Any) -> bool:
    while isinstance(items, list) and items:
        items = items[0]
    return isinstance(items, int | float)


def _brief(value: Any) -> str:
    if isinstance(value, Tensor | np.ndarray):
        library = "NumPy " if isinstance(value, np.ndarray) else ""
        kind = str(value.dtype).removeprefix("torch.")
        return f"<{library}{kind} {'×'.join(map(str, value.shape)) or 'scalar'}>"
    return f"<{type(value).__name__}>" if len(repr(value)) > 120 else repr(value)
