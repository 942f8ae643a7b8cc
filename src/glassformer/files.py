"""Writing files so that a reader sees the old content or the new, never a part."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from glassformer.errors import OutputError


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Report a failure of the file system, such as a full disk, as the user's error."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    with writing_to(path):
        if path.is_dir():
            raise OutputError(f"Cannot write {path}: it is a folder. Name a file.")
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            yield path
            return
        path = path.resolve()  # write through a link
        scratch = path.with_name(f".{path.stem}.partial-{os.getpid()}{path.suffix}")
        try:
            scratch.touch()
            mode = (path if path.exists() else scratch).stat().st_mode
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.chmod(mode)
            scratch.replace(path)
        finally:
            with suppress(OSError):
                scratch.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=2) + "\n")


def remove_partial_files(folder: Path) -> None:
    """Clear away what a killed writer left. Only for a folder that nobody else is writing to."""
    for path in folder.glob(".*.partial-*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
