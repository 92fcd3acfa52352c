"""The record of the files that the user's code has used, and checking it against the disk."""

import glob
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hpc_coevo.identity.digests import Stamp, file_digest, file_stamp, short_digest

ABSENT = "absent"  # the digest of a file that the code looked for in vain


class UsedFile(NamedTuple):
    """A file as it was when the code used it, or a pattern with the names that matched it."""

    digest: str
    path: str  # absolute
    relative: str = ""  # how the code named it, if that was from the working folder
    stamp: Stamp = ()
    is_pattern: bool = False


def observe(path: str, relative: str = "", is_pattern: bool = False) -> UsedFile:
    """A file or a pattern as it is now."""
    if is_pattern:
        names = sorted(map(os.path.basename, glob.glob(path, recursive=True)))
        return UsedFile(short_digest(names) if names else ABSENT, path, relative, is_pattern=True)
    try:
        stamp = file_stamp(path)
        return UsedFile(file_digest(path), path, relative, stamp)
    except OSError:
        return UsedFile(ABSENT, path, relative)


def stamp_or_nothing(path: str) -> Stamp:
    try:
        return file_stamp(path)
    except OSError:
        return ()


class ChangeFinder:
    """Compares records with the files as they are now. It reads each file at most once.

    Args:
        code_folder: Where the user's code is now.
        frozen: The digests of source files that the run takes from a snapshot, not from the disk.
    """

    def __init__(self, code_folder: Path, frozen: Mapping[str, str]) -> None:
        self._folder, self._frozen = code_folder, frozen
        self._digests: dict[str, str] = {}
        self._verdicts: dict[str, str | None] = {}

    def first_change(self, record: str) -> str | None:
        """The path of a file that is no longer as the record has it."""
        if record not in self._verdicts:
            files = json.loads(record).items()
            changes = (self._change(name, UsedFile(*fields)) for name, fields in files)
            self._verdicts[record] = next(filter(None, changes), None)
        return self._verdicts[record]

    def _change(self, name: str, file: UsedFile) -> str | None:
        # If the project has moved, we cannot tell which of these places the code would now open.
        places = [os.path.abspath(self._folder / name), file.path]
        if file.relative:
            places = [os.path.abspath(file.relative), *places]
        for place in places:
            if place in self._frozen:
                return None if self._frozen[place] == file.digest else place
        digests = {place: self._digest(place, file) for place in places}
        present = {place: digest for place, digest in digests.items() if digest != ABSENT}
        differing = (p for p, digest in (present or digests).items() if digest != file.digest)
        return next(differing, None)

    def _digest(self, place: str, file: UsedFile) -> str:
        if place == file.path and file.stamp and stamp_or_nothing(place) == tuple(file.stamp):
            return file.digest
        if place not in self._digests:
            self._digests[place] = observe(place, is_pattern=file.is_pattern).digest
        return self._digests[place]
