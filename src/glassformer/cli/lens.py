from typing import TYPE_CHECKING, Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.answers import question, working
from glassformer.cli.output import typed

if TYPE_CHECKING:
    from glassformer.api.answer import Answer
    from glassformer.api.model import Model


@question
def lens(
    model: "Model",
    text: options.Text = None,
    word: Annotated[
        str | None,
        typer.Option(
            "--word",
            parser=typed,
            metavar="WORD",
            help="Follow this word or label, and split its logit.",
        ),
    ] = None,
    instead: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="WORD", help="Split the gap to this word's logit."),
    ] = None,
    **reading: Any,
) -> "Answer":
    """Show what the model would say after each layer, at each token.

    Example: glassformer lens "I love dogs." --word liebe
    """
    text = options.text_or_input(text, model, reading)
    with working("Reading each layer"):
        return model.lens(text, word, instead, **reading)
