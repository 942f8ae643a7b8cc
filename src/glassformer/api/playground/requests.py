"""What the playground's page asks about a model. scripts/types.d.ts has the other side."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from glassformer.core.config import Config
from glassformer.errors import InputError
from glassformer.tracing.cells import Change, check_changes

Text = Annotated[str, Meta(max_length=2000)]


class ModelRequest(Struct, frozen=True, kw_only=True):
    model: str
    languages: tuple[str, str] | None = None


class FileRequest(ModelRequest, frozen=True):
    name: Annotated[str, Meta(max_length=1000)]


class TraceRequest(ModelRequest, frozen=True, kw_only=True):
    """All that decides a pass, so that one which the server has dropped can be run again."""

    text: Text = ""
    context: Text | None = None  # in which a model finds the answer to the text
    file: str | None = None  # the token of an uploaded picture or sound
    chat: bool = False
    changes: Annotated[tuple[Change, ...], Meta(max_length=200)] = ()


def check_request(config: Config, request: TraceRequest) -> None:
    if request.context is not None and not (request.context.strip() and request.text.strip()):
        raise InputError("Type a question, and a context that holds its answer.")
    check_changes(config, request.changes)


class ArraysRequest(Struct):
    of: TraceRequest
    names: Annotated[list[str], Meta(max_length=2000)] = []
    backward: bool = False  # the description, or a saved page, has the backward pass too


class LensRequest(Struct):
    of: TraceRequest
    word: Text | None = None


class PatchRequest(Struct):
    of: TraceRequest
    versus: Text
    word: Text | int  # or a token's id
    instead: Text | int
    by: Literal["token", "head"]


class HeadsRequest(Struct):
    of: TraceRequest
    attention: str
    query: Text
    key: Text
    versus: Text | None = None


class SaveRequest(ArraysRequest, rename="camel"):
    """What is on the screen. `names` are the arrays that its view reads."""

    place: dict[str, str] = {}  # the view, and its settings
    change_names: list[Text] = []
    second: TraceRequest | None = None  # in Compare
    lens: LensRequest | None = None
    patch: PatchRequest | None = None
    heads: HeadsRequest | None = None


class NextTokenRequest(Struct):
    of: TraceRequest
    written: Annotated[list[int], Meta(max_length=4096)]
    temperature: Annotated[float, Meta(ge=0, le=2)]
    top_p: float
