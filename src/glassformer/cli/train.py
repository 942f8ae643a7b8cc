from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import typed
from glassformer.errors import ConfigError


def train(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="Pairs, sources, text, labelled texts, chats, or a folder of pictures.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The model's folder.")
    ],
    target_file: options.TargetFile = None,
    valid: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Validation data. [default: a slice of FILE]"),
    ] = None,
    valid_target: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The translations of --valid.")
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(metavar="translation|lm|classify|chat", help="[default: by FILE and --init]"),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="tiny|small|base|big", help="[default: tiny]")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Fit the schedule to this time.")
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Stop after N updates.")] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="Stop after N passes.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Of weights, order and dropout.")] = 0,
    init: Annotated[str | None, typer.Option(metavar="MODEL", help="Fine-tune this model.")] = None,
    lora: Annotated[
        int | None,
        typer.Option(metavar="RANK", help="Keep the weights of --init, and train small adapters."),
    ] = None,
    vectors: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start embeddings from GloVe or word2vec text."),
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, as TOML.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as dropout=0.2."),
    ] = None,
    watch: Annotated[
        str | None,
        typer.Option(
            parser=typed,
            metavar="TEXT",
            help="Follow this text through the run, in DIR/watch.html. "
            "'SOURCE => TARGET' names its translation, label or answer.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another model or run in DIR.")
    ] = False,
    prefix: options.Prefix = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Train a model on your own text. The same command resumes it.

    Example: glassformer train pairs.tsv -o my-model --minutes 10

    Example: glassformer train reviews.csv --task classify --init distilbert-base-uncased -o sorter
    """
    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set takes KEY=VALUE, not '{assignment}'.")
        settings[key.strip()] = value.strip()
    from glassformer.api import training as api
    from glassformer.devices import choose_device

    choose_device(device, threads)
    api.train(
        file,
        target_file,
        output=output,
        valid=valid,
        valid_target=valid_target,
        task=task,
        preset=preset,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        seed=seed,
        init=init,
        lora=lora,
        vectors=vectors,
        config=config,
        settings=settings,
        columns=columns,
        encoding=encoding,
        prefix=prefix,
        watch=watch,
        overwrite=overwrite,
        device=device,
    )
