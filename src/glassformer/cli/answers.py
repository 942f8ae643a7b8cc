"""What the commands that ask a question share: their options, and where the answer goes."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glassformer.cli import options
from glassformer.cli.output import as_json, emit, tell

if TYPE_CHECKING:
    from glassformer.api.answer import Answer


def question(ask: Callable[..., "Answer"]) -> Callable[..., None]:
    """Makes a command of `ask(model, its own options, **those that say what to read)`."""

    def command(
        *,
        model: options.ModelName = None,
        image: options.Image = None,
        audio: options.Audio = None,
        target: options.Target = None,
        prefix: options.Prefix = None,
        pair: options.Pair = None,
        chat: options.Chat = False,
        source_language: options.SourceLanguage = None,
        target_language: options.TargetLanguage = None,
        as_object: options.Json = False,
        output: options.Figure = None,
        device: options.Device = None,
        threads: options.Threads = None,
        **own: Any,
    ) -> None:
        check_output(output)
        languages = source_language, target_language
        opened = options.open_model(model, device, threads, languages=languages)
        own |= {"image": image, "audio": audio, "target": target}
        deliver(ask(opened, prefix=prefix, pair=pair, chat=chat, **own), as_object, output)

    # Typer finds the options in the signature and the annotations.
    _, *own, _ = inspect.signature(ask).parameters.values()
    *shared, _ = inspect.signature(command).parameters.values()
    wraps(ask)(command)
    command.__dict__["__signature__"] = inspect.Signature([*own, *shared])
    command.__annotations__ = {one.name: one.annotation for one in (*own, *shared)}
    return command


def working(doing: str) -> AbstractContextManager[object]:
    from rich.console import Console

    console = Console(stderr=True)
    return console.status(doing) if console.is_terminal else nullcontext()


def check_output(output: Path | None) -> None:
    """Before the work, which may take minutes."""
    from glassformer.api.answer import check_answer_format

    if output:
        check_answer_format(output)


def deliver(answer: "Answer", as_object: bool, output: Path | None) -> None:
    if as_object:
        emit(as_json(answer))
    else:
        answer.show()
    if output:
        answer.save(output)
        tell(f"Wrote {output}")
