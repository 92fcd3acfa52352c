"""A piece of the user's code: a name in a Python file, or an object handed over from Python."""

import abc
import hashlib
import os
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from hpc_coevo.errors import UserError
from hpc_coevo.identity import variables
from hpc_coevo.identity.digests import file_digest, short_digest
from hpc_coevo.identity.environment import running
from hpc_coevo.identity.fingerprints import Fingerprint
from hpc_coevo.identity.locations import location_of
from hpc_coevo.identity.shipping import pickled_with_modules, unpickled
from hpc_coevo.identity.snapshots import MAIN, Snapshot
from hpc_coevo.identity.watching import call_users_code
from hpc_coevo.messages import suggestion

# Libraries read these formats in C, unseen by any hook, so naming such a file counts as using it.
_READ_IN_C = (".nc", ".nc4", ".cdf", ".parquet", ".feather", ".arrow", ".tif", ".tiff", ".onnx")
_LONGEST_PATH = 4096  # Linux's PATH_MAX
_MOST_PLACES = 20_000  # to look up; strings that give more are data, not names
_FOLDER_DEPTH = 2  # of the folders in a path that is put together as `HERE / "a" / "b" / "c.nc"`

# A run can change what a callable holds, such as a count of its calls. That is no edit, so the
# digest that a callable has after a run stands for the one that it had before. The key also holds
# the digests of its modules' files, since a run may have imported one that is edited afterwards.
_digests_before_runs: dict[str, str] = {}


def _source_digests(fingerprint: Fingerprint) -> dict[str, str]:
    sources = (str(location_of(module)) for module in fingerprint.modules.values())
    return {path: file_digest(path) for path in sources if os.path.isfile(path)}


def _is_read_in_c(name: str) -> bool:
    return name.lower().endswith(_READ_IN_C)


def _existing(
    names: list[str], folders: Collection[str], exists: Callable[[str], bool]
) -> set[str]:
    if len(names) * len(folders) > _MOST_PLACES:
        return set()
    places = (os.path.join(folder, name) for folder in folders for name in names)
    return set(filter(exists, places))


def _existing_files(texts: Iterable[str], folder: Path) -> list[str]:
    """The files that these strings name, from the working folder or from `folder`.

    Those that are read in C are also looked for in the folders that the strings name.
    """
    names = [text for text in texts if 0 < len(text) < _LONGEST_PATH]
    folders, read_in_c = {"", str(folder)}, list(filter(_is_read_in_c, names))
    files = _existing(names, folders, os.path.isfile)
    if read_in_c:
        for _ in range(_FOLDER_DEPTH):
            folders = _existing(names, folders, os.path.isdir)
            files |= _existing(read_in_c, folders, os.path.isfile)
    return sorted(files)


class UserCode(abc.ABC):
    """A fitness function, a network or a method of the user's.

    Attributes:
        text: How the user wrote it, for messages and reports.
        identity: What stands for it in a run's id.
        folder: The folder from which the files that it uses are named.
        snapshot: Its source as it was when the run was planned, if it is in a file.
        obstacle: Why it gets a new identity each time, if it does.
    """

    text: str
    identity: str
    folder: Path
    snapshot: Snapshot | None = None
    obstacle: str | None = None

    @abc.abstractmethod
    def load_object(self) -> Any:
        """The function, class or other object itself."""

    @abc.abstractmethod
    def frozen_files(self) -> dict[str, str]:
        """The digests, by path, of source files that were read when the run was planned."""

    @abc.abstractmethod
    def named_files(self) -> list[str]:
        """Files that it may read where no hook would see it."""

    def caches(self) -> list[Any]:
        """Its functions under `functools.cache` that may have been called before any run."""
        return []

    def accept_own_changes(self) -> None:  # noqa: B027
        """Call this after running it, so that running it does not count as editing it."""


class CodeInFile(UserCode):
    """What `file.py:member` names."""

    snapshot: Snapshot

    def __init__(self, text: str, snapshot: Snapshot, member: str) -> None:
        self.text, self.snapshot, self._member = text, snapshot, member
        self.identity, self.folder = f"{snapshot.digest}:{member}", snapshot.main.path.parent
        reads_variables = any(map(snapshot.mentions, variables.READERS))
        if reads_variables and (named := variables.named_variables(snapshot.texts)):
            self.identity += f":{short_digest(named)}"

    def load_object(self) -> Any:
        with running([self]) as environment:
            module = environment.load(self.snapshot)
        if not hasattr(module, self._member):
            names = [name for name, value in vars(module).items() if callable(value)]
            hint = suggestion(self._member, names)
            raise UserError(f"{self.snapshot.main.path} has no {self._member}; {hint}")
        return getattr(module, self._member)

    def frozen_files(self) -> dict[str, str]:
        # The id only shows which texts there are, so two helpers could swap theirs unnoticed.
        helpers = (source for name, source in self.snapshot.modules.items() if name != MAIN)
        return {str(path): hashlib.sha256(text).hexdigest() for path, text in helpers}

    def named_files(self) -> list[str]:
        texts, spawns = self.snapshot.texts, self.snapshot.spawns
        if not spawns and not any(map(_is_read_in_c, texts)):
            return []
        files = _existing_files(texts, self.folder)
        return [file for file in files if spawns or _is_read_in_c(file)]


class PythonObject(UserCode):
    """A callable from the caller's Python.

    Args:
        value: The callable.
        is_network: Whether it is an encoder or a decoder, whose weights each cell draws anew.
    """

    def __init__(self, value: Any, is_network: bool = False) -> None:
        self._value, self._copy = value, b""
        self._is_network = is_network
        self.text = f"<{getattr(value, '__name__', type(value).__name__)}>"
        script = location_of(sys.modules.get("__main__"))
        self.folder = Path(script).parent if script else Path.cwd()
        fingerprint = Fingerprint(value, is_network)
        self._frozen = _source_digests(fingerprint)
        as_it_is_now = short_digest(fingerprint.digest, self._frozen)
        self.identity = _digests_before_runs.get(as_it_is_now, fingerprint.digest)
        self.obstacle, self._caches = fingerprint.obstacle, fingerprint.caches
        self._repeatable, self._modules = fingerprint.repeatable, list(fingerprint.modules.values())
        folders = {self.folder, *(Path(source).parent for source in self._frozen)}
        named = {name for folder in folders for name in _existing_files(fingerprint.texts, folder)}
        self._named = sorted(named - self._frozen.keys() - {script})

    def load_object(self) -> Any:
        if self._value is None:
            self._value = call_users_code(unpickled, self._copy)
        return self._value

    def frozen_files(self) -> dict[str, str]:
        return self._frozen

    def named_files(self) -> list[str]:
        return self._named

    def caches(self) -> list[Any]:
        return self._caches

    def accept_own_changes(self) -> None:
        if self._repeatable:
            now = Fingerprint(self._value, self._is_network)
            _digests_before_runs[short_digest(now.digest, _source_digests(now))] = self.identity

    def __getstate__(self) -> dict[str, Any]:
        """The object travels as bytes, so that it is unpickled only where that is watched."""
        self._copy = self._copy or pickled_with_modules(self._value, self._modules)
        return vars(self) | {"_value": None, "_modules": [], "_caches": [], "_repeatable": False}
