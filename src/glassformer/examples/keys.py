"""The keys of an example's file, other than its matrices. Their defaults are part of the format."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec

from glassformer.errors import InputError

FORMAT_VERSION = 1

Words = str | list[str]  # a string is split at its spaces


def _between(least: int, most: int) -> msgspec.Meta:
    return msgspec.Meta(ge=least, le=most, description=f"a whole number from {least} to {most}")


class ExampleSettings(msgspec.Struct, frozen=True, kw_only=True):
    title: str | None = None
    note: str = ""
    tokens: Words = ""
    target: Words | None = None
    labels: Words | None = None
    vocabulary: Words | None = None
    source_vocabulary: Words | None = None
    seed: int = 0
    learning_rate: Annotated[
        float, msgspec.Meta(gt=0, le=10, description="a number above 0 and at most 10")
    ] = 0.1

    # These have the names and the meanings that they have in Config.
    encoder_layers: Annotated[int, _between(0, 6)] | None = None
    decoder_layers: Annotated[int, _between(0, 6)] | None = None
    d_model: Annotated[int, _between(1, 64)] = 4
    d_ff: Annotated[int, _between(1, 256)] | None = None
    heads: Annotated[int, _between(1, 16)] = 1
    d_head: Annotated[int, _between(1, 64)] | None = None
    kv_heads: Annotated[int, _between(1, 16)] | None = None
    positions: Literal["sinusoidal", "learned", "rotary"] | None = None
    rotary_base: Annotated[
        float, msgspec.Meta(gt=1, le=1e9, description="a number above 1 and at most 1000000000")
    ] = 10000.0
    qk_norm: bool = False
    window: Annotated[int, _between(1, 32)] | None = None
    parallel_residual: bool = False
    gated: bool = False
    scale_embeddings: bool = True
    scale_scores: bool = True
    norm: Literal["layer", "rms"] = "layer"
    norm_placement: Literal["post", "pre"] = "post"
    activation: Literal["relu", "gelu", "gelu_tanh", "swish"] = "relu"
    attention_bias: bool = False
    feed_forward_bias: bool = True
    output_bias: bool = True
    tie_output: bool = False


_TYPES = {field.name: field.type for field in msgspec.structs.fields(ExampleSettings)}
KEYS = ("format_version", *_TYPES)


def split_keys(content: Mapping[str, Any]) -> tuple[ExampleSettings, dict[str, Any]]:
    """The settings, checked, and everything else under its dotted name."""
    _check_version(content.get("format_version", FORMAT_VERSION))
    settings = {key: _checked(key, value) for key, value in content.items() if key in _TYPES}
    rest: dict[str, Any] = {}
    for name, value in dotted_items({key: content[key] for key in content if key not in KEYS}):
        if name in rest:  # TOML tells "a.b" from a.b
            raise InputError(f"{name} is given twice. Keep one.")
        rest[name] = value
    return ExampleSettings(**settings), rest


def _check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"format_version must be {FORMAT_VERSION}, not {version!r}.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"Its format_version is {version}, but this glassformer reads up to "
            f"{FORMAT_VERSION}. Upgrade glassformer."
        )


def _checked(key: str, value: object) -> Any:
    try:
        return msgspec.convert(value, _TYPES[key])
    except msgspec.ValidationError as error:
        expected = _described(msgspec.inspect.type_info(_TYPES[key]))
        raise InputError(f"{key} must be {expected}, not {value!r:.60}.") from error


def _described(kind: msgspec.inspect.Type) -> str:
    match kind:
        case msgspec.inspect.UnionType(types):
            return " or ".join(filter(None, map(_described, types)))
        case msgspec.inspect.Metadata(extra_json_schema={"description": str(description)}):
            return description
        case msgspec.inspect.LiteralType(values):
            return " or ".join(f'"{value}"' for value in values)
    return {
        "StrType": "text in quotes",
        "ListType": "a list of such texts",
        "BoolType": "true or false",
        "IntType": "a whole number",
    }.get(type(kind).__name__, "")


def dotted_items(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key as tables within tables. This gives the dotted keys back."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from dotted_items(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
