"""A folder of pictures, with a subfolder to each label."""

from collections.abc import Iterator
from pathlib import Path

from glassformer.errors import InputError

_OF_THE_SYSTEM = ("thumbs.db", "desktop.ini", "__macosx")


def files_in(folder: Path) -> list[Path]:
    """At any depth and in a fixed order, without those that a file manager hides."""
    try:
        return list(_walk(folder, frozenset()))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    for path in sorted(folder.iterdir()):
        if not (path.name.startswith(".") or path.name.lower() in _OF_THE_SYSTEM):
            yield from _walk(path, above | {real}) if path.is_dir() else [path]


def labelled_pictures(folder: Path) -> list[tuple[Path, str]]:
    """The label is empty for a file that lies in no subfolder."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name one with a subfolder to each label.")
    parts = {path: path.relative_to(folder).parts for path in files_in(folder)}
    return [(path, one[0] if len(one) > 1 else "") for path, one in parts.items()]
