from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.answers import question, working
from glassformer.cli.output import typed
from glassformer.errors import InputError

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
    texts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Rank these texts, one to a line, by --neuron of --step."
        ),
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Such as decoder.3.feed_forward.activated."),
    ] = None,
    neuron: Annotated[int | None, typer.Option(metavar="N", help="A column of that step.")] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="How many texts to show. [default: 10]")
    ] = None,
    start: Annotated[
        int | None, typer.Option(metavar="N", help="The first token that counts. [default: 0]")
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="NAME", help="Of the texts in a table. [default: text]"),
    ] = None,
    encoding: options.Encoding = None,
    **reading: Any,
) -> "Answer":
    """Show what the model would say after each layer, at each token.

    With --texts, show the texts that most excite a neuron.

    Example: glassformer lens "I love dogs." --word liebe

    Example: glassformer lens --texts lines.txt --step encoder.2.feed_forward.activated --neuron 7
    """
    ranking = {"step": step, "neuron": neuron, "top": top, "start": start}
    named = ranking | {"columns": columns, "encoding": encoding}
    given: dict[str, Any] = {name: one for name, one in named.items() if one is not None}
    if texts is None and given:
        raise InputError(f"--{next(iter(given))} goes with --texts FILE.")
    if texts is not None:
        if (text, word, instead) != (None, None, None) or step is None or neuron is None:
            raise InputError("--texts needs --step and --neuron, and takes no TEXT and no word.")
        return model.top_texts(texts, **given, **reading)
    text = options.text_or_input(text, model, reading)
    with working("Reading each layer"):
        return model.lens(text, word, instead, **reading)
