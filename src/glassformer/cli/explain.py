from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import tell


def explain(
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="Without TEXT, standard input is read.")
    ] = None,
    model: options.ModelName = None,
    target: options.Target = None,
    steps: Annotated[
        list[str] | None,
        typer.Option(
            "--step", metavar="GLOB", help="Show these steps in full, such as '*.0.*.weights'."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Save as .html, .md, .tex, .svg, .png, .pdf or .npz.",
        ),
    ] = None,
    prefix: options.Prefix = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Walk from tokens to probabilities, with every formula and number.

    Example: glassformer explain "I love dogs." -o walk.html
    """
    from glassformer.render import formats, terminal
    from glassformer.tracing.text import record_text

    if output is not None:
        formats.check_format(output)
    checkpoint = options.open_model(model, device, threads)
    recording = record_text(
        checkpoint, options.text_or_input(text), target, steps=steps, prefix=prefix
    )
    if output is None:
        terminal.show(recording, steps)
    else:
        formats.save(recording, output, steps)
        tell(f"Wrote {output}")
