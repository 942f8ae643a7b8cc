"""The values that their code is given: the user's by name, small ones by role, and else guesses.

A guess is a choice among a few values. If the checks then raise or fail, they are run again with
other choices, so that no guess of ours is reported as a mistake of theirs.
"""

import ast
import linecache
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import torch

from glassformer.checks.names import role_of
from glassformer.checks.report import Report
from glassformer.errors import InputError

_Value = TypeVar("_Value")

COMMON = {"dropout": 0.1, "bias": True, "eps": 1e-5, "device": "cpu", "start": 1, "end": 2}
COMMON |= {"switch": False, "rotary_base": 10000.0, "dtype": torch.float32, "layer": 0}
MODEL = {"vocabulary": 29, "layers": 2, "d_model": 32, "heads": 4, "kv_heads": 2, "d_k": 8}
MODEL |= {"d_ff": 48, "expansion": 2, "max_length": 16, "pad": 0, "experts": 4, "choices": 2}

_MOST_ATTEMPTS, _MOST_REPORTS = 150, 12
_MAY_BE_OURS = {"rotary-pairs-mixed", "rotary-wrong-axis"}  # as a wrong table or layout would cause


@dataclass
class Attempt:
    settings: Mapping[str, Any]
    read: set[str]  # of those, so that a misspelt one is not dropped in silence
    chosen: Mapping[str, int] = field(default_factory=dict)
    asked: dict[str, int] = field(default_factory=dict)  # each guess, and its number of values
    guessed: dict[str, Any] = field(default_factory=dict)  # those that --set could replace


_attempt = ContextVar[Attempt]("attempt")


class _Settings(dict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        _attempt.get().read.add(name)
        return super().__getitem__(name)


def overrides() -> Mapping[str, Any]:
    return _Settings(_attempt.get(Attempt({}, set())).settings)


def default_size(name: str, sizes: Mapping[str, Any]) -> Any:
    values = {**sizes, **COMMON}
    return values.get(role_of(name, values) or "")


def guess(name: str, values: Sequence[_Value]) -> _Value:
    attempt = _attempt.get()
    attempt.asked[name] = len(values)
    return values[min(attempt.chosen.get(name, 0), len(values) - 1)]


def guess_setting(
    name: str, code: str, sizes: Mapping[str, Any], *first: Any, call: str = ""
) -> Any:
    """What their `code` gives that name or place elsewhere, or else one of the usual values."""
    written = [_value_of(one, sizes) for key in (name, call) for one in _bound(code).get(key, [])]
    usual: list[Any] = [sizes.get("d_model"), 2, None, 0.1, False, sizes.get("d_k", 1) ** -0.5]
    if re.match("(use|is|has|with|do|tie)_|.*(bias|causal)", name):
        usual = [True, False]
    values = [*[one[0] for one in written if one][:3], *first, *usual]
    value = guess(name, list({repr(one): one for one in values}.values()))
    _attempt.get().guessed[name] = value
    return value


def code_of(function: Any) -> str:
    """The text of the file in which it is written."""
    return "".join(linecache.getlines(getattr(getattr(function, "__code__", 0), "co_filename", "")))


def _value_of(node: ast.expr, sizes: Mapping[str, Any]) -> list[Any]:
    with suppress(ValueError, TypeError):
        return [ast.literal_eval(node)]
    size = default_size(re.findall(r"\w*", ast.unparse(node).rstrip("']"))[-2], sizes)
    return [] if size is None or isinstance(node, ast.BinOp) else [size]


@lru_cache(maxsize=4)
def _bound(code: str) -> dict[str, list[ast.expr]]:
    found: dict[str, list[ast.expr]] = {}
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(code)):
            for name, value in _bindings(node):
                found.setdefault(re.sub(r"^.*\.|'", "", name), []).append(value)
    return found


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.keyword(str(name), value):
            yield name, value
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
            yield ast.unparse(target), value
        case ast.Compare(target, [ast.Eq() | ast.Is()], [value]):
            yield ast.unparse(target), value
        case ast.Dict(keys, values):
            yield from ((ast.unparse(k), v) for k, v in zip(keys, values, strict=True) if k)
        case ast.Call(function, values):
            yield from ((f"{ast.unparse(function)}({n})", v) for n, v in enumerate(values))


def best_attempt(
    verify: Callable[[], Report], first: Attempt, advise: Callable[[list[str]], str]
) -> Report:
    """The first report that passes, or else the best explained. `advise` says how to set names."""
    outcomes: dict[object, Report | InputError] = {}
    waiting, guessed = [first.chosen], dict[str, Any]()
    for _ in range(_MOST_ATTEMPTS):
        reports = [one for one in outcomes.values() if isinstance(one, Report)]
        if not waiting or len(reports) == _MOST_REPORTS:
            break
        token = _attempt.set(attempt := Attempt(first.settings, first.read, waiting.pop()))
        outcome: Report | InputError
        try:
            outcome = verify()
            if values := ", ".join(f"{name}={one!r}" for name, one in attempt.guessed.items()):
                outcome = replace(
                    outcome, remarks=[*outcome.remarks, f"Found by trying: {values}."]
                )
            if outcome.passed:
                return outcome
            place: object = tuple(outcome.faults)
        except InputError as error:
            outcome, cause = error, error.__cause__
            frames = traceback.walk_tb(cause.__traceback__) if cause else ()
            place = tuple((x.f_code.co_name, line, x.f_lasti) for x, line in frames), type(cause)
            guessed |= attempt.guessed
        finally:
            _attempt.reset(token)
        # Only an attempt that ends in a new way is followed up, first in the names that it blames.
        if outcomes.setdefault((place, len(attempt.asked)), outcome) is outcome:
            open_names = (one for one in attempt.asked if one not in attempt.chosen)
            for name in sorted(open_names, key=lambda one: one in str(outcome).partition("\n")[2]):
                waiting += [
                    {**attempt.chosen, name: n} for n in range(attempt.asked[name] - 1, 0, -1)
                ]
    if reports := [one for one in outcomes.values() if isinstance(one, Report)]:
        return min(
            reports, key=lambda one: (not one.causes, not _MAY_BE_OURS.isdisjoint(one.causes))
        )
    message = str(next(iter(outcomes.values())))
    raise InputError(
        f"{message.rpartition(chr(10))[0]}\n{advise(list(guessed))}" if guessed else message
    )
