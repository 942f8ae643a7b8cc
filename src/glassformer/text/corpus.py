"""Pairs of texts, from whichever files they were saved in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from glassformer.errors import InputError
from glassformer.text.lines import choose_encoding, read_lines


class Pair(NamedTuple):
    source: str
    target: str
    line: int

    @property
    def has_empty_side(self) -> bool:
        return not (self.source.strip() and self.target.strip())


@dataclass(frozen=True)
class Corpus:
    read: Callable[[], Iterator[Pair]]
    choices: list[str]

    def __iter__(self) -> Iterator[Pair]:
        return self.read()


def open_corpus(
    path: Path,
    target_path: Path | None = None,
    *,
    columns: str | None = None,
    encoding: str | None = None,
) -> Corpus:
    def read() -> Iterator[Pair]:
        if target_path is None:
            for number, line in enumerate(read_lines(path, encoding), 1):
                source, target, *_ = [*line.split("\t"), ""]
                yield Pair(source, target, number)
        else:
            both = zip(read_lines(path, encoding), read_lines(target_path, encoding), strict=False)
            for number, (source, target) in enumerate(both, 1):
                yield Pair(source, target, number)

    if target_path is not None:
        counts = [sum(1 for _ in read_lines(p, encoding)) for p in (path, target_path)]
        if counts[0] != counts[1]:
            raise InputError(f"{path} has {counts[0]} lines and {target_path} has {counts[1]}.")
    if not any(pair.source and pair.target for pair in read()):
        raise InputError(f"{path} holds no pairs.")
    return Corpus(read, [f"Encoding: {choose_encoding(path, encoding)}"])
