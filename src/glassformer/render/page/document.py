"""Putting the template, the styles, the scripts and the data into one file."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

_FOLDER = Path(__file__).parent


def document(description: Mapping[str, Any], blobs: Iterable[str], *others: Path) -> bytes:
    """Other kinds of page add their folders' styles and scripts. The last has the template."""
    folders = [_FOLDER, _FOLDER / "answer", *others]  # every page may show an answer
    loader = FileSystemLoader([*others[-1:], _FOLDER])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    styles = _font_face() + "".join(_read(path) for path in _files(folders, "styles/*.css"))
    page = environment.get_template("page.html").render(
        description=description, blobs=blobs, styles=styles, modules=_modules(folders)
    )
    return page.encode()


def _font_face() -> str:
    """Without a font that is made for maths, Chromium draws no root and stretches no bracket."""
    encoded = base64.b64encode((_FOLDER / "font/glassformer-math.woff").read_bytes()).decode()
    source = f"url(data:font/woff;base64,{encoded})"
    return (
        "/* A subset of Latin Modern Math (www.gust.org.pl), under the GUST Font License */\n"
        f'@font-face {{ font-family: "Glassformer Math"; src: {source} }}'
    )


def _modules(folders: list[Path]) -> dict[str, str]:
    """The import map. A data: URL is no base for "./dom.js", so scripts import "page/dom.js"."""
    modules = {}
    for path in _files(folders, "scripts/*.js"):
        name = f"page/{path.name}"
        source = f"{_read(path)}//# sourceURL={name}\n"  # its name in a stack trace
        encoded = base64.b64encode(source.encode()).decode()
        modules[name] = f"data:text/javascript;base64,{encoded}"
    return modules


def _files(folders: list[Path], pattern: str) -> list[Path]:
    return [path for folder in dict.fromkeys(folders) for path in sorted(folder.glob(pattern))]


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
