"""Running their files in another process, which is ended if it takes too long or too much."""

import faulthandler
import io
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import psutil
from loky.backend import get_context, reduction

from glassformer.errors import ConfigError, InputError

_Result = TypeVar("_Result")
_one_at_a_time = threading.Lock()


class LimitError(InputError):
    START = "It was stopped"


class Limits(NamedTuple):
    seconds: float
    gigabytes: float

    def run(self, job: Callable[[], _Result]) -> _Result:
        if not (0 < self.seconds < 1e6 and self.gigabytes > 0):
            raise ConfigError("The limits must be above 0, and the time below 1,000,000 seconds.")
        with _one_at_a_time:
            process, pipe = _worker()
            try:
                pipe.send_bytes(reduction.dumps((job, Path.cwd(), sys.path, self.seconds)))
                pipe.recv()  # the clock starts once torch is imported
                deadline, passed = time.monotonic() + self.seconds, ""
                while not (passed or pipe.poll(0.05)):
                    if time.monotonic() > deadline:
                        passed = f"time limit of {self.seconds:g} s (--time-limit)"
                    elif process.memory_info().rss > self.gigabytes * 1e9:
                        passed = f"memory limit of {self.gigabytes:g} GB (--memory-limit)"
                if passed:
                    raise LimitError(f"{LimitError.START} at the {passed}.")
                result, printed = pipe.recv()
            except BaseException as error:
                _worker.cache_clear()
                with suppress(psutil.Error):
                    for one in (*process.children(recursive=True), process):
                        one.kill()
                if isinstance(error, EOFError | OSError | psutil.Error):
                    raise LimitError(f"{LimitError.START} by a crash or an exit.") from None
                raise
        sys.stdout.write(printed)
        return cast(_Result, result)


@cache
def _worker() -> tuple[psutil.Process, Any]:
    """It is kept for the next job, since starting one takes seconds."""
    ours, theirs = get_context("loky").Pipe()
    with theirs:
        (process := get_context("loky").Process(target=_serve, args=[theirs], daemon=True)).start()
    return psutil.Process(process.pid), ours


def _serve(pipe: Any) -> None:
    os.dup2(2, 1)  # nothing that they write may reach the report
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            job, folder, sys.path[:], seconds = pipe.recv()
            os.chdir(folder)
            pipe.send(None)
            faulthandler.dump_traceback_later(seconds + 10, exit=True)  # if we are left alone
            with redirect_stdout(io.StringIO()) as printed:
                result = job()
            faulthandler.cancel_dump_traceback_later()
            pipe.send((result, printed.getvalue()[:10_000]))
