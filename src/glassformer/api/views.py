"""`explain --view`, and `Model.trace(view=…)`."""

from dataclasses import replace
from os import PathLike
from typing import Any

from glassformer.api.answer import Answer
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor, require_utf8
from glassformer.checkpoints.languages import with_languages
from glassformer.checkpoints.loading import load_checkpoint, open_checkpoint, weights_at_hand
from glassformer.devices import choose_device, device_of
from glassformer.errors import ConfigError, InputError, ModelError, did_you_mean, warn
from glassformer.questions.prompt import Prompt
from glassformer.questions.search import record_search
from glassformer.questions.views import VIEWS, obstacle, view_of, views_of
from glassformer.render.answers.views import EXPLAINERS
from glassformer.tracing.axis import Rows, Tokens, Vectors
from glassformer.tracing.media import read_sound
from glassformer.tracing.recording import Recording
from glassformer.tracing.text import Reading, tokenizers_of

_TAKES = {
    "beam": ("search",),
    "max_tokens": ("search", "cache"),
    "versus_model": ("tokens",),
    "target": ("cache", "cost"),
}
_TRANSCRIPT = 100  # tokens, for the cost of a sound that is not heard


def check_view(view: str, **options: Any) -> None:
    if view not in VIEWS:
        hint = did_you_mean(str(view), VIEWS)
        raise ConfigError(f"There is no view '{view}'.{hint} The views are {', '.join(VIEWS)}.")
    for name, views in _TAKES.items():
        if options.get(name) is not None and view not in views:
            flag = name.replace("_", "-")
            raise ConfigError(f"--{flag} goes with --view {' or '.join(views)}, not {view}.")


def open_for(
    view: str,
    name: str | None,
    device: str | None,
    threads: int | None,
    languages: tuple[str | None, str | None],
) -> Checkpoint:
    """With weights only if the view runs the model. Then `cost` learns its output's length."""
    chosen, checkpoint = choose_device(device, threads), load_checkpoint(name, weights=False)
    _require_view(view, checkpoint)
    helps = view == "cost" and checkpoint.config.is_encoder_decoder
    if view in ("search", "cache") or (helps and weights_at_hand(name, checkpoint.config)):
        checkpoint = open_checkpoint(name, chosen, "fp32")
    return with_languages(checkpoint, *languages)


def view_model(
    view: str,
    checkpoint: Checkpoint,
    *,
    beam: int | None = None,
    max_tokens: int | None = None,
    versus_model: Checkpoint | str | PathLike[str] | None = None,
    **options: Any,  # those of a `Prompt`
) -> Answer:
    check_view(view, beam=beam, max_tokens=max_tokens, versus_model=versus_model, **options)
    _require_view(view, checkpoint)
    if view == "tokens":
        found = _tokens(checkpoint, options)
        if versus_model is not None:
            if not isinstance(versus_model, Checkpoint):
                versus_model = load_checkpoint(versus_model, weights=False)
            _require_view(view, versus_model)
            found["versus"] = _tokens(versus_model, options)
    elif view == "cost":
        found = _cost(checkpoint, options)
    elif view == "search":
        recording = _unrun(checkpoint, _input(Prompt(checkpoint, **options)))
        found = view_of(view, with_search(checkpoint, recording, beam=beam, max_tokens=max_tokens))
    else:
        writes = not checkpoint.config.encoder_layers and options.get("target") is None
        if max_tokens is not None and not writes:
            raise ConfigError("This cache follows the whole output. Drop --max-tokens.")
        recording = _unrun(checkpoint, Prompt(checkpoint, **options).reading)
        if writes:
            recording = with_search(checkpoint, recording, beam=1, max_tokens=max_tokens)
        found = view_of(view, recording)
    return Answer(found, EXPLAINERS[view], checkpoint.config)


def view_example(view: str, name: str, beam: int | None, max_tokens: int | None) -> Answer:
    from glassformer.examples import load_example, record_example

    example = load_example(name)
    checkpoint, recording = example.checkpoint, record_example(example)
    _require_view(view, checkpoint)
    if view == "search":
        recording = with_search(checkpoint, recording, beam=beam, max_tokens=max_tokens)
    elif max_tokens is not None:
        raise ConfigError("This cache follows the example's own tokens. Drop --max-tokens.")
    return Answer(view_of(view, recording), EXPLAINERS[view], checkpoint.config)


def with_search(
    checkpoint: Checkpoint,
    recording: Recording,
    **settings: Any,
) -> Recording:
    """If the model has one to show."""
    if "search" not in views_of(recording):
        return recording
    return replace(recording, search=record_search(checkpoint, recording, **settings))


def _require_view(view: str, checkpoint: Checkpoint) -> None:
    if reason := obstacle(view, checkpoint.config):
        raise ModelError(f"There is no {view} view of {checkpoint.name}: {reason}.")


def _unrun(checkpoint: Checkpoint, reading: Reading) -> Recording:
    """What a pass would read, without the pass."""
    return Recording(
        config=checkpoint.config,
        values={},
        parameters={},
        rows=dict(reading.rows),
        tokenizers=tokenizers_of(checkpoint),
        model_name=checkpoint.name,
        **{x: getattr(reading, x) for x in ("text", "texts", "pair", "output", "own_output")},
    )


def _input(prompt: Prompt) -> Reading:
    """What the bare model is given: no stand-ins, and no output."""
    checkpoint, text = prompt.checkpoint, prompt.text
    if prompt.audio is not None:
        return read_sound(checkpoint, prompt.audio, target="")
    if not isinstance(text, str):
        raise InputError("This view starts from a text. Give one string.")
    read = Preprocessor(checkpoint, prompt.prefix).read(text, pair=prompt.pair, chat=prompt.chat)
    ids = {"encoder" if checkpoint.config.encoder_layers else "decoder": read.ids}
    pair = None if prompt.pair is None else (text, prompt.pair)
    return Reading(ids, None, text=text, texts=read.texts, pair=pair)


def _tokens(checkpoint: Checkpoint, options: dict[str, Any]) -> dict[str, Any]:
    """Of the text as it was typed: a model's own instruction would spoil a comparison."""
    if not len(tokenizer := checkpoint.source_tokenizer):
        raise ModelError(f"{checkpoint.name} has no tokenizer, only a config.")
    if (codes := checkpoint.languages) and not codes.target:  # nothing is written, so any will do
        checkpoint = replace(checkpoint, languages=replace(codes, target=next(iter(codes.tokens))))
    if checkpoint.config.encoder_input == "tokens":
        reading = _input(replace(Prompt(checkpoint, **options), prefix=options.get("prefix") or ""))
    elif isinstance(text := options.get("text"), str) and _given(options) == ["text"]:
        require_utf8(text, "The text")
        reading = Reading({"decoder": tokenizer.encode(text)}, None, text=text, texts=(text,))
    else:
        raise InputError(
            f"A sound has no tokens. For those of {checkpoint.name}, give only a text."
        )
    return view_of("tokens", _unrun(checkpoint, reading))


def _cost(checkpoint: Checkpoint, options: dict[str, Any]) -> dict[str, Any]:
    """What cannot be read without weights or a tokenizer is assumed, with a warning."""
    config, name, given = checkpoint.config, checkpoint.name, _given(options)
    text, runs = options.get("text"), device_of(checkpoint.transformer).type != "meta"
    reading, assumed = Reading({}, None, text=""), None
    rows: dict[str, Rows] = {"encoder": Vectors(config.encoder_length)}
    if config.encoder_input == "image" and not given:
        reading = replace(reading, text="any picture")
    elif config.encoder_input == "audio" and set(given) <= (set() if runs else {"audio"}):
        rows["decoder"] = Vectors(min(_TRANSCRIPT, config.max_length))
        assumed = (
            f"No sound was transcribed, so the decoder is given {len(rows['decoder'])} tokens."
        )
    elif config.encoder_input == "tokens" and not len(checkpoint.source_tokenizer):
        if given != ["text"] or not (words := len(str(text).split())):
            raise InputError(f"{name} has no tokenizer, so it takes a text to count, and no more.")
        stacks = {"encoder": config.encoder_layers, "decoder": config.decoder_layers}
        rows = {stack: Vectors(words) for stack, depth in stacks.items() if depth}
        reading = replace(reading, text=str(text))
        assumed = f"{name} has no tokenizer, so each word counts as one token."
    elif runs or "target" in given or not (config.encoder_layers and checkpoint.writes_text):
        if config.encoder_input == "audio" and not runs:
            raise ModelError(f"Without its weights, {name} cannot read a sound. Drop --target.")
        reading = Prompt(checkpoint, **options).reading
        rows = dict(reading.rows)
    else:
        reading = _input(Prompt(checkpoint, **options))
        rows = dict.fromkeys(("encoder", "decoder"), Tokens(reading.ids["encoder"]))
        assumed = "Without weights or --target, the output is taken to be as long as the input."
    if assumed:
        warn(assumed)
    return view_of("cost", replace(_unrun(checkpoint, reading), rows=rows)) | {"assumed": assumed}


def _given(options: dict[str, Any]) -> list[str]:
    return [name for name, one in options.items() if one is not None and one is not False]
