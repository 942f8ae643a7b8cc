"""Files whose top-level statements run only when a name that they set is looked up.

Python asks `__builtins__` for a global that is not there yet, and that is where they are run. So
a plot, a download or a training loop that nothing reads is never reached.
"""

import __future__

import ast
import builtins
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from glassformer.checks.arguments import COMMON, MODEL, user_setting
from glassformer.checks.calling import error_text
from glassformer.checks.loading.missing_package import MissingPackage
from glassformer.checks.loading.statements import Statement, annotated_names, read_statements
from glassformer.checks.names import role_of

_MOST_PARENTS = 4  # in which the root of a repository is sought
_UNSET = object()
_FAILED: Mapping[str, Any] = {}  # the result of a statement that raised


class _LazyBuiltins(dict[str, Any]):
    def __init__(self, find: Callable[[str], Any], **known: Any) -> None:
        super().__init__(known)
        self._find = find

    def __missing__(self, name: str) -> Any:
        if (found := self._find(name)) is _UNSET:
            raise KeyError(name)
        return found


class LazyFile:
    def __init__(self, path: Path, project: "Project") -> None:
        self.path, self._project, self._folder = path, project, path.resolve().parent
        self.statements = read_statements(path, project.notes) if path.is_file() else []
        self.results: dict[Statement, Mapping[str, Any]] = {}
        self._now = len(self.statements)  # only earlier statements count while one is running
        self._seeking: set[tuple[Statement, str]] = set()
        self.module = ModuleType(f"_verified_{len(project.files)}")
        # Python reads these two past `__missing__`.
        known = {"__import__": self._import, "__build_class__": builtins.__build_class__}
        lazy = _LazyBuiltins(self._global, **known)
        vars(self.module).update(__builtins__=lazy, __getattr__=self._attribute, __file__=str(path))
        sys.modules[self.module.__name__] = self.module

    def _global(self, name: str) -> Any:
        if (found := self._value(name)) is _UNSET:
            return getattr(builtins, name, _UNSET)
        if self._now == len(self.statements):
            vars(self.module)[name] = found
        return found

    def _attribute(self, name: str) -> Any:
        found = _UNSET if name.startswith("__") else self._value(name)
        if found is _UNSET and self.path.stem == "__init__":
            found = self._project.module_at(self._folder / name) or _UNSET
        if found is _UNSET:
            raise AttributeError(f"{self.path} has no '{name}'")
        return found

    def _value(self, name: str) -> Any:
        earlier = self.statements[: self._now]
        setters = [one for one in reversed(earlier) if not {name, "*"}.isdisjoint(one.sets)]
        if any(name in one.sets for one in setters) and (given := user_setting(name)):
            return given[0]
        for setter in sorted(setters, key=lambda one: one.is_last_resort):
            if name in setter.sets:
                found = self._run(setter).get(name, _UNSET)
            else:
                found = self._from_star_import(setter, name)
            if found is not _UNSET:
                for later in earlier[setter.index + 1 :]:
                    if name in later.changes and not isinstance(found, ModuleType):
                        self._run(later)
                return found
            if self.results.get(setter) is _FAILED:  # an earlier draft must not stand in
                return self._stand_in(name)
        return _UNSET

    def _stand_in(self, name: str) -> Any:
        if (size := (MODEL | COMMON).get(role_of(name, MODEL | COMMON) or "")) is None:
            return _UNSET
        self._project.notes.append(f"In {self.path.name}, {name} was set to {size!r}.")
        return size

    def _from_star_import(self, statement: Statement, name: str) -> Any:
        for node in ast.walk(statement.node):
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                module = self._import(node.module or "", fromlist=["*"], level=node.level)
                if isinstance(module, MissingPackage) or (statement, name) in self._seeking:
                    continue
                self._seeking.add((statement, name))  # two files may import all of each other
                try:
                    if name in getattr(module, "__all__", [name]):
                        return getattr(module, name, _UNSET)
                finally:
                    self._seeking.remove((statement, name))
        return _UNSET

    def _run(self, statement: Statement) -> Mapping[str, Any]:
        if statement not in self.results:
            self.results[statement] = scope = dict[str, Any]()
            code = ast.Module([statement.node], [])
            flags = __future__.annotations.compiler_flag
            before, self._now = self._now, statement.index
            try:
                for name in annotated_names(statement.node):  # typing looks past `__missing__`
                    if (value := self._value(name)) is not _UNSET:
                        vars(self.module)[name] = value
                exec(compile(code, self.path, "exec", flags, True), vars(self.module), scope)
            except (Exception, SystemExit) as error:
                self.results[statement] = _FAILED
                where = f"Line {statement.node.lineno} of {self.path.name}"
                self._project.notes.append(f"{where} was left out. {error_text(error)}")
            finally:
                self._now = before
        return self.results[statement]

    def _import(
        self, name: str, _: Any = None, __: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        first, *rest = name.split(".")
        if level and "site-packages" in (parts := self._folder.parts):  # a library needs no care
            package = ".".join(parts[parts.index("site-packages") + 1 :])
            return builtins.__import__(name, {"__package__": package}, {}, fromlist, level)
        if level:
            top = self._project.module_at(self.path.resolve().parents[level - 1] / first)
        else:
            top = self._project.find(first, self._folder, is_package=bool(rest))
        if top is None:
            try:
                return builtins.__import__(name, {}, {}, fromlist, level)
            except ImportError as error:
                self._project.notes.append(f"It ran without {name}: {error}.")
                return MissingPackage(name)
        if not (fromlist and rest):
            return top
        inner = self._project.module_at(Path(str(top.__file__)).parent.joinpath(*rest))
        if inner is None:
            raise ModuleNotFoundError(f"No module named '{name}'")
        return inner


class Project:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.files: dict[Path, LazyFile] = {}

    def file(self, path: Path) -> LazyFile:
        if (key := path.resolve()) not in self.files:
            self.files[key] = LazyFile(path, self)
        return self.files[key]

    def module_at(self, place: Path) -> ModuleType | None:
        if (script := place.parent / f"{place.name}.py").is_file():
            return self.file(script).module
        return self.file(place / "__init__.py").module if any(place.glob("**/*.py")) else None

    def find(self, name: str, folder: Path, is_package: bool) -> ModuleType | None:
        """Beside the file as in Python or, unless it is installed, in a folder above."""
        folders = folder, *folder.parents[:_MOST_PARENTS]
        spec = None if name in sys.modules else find_spec(name)
        is_theirs = spec and any(
            Path(one).parent in folders
            for one in spec.submodule_search_locations or [spec.origin or ""]
        )
        # In a package, a file such as torch.py does not hide the library of that name.
        hides = (folder / f"{name}.py").is_file() and not (folder / "__init__.py").is_file()
        if (name in sys.modules or spec) and not is_theirs and not hides:
            return None
        places = (one / name for one in folders if not is_package or (one / name).is_dir())
        return next(filter(None, map(self.module_at, places)), None)

    def remarks(self, main: LazyFile) -> list[str]:
        unrun = [one for one in main.statements if one not in main.results]
        acting = (one.node for one in unrun if not isinstance(one.node, _INERT))
        lines = [str(one.lineno) for one in acting if not ast.get_docstring(ast.Module([one], []))]
        listed = ", ".join(lines[:8]) + (", …" if len(lines) > 8 else "")
        left = f"no top-level code of {main.path.name} at line {listed}, which was not run"
        return [*dict.fromkeys(self.notes), *([f"It needs {left}."] if lines else [])]


_INERT = ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Pass


@contextmanager
def open_project() -> Iterator[Project]:
    project, arguments = Project(), sys.argv
    sys.argv = arguments[:1]  # for their argparse
    try:
        yield project
    finally:
        sys.argv = arguments
        for file in project.files.values():
            sys.modules.pop(file.module.__name__, None)
