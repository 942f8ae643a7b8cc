"""The public `train`."""

from collections.abc import Mapping
from os import fspath
from pathlib import Path
from typing import Any

from glassformer.api.model import Model, StrPath, load
from glassformer.checkpoints.model_files import model_files
from glassformer.devices import choose_device
from glassformer.errors import OutputError
from glassformer.files import require_not_input
from glassformer.render.page import watch as watch_page
from glassformer.training.run import run
from glassformer.training.run_folder import RunFolder
from glassformer.training.settings import Request, read_settings


def train(
    file: StrPath,
    target_file: StrPath | None = None,
    *,
    output: StrPath,
    valid: StrPath | None = None,
    valid_target: StrPath | None = None,
    task: str | None = None,
    preset: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    init: StrPath | None = None,
    lora: int | None = None,
    vectors: StrPath | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    columns: str | None = None,
    encoding: str | None = None,
    prefix: str | None = None,
    watch: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Model:
    """Train a model into the folder `output`, or resume there, and return the best one.

    The arguments are the flags of `glassformer train`; `settings` holds its `--set` keys.
    """
    request = Request(
        file=Path(file),
        target_file=_path(target_file),
        valid=_path(valid),
        valid_target=_path(valid_target),
        task=task,
        preset=preset,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        seed=seed,
        init=None if init is None else fspath(init),
        lora=lora,
        vectors=_path(vectors),
        settings=read_settings(_path(config), settings or {}),
        columns=columns,
        encoding=encoding,
        prefix=prefix,
        watch=watch,
    )
    for folder in filter(None, (request.file, request.valid)):
        if folder.is_dir() and Path(output).resolve().is_relative_to(folder.resolve()):
            raise OutputError(f"{output} lies in {folder}, and would be read as pictures. Move it.")
    if replaced := RunFolder(Path(output)).replaced_files():
        named = file, target_file, valid, valid_target, vectors, config
        require_not_input(replaced, [Path(name) for name in named if name is not None])
        require_not_input(replaced, [] if request.init is None else model_files(request.init))
    run(request, Path(output), choose_device(device), overwrite, watch_page.write)
    return load(output, device=device)


def _path(name: StrPath | None) -> Path | None:
    return None if name is None else Path(name)
