from typing import TYPE_CHECKING, Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.answers import question, working
from glassformer.cli.output import typed

if TYPE_CHECKING:
    from glassformer.api.answer import Answer
    from glassformer.api.model import Model


@question
def why(
    model: "Model",
    text: options.Text = None,
    word: Annotated[
        str | None,
        typer.Option(
            "--word",
            parser=typed,
            metavar="WORD",
            help="A word of the output (WORD#2 is its second occurrence), "
            "a language model's next word, the word for a [MASK], a classifier's label, "
            "or an answer in --pair. The last two are by default the likeliest.",
        ),
    ] = None,
    instead: Annotated[
        str | None,
        typer.Option(
            parser=typed, metavar="WORD", help="The other word or label. [default: the runner-up]"
        ),
    ] = None,
    **reading: Any,
) -> "Answer":
    """Find the parts of the input and the heads that decide between two words or labels.

    Example: glassformer why "I love dogs." --word liebe --instead mag

    Example: glassformer why --image cat.jpg -m google/vit-base-patch16-224 -o why.html
    """
    text = options.text_or_input(text, model, reading)
    with working("Measuring each part of the input, and each head"):
        return model.why(text, word, instead, **reading)
