"""A file that is dropped on Train: its columns, for the reader to choose from."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from glassformer.api.playground.wording import for_page
from glassformer.corpus.formats.file import Holds, Outline
from glassformer.corpus.reading import open_corpus
from glassformer.errors import InputError

_ENDING = re.compile(r"(\.[a-z0-9]{1,5}){0,2}$")


def title_of(name: str) -> str:
    return PureWindowsPath(name).name[-200:]


def name_on_disk(name: str) -> str:
    """Of the client's name only the ending, which tells the format."""
    ending = _ENDING.search(name.lower())
    assert ending is not None
    return f"pairs{ending[0]}"


def holds(task: str) -> Holds:
    return "labels" if task == "classify" else "pairs"


def describe_columns(name: str, content: bytes, task: str) -> dict[str, Any]:
    """`trouble` is why it cannot be read without a choice. If no choice helps, it is refused."""
    outline, trouble = Outline(), None
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name_on_disk(name))).write_bytes(content)
        try:
            open_corpus(path, holds=holds(task), outline=outline)
        except InputError as error:
            trouble = for_page(str(error)).replace(str(path), title_of(name))
            if not outline.names:  # as when it is unclear whether the first row is a header
                with suppress(InputError):
                    open_corpus(path, columns="1,2", holds=holds(task), outline=outline)
            if len(outline.names) < 2:
                raise InputError(trouble) from error
    return vars(outline) | {"trouble": trouble}
