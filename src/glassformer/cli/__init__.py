"""The command line: one thin file per command. Each imports torch only once it runs."""

import gc
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Annotated, Any

import typer

from glassformer.cli.output import emit, tell, use_utf8
from glassformer.cli.overwriting import guarded
from glassformer.errors import GlassformerError, GlassformerWarning, StrictError

_COMMANDS = (
    "translate",
    "generate",
    "classify",
    "explain",
    "heads",
    "why",
    "lens",
    "patch",
    "train",
    "evaluate",
    "corpus",
    "export",
    "verify",
    "serve",
)
_HELP = """One readable Transformer that trains, translates and shows every number.

Example: glassformer explain "I love dogs."
"""


def build_app() -> typer.Typer:
    app = typer.Typer(
        help=_HELP,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    for name in _COMMANDS:
        command = getattr(import_module(f"glassformer.cli.{name}"), name)
        app.command(short_help=(command.__doc__ or "").partition("\n")[0])(guarded(command))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from glassformer.instruction_sets import chosen

        emit(f"glassformer {version('glassformer')}\nkernels: {chosen()}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            is_eager=True,
            help="Print the version, and the kernels in use.",
        ),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    use_utf8()
    with warnings.catch_warnings(), _unwinding_on_signals() as received:
        warnings.simplefilter("always", GlassformerWarning)
        warnings.showwarning = _show_warning
        try:
            try:
                build_app()(arguments, prog_name="glassformer")
            finally:
                emit("", end="", flush=True)
        except GlassformerError as error:
            tell(f"Error: {error}")
            sys.exit(1 if isinstance(error, StrictError) else 2)
    if received:  # now the signal takes its usual course
        gc.collect()  # a temporary copy goes with its object, or at an exit that a signal skips
        signal.raise_signal(received[0])
        sys.exit(128 + received[0])


class _Terminated(BaseException):
    pass


@contextmanager
def _unwinding_on_signals() -> Iterator[list[int]]:
    """SIGTERM and SIGHUP leave the block as Ctrl-C does, so that partial files are removed."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a terminal that closes may send two
            raise _Terminated

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]
    before = {
        number: signal.signal(number, unwind)
        for number in numbers
        if in_main_thread and signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        with suppress(_Terminated):
            yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")
