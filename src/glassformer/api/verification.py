"""The public `verify`."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from glassformer.checks.limits import Limits
from glassformer.checks.report import Survey
from glassformer.checks.run import Verifier
from glassformer.errors import InputError
from glassformer.render.terminal import verdict


class Verification:
    """Print it to read it. `as_json()` gives what `glassformer verify --json` prints."""

    def __init__(
        self,
        subjects: Sequence[Any],
        kind: str | None,
        example: str | None,
        settings: Mapping[str, Any],
        time_limit: float,
        memory_limit: float,
    ) -> None:
        limits = Limits(time_limit, memory_limit)
        self._report = report = Verifier(kind, example, dict(settings), limits).verify(subjects)
        self.could_not_run = isinstance(report, Survey) and not (
            report.passed or report.found_mistakes
        )

    def show(self) -> None:
        """Print it as the command does."""
        verdict.show(self._report)

    def as_json(self) -> dict[str, Any]:
        return self._report.as_json()

    def __bool__(self) -> bool:
        return self._report.passed

    def __repr__(self) -> str:
        return verdict.as_text(self._report)


def verify(
    subject: Any,
    kind: str | None = None,
    *,
    example: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    time_limit: float = 60,
    memory_limit: float = 4,
) -> Verification:
    """Check a function, class or module as a `kind`, or a dictionary of steps against `example`.

    The kinds are "attention", "multi-head", "positions", "rotary", "layer-norm", "mask", "layer",
    "model" and "encoder". A mistake raises AssertionError, whose one argument is the report, so a
    bare call is a whole test. What cannot be run raises GlassformerError. The path of a file stands
    for all its parts, each of which is stopped after `time_limit` seconds or at `memory_limit`
    gigabytes. `settings` are values for arguments and globals, by name.
    """
    __tracebackhide__ = True  # pytest then points at the user's line
    path = None if example is None else fspath(example)
    result = Verification([subject], kind, path, settings or {}, time_limit, memory_limit)
    if result.could_not_run:
        raise InputError(repr(result))
    if not result:
        raise AssertionError(result)
    return result
