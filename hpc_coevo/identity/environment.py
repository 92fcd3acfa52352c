"""The state of this process in which the user's code runs: its imports, seeds and watcher."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from hpc_coevo.errors import UserError
from hpc_coevo.identity.digests import short_digest
from hpc_coevo.identity.import_hooks import after_import
from hpc_coevo.identity.locations import is_users_module, location_of
from hpc_coevo.identity.snapshots import MAIN, Snapshot, SnapshotImporter
from hpc_coevo.identity.usage import Usage
from hpc_coevo.identity.usage_log import UsageLog
from hpc_coevo.identity.variables import noting_own_changes
from hpc_coevo.identity.watching import call_users_code, watching
from hpc_coevo.randomness import seed_torch, seeded_global_generators

# What a module draws as it is imported is part of the problem, so no seed or worker may change it.
_IMPORT_SEED = 0


class KnownCode(Protocol):
    """What is known of a piece of the user's code before it runs."""

    @property
    def identity(self) -> str: ...

    @property
    def folder(self) -> Path: ...

    @property
    def snapshot(self) -> Snapshot | None: ...

    def frozen_files(self) -> dict[str, str]: ...

    def named_files(self) -> list[str]: ...

    def caches(self) -> list[Any]: ...


def _module_name(snapshot: Snapshot) -> str:
    """The file's own name, by which child processes can import it, unless a library has it."""
    name = snapshot.main.path.stem
    loaded = name in sys.modules and not is_users_module(sys.modules[name])
    if loaded or name in sys.stdlib_module_names or "." in name:
        return f"_user_{snapshot.digest[:16]}"
    return name


class Environment:
    """The modules that some code has imported, and what it has done with files.

    The modules are in `sys.modules` only while the code is in use. So the caller's own imports are
    left as they were, and the `model.py` of one folder is never taken for that of another.
    """

    def __init__(self) -> None:
        self.usage = Usage()
        self._importer = SnapshotImporter()
        self._modules: dict[str, ModuleType] = {}
        self._loaded: dict[tuple[Path, str], ModuleType] = {}
        self._search_path: list[str] = []
        self._watched_misses: dict[Any, int] = {}  # of each cached function, after the last run

    @contextlib.contextmanager
    def trusted_caches(self, caches: list[Any]) -> Iterator[None]:
        """Empty the caches that were filled unwatched, so that we see which files they read."""
        for cache in caches:
            filled_unwatched = cache.cache_info().misses != self._watched_misses.get(cache, 0)
            if filled_unwatched or self.usage.has_outdated_inputs:
                cache.cache_clear()
        try:
            yield
        finally:
            self._watched_misses.update({cache: cache.cache_info().misses for cache in caches})

    @contextlib.contextmanager
    def imports_in_place(self) -> Iterator[None]:
        modules_before, path_before = dict(sys.modules), list(sys.path)
        sys.modules.update(self._modules)
        sys.path[:] = dict.fromkeys([*self._search_path, *sys.path])
        sys.meta_path.insert(0, self._importer)
        try:
            yield
        finally:
            sys.meta_path.remove(self._importer)
            self._search_path, sys.path[:] = list(sys.path), path_before
            self._put_modules_away(modules_before)

    def _put_modules_away(self, before: dict[str, ModuleType]) -> None:
        new = {name: m for name, m in list(sys.modules.items()) if before.get(name) is not m}
        users = {name: module for name, module in new.items() if is_users_module(module)}
        # A compiled module cannot be imported a second time, so its package stays.
        compiled = {
            n.split(".")[0] for n, m in users.items() if str(location_of(m)).endswith(".so")
        }
        self._modules = {n: m for n, m in users.items() if n.split(".")[0] not in compiled}
        for name in self._modules:
            del sys.modules[name]
        sys.modules.update({name: m for name, m in before.items() if name not in sys.modules})

    def load(self, snapshot: Snapshot) -> ModuleType:
        """Import a snapshot's main file, once."""
        key = snapshot.main.path, snapshot.digest
        if key not in self._loaded:
            self._loaded[key] = self._import(snapshot)
            self._note_modules_in(self._loaded[key], set())
            self._refuse_two_versions(snapshot)
        return self._loaded[key]

    def _import(self, snapshot: Snapshot) -> ModuleType:
        main, path = _module_name(snapshot), snapshot.main.path
        for key, source in snapshot.modules.items():
            name = main if key == MAIN else key
            if self._importer.sources.get(name) != source:
                self._importer.sources[name] = source
                sys.modules.pop(name, None)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # last, so that no file there hides a library of ours
        importlib.invalidate_caches()
        try:
            with seeded_global_generators(_IMPORT_SEED):
                module: ModuleType = call_users_code(importlib.import_module, main)
        except SystemExit as exit:
            raise UserError(
                f"{path} called sys.exit({exit.code!r}) while it was being imported; "
                'put what only a script should do under `if __name__ == "__main__":`'
            ) from None
        except Exception as error:
            raise UserError(f"importing {path} raised {error!r}") from None
        return module

    def _note_modules_in(self, module: ModuleType, seen: set[str]) -> None:
        """No hook sees the import of a module that the caller had imported already."""
        for value in list(vars(module).values()):
            name = value.__name__ if isinstance(value, ModuleType) else _defining_module(value)
            if name not in seen and is_users_module(other := sys.modules.get(name)):
                seen.add(name)
                if name not in self._importer.sources and name != "__main__":
                    self.usage.read(str(location_of(other)))
                self._note_modules_in(sys.modules[name], seen)

    @staticmethod
    def _refuse_two_versions(snapshot: Snapshot) -> None:
        for path, text in snapshot.modules.values():
            if snapshot.spawns and (not path.exists() or path.read_bytes() != text):
                raise UserError(
                    f"{path} has changed since this run was planned, and the processes that it "
                    "starts would import the new one; plan the run again"
                )


def _defining_module(value: object) -> str:
    return str(getattr(value, "__module__", "")) if callable(value) else ""


_environments: dict[str, Environment] = {}
_in_use: list[tuple[Sequence[KnownCode], Environment]] = []


def _environment_for(codes: Sequence[KnownCode], from_files: bool) -> Environment:
    key = short_digest([(code.identity, str(code.folder), code.frozen_files()) for code in codes])
    known = _environments.get(key)
    if known is None or (from_files and known.usage.has_changed_inputs()):
        _environments[key] = Environment()
    return _environments[key]


@functools.cache
def _seed_torch_on_import() -> None:
    after_import("torch", lambda _: seed_torch())


@contextlib.contextmanager
def running(codes: Sequence[KnownCode], log: UsageLog | None = None) -> Iterator[Environment]:
    """Get ready to load and call these pieces of code, and write the files they use to `log`.

    Inside a block for the same code, the outer one serves.
    """
    for covered, environment in reversed(_in_use):
        if all(code in covered for code in codes):
            yield environment
            return
    if not codes:
        yield Environment()
        return
    from_files = any(code.snapshot for code in codes)
    environment = _environment_for(codes, from_files)
    usage = environment.usage
    usage.begin_run(log)
    for code in codes:
        for path, digest in code.frozen_files().items():
            usage.frozen(path, digest)
        for name in code.named_files():
            usage.read(name, may_write=True)
    _seed_torch_on_import()
    imports = environment.imports_in_place() if from_files else contextlib.nullcontext()
    caches = environment.trusted_caches([cache for code in codes for cache in code.caches()])
    _in_use.append((codes, environment))
    try:
        with (
            imports,
            caches,
            noting_own_changes(),
            watching(usage),
            seeded_global_generators(_IMPORT_SEED),
        ):
            yield environment
    finally:
        _in_use.remove((codes, environment))
        with contextlib.suppress(UserError):  # a run that finishes reports that itself
            usage.settle()
