import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.answers import check_output, deliver
from glassformer.cli.output import emit, tell, typed
from glassformer.errors import ConfigError


def generate(
    prompt: Annotated[
        str | None,
        typer.Argument(metavar="PROMPT", help="Without PROMPT, standard input is read."),
    ] = None,
    model: options.ModelName = None,
    audio: options.Audio = None,
    source_language: options.SourceLanguage = None,
    target_language: Annotated[
        str | None, typer.Option(metavar="en", help="Translate the speech into English.")
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="Tokens to write.")] = None,
    temperature: Annotated[
        float | None, typer.Option(metavar="T", help="0 is greedy; higher is more varied.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Draw from the K likeliest.")
    ] = None,
    top_p: Annotated[
        float | None, typer.Option(metavar="P", help="Draw from the likeliest that add up to P.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Draw the same each time.")] = None,
    prefix: options.Prefix = None,
    chat: Annotated[
        bool,
        typer.Option("--chat", help="Answer as a chat model. Without PROMPT, each line is a turn."),
    ] = False,
    silence: Annotated[
        list[str] | None,
        typer.Option(metavar="LAYER.HEAD", help="Set this head's output to zero. May be repeated."),
    ] = None,
    steer: Annotated[
        str | None,
        typer.Option(parser=typed, metavar="TEXT", help="Push the stream towards this text."),
    ] = None,
    against: Annotated[
        str | None, typer.Option(parser=typed, metavar="TEXT", help="And away from this one.")
    ] = None,
    layer: Annotated[
        int | None, typer.Option(metavar="N", help="Where to steer. [default: the middle]")
    ] = None,
    strength: Annotated[
        float | None, typer.Option(metavar="X", help="How hard to steer. [default: 1]")
    ] = None,
    as_object: options.Json = False,
    output: options.Figure = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Continue a prompt, answer it, or write down speech.

    With --silence or --steer, show the text with and without that change.

    Example: glassformer generate "Once upon a time" -m distilbert/distilgpt2 --seed 1

    Example: glassformer generate -m HuggingFaceTB/SmolLM2-135M-Instruct --chat

    Example: glassformer generate --audio speech.wav -m openai/whisper-tiny
    """
    from glassformer.api.generation import Generation

    check_output(output)
    opened = options.open_model(model, device, threads, precision)
    generation = Generation(
        opened.checkpoint,
        audio=audio,
        source_language=source_language,
        target_language=target_language,
        max_tokens=max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        prefix=prefix,
        chat=chat,
        silence=silence or (),
        steer=steer,
        against=against,
        layer=layer,
        strength=strength,
    )
    if output and not generation.is_changed:
        raise ConfigError("-o draws the text with and without --silence or --steer. Give one.")
    converses = chat and prompt is None
    for turn in _turns() if converses else [options.text_or_input(prompt, opened, {})]:
        if generation.is_changed or as_object:
            deliver(generation.compare(turn), as_object, output)
            continue
        pieces = generation.write(turn)
        if turn and not (chat or opened.config.is_encoder_decoder):
            emit(turn, end="")
        _show(pieces)


def _turns() -> Iterator[str]:
    from glassformer.text.lines import read_lines

    lines, asks = read_lines(None), sys.stdin.isatty()
    if asks:
        tell("Type a message and press Enter. Ctrl-D ends.")
    while True:
        if asks:
            tell("\n> ", end="")
        if (line := next(lines, None)) is None:
            break
        if line.strip():
            yield line
    if asks:
        tell("")


def _show(pieces: Iterable[str]) -> None:
    # Warnings wait, so that none lands in the middle of a line.
    with warnings.catch_warnings(record=True) as caught:
        for piece in pieces:
            emit(piece, end="", flush=True)
    emit("", flush=True)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
