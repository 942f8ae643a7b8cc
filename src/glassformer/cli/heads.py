from typing import TYPE_CHECKING, Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.answers import question, working
from glassformer.cli.output import typed

if TYPE_CHECKING:
    from glassformer.api.answer import Answer
    from glassformer.api.model import Model


@question
def heads(
    model: "Model",
    text: options.Text = None,
    query: Annotated[
        str | None,
        typer.Option(
            parser=typed,
            metavar="WORD",
            help="The word that looks. WORD#2 is its second occurrence. "
            "In a picture, a patch such as r3c7.",
        ),
    ] = None,
    key: Annotated[
        str | None, typer.Option(parser=typed, metavar="WORD", help="The word looked at.")
    ] = None,
    versus: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="TEXT", help="Rank by the change in this second text."),
    ] = None,
    attention: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="encoder, cross or decoder. [default: the first with both words]"
        ),
    ] = None,
    **reading: Any,
) -> "Answer":
    """Rank heads by the weight from one word to another, and test whether they matter.

    With neither word, survey the model for previous-token, induction, duplicate-token and
    first-token heads. With --image or --audio, show where the heads look.

    Example: glassformer heads "The dog ran because it was late." --query it --key dog

    Example: glassformer heads -m openai-community/gpt2

    Example: glassformer heads --image cat.jpg -m google/vit-base-patch16-224 -o heads.html
    """
    if text is not None or None not in (query, key):
        text = options.text_or_input(text, model, reading)
    with working("Measuring each head"):
        return model.heads(text, query, key, versus=versus, attention=attention, **reading)
