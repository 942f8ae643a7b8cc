"""A script or a notebook as its top-level statements, and the names that each sets or changes."""

import ast
import linecache
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

import msgspec

from glassformer.errors import InputError

DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef

_MAGIC = re.compile(r"^([ \t]*)(\w+ *= *)?[%!]{1,2}[^\s=].*", re.M)
_IN_PLACE = re.compile(r"append|extend|insert|update|setdefault|add|eval|register.*|.*[^_]_")


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    index: int
    sets: frozenset[str]
    changes: frozenset[str]
    is_last_resort: bool  # a loop, or a line of the main block: it may well train


def is_code(name: str) -> bool:
    return name.lower().endswith((".py", ".ipynb"))


def read_statements(path: Path, skipped: list[str]) -> list[Statement]:
    """Notes in `skipped` each cell that is not Python."""
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".ipynb":
            text = _cells(path, content, skipped)
        else:
            text = decode_source(content)
        nodes = ast.parse(text, str(path)).body
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (SyntaxError, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not valid: {type(error).__name__}: {error}") from error
    # For the line that an error message quotes
    linecache.cache[str(path)] = len(text), None, text.splitlines(keepends=True), str(path)
    statements: list[Statement] = []
    for node in nodes:
        is_main = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        for one in node.body if is_main and isinstance(node, ast.If) else [node]:
            last_resort = is_main or isinstance(one, ast.For | ast.While)
            changes = frozenset(() if is_main else _changed(one))
            statements.append(
                Statement(one, len(statements), frozenset(_set(one)), changes, last_resort)
            )
    return statements


def _cells(path: Path, content: bytes, skipped: list[str]) -> str:
    cells, texts = msgspec.json.decode(content.decode("utf-8-sig"), type=_Notebook).cells, []
    for number, cell in enumerate(cells, 1):
        text = "".join(cell.source) if cell.cell_type == "code" else ""
        for attempt in (text, _MAGIC.sub(r"\1pass", text)):
            with suppress(SyntaxError):
                ast.parse(attempt)
                texts.append(attempt)
                break
        else:
            skipped.append(f"Cell {number} of {path.name} is not valid Python, and was left out.")
    return "\n".join(texts)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Not those inside a definition or a comprehension, whose names are local."""
    yield node
    if not isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _set(statement: ast.stmt) -> Iterator[str]:
    for node in _own_nodes(statement):
        if isinstance(node, DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def annotated_names(statement: ast.stmt) -> list[str]:
    """Those in the annotations of a class's fields."""
    fields = [one for one in getattr(statement, "body", ()) if isinstance(one, ast.AnnAssign)]
    return [x.id for one in fields for x in ast.walk(one.annotation) if isinstance(x, ast.Name)]


def _changed(statement: ast.stmt) -> Iterator[str]:
    """As by `x.y = …`, `x[i] = …`, `x.append(…)` or `@add_to(x)`."""
    places: list[ast.AST] = [
        node
        for node in _own_nodes(statement)
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
    ]
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if _IN_PLACE.fullmatch(method):
            places.append(owner)
        case ast.FunctionDef(decorator_list=decorators):
            places += [x for one in decorators if isinstance(one, ast.Call) for x in one.args]
    for place in places:
        while isinstance(place, ast.Attribute | ast.Subscript):
            place = place.value
        if isinstance(place, ast.Name):
            yield place.id
