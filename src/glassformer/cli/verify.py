import ast
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import as_json, emit
from glassformer.errors import ConfigError


def verify(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE[:OBJECT]... | ARRAYS",
            help="Scripts, notebooks or folders, or an object in one; or steps in .npz or .toml.",
        ),
    ],
    kind: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="KIND",
            help="What OBJECT is: attention, multi-head, positions, rotary, layer-norm, mask, "
            "layer, model, or encoder for a model that may see ahead.",
        ),
    ] = None,
    example: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FILE", help="The worked example that ARRAYS are steps of."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="For an argument or a global. May be repeated."
        ),
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="After which a part is stopped.")
    ] = 60,
    memory_limit: Annotated[
        float, typer.Option(metavar="GB", help="At which a part is stopped.")
    ] = 4,
    json: options.Json = False,
) -> None:
    """Find the first wrong step of your own Transformer, and its cause.

    Exits with 0 if no check failed, 1 if one did, and 2 if it could not run.

    Example: glassformer verify my_model.py

    Example: glassformer verify my_model.py:MultiHeadAttention --as multi-head
    """
    from glassformer.api.verification import Verification

    with redirect_stdout(sys.stderr):  # what their code prints is no part of the result
        values = dict(map(_setting, settings or ()))
        report = Verification(subjects, kind, example, values, time_limit, memory_limit)
    if json:
        emit(as_json(report.as_json()))
    else:
        report.show()
    raise typer.Exit(0 if report else 2 if report.could_not_run else 1)


def _setting(text: str) -> tuple[str, object]:
    """The value is as in Python, or else a string."""
    name, equals, value = text.partition("=")
    if not (name.isidentifier() and equals):
        raise ConfigError(f"--set takes NAME=VALUE, as in --set d_model=32, not '{text}'.")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value
