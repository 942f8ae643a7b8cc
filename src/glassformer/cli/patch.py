from typing import TYPE_CHECKING, Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.answers import question, working
from glassformer.cli.output import typed

if TYPE_CHECKING:
    from glassformer.api.answer import Answer
    from glassformer.api.model import Model


@question
def patch(
    model: "Model",
    versus: Annotated[
        str, typer.Option(parser=typed, metavar="TEXT", help="A second text, with as many tokens.")
    ],
    word: Annotated[
        str,
        typer.Option(
            "--word", parser=typed, metavar="WORD", help="The word or label that TEXT leads to."
        ),
    ],
    instead: Annotated[
        str, typer.Option(parser=typed, metavar="WORD", help="The one that --versus leads to.")
    ],
    text: options.Text = None,
    by: Annotated[
        str, typer.Option(metavar="token|head", help="Patch the stream at one token, or one head.")
    ] = "token",
    **reading: Any,
) -> "Answer":
    """Find the layer, token or head that carries the difference between two texts.

    Example: glassformer patch "He is here." --versus "She is here." --word Er --instead Sie
    """
    text = options.text_or_input(text, model, reading)
    with working(f"Patching each {by} in turn"):
        return model.patch(text, versus, word, instead, by=by, **reading)
