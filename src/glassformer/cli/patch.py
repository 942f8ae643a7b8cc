from contextlib import nullcontext
from pathlib import Path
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
    text: options.Text = None,
    versus: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="TEXT", help="A second text, with as many tokens."),
    ] = None,
    word: Annotated[
        str | None,
        typer.Option(
            "--word", parser=typed, metavar="WORD", help="The word or label that TEXT leads to."
        ),
    ] = None,
    instead: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="WORD", help="The one that --versus leads to."),
    ] = None,
    by: Annotated[
        str,
        typer.Option(
            metavar="token|head|feed_forward|path",
            help="Patch the stream at one token, one head, one network at one token, or one edge.",
        ),
    ] = "token",
    edges: Annotated[
        int | None, typer.Option(metavar="N", help="How many edges to patch. [default: 100]")
    ] = None,
    sender: Annotated[
        list[str] | None,
        typer.Option(metavar="HEAD", help="Only edges from this head, such as 8.6. Repeatable."),
    ] = None,
    receiver: Annotated[
        list[str] | None,
        typer.Option(metavar="HEAD", help="Only edges into 9.9, 9.9.q or logits. Repeatable."),
    ] = None,
    pairs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Average over a table with the columns text, versus, word, instead.",
        ),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="A,B,C,D", help="Your names or numbers for those."),
    ] = None,
    encoding: options.Encoding = None,
    **reading: Any,
) -> "Answer":
    """Find the layer, token, head or path that carries the difference between two texts.

    Example: glassformer patch "He is here." --versus "She is here." --word Er --instead Sie

    Example: glassformer patch --pairs names.tsv --by path -m openai-community/gpt2 -o paths.html
    """
    if pairs is None and versus is not None:
        text = options.text_or_input(text, model, reading)
    reading |= {"pairs": pairs, "columns": columns, "encoding": encoding}
    reading |= {"edges": edges, "sender": sender, "receiver": receiver}
    with nullcontext() if pairs else working(f"Patching each {by} in turn"):
        return model.patch(text, versus, word, instead, by=by, **reading)
