"""The options and the work of `explain --view`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.answers import check_output, deliver

View = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Show tokens, search, cache or cost in place of the walk."),
]
Beam = Annotated[
    int | None,
    typer.Option(metavar="N", help="Beam width of the search. [default: the model's, or else 4]"),
]
MaxTokens = Annotated[
    int | None, typer.Option(metavar="N", help="Tokens to write, for the search or the cache.")
]
VersusModel = Annotated[
    str | None, typer.Option(metavar="MODEL", help="Compare the tokens with this model's.")
]


def show(
    view: str,
    example: str | None,
    model: tuple[str | None, str | None, int | None, tuple[str | None, str | None]],
    asked: dict[str, Any],
    as_object: bool,
    output: Path | None,
) -> None:
    """`model` is a name, a device, the threads and the languages."""
    from glassformer.api import views
    from glassformer.api.model import Model

    views.check_view(view, **asked)
    check_output(output)
    if example is None:
        checkpoint = views.open_for(view, *model)
        asked["text"] = options.text_or_input(asked["text"], Model(checkpoint), asked)
        answer = views.view_model(view, checkpoint, **asked)
    else:
        answer = views.view_example(view, example, asked["beam"], asked["max_tokens"])
    deliver(answer, as_object, output)
