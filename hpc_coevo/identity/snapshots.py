"""Snapshots of the user's Python files, so that later edits cannot change a planned run."""

import ast
import hashlib
import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from hpc_coevo.errors import UserError, suggestion


@dataclass(frozen=True)
class Sources:
    """A file and the modules beside it that it imports, directly or not."""

    main: Path
    modules: dict[str, tuple[Path, bytes]]

    @property
    def digest(self) -> str:
        texts = sorted(text for _, text in self.modules.values())
        return hashlib.sha256(b"\0".join(texts)).hexdigest()


def _imported_names(path: Path, text: bytes, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(text, str(path))
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            for alias in node.names:
                yield ".".join(filter(None, [*base, node.module, alias.name]))


def read_sources(main: Path) -> Sources:
    modules: dict[str, tuple[Path, bytes]] = {}

    def visit(name: str, path: Path) -> None:
        modules[name] = path, path.read_bytes()
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for imported in _imported_names(*modules[name], package):
            parts = imported.split(".")
            for depth in range(1, len(parts) + 1):
                place, dotted = main.parent.joinpath(*parts[:depth]), ".".join(parts[:depth])
                files = [f for f in (place / "__init__.py", Path(f"{place}.py")) if f.is_file()]
                if files and dotted not in modules and parts[0] != "hpc_coevo":
                    visit(dotted, files[0])

    visit("", main)
    return Sources(main, modules)


class _Snapshot(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Imports modules from a snapshot. `__file__` stays the original, to find data beside it."""

    def __init__(self) -> None:
        self.modules: dict[str, tuple[Path, bytes]] = {}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(fullname, self) if fullname in self.modules else None

    def get_filename(self, fullname: str) -> str:
        return str(self.modules[fullname][0])

    def get_data(self, path: str) -> bytes:
        return dict(self.modules.values())[Path(path)]


_snapshot = _Snapshot()


def load(sources: Sources, member: str) -> Any:
    """`member` of the snapshot's main file."""
    main = f"_user_{sources.digest[:16]}"
    modules = {name or main: source for name, source in sources.modules.items()}
    if modules != _snapshot.modules:
        for name in _snapshot.modules.keys() | modules.keys():
            sys.modules.pop(name, None)
        _snapshot.modules = modules
    if _snapshot not in sys.meta_path:
        sys.meta_path.insert(0, _snapshot)
    if str(sources.main.parent) not in sys.path:
        sys.path.append(str(sources.main.parent))
    try:
        module = importlib.import_module(main)
    except Exception as error:
        raise UserError(f"importing {sources.main} raised {error!r}") from None
    if not hasattr(module, member):
        names = [name for name, value in vars(module).items() if callable(value)]
        raise UserError(f"{sources.main} has no {member}; {suggestion(member, names)}")
    return getattr(module, member)
