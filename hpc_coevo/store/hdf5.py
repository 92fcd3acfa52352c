"""HDF5 files built in memory, so that only plain, atomic writes ever touch the disk."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpc_coevo.arrays import Array, State
from hpc_coevo.errors import UserError

FORMAT_VERSION = 2
_WORTH_COMPRESSING = 4096  # bytes; below that, a chunk's index costs more than is saved


def to_bytes(
    attributes: Mapping[str, Mapping[str, Any]], arrays: State, compress: bool = False
) -> bytes:
    """A file with these attributes, by group, and these arrays, by path."""
    with h5py.File(secrets.token_hex(8), "w", driver="core", backing_store=False) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for group, values in attributes.items():
            file.require_group(group).attrs.update(values)
        for name, array in arrays.items():
            if array.dtype.kind == "U":
                file[name] = array.astype(h5py.string_dtype())
            elif compress and array.nbytes > _WORTH_COMPRESSING and not name.startswith("best/"):
                file.create_dataset(name, data=array, compression=1, shuffle=True)
            else:
                file[name] = array
        file.flush()
        return bytes(file.id.get_file_image())


def read_array(dataset: h5py.Dataset) -> Array:
    """A whole dataset, with any strings decoded."""
    if h5py.check_string_dtype(dataset.dtype):
        return np.array(dataset.asstr()[()], str)
    return np.asarray(dataset[()])


def read_arrays(group: h5py.Group) -> State:
    """Every dataset below the group, by its path from there."""
    names: list[str] = []
    group.visit(names.append)
    return {n: read_array(group[n]) for n in names if isinstance(group[n], h5py.Dataset)}


@contextlib.contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """One of our files, for reading."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer hpc-coevo; upgrade to read it")
            yield file
    except (OSError, KeyError) as error:
        raise UserError(f"{path} is not a readable hpc-coevo file: {error}") from None
