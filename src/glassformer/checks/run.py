"""From what the user named to reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from glassformer.checks import kinds
from glassformer.checks.answers import read_answers
from glassformer.checks.calling import name_of
from glassformer.checks.inside.stream import NO_ATTENTION
from glassformer.checks.kinds import KINDS, Outcome
from glassformer.checks.limits import LimitError, Limits
from glassformer.checks.loading.statements import is_code, read_statements
from glassformer.checks.numbers import check_numbers
from glassformer.checks.report import Report, Survey, Unverified
from glassformer.checks.survey import parts_in
from glassformer.errors import ConfigError, InputError, did_you_mean, warn
from glassformer.examples import load_example

_FOREIGN = (".", "site-packages", "__pycache__")


@dataclass
class Verifier:
    kind: str | None
    example: str | None
    settings: Mapping[str, Any]
    limits: Limits
    read: set[str] = field(default_factory=set)  # the settings that were used
    unchecked: list[str] = field(default_factory=list)

    def verify(self, subjects: Sequence[Any]) -> Report | Survey:
        """A survey of several subjects, or of a file or a folder with no object named."""
        subjects = [fspath(one) if isinstance(one, PathLike) else one for one in subjects]
        if self.kind is not None and self.example is not None:
            raise ConfigError("Give a kind (--as) for code, or an example for numbers, not both.")
        if (kind := self.kind) is not None and kind not in KINDS:
            hint = f"{did_you_mean(str(kind), KINDS)} The kinds are {', '.join(KINDS)}."
            raise ConfigError(f"There is no kind '{kind}'.{hint}")
        result: Report | Survey | Unverified
        if len(subjects) > 1 or _is_whole(subjects[0]):
            result = Survey([row for one in subjects for row in self._rows(one)], self.unchecked)
        elif isinstance(result := self._one(subjects[0], kind).row, Unverified):
            raise InputError(result.error)
        if unread := self.settings.keys() - self.read:
            warn(f"No argument or global is called {', '.join(sorted(unread))}.")
        return result

    def _rows(self, subject: str) -> list[Report | Unverified]:
        if not _is_whole(subject):
            return [self._tried(subject, self.kind).row]
        top, skipped = Path(subject), list[str]()
        below = (x.relative_to(top) for x in sorted(top.rglob("*")))
        paths = [top / x for x in below if not any(part.startswith(_FOREIGN) for part in x.parts)]
        files = [one for one in paths if is_code(one.name)] if top.is_dir() else [top]
        rows = self._rows_of_files(files, skipped)
        folders = [one for one in paths if one.parent == top and one.is_dir()]
        empty = [x for x in folders if not any(Path(row.subject).is_relative_to(x) for row in rows)]
        # In a class each folder is someone's work, but one project may have folders of data.
        is_class = len(folders) - len(empty) > 1 or not any(one.parent == top for one in files)
        missing = empty if is_class and (rows or len(empty) > 1) else [] if rows else [top]
        advice = " ".join([*skipped, "Name a part, as in FILE.py:NAME --as KIND."])
        message = f"No {self.kind or 'part of a Transformer'} was found. {advice}"
        return rows + [Unverified(str(one), self.kind, message) for one in missing]

    def _rows_of_files(self, files: list[Path], skipped: list[str]) -> list[Report | Unverified]:
        parts, outcomes, rows = dict[str, str](), dict[str, Outcome](), list[Report | Unverified]()
        for path in files:
            try:
                found = parts_in(read_statements(path, skipped))
                parts |= {f"{path}:{name}": kind for name, kind in found.items()}
            except InputError as error:
                rows.append(Unverified(str(path), self.kind, str(error)))
        followed, ran = set[str](), set[str]()  # what ran in a model or a layer; what ran at all
        wanted = {"encoder": "model"}.get(self.kind or "", self.kind)
        # Models come first, and a file's last definitions before those that they are made of.
        for address in sorted(parts, key=lambda one: parts[one] == "model")[::-1]:
            kind = parts[address]
            is_needless = kind == "layer" and _key(address) in followed
            if kind and wanted in (None, kind) and not is_needless:
                row, _, used, watched = outcomes[address] = self._tried(address, self.kind or kind)
                ran |= used
                is_followed = isinstance(row, Report) and "architecture" not in row.not_run
                followed |= {*map(_key, watched if is_followed else ())}
        for address, kind in parts.items():
            # A part that cannot be run by itself may have been checked where it is used.
            is_inside = _key(address) in (followed if kind in ("layer", "multi-head") else ran)
            row = outcomes[address].row if address in outcomes else Unverified(address, kind, "")
            is_optional = is_inside or kind == "layer" or address not in outcomes
            if not self.kind and _is_another_model(row):
                self.unchecked.append(address)
            elif (
                isinstance(row, Report) or row.error.startswith(LimitError.START) or not is_optional
            ):
                rows.append(row)
            elif not is_inside:
                self.unchecked.append(address)
        return rows

    def _tried(self, subject: str, kind: str | None) -> Outcome:
        try:
            return self._one(subject, kind)
        except InputError as error:
            return Outcome(Unverified(subject, kind, str(error)))

    def _one(self, subject: Any, kind: str | None) -> Outcome:
        path = subject if isinstance(subject, str) else ""
        if self.example is not None:
            if not isinstance(subject, str | Mapping):
                raise ConfigError("An example takes a file of steps, or a dictionary of them.")
            answers = read_answers(Path(subject) if isinstance(subject, str) else subject)
            with kinds.seeded_randomness():
                found = check_numbers(answers, load_example(self.example))
            return Outcome(Report(path or "your numbers", "numbers", *found))
        if path.lower().endswith((".npz", ".toml")) or isinstance(subject, Mapping):
            how = "with --example NAME_OR_FILE (example= in Python)"
            raise ConfigError(f"Say which worked example these numbers are for, {how}.")
        file, _, name = path.rpartition(":")
        if path and not (is_code(file) and name):
            wanted = "a Python file or a notebook, or an object in one, as in model.py:attention"
            raise InputError(f"Name {wanted}, not {path}.")
        if path and not Path(file).is_file():
            raise InputError(f"There is no file {file}.")
        if not (kind := kind or (path and parts_in(read_statements(Path(file), [])).get(name))):
            raise ConfigError(f"Say what it is, with --as (kind= in Python): {', '.join(KINDS)}.")
        if path:
            outcome = self.limits.run(partial(kinds.verify_address, path, kind, self.settings))
        else:
            outcome = kinds.verify_object(subject, name_of(subject), kind, self.settings)
        self.read |= outcome.read
        return outcome


def _is_whole(subject: Any) -> bool:
    return isinstance(subject, str) and (is_code(subject) or Path(subject).is_dir())


def _is_another_model(row: Report | Unverified) -> bool:
    """A file may hold a bigram model or an RNN to compare its Transformer with."""
    is_sound = isinstance(row, Report) and row.faults in ([], ["context"])
    return is_sound and NO_ATTENTION in str(row)


def _key(address: str) -> str:
    file, _, name = address.rpartition(":")
    return f"{Path(file).resolve()}:" + name.partition(".")[0]
