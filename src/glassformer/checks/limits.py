"""Running their files in another process, which is ended if it takes too long or too much."""

import faulthandler
import io
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import psutil
from loky.backend import get_context
from loky.backend.reduction import dumps

from glassformer.errors import ConfigError, InputError

_Result = TypeVar("_Result")

_MOST_PRINTED = 10_000  # characters
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Limits:
    """For each part that is verified."""

    seconds: float
    gigabytes: float

    def __post_init__(self) -> None:
        if not (0 < self.seconds < 1e6 and self.gigabytes > 0):
            raise ConfigError("The limits must be above 0, and the time below 1000000 seconds.")

    def run(self, job: Callable[[], _Result]) -> _Result:
        with _one_at_a_time:
            process, pipe = _worker()
            try:
                pipe.send_bytes(dumps((job, Path.cwd(), sys.path, self.seconds)))
                pipe.recv()  # the clock starts once torch is imported
                deadline = time.monotonic() + self.seconds
                while not pipe.poll(0.05):
                    if time.monotonic() > deadline:
                        raise InputError(f"It was stopped at the time limit of {self.seconds:g} s.")
                    if process.memory_info().rss > self.gigabytes * 1e9:
                        raise InputError(
                            f"It was stopped at the memory limit of {self.gigabytes:g} GB."
                        )
                result, printed = pipe.recv()
            except BaseException as error:
                _worker.cache_clear()
                with suppress(psutil.Error):
                    for one in (*process.children(recursive=True), process):
                        one.kill()
                if isinstance(error, EOFError | OSError | psutil.Error):
                    raise InputError("It ended the process that it ran in.") from None
                raise
        sys.stdout.write(printed)
        return result  # type: ignore[no-any-return]


@cache
def _worker() -> tuple[psutil.Process, Any]:
    """It is kept for the next job, since starting one takes seconds."""
    context = get_context("loky")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=[theirs], daemon=True)
    process.start()
    theirs.close()
    return psutil.Process(process.pid), ours


def _serve(pipe: Any) -> None:
    os.dup2(2, 1)  # nothing that they write may reach the report
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            job, folder, sys.path[:], seconds = pipe.recv()
            os.chdir(folder)
            pipe.send(None)
            faulthandler.dump_traceback_later(
                seconds + 10, exit=True
            )  # if nobody is left to end it
            with redirect_stdout(io.StringIO()) as printed:
                result = job()
            faulthandler.cancel_dump_traceback_later()
            pipe.send((result, printed.getvalue()[:_MOST_PRINTED]))
