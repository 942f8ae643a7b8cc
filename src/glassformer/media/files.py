"""What reading a picture and reading a sound share."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import BinaryIO

from glassformer.errors import InputError

MediaFile = str | PathLike[str] | bytes  # a path, or a file's content

# Formats that people often have and that the libraries do not read, by how their files begin
_UNREAD_FORMATS = {
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": "HEIC",
    rb"....ftyp(M4A|mp4|iso|qt|3gp|dash)": "MP4 or M4A",
    rb"\xff\x0a|....JXL ": "JPEG XL",
    rb"%PDF": "PDF",
    rb"%!PS": "PostScript",
    rb"\s*<(\?xml|svg)": "SVG or XML",
    rb"\x1a\x45\xdf\xa3": "WebM or Matroska",
    rb"\xff[\xf1\xf9]": "AAC",
    rb"#!AMR": "AMR",
    rb"\x30\x26\xb2\x75": "WMA",
}


@contextmanager
def opened(source: MediaFile, unnamed: str) -> Iterator[tuple[BinaryIO, str]]:
    """The file, and what a message calls it."""
    name = unnamed if isinstance(source, bytes) else fspath(source)
    with io.BytesIO(source) if isinstance(source, bytes) else _open(name) as file:
        if not size_of(file):
            raise InputError(f"{name} is empty.")
        yield file, name


def _open(name: str) -> BinaryIO:
    try:
        path = Path(name).expanduser()
        if not path.exists() or path.is_file():
            return path.open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name:.200}: {reason}.") from error
    raise InputError(f"'{name}' is a folder, a pipe or a device. Name a file.")


def size_of(file: BinaryIO) -> int:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return size


def unreadable(file: BinaryIO, name: str, formats: str) -> InputError:
    file.seek(0)
    start = file.read(64)
    for pattern, found in _UNREAD_FORMATS.items():
        if re.match(pattern, start, re.DOTALL):
            return InputError(
                f"{name} is {found}, which glassformer does not read. Convert it to {formats}."
            )
    return InputError(f"{name} is damaged, or is not {formats}.")


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the import of an extra's libraries."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"Reading this {extra} needs {error.name}. Run pip install 'glassformer[{extra}]'."
        ) from error
