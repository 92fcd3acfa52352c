"""Finding public problem files in the folder that the user names."""

import glob
import os
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

from hpc_coevo.config.inputs import Locator
from hpc_coevo.errors import UserError

FOLDER_VARIABLE = "HPC_COEVO_INSTANCES"

_ADDRESSES = {
    "uf100-*.cnf": "https://www.cs.ubc.ca/~hoos/SATLIB/Benchmarks/SAT/RND3SAT/uf100-430.tar.gz",
    "mknap*.txt": "https://people.brunel.ac.uk/~mastjjb/jeb/orlib/files/{name}",
    "daga_knapsack_500.dat": "https://github.com/alexanderchurchill/dbn_ga (see docs/problems.md)",
}


def find_instance(written: Any, folder: Any, locator: Locator) -> Any:
    """The file beside the experiment or, failing that, anywhere below `folder`."""
    if not isinstance(written, str | os.PathLike):
        raise UserError(f"problem.file cannot be {written!r}: it should be a path")
    name = os.fspath(written)
    place = locator.find(name, name)
    if place.exists():
        return name
    if folder and not os.path.isabs(name):
        place = replace(locator, overridden=frozenset([str(folder)])).find(str(folder), str(folder))
        copies = [locator.file(path) for path in sorted(place.rglob(glob.escape(name)))]
        if len({copy.digest for copy in copies}) > 1:
            raise UserError(f"{place} holds different files called {name}; say which is meant")
        if copies:
            return replace(copies[0], text=name)
    message = f"problem.file: there is no {name} in {place if folder else place.parent}"
    file_name = os.path.basename(name)
    for pattern, address in _ADDRESSES.items():
        if fnmatch(file_name, pattern):
            message += f". Get it from {address.format(name=file_name)}, and name its"
            message += f" folder with --set problem.folder=DIR or {FOLDER_VARIABLE}"
    raise UserError(message)
