import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options, views
from glassformer.cli.options import refuse
from glassformer.cli.output import as_json, emit, tell
from glassformer.errors import ConfigError

_DOCUMENTS = (".html", ".md", ".tex")


def explain(
    text: options.Text = None,
    model: options.ModelName = None,
    image: options.Image = None,
    audio: options.Audio = None,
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
    pair: options.Pair = None,
    chat: options.Chat = False,
    source_language: options.SourceLanguage = None,
    target_language: options.TargetLanguage = None,
    device: options.Device = None,
    threads: options.Threads = None,
    example: options.Example = None,
    decimals: options.Decimals = None,
    round_steps: options.RoundSteps = False,
    exercise: Annotated[
        bool, typer.Option("--exercise", help="Make the example a sheet with blanks to fill in.")
    ] = False,
    answer_key: Annotated[
        bool, typer.Option("--answer-key", help="Give the answers to that sheet, worked out.")
    ] = False,
    train_step: Annotated[
        bool, typer.Option("--train-step", help="Go backward, and train the example one step.")
    ] = False,
    backward: Annotated[
        bool, typer.Option("--backward", help="Go back from the loss, with every gradient.")
    ] = False,
    view: views.View = None,
    beam: views.Beam = None,
    max_tokens: views.MaxTokens = None,
    versus_model: views.VersusModel = None,
    as_object: Annotated[bool, typer.Option("--json", help="Print JSON for a program.")] = False,
) -> None:
    """Walk from tokens to probabilities, with every formula and number.

    Example: glassformer explain "I love dogs." -o walk.html

    Example: glassformer explain --image cat.jpg -m google/vit-base-patch16-224 -o walk.html

    Example: glassformer explain --example i-love-dogs --round

    Example: glassformer explain "I love dogs." --view search
    """
    suffix = None if output is None else output.suffix.lower()
    kinds = {"--exercise": exercise, "--answer-key": answer_key, "--train-step": train_step}
    given = {"--model": model, "--target": target, "--prefix": prefix, "--pair": pair}
    given |= {"--source-language": source_language, "--target-language": target_language}
    # Without their folders, since a page is shared
    given |= {flag: path.name for flag, path in (("--image", image), ("--audio", audio)) if path}
    if example is None:
        flags = {"--decimals": decimals is not None, "--round": round_steps, **kinds}
        refuse(flags, "is for worked examples. Add --example, or drop it.")
    else:
        named = {"TEXT": text, **given, "--device": device, "--versus-model": versus_model}
        flags = {name: value is not None for name, value in named.items()} | {"--chat": chat}
        refuse(flags, "does not go with --example, which has its own text and model. Drop one.")
        _require_one_kind(kinds, suffix)
        if threads is not None:
            from glassformer.devices import choose_device

            choose_device("cpu", threads)
        if suffix == ".npz" and decimals is not None and not round_steps:
            raise ConfigError("An .npz file holds every digit. Add --round, or drop --decimals.")

    languages = source_language, target_language
    reading = {"image": image, "audio": audio, "target": target, "prefix": prefix, "pair": pair}
    of_view = {"beam": beam, "max_tokens": max_tokens, "versus_model": versus_model}
    if view is not None:
        flags = {"--step": bool(steps), "--decimals": decimals is not None, "--round": round_steps}
        flags |= kinds | {"--backward": backward}
        refuse(flags, "is for the walk, not for a view. Drop it, or drop --view.")
        asked = reading | of_view | {"text": text, "chat": chat}
        views.show(view, example, (model, device, threads, languages), asked, as_object, output)
        return
    flags = {f"--{name.replace('_', '-')}": one is not None for name, one in of_view.items()}
    refuse(flags, "goes with --view. Add that, or drop it.")
    if as_object:
        flags = kinds | {"--output": output is not None}
        flags["--decimals without --round"] = decimals is not None and not round_steps
        refuse(flags, "does not go with --json, which prints the plain numbers. Drop one.")

    from glassformer.api.explain import WalkOutput

    print_json = (lambda found: emit(as_json(found))) if as_object else None
    walk = WalkOutput(output, steps, backward or train_step, print_json)
    if example is None:
        opened = options.open_model(model, device, threads, languages=languages)
        text = options.text_or_input(text, opened, reading)
        arguments = _arguments(text, given, {"--chat": chat, "--backward": backward})
        walk.of_model(opened.checkpoint, arguments, text=text, chat=chat, **reading)
    else:
        walk.of_example(
            example,
            decimals=2 if decimals is None else decimals,
            round_steps=round_steps,
            exercise="sheet" if exercise else "key" if answer_key else None,
            train=train_step,
        )
    if output is not None:
        tell(f"Wrote {output}")
    if exercise:
        tell("For the answers, put --answer-key in place of --exercise.")


def _arguments(
    text: str | None, given: Mapping[str, str | None], switches: Mapping[str, bool]
) -> str:
    flags = [x for pair in given.items() if pair[1] is not None for x in pair if x is not None]
    flags += [flag for flag, is_on in switches.items() if is_on]
    if text is not None:
        flags += ["--", text] if text.startswith("-") else [text]
    return shlex.join(flags)


def _require_one_kind(kinds: Mapping[str, bool], suffix: str | None) -> None:
    chosen = [flag for flag, given in kinds.items() if given]
    if len(chosen) > 1:
        raise ConfigError(f"{' and '.join(chosen)} make separate documents. Run once for each.")
    # A figure can have blanks, but has no room for a training step.
    if suffix == ".npz" or (kinds["--train-step"] and suffix not in (None, *_DOCUMENTS)):
        refuse(kinds, f"cannot be saved as {suffix or 'that'}. Use {', '.join(_DOCUMENTS)}.")
