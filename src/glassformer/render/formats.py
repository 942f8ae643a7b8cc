"""Saving a recording in the format that a file's extension names."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from glassformer.errors import ConfigError
from glassformer.files import replacing
from glassformer.steps.table import matching
from glassformer.tracing.recording import Recording

# Each module has `write(recording, names, path)`, and is imported only if it is needed.
_WRITERS = {
    ".html": "page",
    ".md": "document.markdown",
    ".tex": "document.latex",
    ".svg": "figure.sheet",
    ".png": "figure.sheet",
    ".pdf": "figure.sheet",
    ".npz": "arrays",
}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise ConfigError(f"Cannot tell the format of {path}. End it with {', '.join(_WRITERS)}.")


def save(recording: Recording, path: Path, steps: Sequence[str] | None = None) -> None:
    """`steps` are globs. Without them, each format shows what suits it."""
    check_format(path)
    names = None if steps is None else matching(recording.values, steps)
    writer = import_module(f"glassformer.render.{_WRITERS[path.suffix.lower()]}")
    with replacing(path) as scratch:
        writer.write(recording, names, scratch)
