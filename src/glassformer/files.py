"""Writing files so that a reader sees the old content or the new, and no input is lost."""

import glob
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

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


def is_same_file(first: Path | IO[Any], second: Path | IO[Any]) -> bool:
    """Whether two paths or open streams are one plain file, under whatever names or links."""
    try:
        one, other = (
            x.stat() if isinstance(x, Path) else os.fstat(x.fileno()) for x in (first, second)
        )
    except (OSError, ValueError, AttributeError):  # absent, closed, or a stream with no file
        return False
    return stat.S_ISREG(one.st_mode) and os.path.samestat(one, other)


def require_not_input(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """An input that is a folder stands for every file in it."""
    inputs = list(inputs)
    for output in outputs:
        for path in inputs if is_same_file(output, output) else ():
            if is_same_file(output, path):
                cause = "it is an input" if path == output else f"it is the input {path}"
            elif Path(os.path.realpath(path)) in output.resolve().parents:
                cause = f"it is among the inputs in {path}"
            else:
                continue
            raise OutputError(f"Cannot write {output}: {cause} too. Name another output.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    with writing_to(path):
        if _is_stream(path):
            yield path
            return
        path = path.resolve()  # write through a link
        remove_abandoned(path)
        scratch = path.with_name(f".{path.stem}.partial-{os.getpid()}{path.suffix}")
        old = path.stat() if path.exists() else None
        try:
            scratch.touch(0o600 if old else 0o666, exist_ok=False)
            status = old or scratch.stat()
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            _give_access(scratch, status)
            scratch.replace(path)
        finally:
            with suppress(OSError):
                scratch.unlink()


def require_empty(folder: Path) -> None:
    for place in folder, folder.resolve().parent:
        remove_abandoned(place / "export")
    with writing_to(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise OutputError(f"{folder} exists already. Name a new or empty folder.")


@contextmanager
def filling(folder: Path, last: str) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `folder` if the block succeeds.

    An empty one that exists is kept, and gets the file `last` after all others.
    """
    with writing_to(folder):
        place, exists = folder.resolve(), folder.is_dir()
        scratch = (place if exists else place.parent) / f".export.partial-{os.getpid()}"
        try:
            scratch.mkdir(parents=True)
            yield scratch
            if exists:
                for path in sorted(scratch.iterdir(), key=lambda path: path.name == last):
                    path.rename(place / path.name)
            else:
                scratch.rename(place)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def spooling(path: Path) -> Iterator[IO[bytes]]:
    """For long work. What is written waits in a file with no name, which even a kill takes away."""
    with writing_to(path):
        if _is_stream(path):
            with path.open("wb") as stream:
                yield stream
            return
        with tempfile.TemporaryFile(dir=path.resolve().parent) as spool:
            yield spool
            spool.seek(0)
            with replacing(path) as scratch, scratch.open("wb") as file:
                shutil.copyfileobj(spool, file)


def _is_stream(path: Path) -> bool:
    """A pipe or a device cannot be replaced, only written to."""
    if path.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder. Name a file.")
    return path.exists() and not path.is_file()


def _give_access(path: Path, like: os.stat_result) -> None:
    mode = like.st_mode
    if hasattr(os, "chown"):
        for owner, group in (-1, like.st_gid), (like.st_uid, -1):
            with suppress(OSError):  # only root gives a file away
                os.chown(path, owner, group)
    if path.stat().st_gid != like.st_gid:  # another group may do what everybody may
        mode = (mode & ~0o070) | (mode & 0o007) << 3
    path.chmod(mode)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=2) + "\n")


def remove_abandoned(path: Path) -> None:
    """Clear away the scratch files of `path` whose writers were killed."""
    start = f".{path.stem}.partial-"
    for scratch in path.parent.glob(f"{glob.escape(start)}*{glob.escape(path.suffix)}"):
        import psutil

        writer = scratch.name.removeprefix(start).removesuffix(path.suffix)
        # In a container, each run may have the same number.
        if writer.isdecimal() and (
            int(writer) == os.getpid() or not psutil.pid_exists(int(writer))
        ):
            with suppress(OSError):  # another user's
                _remove(scratch)


def remove_partial_files(folder: Path) -> None:
    """Clear away what a killed writer left. Only for a folder that nobody else is writing to."""
    for path in folder.glob(".*.partial-*"):
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
