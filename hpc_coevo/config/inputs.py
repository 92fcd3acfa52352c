"""Settings that point at the user's files, code or Python objects, known by their content."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from hpc_coevo.errors import UserError
from hpc_coevo.identity import snapshots
from hpc_coevo.identity.containers import linked_files, split_member


def _file_digest(path: Path, member: str) -> str:
    """The file's SHA-256 or, if it takes values from other files, a digest of them all."""
    digests = []
    for part in path, *linked_files(path, member):
        with part.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _stamp(path: Path, member: str) -> tuple[tuple[int, int], ...]:
    statuses = [part.stat() for part in (path, *linked_files(path, member))]
    return tuple((status.st_size, status.st_mtime_ns) for status in statuses)


@dataclass(frozen=True)
class Input:
    """A file, a name in a Python file, or an object handed over from Python."""

    text: str  # as the user wrote it
    digest: str
    path: Path | None = None
    member: str = ""  # what follows the colon
    stamp: tuple[tuple[int, int], ...] | None = None
    sources: snapshots.Sources | None = field(default=None, compare=False)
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

    def load_object(self) -> Any:
        return self.value if self.sources is None else snapshots.load(self.sources, self.member)


@dataclass
class Locator:
    """Finds and hashes an experiment's inputs, each only once."""

    folder: Path
    overridden: frozenset[str] = frozenset()  # paths from the command line
    # Under MPI this lets one rank read a large file on behalf of all.
    share: Callable[[Callable[[], Any]], Any] = lambda compute: compute()
    _known: dict[Any, Input] = field(default_factory=dict)

    def find(self, written: str, name: str) -> Path:
        """`name` beside the experiment file or, from the command line, in the working folder."""
        folders = [self.folder, *([Path.cwd()] if written in self.overridden else [])]
        places = [Path(os.path.abspath(folder / os.path.expanduser(name))) for folder in folders]
        found = sorted({place for place in places if place.exists()})
        if len(found) > 1 and not found[0].samefile(found[1]):
            raise UserError(f"{name} could be {found[0]} or {found[1]}; give the full path")
        return found[0] if found else places[0]

    def file(self, written: Any) -> Input:
        if not isinstance(written, str | os.PathLike):
            return self._object(written)
        text = os.fspath(written)
        if text not in self._known:
            name, member = split_member(text, lambda name: self.find(text, name).is_file())
            path = self._existing(text, name)
            stamp, digest = self.share(lambda: (_stamp(path, member), _file_digest(path, member)))
            self._known[text] = Input(text, digest, path, member, stamp)
        return self._known[text]

    def code(self, written: Any) -> Input:
        if callable(written):
            return self._object(written)
        name, _, member = str(written).rpartition(":")
        if not name.endswith(".py") or not member.isidentifier():
            raise ValueError("it should look like file.py:name")
        if written not in self._known:
            path = self._existing(written, name)
            sources = self.share(lambda: snapshots.read_sources(path))
            if not re.search(rf"\b{member}\b|import \*".encode(), sources.modules[""][1]):
                raise ValueError(f"{path} has no {member}")
            self._known[written] = Input(written, sources.digest, path, member, sources=sources)
        return self._known[written]

    def _existing(self, written: str, name: str) -> Path:
        path = self.find(written, name)
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        if not os.access(path, os.R_OK):
            raise ValueError(f"you may not read {path}")
        return path

    def _object(self, value: Any) -> Input:
        if not callable(value) and not hasattr(value, "__array__"):
            raise ValueError("it should be a path")
        if id(value) not in self._known:
            from hpc_coevo.identity.fingerprints import fingerprint

            name = getattr(value, "__name__", type(value).__name__)
            digest = self.share(lambda: fingerprint(value))
            self._known[id(value)] = Input(f"<{name}>", digest, value=value)
        return self._known[id(value)]


def _serialise(value: Input, info: SerializationInfo) -> str:
    return value.identity if info.context == "identity" else value.text


def _resolver(method: Callable[[Locator, Any], Input]) -> PlainValidator:
    def resolve(value: Any, info: ValidationInfo) -> Input:
        return value if isinstance(value, Input) else method(info.context or Locator(Path()), value)

    return PlainValidator(resolve)


File = Annotated[Input, _resolver(Locator.file), PlainSerializer(_serialise)]
Code = Annotated[Input, _resolver(Locator.code), PlainSerializer(_serialise)]
