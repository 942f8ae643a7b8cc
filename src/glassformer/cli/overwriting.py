"""No command writes over what it reads. The files are found from the command's arguments."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from glassformer.errors import OutputError
from glassformer.files import is_same_file, require_not_input


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """The argument `output` is written. `model`, `example` and every other path are read."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        _check(arguments)
        command(**arguments)

    return run


def _check(arguments: dict[str, Any]) -> None:
    output: Path | None = arguments.get("output")
    inputs = {name: one for name, one in arguments.items() if isinstance(one, Path)}
    inputs.pop("output", None)
    if example := arguments.get("example"):
        inputs["example"] = Path(example)
    for subject in arguments.get("subjects", ()):  # FILE[:OBJECT]
        inputs |= {name: Path(name) for name in (subject, subject.rpartition(":")[0]) if name}

    for name in [*inputs.values(), "standard input"]:
        if is_same_file(sys.stdout, name if isinstance(name, Path) else sys.stdin):
            raise OutputError(f"Standard output goes to {name}, which is an input. Redirect it.")
    if output is None or not is_same_file(output, output):  # there is no file to lose
        return
    if is_same_file(output, sys.stdin):
        raise OutputError(
            f"Cannot write {output}: standard input is read from it. Name another output."
        )
    # /dev/stdout is meant to be that file.
    if is_same_file(output, sys.stdout) and output.parent not in (Path("/dev"), Path("/dev/fd")):
        raise OutputError(f"Both -o and standard output go to {output}. Drop or rename one.")
    inputs.pop("input_file", None)  # a file may be replaced by its own translation
    require_not_input([output], inputs.values())
    if "model" in arguments:
        from glassformer.api.folders import require_not_model_files

        require_not_model_files([output], arguments["model"])
