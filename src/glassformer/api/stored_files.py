"""Files that a server holds for its clients: those that they sent, and those to be fetched."""

import math
import secrets
import time
from dataclasses import dataclass, field

_OVERHEAD = 1000  # bytes for each file, so that empty ones count too


@dataclass(frozen=True)
class StoredFile:
    name: str
    content: bytes
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    made: float = field(default_factory=time.monotonic)


class StoredFiles:
    """In memory, under tokens that cannot be guessed. The oldest make room for the new."""

    def __init__(self, most_bytes: int, seconds: float = math.inf) -> None:
        self._most_bytes, self._seconds = most_bytes, seconds
        self._kept: dict[str, StoredFile] = {}

    def add(self, file: StoredFile) -> str:
        self._kept[file.token], size = file, 0
        for one in reversed(list(self._kept.values())):
            size += len(one.content) + len(one.name) + _OVERHEAD
            if one is not file and (size > self._most_bytes or not self.get(one.token)):
                del self._kept[one.token]
        return file.token

    def get(self, token: str) -> StoredFile | None:
        found = self._kept.get(token)
        return found if found and time.monotonic() < found.made + self._seconds else None
