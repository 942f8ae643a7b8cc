"""Training that a recipe can ask for again: it starts, resumes, or finds itself done."""

from pathlib import Path
from typing import Any

import glassformer as gf
from glassformer.checkpoints.folder import UNFINISHED_RUN, is_model_folder


def train_once(*files: Path, output: Path, **options: Any) -> None:
    if not is_model_folder(output) or (output / UNFINISHED_RUN).exists():
        gf.train(*files, output=output, **options)
