"""Snapshots of the user's Python files, so that later edits cannot change a planned run."""

import ast
import hashlib
import importlib.abc
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NamedTuple

from hpc_coevo.errors import UserError

MAIN = ""  # the key of the file that the user has named


class SourceText(NamedTuple):
    path: Path
    text: bytes


@dataclass(frozen=True)
class Snapshot:
    """A file and the modules beside it that it imports by name, directly or not."""

    modules: dict[str, SourceText]
    imported: frozenset[str]  # the top-level names of all that they import
    texts: frozenset[str]  # the strings that are written in them

    @property
    def main(self) -> SourceText:
        return self.modules[MAIN]

    @property
    def spawns(self) -> bool:
        """Whether it may start fresh Pythons, which import it from the disk and are not watched."""
        return "joblib" in self.imported or not self.texts.isdisjoint({"spawn", "forkserver"})

    def mentions(self, word: str) -> bool:
        return any(word.encode() in source.text for source in self.modules.values())

    @property
    def digest(self) -> str:
        texts = sorted(source.text for source in self.modules.values())
        return hashlib.sha256(b"\0".join(texts)).hexdigest()


def _parsed(source: SourceText) -> ast.AST:
    try:
        return ast.parse(source.text, str(source.path))
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise UserError(f"{source.path}, line {line}: {cause}") from None


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            # One leading dot is the package itself, and each further one goes a level up.
            parts = package.split(".")
            base = parts[: len(parts) + 1 - node.level] if node.level else []
            for alias in node.names:
                yield ".".join(filter(None, [*base, node.module, alias.name]))


def _modules_on_the_way(folder: Path, dotted: str) -> Iterator[tuple[str, Path]]:
    """The files in `folder` that importing `a.b.c` runs: those of a, a.b and a.b.c."""
    parts = dotted.split(".")
    for depth in range(1, len(parts) + 1):
        place = folder.joinpath(*parts[:depth])
        for file in place / "__init__.py", Path(f"{place}.py"):
            if file.is_file():
                yield ".".join(parts[:depth]), file
                break


def take_snapshot(main: Path) -> Snapshot:
    modules: dict[str, SourceText] = {}
    imported: set[str] = set()
    texts: set[str] = set()

    def visit(name: str, path: Path) -> None:
        modules[name] = SourceText(path, path.read_bytes())
        tree = _parsed(modules[name])
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        texts.update(value for value in constants if isinstance(value, str))
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for dotted in _imported_names(tree, package):
            imported.add(top := dotted.partition(".")[0])
            for found, file in _modules_on_the_way(main.parent, dotted):
                if found not in modules and top != "hpc_coevo":
                    visit(found, file)

    visit(MAIN, main)
    return Snapshot(modules, frozenset(imported), frozenset(texts))


class SnapshotImporter(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports modules from snapshots. `__file__` stays the original, to find data beside it."""

    def __init__(self) -> None:
        self.sources: dict[str, SourceText] = {}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(fullname, self) if fullname in self.sources else None

    def get_filename(self, fullname: str) -> str:
        return str(self.sources[fullname].path)

    def get_data(self, path: str) -> bytes:
        texts = dict(self.sources.values())
        return texts[Path(path)] if Path(path) in texts else Path(path).read_bytes()
