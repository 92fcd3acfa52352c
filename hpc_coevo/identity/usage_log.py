"""The files that an unfinished run has used so far, kept beside its checkpoints.

Each process that runs the user's code appends to a log of its own, because appends from several
nodes can overwrite each other on a shared file system.
"""

import contextlib
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from hpc_coevo.errors import UserError
from hpc_coevo.identity.used_files import UsedFile

_HOST_TOKEN = secrets.token_hex(4)  # processes on different nodes can have the same number


@dataclass(frozen=True)
class UsageLog:
    folder: Path
    code_folder: Path

    def add(self, used: UsedFile, written: bool = False) -> None:
        """Note that the code has read a file or, if `written`, that the file is its own output."""
        entry = [os.path.relpath(used.path, self.code_folder), written, used]
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / f"{_HOST_TOKEN}-{os.getpid()}.log").open("a") as log:
            log.write("\n" + json.dumps(entry))

    def _inputs(self) -> dict[str, list[UsedFile]]:
        """Each sighting of each file that no process has written."""
        sightings: dict[str, list[UsedFile]] = {}
        outputs = set()
        for log in sorted(self.folder.glob("*.log")):
            for line in log.read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # a kill may cut a line short
                    name, written, fields = json.loads(line)
                    sightings.setdefault(name, []).append(UsedFile(*fields))
                    if written:
                        outputs.add(name)
        return {name: seen for name, seen in sightings.items() if name not in outputs}

    def paths(self) -> set[str]:
        """The inputs that any of the run's processes has read."""
        return {seen[-1].path for seen in self._inputs().values()}

    def edited_file(self) -> str | None:
        """A file that the run has read with two different contents."""
        for seen in self._inputs().values():
            if len({file.digest for file in seen}) > 1:
                return seen[0].path
        return None

    def refuse_edits(self) -> None:
        if path := self.edited_file():
            raise UserError(
                f"{path} changed while the run was using it, so its values do not belong "
                "together; repeat the command to start again"
            )

    def record(self) -> str:
        """What the run has read, as JSON. Names go by the code's folder, so a project can move."""
        return json.dumps({name: seen[-1] for name, seen in sorted(self._inputs().items())})
