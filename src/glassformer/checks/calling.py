"""Calling someone else's code, and saying what was tried when it raises."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from inspect import Parameter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from glassformer.checks.names import NOT_BY_PLACE, role_of
from glassformer.checks.report import Check
from glassformer.errors import InputError

_Way = TypeVar("_Way")
_Result = TypeVar("_Result")

_LIBRARIES = (Path(__file__).parent, Path(torch.__file__).parent, Path(np.__file__).parent)
WRAP_IT = "If it is meant to be called in another way, verify a function or module that wraps it."


class CallError(InputError):
    """Their code raised, or gave something that cannot be judged."""

    def __init__(self, call: str, outcome: str, advice: str = WRAP_IT) -> None:
        super().__init__(f"Could not run {call}\n{outcome}\n{advice}".rstrip())
        self.evidence = {"call": call, "outcome": outcome}


@cache
def is_theirs(file: str) -> bool:
    return not any(Path(file).is_relative_to(one) for one in _LIBRARIES)


def name_of(target: Any) -> str:
    target = target.func if isinstance(target, partial) else target
    return str(getattr(target, "__name__", type(target).__name__))


def parameters_of(target: Any) -> list[Parameter]:
    function = target.forward if isinstance(target, nn.Module) else target
    if inspect.isbuiltin(function):  # torch's have stand-ins with a signature
        function = torch.overrides.get_testing_overrides().get(function, function)
    fixed = target.keywords if isinstance(target, partial) else {}
    open_ended = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
    parameters = inspect.signature(function).parameters.values()
    return [one for one in parameters if one.kind not in open_ended and one.name not in fixed]


def required_names(target: Any) -> list[str]:
    return [one.name for one in parameters_of(target) if one.default is one.empty]


def global_of(function: Any, name: str) -> Any:
    """None if there is none. Asking `__builtins__` runs the line of a file that sets it."""
    for space in ("__globals__", "__builtins__"):
        with suppress(KeyError):
            return getattr(function, space, {})[name]
    return None


def roles_of(target: Any, roles: Iterable[str], in_order: Sequence[str] = ()) -> dict[str, str]:
    """Each argument's role by its name. Required ones left over take what is left of `in_order`."""
    named = {one.name: role for one in parameters_of(target) if (role := role_of(one.name, roles))}
    spare = [role for role in in_order if role not in named.values()]
    unnamed = [x for x in required_names(target) if not (x in named or role_of(x, NOT_BY_PLACE))]
    return named | dict(zip(unnamed, spare, strict=False))


def describe(target: Any, arguments: Mapping[str, Any]) -> str:
    return f"{name_of(target)}({', '.join(f'{k}={_brief(v)}' for k, v in arguments.items())})"


def call(target: Any, arguments: Mapping[str, Any]) -> Any:
    only = [one.name for one in parameters_of(target) if one.kind is one.POSITIONAL_ONLY]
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


def attempted(name: str, check: Callable[[Any], Check], argument: Any) -> Check:
    try:
        return replace(check(argument), name=name)
    except CallError as error:
        return Check(name, "not run", "No call would do.", error.evidence)


def tensors_in(result: Any) -> list[Tensor]:
    """The arrays in whatever was returned: one, a tuple, a dictionary or an object's `logits`."""
    result = first = getattr(result, "logits", result)
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(first, int | float | np.ndarray) and (first is result or np.isscalar(first)):
        return [torch.from_numpy(np.array(result))]
    if isinstance(result, Mapping | tuple | list):
        items = result.values() if isinstance(result, Mapping) else result
        return [tensor for item in items for tensor in tensors_in(item)]
    return [result] if isinstance(result, Tensor) else []


def result_text(result: Any) -> str:
    return f"It returned {', '.join(map(_brief, tensors_in(result))) or _brief(result)}"


def _brief(value: Any) -> str:
    if isinstance(value, Tensor | np.ndarray):
        kind = str(value.dtype).removeprefix("torch.")
        kind = f"NumPy {kind}" if isinstance(value, np.ndarray) else kind
        return f"<{kind} {'×'.join(map(str, value.shape)) or 'scalar'}>"
    is_long = isinstance(value, list | tuple | dict) or len(repr(value)) > 120
    return f"<{type(value).__name__}>" if is_long else repr(value)
