"""A recording as a NumPy archive, with each step under its name."""

from pathlib import Path

import numpy as np

from glassformer.tracing.recording import Recording


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    arrays = {name: recording.values[name].numpy() for name in names or recording.values}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
