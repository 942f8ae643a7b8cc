"""The values that their code is given: the user's by name, small ones by role, and else guesses.

A guess is a choice among a few values. If the checks then raise or fail, they are run again with
other choices, so that no guess of ours is reported as a mistake of theirs.
"""

import inspect
import linecache
import re
import traceback
from ast import literal_eval
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from glassformer.checks.calling import WRAP_IT, parameters_of, roles_of
from glassformer.checks.names import role_of
from glassformer.checks.report import Report
from glassformer.errors import InputError

_Value = TypeVar("_Value")

COMMON = {"dropout": 0.1, "bias": True, "eps": 1e-5, "device": "cpu", "start": 1, "end": 2}
COMMON |= {"switch": False, "rotary_base": 10000.0, "dtype": torch.float32, "layer": 0}
MODEL = {"vocabulary": 29, "layers": 2, "d_model": 32, "heads": 4, "kv_heads": 2, "d_k": 8}
MODEL |= {"d_ff": 48, "expansion": 2, "max_length": 16, "pad": 0, "experts": 4, "choices": 2}

ABSENT = "(no such field)"
_KEPT_DEFAULTS = ("eps", "rotary_base", "experts", "choices", "layer", "offset")
_MOST_ATTEMPTS = 150


@dataclass
class Attempt:
    settings: Mapping[str, Any]
    read: set[str]  # of those, so that a misspelt one is not dropped in silence
    chosen: Mapping[str, int] = field(default_factory=dict)
    asked: dict[str, int] = field(default_factory=dict)  # each guess, and its number of values
    guessed: dict[str, Any] = field(default_factory=dict)  # those that --set could replace
    watched: dict[str, str] = field(default_factory=dict)  # each line on a tape, and its PATH:NAME
    undo: ExitStack = field(default_factory=ExitStack)  # what is put back when the checks end


attempt = ContextVar[Attempt]("attempt")


def user_setting(name: str) -> list[Any]:
    """The value, if the user has given one."""
    attempt.get().read.add(name)
    return [value for key, value in attempt.get().settings.items() if key == name]


def guess(name: str, values: Sequence[_Value]) -> _Value:
    attempt.get().asked[name] = len(values)
    return values[attempt.get().chosen.get(name, 0) % len(values)]


def fill(target: Any, values: Mapping[str, Any], in_order: Sequence[str] = ()) -> dict[str, Any]:
    """By role: required arguments, tensors, and optional sizes, to keep them in step."""
    found, roles = {}, roles_of(target, values, in_order)
    for one in parameters_of(target):
        value = values.get(role := roles.get(one.name, ""))
        is_size = type(one.default) in (int, float) and role not in _KEPT_DEFAULTS
        is_size &= one.name != "n" and (one.name, one.default) != ("dim", -1)
        is_open = isinstance(value, torch.Tensor) or role in ("kv_heads", "vocabulary")
        if given := user_setting(one.name):
            found[one.name] = given[0]
        elif role and (one.default is one.empty or is_size or is_open):
            wants_module = role == "dropout" and "Dropout" in str(one.annotation)
            found[one.name] = torch.nn.Dropout(values[role]) if wants_module else value
    return found


def guess_setting(name: str, code: str, sizes: Mapping[str, Any], config: Any = None) -> Any:
    """What their `code` gives that name elsewhere, or else one of the usual values.

    A `config`'s field may also be absent, or be a config in turn.
    """
    values = []
    for text in re.findall(rf"""\b{name}["']?(?::[^=\n,]+)? *[=:]=? *("[^"]*"|[^\s,)]+)""", code):
        try:
            values.append(literal_eval(text))
        except (ValueError, SyntaxError):
            role = role_of(text.rpartition(".")[2], sizes)
            values += [sizes[role]] if role else []
    usual = [sizes["d_model"], 2, None, 0.1, sizes["d_k"] ** -0.5, config]
    usual = [2, *usual] if re.match("n_|num_", name) else usual  # a count, perhaps of layers
    is_flag = re.match("(use|is|has|with|do|tie)_|.*(bias|causal)", name)
    values = [*values[:3], *([ABSENT] if config else []), *([True, False] if is_flag else usual)]
    attempt.get().guessed[name] = value = guess(name, list({repr(x): x for x in values}.values()))
    return value


def code_of(function: Any) -> str:
    """The text of the file in which it is written."""
    function = inspect.unwrap(function)
    return "".join(linecache.getlines(getattr(getattr(function, "__code__", 0), "co_filename", "")))


def best_attempt(verify: Callable[[], Report], first: Attempt, advice: str) -> Report:
    """The first report that passes, or else the best explained. `advice` has %s for the names."""
    reports: dict[object, Report] = {}
    errors: dict[object, str] = {}
    waiting = [first.chosen]
    for _ in range(_MOST_ATTEMPTS):
        if not waiting:
            break
        token = attempt.set(now := Attempt(first.settings, first.read, waiting.pop()))
        known, blamed = len(reports) + len(errors), ""
        try:
            report = verify()
            if values := ", ".join(f"{name}={one!r}" for name, one in now.guessed.items()):
                report.remarks.append(f"Found by trying: {values}.")
            # A guess that only switches off the line with a mistake does not clear it.
            named = (x for one in reports.values() for x in one.checks if x.explanations)
            if all(x.evidence["line"] in now.watched for x in named if "line" in x.evidence):
                first.watched = now.watched
                if report.passed:
                    return report
                if report.causes or not any(one.causes for one in reports.values()):
                    reports.setdefault(tuple(report.faults), report)
        except InputError as error:
            frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
            place = tuple((frame.f_code.co_name, frame.f_lasti) for frame, _ in frames)
            blamed = errors.setdefault((place, len(now.asked)), str(error)).partition("\n")[2]
            first.guessed |= {} if now.chosen else now.guessed
        finally:
            attempt.reset(token)
        # Only an attempt that ends in a new way is followed up, first in the names that it blames.
        for name in sorted(now.asked, key=lambda one: one in blamed):
            if len(reports) + len(errors) > known and name not in now.chosen:
                waiting += [{**now.chosen, name: n} for n in range(now.asked[name] - 1, 0, -1)]
    if reports:
        return min(reports.values(), key=_doubt)
    message = next(iter(errors.values()))
    if flags := " ".join(f"--set {name}=VALUE" for name in first.guessed):
        message = f"{message.removesuffix(WRAP_IT).strip()}\n{advice.replace('%s', flags)}"
    raise InputError(message)


def _doubt(report: Report) -> tuple[int, ...]:
    """A wrong guess at a layout, or at a table's, would cause these two mistakes."""
    causes, count = report.causes, len(report.faults)
    return "rotary-wrong-axis" in causes, not causes, "rotary-pairs-mixed" in causes, count
