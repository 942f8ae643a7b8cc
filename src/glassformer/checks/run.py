"""From what the user named to reports."""

import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from glassformer.checks.answers import read_answers
from glassformer.checks.behaviour.model import check_model
from glassformer.checks.calling import CallError, UnknownArgumentsError, error_text, name_of
from glassformer.checks.loading.project import open_project
from glassformer.checks.loading.statements import is_code, read_statements
from glassformer.checks.numbers import check_numbers
from glassformer.checks.parts.attention import check_attention
from glassformer.checks.parts.layer_norm import check_layer_norm
from glassformer.checks.parts.mask import check_mask
from glassformer.checks.parts.multi_head import check_multi_head
from glassformer.checks.parts.positions import check_positions
from glassformer.checks.report import Check, Report, Survey, Unverified
from glassformer.checks.sizes import TrackedSettings, overrides, using_settings
from glassformer.checks.subject import seeded_randomness
from glassformer.checks.survey import parts_in
from glassformer.errors import ConfigError, GlassformerError, InputError, did_you_mean, warn
from glassformer.examples import load_example

_KINDS: dict[str, Callable[[Any], tuple[list[Check], list[str]]]] = {
    "attention": check_attention,
    "multi-head": check_multi_head,
    "positions": check_positions,
    "layer-norm": check_layer_norm,
    "mask": check_mask,
    "model": check_model,
    "encoder": partial(check_model, encoder=True),
}
_FOUND_AS = {"encoder": "model"}


def verify_subjects(
    subjects: Sequence[Any], kind: str | None, example: str | None, settings: Mapping[str, Any]
) -> Report | Survey:
    """A survey of several subjects, or of a file or a folder with no object named."""
    subjects = [fspath(one) if isinstance(one, PathLike) else one for one in subjects]
    if kind is not None and example is not None:
        raise ConfigError("Give a kind (--as) for code, or an example for numbers, but not both.")
    if kind is not None and kind not in _KINDS:
        hint = did_you_mean(str(kind), _KINDS)
        raise ConfigError(f"There is no kind '{kind}'.{hint} The kinds are {', '.join(_KINDS)}.")
    result: Report | Survey
    with using_settings(values := TrackedSettings(settings)):
        if len(subjects) == 1 and not _is_whole(subjects[0]):
            result = _report(subjects[0], kind, example)
        else:
            result = Survey([row for one in subjects for row in _rows(one, kind, example)])
    if values.unread:
        warn(f"No argument or global is called {', '.join(sorted(values.unread))}.")
    return result


def _is_whole(subject: Any) -> bool:
    return isinstance(subject, str) and (is_code(subject) or Path(subject).is_dir())


def _rows(subject: str, kind: str | None, example: str | None) -> Iterator[Report | Unverified]:
    found: list[tuple[str, str | None]] = [] if _is_whole(subject) else [(subject, kind)]
    rows: list[Report | Unverified] = []
    skipped: list[str] = []
    for path in _files(Path(subject)) if not found else ():
        try:
            parts = parts_in(read_statements(path, skipped))
        except InputError as error:
            rows.append(Unverified(str(path), kind, str(error)))
            continue
        wanted = (x for x in parts if kind is None or parts[x] == _FOUND_AS.get(kind, kind))
        found += [(f"{path}:{name}", kind or parts[name]) for name in wanted]
    for address, own_kind in found:
        try:
            rows.append(_report(address, own_kind, example))
        except InputError as error:
            rows.append(Unverified(address, own_kind, str(error)))
    # A model's class that takes its parts as arguments is verified through its builder.
    has_model = any(isinstance(one, Report) and one.kind == "model" for one in rows)
    yield from (one for one in rows if not (has_model and _is_unbuilt_model(one)))
    if not rows:
        advice = " ".join([*skipped, "Name a part, as in FILE.py:NAME --as KIND."])
        yield Unverified(subject, kind, f"No {kind or 'part of a Transformer'} was found. {advice}")


def _is_unbuilt_model(row: Report | Unverified) -> bool:
    return isinstance(row, Unverified) and row.kind == "model" and "=VALUE" in row.error


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(one for one in path.rglob("*") if is_code(one.name))
    foreign = (".", "site-packages")
    return [x for x in found if not any(p.startswith(foreign) for p in x.relative_to(path).parts)]


def _report(subject: Any, kind: str | None, example: str | None) -> Report:
    is_numbers = isinstance(subject, str) and subject.lower().endswith((".npz", ".toml"))
    with seeded_randomness():
        if example is not None:
            if not isinstance(subject, str | Mapping):
                raise ConfigError("An example takes a file of steps, or a dictionary of them.")
            answers = read_answers(Path(subject) if isinstance(subject, str) else subject)
            name = subject if isinstance(subject, str) else "your numbers"
            return Report(name, "numbers", *check_numbers(answers, load_example(example)))
        if is_numbers or isinstance(subject, Mapping):
            raise ConfigError(
                "Say which worked example these numbers are for, with --example NAME_OR_FILE "
                "(example= in Python)."
            )
        if isinstance(subject, str):
            return _of_object(subject, kind)
        return _run_checks(subject, name_of(subject), _required(kind))


def _required(kind: str | None) -> str:
    if kind is None:
        raise ConfigError(f"Say what it is, with --as (kind= in Python): {', '.join(_KINDS)}.")
    return kind


def _of_object(address: str, kind: str | None) -> Report:
    path, _, name = address.rpartition(":")
    if not is_code(path) or not name:
        raise InputError(
            f"Name a Python file or a notebook, or an object in one, as in model.py:attention, "
            f"not {address}."
        )
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with open_project() as project:
        file = project.file(Path(path))
        kind = _required(kind or parts_in(file.statements).get(name))
        try:
            try:
                thing = reduce(getattr, name.split("."), file.module)
            except AttributeError:
                known = sorted({one for statement in file.statements for one in statement.sets})
                lack = f"{path} has no '{name}'.{did_you_mean(name, known)}"
                raise InputError(f"Could not make {address}." if name in known else lack) from None
            report = _run_checks(thing, address, kind)
        except UnknownArgumentsError as error:
            values = [f"{x}={one!r}" for x, one in overrides().items()]
            values += [f"{x}=VALUE" for x in error.names]
            flags = [x for one in values for x in ("--set", one)]
            line = shlex.join(["glassformer", "verify", address, "--as", kind, *flags])
            raise InputError(f"{error.problem}\nFill in each VALUE and run:\n{line}") from error
        except InputError as error:
            raise InputError("\n".join([str(error), *dict.fromkeys(project.notes)])) from error
        return replace(report, remarks=report.remarks + project.remarks(file))


def _run_checks(thing: Any, name: str, kind: str) -> Report:
    try:
        # Trying every convention draws warnings that their own calls would never get.
        with warnings.catch_warnings(action="ignore"):
            return Report(name, kind, *_KINDS[kind](thing))
    except GlassformerError:
        raise
    except Exception as error:  # an object unlike any foreseen must not look like a mistake found
        raise CallError(f"the checks of {name} as {kind}", error_text(error)) from error
