"""The bytes of a file, a pipe or standard input, unpacked if they are gzipped."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

from glassformer.errors import InputError

CHUNK_BYTES = 1 << 16
MAX_EXPANSION = 100  # text packs to about a third, and a workbook to about a tenth
FREE_EXPANSION_BYTES = 256 << 20  # below this size, any ratio is accepted

_GZIP_MARK = b"\x1f\x8b"


def name_of(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def is_pipe(path: Path) -> bool:
    """Whether `path` can be read only once."""
    with reading(path):
        return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def reading(path: Path | None) -> Iterator[None]:
    """Report a failure of the file system, or a damaged archive, as the user's error."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot unpack {name_of(path)}: it is damaged or cut short ({error}). "
            "Copy or download it again."
        ) from error
    except FileNotFoundError as error:
        raise InputError(f"Cannot read {path}: there is no such file. Check the path.") from error
    except IsADirectoryError as error:
        raise InputError(f"Cannot read {path}: it is a folder. Name a file.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name_of(path)}: {error.strerror or error}.") from error


def check_expansion(path: Path | None, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"Cannot read {name_of(path)}: it unpacks to more than {FREE_EXPANSION_BYTES >> 20} MB "
            f"and {MAX_EXPANSION} times its size, which real text does not. "
            "If you trust it, unpack it or save it as CSV first."
        )


class _Counted:
    """A stream that counts its bytes, as a pipe cannot tell its position."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self.count = 0

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self.count += len(data)
        return data


def read_chunks(path: Path | None) -> Iterator[bytes]:
    """Yield bytes as soon as they arrive. None is standard input."""
    with reading(path), ExitStack() as stack:
        stream = _standard_input() if path is None else stack.enter_context(path.open("rb"))
        if not stream.peek(2).startswith(_GZIP_MARK):
            yield from iter(lambda: stream.read1(CHUNK_BYTES), b"")
            return
        packed, unpacked = _Counted(stream), 0
        archive = stack.enter_context(gzip.GzipFile(fileobj=cast(io.BytesIO, packed), mode="rb"))
        while chunk := archive.read(CHUNK_BYTES):
            unpacked += len(chunk)
            check_expansion(path, packed.count, unpacked)
            yield chunk


def _standard_input() -> io.BufferedReader:
    if sys.stdin is None:
        raise InputError("Cannot read standard input: it is closed. Name a file.")
    stream = sys.stdin.buffer
    if isinstance(stream, io.BufferedReader):
        return stream
    return io.BufferedReader(io.BytesIO(stream.read()))  # a stand-in that cannot peek
