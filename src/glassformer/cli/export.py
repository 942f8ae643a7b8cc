from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import tell
from glassformer.errors import OutputError


def export(
    output: Annotated[
        Path,
        typer.Argument(
            metavar="FILE.html|FILE.onnx|DIR",
            help="A live page, an ONNX graph, or a new or empty folder for transformers.",
        ),
    ],
    model: options.ModelName = None,
    file_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FAMILY",
            help="Of a folder, such as llama. By default, one that fits.",
        ),
    ] = None,
    source_language: options.SourceLanguage = None,
    target_language: options.TargetLanguage = None,
    example: options.Example = None,
    decimals: options.Decimals = None,
    round_steps: options.RoundSteps = False,
) -> None:
    """Write a model for a browser, for ONNX Runtime or for transformers to run.

    A live page is the playground in one file, which needs no server and no network.
    In a folder, a LoRA also comes out as peft's adapter.

    Example: glassformer export live.html

    Example: glassformer export dogs.html --example i-love-dogs --round

    Example: glassformer export model.onnx -m my-model

    Example: glassformer export my-export -m my-model
    """
    suffix, languages = output.suffix.lower(), (source_language, target_language)
    is_page = suffix in (".html", ".htm")
    of_page = {"--source-language": source_language, "--target-language": target_language}
    if example is None:
        flags = {"--decimals": decimals is not None, "--round": round_steps}
        options.refuse(flags, "is for worked examples. Add --example, or drop it.")
    else:
        options.refuse({"--model": model, **of_page}, "does not go with --example. Drop one.")
    if not is_page:
        options.refuse({"--example": example, **of_page}, "is for a live page. Name a .html file.")
    if is_page or suffix == ".onnx":
        options.refuse({"--format": file_format}, "is for a folder. Drop it, or name a folder.")

    if (is_page or suffix == ".onnx") and not output.resolve().parent.is_dir():  # before the wait
        raise OutputError(f"Cannot write {output}: there is no folder {output.parent}.")

    if is_page:
        from glassformer.api import live

        if example is None:
            page = live.export_page(model, output, languages)
        else:
            decimals = 2 if decimals is None else decimals
            page = live.export_example(example, output, decimals, round_steps)
        if page == output:
            tell(f"Wrote {page}. Open it in a browser, mail it, or put it on any static host.")
        else:
            tell(f"Wrote the folder {page.parent}, as one file would be too large. Open {page}.")
    elif suffix == ".onnx":
        from glassformer.api.live import export_onnx

        export_onnx(model, output)
        tell(f"Wrote {output}")
    else:
        from glassformer.api.folders import export_model

        class_name, adapter = export_model(model, output, file_format)
        tell(f"Wrote {output} ({class_name})" + (f", and {adapter} for peft" if adapter else ""))
