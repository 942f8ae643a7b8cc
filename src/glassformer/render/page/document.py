"""Putting the template, the styles, the scripts and the data into one file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

_FOLDER = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\S+)";\n', re.MULTILINE)


def document(description: Mapping[str, Any], blobs: Iterable[str]) -> bytes:
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    styles = "".join(_read(path) for path in sorted((_FOLDER / "styles").glob("*.css")))
    page = environment.from_string(_read(_FOLDER / "page.html")).render(
        description=description, blobs=blobs, styles=styles, script=_bundle("main.js", set())
    )
    return page.encode()


def _bundle(name: str, done: set[str]) -> str:
    """A module after those that it imports. They share one scope, so their names must differ."""
    if name in done:
        return ""
    done.add(name)
    source = _read(_FOLDER / "scripts" / name)
    imported = "".join(_bundle(other, done) for other in _IMPORT.findall(source))
    return imported + re.sub(r"^export ", "", _IMPORT.sub("", source), flags=re.MULTILINE)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
