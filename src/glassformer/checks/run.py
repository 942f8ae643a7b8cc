"""From what the user named to reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from glassformer.checks.answers import read_answers
from glassformer.checks.calling import name_of
from glassformer.checks.kinds import (
    KINDS,
    Outcome,
    seeded_randomness,
    verify_address,
    verify_object,
)
from glassformer.checks.limits import Limits
from glassformer.checks.loading.statements import is_code, read_statements
from glassformer.checks.numbers import check_numbers
from glassformer.checks.report import Report, Survey, Unverified
from glassformer.checks.survey import parts_in
from glassformer.errors import ConfigError, InputError, did_you_mean, warn
from glassformer.examples import load_example


def verify_subjects(
    subjects: Sequence[Any],
    kind: str | None,
    example: str | None,
    settings: Mapping[str, Any],
    limits: Limits,
) -> Report | Survey:
    """A survey of several subjects, or of a file or a folder with no object named."""
    subjects = [fspath(one) if isinstance(one, PathLike) else one for one in subjects]
    if kind is not None and example is not None:
        raise ConfigError("Give a kind (--as) for code, or an example for numbers, but not both.")
    if kind is not None and kind not in KINDS:
        hint = did_you_mean(str(kind), KINDS)
        raise ConfigError(f"There is no kind '{kind}'.{hint} The kinds are {', '.join(KINDS)}.")
    run = _Run(kind, example, dict(settings), limits)
    result: Report | Survey | Unverified
    if len(subjects) == 1 and not _is_whole(subjects[0]):
        result = run.one(subjects[0], kind).row
        if isinstance(result, Unverified):
            raise InputError(result.error)
    else:
        result = Survey([row for one in subjects for row in run.rows(one)], run.unchecked)
    if unread := settings.keys() - run.read:
        warn(f"No argument or global is called {', '.join(sorted(unread))}.")
    return result


def _is_whole(subject: Any) -> bool:
    return isinstance(subject, str) and (is_code(subject) or Path(subject).is_dir())


def _is_foreign(name: str) -> bool:
    return name.startswith((".", "site-packages", "__pycache__"))


@dataclass
class _Run:
    kind: str | None
    example: str | None
    settings: Mapping[str, Any]
    limits: Limits
    read: set[str] = field(default_factory=set)
    stopped: list[Unverified] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def rows(self, subject: str) -> list[Report | Unverified]:
        if not _is_whole(subject):
            return [self._tried(subject, self.kind).row]
        if self.example is not None:
            raise ConfigError("An example takes a file of steps, or a dictionary of them.")
        top, skipped = Path(subject), list[str]()
        files = sorted(x for x in top.rglob("*") if is_code(x.name)) if top.is_dir() else [top]
        files = [x for x in files if not any(map(_is_foreign, x.relative_to(top).parts))]
        rows = self._rows_of_files(files, skipped)
        folders = sorted(x for x in top.glob("*") if x.is_dir() and not _is_foreign(x.name))
        empty = [x for x in folders if not any(Path(row.subject).is_relative_to(x) for row in rows)]
        # In a class each folder is someone's work, but one project may have folders of data.
        is_class = len(folders) - len(empty) > 1 or not any(one.parent == top for one in files)
        missing = empty if is_class and (rows or len(empty) > 1) else [] if rows else [subject]
        advice = " ".join([*skipped, "Name a part, as in FILE.py:NAME --as KIND."])
        message = f"No {self.kind or 'part of a Transformer'} was found. {advice}"
        return rows + [Unverified(str(one), self.kind, message) for one in missing]

    def _rows_of_files(
        self, files: Sequence[Path], skipped: list[str]
    ) -> list[Report | Unverified]:
        rows: dict[tuple[Path, str], Report | Unverified] = {}
        parts: dict[tuple[Path, str], str] = {}
        for path in files:
            try:
                parts |= {(path, k): v for k, v in parts_in(read_statements(path, skipped)).items()}
            except InputError as error:
                rows[path, ""] = Unverified(str(path), self.kind, str(error))
        compared: set[tuple[Path, str]] = set()  # what ran in a model or layer that was followed
        ran: set[tuple[Path, str]] = set()
        wanted = "model" if self.kind == "encoder" else self.kind
        # Models come first, and a file's last definitions before those that they are made of.
        for (path, name), kind in sorted([*parts.items()][::-1], key=lambda x: x[1] != "model"):
            key = path.resolve(), name.partition(".")[0]
            if not kind or wanted not in (None, kind) or (kind == "layer" and key in compared):
                continue
            outcome = self._tried(f"{path}:{name}", self.kind or kind)
            if isinstance(row := outcome.row, Report):
                ran |= outcome.ran
                if kind in ("model", "layer") and "architecture" not in row.not_run:
                    compared |= outcome.ran
            rows[path, name] = row
        for (path, name), kind in parts.items():
            key, row = (path.resolve(), name.partition(".")[0]), rows.get((path, name))  # type: ignore[assignment]
            # A part that cannot be run by itself may have been checked where it is used.
            is_inside = key in (ran if kind in ("", "model") else compared)
            if (
                isinstance(row, Unverified)
                and row not in self.stopped
                and (is_inside or kind == "layer")
            ):
                del rows[path, name]
            if (path, name) not in rows and not is_inside:
                self.unchecked.append(f"{path}:{name}")
        order = [*parts, *rows]
        return [rows[key] for key in sorted(rows, key=order.index)]

    def _tried(self, subject: str, kind: str | None) -> Outcome:
        try:
            return self.one(subject, kind)
        except InputError as error:
            self.stopped.append(Unverified(subject, kind, str(error)))
            return Outcome(self.stopped[-1], set(), set())

    def one(self, subject: Any, kind: str | None) -> Outcome:
        if self.example is not None:
            if not isinstance(subject, str | Mapping):
                raise ConfigError("An example takes a file of steps, or a dictionary of them.")
            answers = read_answers(Path(subject) if isinstance(subject, str) else subject)
            name = subject if isinstance(subject, str) else "your numbers"
            with seeded_randomness():
                found = check_numbers(answers, load_example(self.example))
            return Outcome(Report(name, "numbers", *found), set(), set())
        is_numbers = isinstance(subject, str) and subject.lower().endswith((".npz", ".toml"))
        if is_numbers or isinstance(subject, Mapping):
            raise ConfigError(
                "Say which worked example these numbers are for, with --example NAME_OR_FILE "
                "(example= in Python)."
            )
        if isinstance(subject, str):
            kind = _required(_kind_at(subject, kind))
            outcome = self.limits.run(partial(verify_address, subject, kind, self.settings))
        else:
            outcome = verify_object(subject, name_of(subject), _required(kind), self.settings)
        self.read |= outcome.read
        return outcome


def _kind_at(address: str, kind: str | None) -> str | None:
    path, _, name = address.rpartition(":")
    if not is_code(path) or not name:
        raise InputError(
            f"Name a Python file or a notebook, or an object in one, as in model.py:attention, "
            f"not {address}."
        )
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    return kind or parts_in(read_statements(Path(path), [])).get(name)


def _required(kind: str | None) -> str:
    if not kind:
        raise ConfigError(f"Say what it is, with --as (kind= in Python): {', '.join(KINDS)}.")
    return kind
