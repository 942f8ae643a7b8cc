"""Arguments and options that several commands share."""

import gc
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glassformer.cli.output import tell, typed
from glassformer.errors import ConfigError

if TYPE_CHECKING:
    from glassformer.api.model import Model

Text = Annotated[
    str | None, typer.Argument(metavar="TEXT", help="Without TEXT, standard input is read.")
]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A folder, a Hugging Face NAME or NAME@REVISION, or starter. [default: starter]",
    ),
]
Device = Annotated[
    str | None,
    typer.Option(
        "--device", metavar="DEVICE", help="cpu, cuda, cuda:N or mps. [default: cuda if any]"
    ),
]
Precision = Annotated[
    str,
    typer.Option(
        metavar="fp32|int8|bf16|fp16", help="int8 runs on the CPU, and is quickest there."
    ),
]
Threads = Annotated[int | None, typer.Option(metavar="N", help="CPU threads to use.")]
Prefix = Annotated[
    str | None,
    typer.Option(
        parser=typed, metavar="TEXT", help="Put before each text, such as an instruction."
    ),
]
Target = Annotated[
    str | None,
    typer.Option(
        parser=typed, metavar="TEXT", help="An output to use in place of the model's own."
    ),
]
Pair = Annotated[
    str | None,
    typer.Option(parser=typed, metavar="TEXT", help="A second text, for an encoder or classifier."),
]
Image = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A picture in place of a text, as for ViT.")
]
Audio = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A sound in place of a text, as for Whisper.")
]
Chat = Annotated[
    bool,
    typer.Option("--chat", help="Put the text in the model's chat template, as a user's turn."),
]
SourceLanguage = Annotated[
    str | None,
    typer.Option(
        parser=typed, metavar="CODE", help="The input's language, such as en or eng_Latn."
    ),
]
TargetLanguage = Annotated[
    str | None,
    typer.Option(
        parser=typed, metavar="CODE", help="The output's language, such as de or deu_Latn."
    ),
]
Beam = Annotated[
    int | None, typer.Option(metavar="N", help="Beam width; 1 is greedy. [default: the model's]")
]
NoSplit = Annotated[
    bool, typer.Option("--no-split", help="Give the model each line whole, not by sentence.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Figure = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Draw the answer: .svg, .png, .pdf or .html."
    ),
]
TargetFile = Annotated[
    Path | None,
    typer.Argument(metavar="TARGET_FILE", help="The translations of FILE, line for line."),
]
Columns = Annotated[
    str | None,
    typer.Option(parser=typed, metavar="SOURCE,TARGET", help="Names, numbers or language codes."),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of the input, such as cp1252. [default: detected]"),
]

Example = Annotated[
    str | None,
    typer.Option(
        metavar="NAME_OR_FILE",
        help="A worked example in place of a model: i-love-dogs, i-like-cats or a TOML file.",
    ),
]
Decimals = Annotated[
    int | None, typer.Option(metavar="N", help="Decimals of an example, 0 to 6. [default: 2]")
]
RoundSteps = Annotated[
    bool,
    typer.Option("--round", help="Round each step of an example, so that a calculator agrees."),
]


def refuse(flags: Mapping[str, object], reason: str) -> None:
    for flag, given in flags.items():
        if given:
            raise ConfigError(f"{flag} {reason}")


def open_model(
    model: str | None,
    device: str | None,
    threads: int | None,
    precision: str = "fp32",
    languages: tuple[str | None, str | None] = (None, None),
) -> "Model":
    from glassformer.api import model as api

    opened = api.open_model(model, device, threads, precision, languages)
    gc.freeze()  # or each full collection walks torch's objects, for a fifth of a second
    return opened


def text_or_input(text: str | None, model: "Model", given: Mapping[str, object]) -> str | None:
    """The argument or, if there is no other input and the model reads text, standard input."""
    from glassformer.text.lines import read_lines

    if text is not None:
        return typed(text)
    if given.get("image") or given.get("audio") or model.config.encoder_input != "tokens":
        return None
    if sys.stdin.isatty():
        tell("Type the text, then Ctrl-D on a line of its own.")
    return "\n".join(read_lines(None))
