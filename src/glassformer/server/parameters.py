"""The parameters of a LibreTranslate request: from JSON, or from a form and the query string."""

from collections import Counter
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import Request

from glassformer.errors import warn
from glassformer.server.guard import require_key
from glassformer.server.refusals import RefusalError

T = TypeVar("T")

_KNOWN = {"q", "source", "target", "format", "alternatives", "file", "api_key", "secret", "_"}
_MOST_FIELDS = 20
_ESCAPE = "In a form, a text's & must be sent as %26, as curl's --data-urlencode does."


async def parameters(request: Request, kind: type[T], key: str | None) -> T:
    """One that is unknown gets a warning."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        query = _fields(request.scope["query_string"])
        if "json" in media_type:
            given = msgspec.json.decode(await request.body(), type=dict[str, Any])
            fields = []
        else:
            if media_type == "multipart/form-data":
                form = await request.form(max_files=1, max_fields=_MOST_FIELDS)
                fields = form.multi_items()
            else:
                fields = _fields(await request.body())
            given = dict([*query, *fields])
            if isinstance(given.get("q"), str):
                given["q"] = given["q"].replace("\r\n", "\n")
        require_key(key, request, given.get("api_key") or dict(query).get("api_key"))
        for name in (name for name in given if name not in _KNOWN and given[name] is not None):
            # In a form it may be the rest of a text, after its &.
            if "json" not in media_type and not (name.isidentifier() and given[name]):
                raise RefusalError(400, f"There is no parameter '{name:.40}'. {_ESCAPE}")
            warn(f"the parameter '{name:.40}' is unknown, and was ignored")
        if twice := [name for name, n in Counter(name for name, _ in fields).items() if n > 1]:
            raise RefusalError(400, f"The form has {twice[0]} twice. Only JSON takes a list.")
        present = {name: value for name, value in given.items() if value not in (None, "")}
        return msgspec.convert(present, kind, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RefusalError(400, f"Invalid request: {error}") from error


def _fields(encoded: bytes) -> list[tuple[str, Any]]:
    """UTF-8, escaped or not: curl -d sends it as it was typed."""
    if encoded.count(b"&") >= _MOST_FIELDS:
        raise RefusalError(400, f"The form has over {_MOST_FIELDS} fields. {_ESCAPE}")
    return list(parse_qsl(encoded.decode(), keep_blank_values=True, errors="strict"))
