"""A corpus's pairs, as training reads them. It needs no torch."""

from collections.abc import Callable, Iterator
from pathlib import Path

from glassformer.corpus.filtering import LeftOut, usable_pairs
from glassformer.corpus.reading import open_corpus


def read_pairs(
    file: Path,
    target_file: Path | None,
    columns: str | None,
    encoding: str | None,
    tell: Callable[[str], None],
) -> Iterator[dict[str, str]]:
    """It tells first what was chosen, and last what was left out."""
    pairs = open_corpus(file, target_file, columns=columns, encoding=encoding)
    for choice in pairs.choices:
        tell(choice)
    left_out, count = LeftOut(), 0
    for pair in usable_pairs(pairs, left_out):
        yield {"source": pair.source, "target": pair.target}
        count += 1
    for line in [f"Pairs: {count:,}", *left_out.summary()]:
        tell(line)
