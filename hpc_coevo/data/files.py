"""Reading one array of numbers from any source that a user can name."""

import functools
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.config.inputs import Input
from hpc_coevo.data.columns import fields_of, kept_columns, stacked_columns
from hpc_coevo.data.delimited import read_delimited
from hpc_coevo.errors import UserError, require_memory, suggestion

Table = tuple[Array, list[str]]  # rows, and the names of their columns if they have any


def _member(source: Input, names: Sequence[str]) -> str:
    wanted = source.member.strip("/")
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise UserError(f"{source.text} holds no array")
    if wanted:
        raise UserError(f"{source.path} has no array {wanted}; {suggestion(wanted, names)}")
    listed = ", ".join(names[:10])
    raise UserError(
        f"{source.text} holds several arrays ({listed}); write {source.text}:{names[0]}"
    )


def _read_hdf5(source: Input, path: Path) -> Array:
    with h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        dataset = file[_member(source, [n for n in names if isinstance(file[n], h5py.Dataset)])]
        require_memory(dataset.nbytes, source.text)
        return np.asarray(dataset[()])


def _read_binary(source: Input, path: Path) -> Array:
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            return np.lib.format.open_memmap(path, "r")
        if suffix == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                return np.asarray(archive[_member(source, archive.files)])
        if suffix in (".h5", ".hdf5", ".hdf"):
            return _read_hdf5(source, path)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"cannot read {path} as a {suffix} array of numbers: {error}") from None
    raise UserError(f"cannot read {path}: use .npy, .npz, .h5, .hdf5, .csv, .tsv or .txt")


def _chosen_columns(where: str, table: Any, ignore: Sequence[str | int]) -> Table:
    if names := list(map(str, fields_of(table))):
        kept = kept_columns(where, names, len(names), ignore)
        rows = stacked_columns(where, table, kept, "; leave it out with data.ignore")
        return rows, [names[column] for column in kept]
    rows = np.asarray(table)
    if ignore and rows.ndim != 2:
        raise UserError(f"data.ignore needs a table of rows, and {where} has shape {rows.shape}")
    return rows[:, kept_columns(where, [], rows.shape[1], ignore)] if ignore else rows, []


@functools.lru_cache(maxsize=3)  # parsing text is slow, and each trial of a sweep asks again
def _read_text(source: Input, ignore: tuple[str | int, ...], *layout: Any) -> Table:
    return read_delimited(source.unchanged_path(), ignore, *layout)


def read_table(source: Input, settings: UserData) -> Table:
    if source.path and source.path.suffix.lower() in (".csv", ".tsv", ".txt"):
        rows, names = _read_text(source, tuple(settings.ignore), settings.header, settings.decimal)
    else:
        raw = _read_binary(source, source.unchanged_path()) if source.path else source.value
        rows, names = _chosen_columns(source.text, raw, settings.ignore)
    if rows.dtype.kind not in "biuf":
        raise UserError(f"{source.text} holds {rows.dtype}, not integers, booleans or real numbers")
    if rows.ndim < 2 or not rows.size:
        raise UserError(f"{source.text} has shape {rows.shape}; it needs one row for each example")
    return rows, names
