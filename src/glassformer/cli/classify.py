from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from glassformer.cli import options
from glassformer.cli.output import as_json, emit, tell, typed
from glassformer.errors import ConfigError


def classify(
    model: Annotated[
        str,
        typer.Option("--model", "-m", metavar="MODEL", help="A folder or a Hugging Face name."),
    ],
    texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT", help="Without TEXT or -i, standard input is read."),
    ] = None,
    input_file: Annotated[
        Path | None,
        typer.Option(
            "--input", "-i", metavar="FILE", help="A text to a line, a table, or a picture folder."
        ),
    ] = None,
    pair: options.Pair = None,
    image: options.Image = None,
    as_objects: Annotated[
        bool, typer.Option("--json", help="Print JSON, with each label's probability.")
    ] = False,
    columns: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="TEXT[,PAIR]", help="A table's, by name or number."),
    ] = None,
    encoding: options.Encoding = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Label texts or pictures with a classifier: one label to a line.

    Example: glassformer classify "My card has not arrived." -m my-classifier

    Example: glassformer classify -i reviews.csv -m my-classifier --json
    """
    if sum(map(bool, (texts, input_file, image))) > 1:
        raise ConfigError("Give only one of TEXT, -i FILE and --image FILE.")
    if pair is not None and not texts:
        raise ConfigError("--pair goes with TEXT. A file has its second texts in a column.")
    if columns is not None and not input_file:
        raise ConfigError("--columns goes with -i FILE. Give that, or drop it.")
    from glassformer.api import classification as api

    checkpoint = options.open_model(model, device, threads, precision).checkpoint
    results: Iterable[dict[str, Any]]
    if texts:
        given = list(map(typed, texts))
        labels = api.label_strings(checkpoint, given, None if pair is None else [pair] * len(given))
        second = {} if pair is None else {"pair": pair}
        results = (
            {"text": text, **second, "label": label, "scores": label.scores}
            for text, label in zip(given, labels, strict=True)
        )
    else:
        checkpoint.require(not image or checkpoint.image, "read a picture")
        results = api.label_file(checkpoint, image or input_file, columns, encoding, tell)
    is_folder = input_file is not None and input_file.is_dir()
    for result in results:
        label = result["label"] or ""
        emit(
            as_json(result) if as_objects else f"{label}\t{result['file']}" if is_folder else label
        )
