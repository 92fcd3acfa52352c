"""Checkpoints: one file for each part of a run, so that it can resume on any number of ranks."""

import functools
import hashlib
import io
from collections.abc import Callable, Iterable
from pathlib import Path

import h5py

from hpc_coevo.algorithm import Algorithm
from hpc_coevo.arrays import State
from hpc_coevo.errors import UserError
from hpc_coevo.parallel.world import World
from hpc_coevo.store import hdf5
from hpc_coevo.store.atomic import publish
from hpc_coevo.store.folder import stems

_DIGEST_BYTES = 32  # of the SHA-256 that ends each file


def _read_checkpoint(path: Path) -> State | None:
    """None if it is damaged."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    image, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
    if hashlib.sha256(image).digest() != digest:
        return None
    with h5py.File(io.BytesIO(image)) as file:
        if file.attrs["format_version"] > hdf5.FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer hpc-coevo; upgrade to resume")
        return hdf5.read_arrays(file)


def _positions(folder: Path) -> dict[int, list[int]]:
    """By part, the positions at which it was saved, in order."""
    positions: dict[int, list[int]] = {}
    for name in stems(folder, ".h5"):
        part, _, position = name.partition("-")
        if part.isdigit() and position.isdigit():
            positions.setdefault(int(part), []).append(int(position))
    return {part: sorted(found) for part, found in positions.items()}


def newest_state(folder: Path, part: int) -> State | None:
    """One part's newest whole checkpoint, for reading only."""
    positions = reversed(_positions(folder).get(part, []))
    return next(
        filter(None, (_read_checkpoint(folder / f"{part}-{at}.h5") for at in positions)), None
    )


class Checkpoints:
    """Keeps each part's two newest states, in case the newer is damaged."""

    def __init__(self, folder: Path, world: World, algorithm: Algorithm, parts: int) -> None:
        self._folder, self._world, self._algorithm = folder, world, algorithm
        self._all_parts = range(parts)
        self._kept: dict[int, list[int]] = {part: [] for part in algorithm.parts}
        self._damaged: list[Path] = []

    def _path(self, part: int, position: int) -> Path:
        return self._folder / f"{part}-{position}.h5"

    def _write(self, part: int, position: int) -> None:
        image = hdf5.to_bytes({}, self._algorithm.state(part))
        # HDF5 ignores what follows a file's end, and could crash on damage that it cannot see.
        publish(self._path(part, position), image + hashlib.sha256(image).digest())

    def save(self) -> None:
        positions = {part: self._algorithm.position(part) for part in self._kept}
        new = {part: at for part, at in positions.items() if at not in self._kept[part]}

        def write() -> None:
            for part, position in new.items():
                self._write(part, position)

        if self._algorithm.lockstep:
            self._world.on_all_ranks(write)  # nothing old may go until every rank has saved
        else:
            write()
        for part, position in new.items():
            self._keep(part, [*self._kept[part], position][-2:], self._kept[part])

    def _keep(self, part: int, kept: list[int], present: Iterable[int]) -> None:
        for position in set(present) - set(kept):
            self._path(part, position).unlink(missing_ok=True)
        self._kept[part] = kept

    def _read(self, part: int, position: int) -> State | None:
        if (state := _read_checkpoint(self._path(part, position))) is None:
            self._damaged.append(self._path(part, position))
        return state

    def _read_all(self, position: int) -> dict[int, State | None]:
        return {part: self._read(part, position) for part in self._kept}

    def _listing(self) -> dict[int, list[int]]:
        found = _positions(self._folder)
        return {part: found.get(part, []) for part in self._all_parts}

    def _cannot_resume(self, cause: str) -> UserError:
        return UserError(
            f"{cause}, and there is no earlier state to resume from. "
            f"To start this run again, delete {self._folder}"
        )

    def _newest_common(self, listing: dict[int, list[int]]) -> dict[int, tuple[int, State]]:
        """In lockstep, all parts must go on from one position."""
        for position in sorted(set.intersection(*map(set, listing.values())), reverse=True):
            states = self._world.on_all_ranks(functools.partial(self._read_all, position))
            whole = {part: (position, state) for part, state in states.items() if state}
            if all(self._world.gather_all(len(whole) == len(states))):
                return whole

        def refuse_restart() -> None:
            if self._damaged:
                raise self._cannot_resume(f"{self._damaged[0]} is damaged")
            # A kill during the very first checkpoint leaves some parts of one position.
            if len(set().union(*listing.values())) > 1:
                raise self._cannot_resume("some checkpoint files are missing")

        self._world.on_all_ranks(refuse_restart)
        return {}

    def _newest_each(self, listing: dict[int, list[int]]) -> dict[int, tuple[int, State]]:
        found = {}
        for part in self._kept:
            for position in reversed(listing[part]):
                if state := self._read(part, position):
                    found[part] = position, state
                    break
            if listing[part] and part not in found:
                raise self._cannot_resume(f"{self._damaged[-1]} is damaged")
        return found

    def load(self, warn: Callable[[str], object]) -> dict[int, State]:
        """The newest good state of this rank's parts."""
        listing = self._world.from_root(self._listing)
        if self._algorithm.lockstep:
            found = self._newest_common(listing)
        else:
            found = self._world.on_all_ranks(lambda: self._newest_each(listing))
        for paths in self._world.gather(self._damaged):
            for path in paths:
                warn(f"{path} is damaged; resuming from the state before it")
        for part in self._kept:
            usable = [at for at in listing[part] if part in found and at <= found[part][0]]
            self._keep(part, usable[-2:], listing[part])
        return {part: state for part, (_, state) in found.items()}

    def discard_after(self, position: int) -> None:
        for part, kept in self._kept.items():
            self._keep(part, [at for at in kept if at <= position], kept)
