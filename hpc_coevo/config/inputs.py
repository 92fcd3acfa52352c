"""Settings that point at the user's files, code or Python objects, known by their content."""

import glob
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from hpc_coevo.errors import UserError
from hpc_coevo.identity.containers import linked_files, split_member
from hpc_coevo.identity.digests import Stamp, file_digest, file_stamp, short_digest
from hpc_coevo.identity.fingerprints import array_fingerprint
from hpc_coevo.identity.snapshots import take_snapshot
from hpc_coevo.identity.user_code import CodeInFile, PythonObject, UserCode

Found = TypeVar("Found")
# Under MPI, such a function lets the first rank read a large file on behalf of all.
ComputeOnce = Callable[[Callable[[], Any]], Any]


def _file_digest(path: Path, member: str) -> str:
    """The file's SHA-256 or, if it takes values from other files, a digest of them all."""
    digests = [file_digest(part) for part in (path, *linked_files(path, member))]
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _stamp(path: Path, member: str) -> tuple[Stamp, ...]:
    return tuple(file_stamp(part) for part in (path, *linked_files(path, member)))


@dataclass(frozen=True)
class Input:
    """A data file, or an array that was handed over from Python."""

    text: str  # as the user wrote it
    digest: str
    path: Path | None = None
    member: str = ""  # what follows the colon
    stamp: tuple[Stamp, ...] | None = None
    value: Any = field(default=None, compare=False)

    @property
    def identity(self) -> str:
        return f"{self.digest}:{self.member}" if self.member else self.digest

    def unchanged_path(self) -> Path:
        """The file, provided that it still holds what the run's id was derived from."""
        assert self.path is not None
        try:
            untouched = _stamp(self.path, self.member) == self.stamp
            if untouched or _file_digest(self.path, self.member) == self.digest:
                return self.path
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from None
        linked = ", or a file that it links to," if len(self.stamp or ()) > 1 else ""
        raise UserError(
            f"{self.path}{linked} has changed since this run was planned; plan it again"
        )


def _matching_files(folder: Path, pattern: str) -> list[str]:
    """The files that a pattern matches, and all those in the folders that it matches."""
    found = []
    for match in glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True):
        inside = os.path.join(glob.escape(match), "**")
        found += [match, *glob.glob(inside, root_dir=folder, recursive=True, include_hidden=True)]
    return sorted({name for name in found if (folder / name).is_file()})


@dataclass(frozen=True)
class FilePattern:
    """An entry of `problem.depends_on`, and the files that it matched when the run was planned."""

    text: str
    folder: Path
    files: tuple[Input, ...]

    @property
    def identity(self) -> str:
        return short_digest([(Path(file.text).name, file.digest) for file in self.files])

    def require_unchanged(self) -> None:
        for file in self.files:
            file.unchanged_path()
        if len(_matching_files(self.folder, self.text)) != len(self.files):
            raise UserError(f"{self.text} matches more files than when this run was planned")


@dataclass
class Locator:
    """Finds and hashes an experiment's inputs, each only once."""

    folder: Path
    overridden: frozenset[str] = frozenset()  # paths from the command line
    compute_once: ComputeOnce = lambda compute: compute()
    _known: dict[Any, Any] = field(default_factory=dict)

    def _once(self, key: Any, make: Callable[[], Found]) -> Found:
        if key not in self._known:
            self._known[key] = make()
        found: Found = self._known[key]
        return found

    def find(self, written: str, name: str) -> Path:
        """`name` beside the experiment file or, from the command line, in the working folder."""
        folders = [self.folder, *([Path.cwd()] if written in self.overridden else [])]
        places = [Path(os.path.abspath(folder / os.path.expanduser(name))) for folder in folders]
        found = sorted({place for place in places if place.exists()})
        if len(found) > 1 and not found[0].samefile(found[1]):
            raise UserError(f"{name} could be {found[0]} or {found[1]}; give the full path")
        return found[0] if found else places[0]

    def file(self, written: Any) -> Input:
        if isinstance(written, str | os.PathLike):
            text = os.fspath(written)
            return self._once(("file", text), lambda: self._file_with_member(text))
        return self._once(("array", id(written)), lambda: self._array(written))

    def code(self, written: Any, is_network: bool = False) -> UserCode:
        if callable(written):
            key = "object", id(written), is_network
            return self._once(key, lambda: self._python_object(written, is_network))
        return self._once(("code", str(written)), lambda: self._code_in_file(str(written)))

    def pattern(self, written: Any) -> FilePattern:
        if not isinstance(written, str | os.PathLike):
            raise ValueError('it should be a list of paths, such as ["mesh/*.dat"]')
        text = os.fspath(written)
        return self._once(("pattern", text), lambda: self._pattern(text))

    def _file_with_member(self, text: str) -> Input:
        name, member = split_member(text, lambda name: self.find(text, name).is_file())
        path = self._existing(text, name)
        read = self.compute_once(lambda: (_stamp(path, member), _file_digest(path, member)))
        return Input(text, read[1], path, member, read[0])

    def _array(self, value: Any) -> Input:
        if not hasattr(value, "__array__"):
            raise ValueError("it should be a path")
        digest = self.compute_once(lambda: array_fingerprint(value))
        return Input(f"<{type(value).__name__}>", digest, value=value)

    def _python_object(self, value: Any, is_network: bool) -> PythonObject:
        code = PythonObject(value, is_network)
        code.identity = self.compute_once(lambda: code.identity)  # ranks must agree on the id
        return code

    def _code_in_file(self, text: str) -> CodeInFile:
        name, _, member = text.rpartition(":")
        if not name.endswith(".py") or not member.isidentifier():
            raise ValueError("it should look like file.py:name")
        path = self._existing(text, name)
        snapshot = self.compute_once(lambda: take_snapshot(path))
        if not re.search(rf"\b{member}\b|import \*".encode(), snapshot.main.text):
            raise ValueError(f"{path} has no {member}")
        return CodeInFile(text, snapshot, member)

    def _pattern(self, text: str) -> FilePattern:
        names = self.compute_once(lambda: _matching_files(self.folder, text))
        if not names:
            raise ValueError(f"no file in {self.folder} matches {text}")
        return FilePattern(text, self.folder, tuple(self.file(self.folder / n) for n in names))

    def _existing(self, written: str, name: str) -> Path:
        path = self.find(written, name)
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        if not os.access(path, os.R_OK):
            raise ValueError(f"you may not read {path}")
        return path


Located = Input | UserCode | FilePattern


def _serialise(source: Located, info: SerializationInfo) -> str:
    return source.identity if info.context == "identity" else source.text


def _located_by(locate: Callable[[Locator, Any], Located]) -> PlainValidator:
    def validate(value: Any, info: ValidationInfo) -> Located:
        if isinstance(value, Located):
            return value
        return locate(info.context or Locator(Path()), value)

    return PlainValidator(validate)


_BY_TEXT_OR_CONTENT = PlainSerializer(_serialise)
File = Annotated[Input, _located_by(Locator.file), _BY_TEXT_OR_CONTENT]
Files = Annotated[FilePattern, _located_by(Locator.pattern), _BY_TEXT_OR_CONTENT]
Code = Annotated[UserCode, _located_by(Locator.code), _BY_TEXT_OR_CONTENT]
Network = Annotated[
    UserCode, _located_by(partial(Locator.code, is_network=True)), _BY_TEXT_OR_CONTENT
]
