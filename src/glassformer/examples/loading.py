"""From a TOML file to an example."""

import math
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.errors import GlassformerError, InputError, did_you_mean
from glassformer.examples.example import Example, GivenTokenizer
from glassformer.examples.keys import KEYS, ExampleSettings, Words, split_keys
from glassformer.examples.weights import fill_weights, unknown_key_error
from glassformer.steps.table import shape_of, step_table
from glassformer.text.lines import read_blocks
from glassformer.text.tokenizer import END_ID, SPECIAL_PIECES, START_ID

_START, _END = SPECIAL_PIECES[START_ID], SPECIAL_PIECES[END_ID]
_MOST_TOKENS, _MOST_WORDS, _MOST_NUMBERS, _MOST_CHARACTERS = 32, 256, 200_000, 5_000_000


def load_example(name_or_file: str, length: int = 0) -> Example:
    """A bundled example by its name, or else the file at that path.

    Its model can read the example's own tokens, or `length` if that is more.
    """
    bundled = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
    path = bundled.get(name_or_file, Path(name_or_file))
    if not path.suffix and not _exists(path):
        raise InputError(
            f"There is no example '{name_or_file}'.{did_you_mean(name_or_file, bundled)} "
            f"Name {', '.join(bundled)} or a TOML file."
        )
    content = _read(path)
    try:
        return _build(*split_keys(content), length)
    except GlassformerError as error:
        raise InputError(f"{path}: {error}") from error


def _exists(path: Path) -> bool:
    try:
        return path.exists() and not path.is_dir()
    except OSError:  # a name too long for a file
        return False


def _read(path: Path) -> dict[str, Any]:
    text = ""
    for block in read_blocks(path):
        text += block
        if len(text) > _MOST_CHARACTERS:
            raise InputError(f"{path} is too long for a worked example. Is it the right file?")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML: {error}. Use straight quotes and ordinary spaces, and write a "
            "matrix as [[0.5, -1], [0, 2]]."
        ) from error


def _build(settings: ExampleSettings, matrices: Mapping[str, Any], length: int) -> Example:
    for name in () if settings.tokens else matrices:
        if "token" in name.lower():  # misspelled or misplaced, not missing
            raise unknown_key_error(name)
    tokens = _words("tokens", settings.tokens)
    layers = _layers(settings)
    last = "decoder" if layers["decoder_layers"] else "encoder"
    labels = None if settings.labels is None else _words("labels", settings.labels)
    read, tokenizers = {last: tokens}, {}
    if settings.target is not None:
        target = _words("target", settings.target)
        read = {"encoder": tokens, "decoder": [_START, *target]}
        labels = labels or [*target, _END]
        tokenizers["encoder"] = _tokenizer("source_vocabulary", settings.source_vocabulary, tokens)
    elif settings.source_vocabulary is not None:
        raise InputError("source_vocabulary needs a target. With one stack, use vocabulary.")
    elif last == "encoder":
        labels = labels or tokens
    if labels is not None and len(labels) != len(read[last]):
        raise InputError(
            f"labels must have {len(read[last])} tokens, one for each that the {last} reads, "
            f"but it has {len(labels)}."
        )
    tokenizers[last] = _tokenizer("vocabulary", settings.vocabulary, read[last] + (labels or []))

    lengths = {stack: len(row) for stack, row in read.items()}
    config = _config(settings, matrices, layers, max(length, *lengths.values()), tokenizers)
    with torch.random.fork_rng(devices=[]):  # its random start is overwritten
        transformer = Transformer(config).eval()
    _require_small(transformer, lengths)
    return Example(
        title=settings.title or " ".join(tokens),
        note=settings.note.strip(),
        transformer=transformer,
        ids={stack: list(map(tokenizers[stack].id_of, row)) for stack, row in read.items()},
        tokenizers=dict(tokenizers),
        labels=None if labels is None else list(map(tokenizers[last].id_of, labels)),
        learning_rate=settings.learning_rate,
        seed=settings.seed,
        seeded=fill_weights(transformer, matrices, lengths, settings.seed),
    )


def _words(key: str, words: Words, most: int = _MOST_TOKENS) -> list[str]:
    words = words.split() if isinstance(words, str) else words
    if not words or "" in words:
        raise InputError(f'{key} must list tokens, none of them empty: {key} = ["I", "run"].')
    if len(words) > most:
        raise InputError(f"{key} has {len(words):,} tokens. A worked example takes up to {most}.")
    return words


def _tokenizer(key: str, given: Words | None, used: list[str]) -> GivenTokenizer:
    if given is None:
        return GivenTokenizer(list(dict.fromkeys(used)))
    pieces = _words(key, given, _MOST_WORDS)
    commonest, count = Counter(pieces).most_common(1)[0]
    if count > 1:
        raise InputError(f"{key} lists '{commonest}' {count} times. List each token once.")
    if missing := [f"'{piece}'" for piece in dict.fromkeys(used) if piece not in pieces]:
        raise InputError(f"{key} lacks {', '.join(missing)}. It must list every token in use.")
    return GivenTokenizer(pieces)


def _layers(settings: ExampleSettings) -> dict[str, int]:
    translates = settings.target is not None
    decoder = int(translates) if settings.decoder_layers is None else settings.decoder_layers
    encoder = settings.encoder_layers
    if encoder is None:
        encoder = int(translates or not decoder)
    if translates and not (encoder and decoder):
        raise InputError("A target needs encoder_layers and decoder_layers of 1 or more.")
    if encoder and decoder and not translates:
        raise InputError('An encoder–decoder needs a target, such as target = ["je", "cours"].')
    return {"encoder_layers": encoder, "decoder_layers": decoder}


def _config(
    settings: ExampleSettings,
    matrices: Mapping[str, Any],
    layers: Mapping[str, Any],
    length: int,
    tokenizers: Mapping[str, GivenTokenizer],
) -> Config:
    tables = [rows for name, rows in matrices.items() if name in ("encoder.P", "decoder.P")]
    longest_table = max((len(rows) for rows in tables if isinstance(rows, list)), default=0)
    *source, vocabulary = tokenizers.values()
    derived = {
        "vocab_size": len(vocabulary),
        "source_vocab_size": len(source[0]) if source else None,
        "d_ff": settings.d_ff or 2 * settings.d_model,
        "max_length": max(length, min(longest_table, _MOST_WORDS)),
        "positions": settings.positions or ("learned" if tables else "sinusoidal"),
    }
    given = {one.name: getattr(settings, one.name) for one in fields(Config) if one.name in KEYS}
    return Config(**{**given, **layers, **derived}, dropout=0.0, norm_eps=1e-5)


def _require_small(transformer: Transformer, lengths: Mapping[str, int]) -> None:
    config = transformer.config
    count = sum(math.prod(shape_of(step, config, lengths)) for step in step_table(config).values())
    count += sum(parameter.numel() for parameter in transformer.parameters())
    if count > _MOST_NUMBERS:
        raise InputError(
            f"These sizes make {count:,} numbers, and a worked example shows up to "
            f"{_MOST_NUMBERS:,}. Use fewer layers, heads or tokens, or a smaller d_model."
        )
