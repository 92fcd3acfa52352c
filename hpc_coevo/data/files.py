"""Reading one table of numbers from any source that a user can name."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.cf_attributes import ATTRIBUTES
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.config.inputs import Input
from hpc_coevo.data.columns import NUMERIC_KINDS, Table
from hpc_coevo.data.conventions import netcdf_fill, unpacked
from hpc_coevo.data.hdf5 import axis_variables, read_hdf5
from hpc_coevo.data.members import chosen_member, optional_library, refuse_member
from hpc_coevo.data.objects import table_of
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.identity.containers import is_hdf5
from hpc_coevo.textfiles import first_bytes

_SIGNATURES = {
    b"\x93NUMPY": "NumPy",
    b"PAR1\x15": "Parquet",
    b"CDF\x01": "NetCDF-3",
    b"CDF\x02": "NetCDF-3",
    b"MATLAB 5.0 MAT": "MATLAB",
}
_UNREAD_SIGNATURES = {
    b"CDF\x05": "a CDF-5 file; convert it with nccopy -k nc4",
    b"\x0e\x03\x13\x01": "an HDF4 file; convert it with h4toh5",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file; save it as plain .xlsx",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip, bzip2 or xz",
}
_BINARY_SUFFIXES = ".npy", ".npz", ".h5", ".hdf5", ".hdf", ".nc", ".parquet", ".xlsx"
_REMEMBERED_TABLES = 3  # one for each split


def _read_npy(source: Input, path: Path) -> Array:
    refuse_member(source)
    return np.lib.format.open_memmap(path, "r")


def _read_npz(source: Input, path: Path) -> Array:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        return np.asarray(archive[chosen_member(source, archive.files)])


def _read_parquet(source: Input, path: Path) -> Any:
    refuse_member(source)
    parquet = optional_library("pyarrow.parquet", source)
    with parquet.ParquetFile(path) as file:
        require_memory(8 * file.metadata.num_rows * file.metadata.num_columns, source.text)
        return file.read().to_pandas()


def _read_netcdf3(source: Input, path: Path) -> Array:
    from scipy.io import netcdf_file

    with path.open("rb") as raw, netcdf_file(raw, mmap=False) as file:
        variables: dict[str, Any] = dict(file.variables)
    axes = {axis for variable in variables.values() for axis in axis_variables(vars(variable))}
    candidates = [
        name
        for name, variable in variables.items()
        if name not in axes and variable.dimensions not in ((), (name,))
    ]
    variable = variables[chosen_member(source, list(variables) if source.member else candidates)]
    stated = {name: value for name, value in vars(variable).items() if name in ATTRIBUTES}
    return unpacked(source.text, variable.data, netcdf_fill(variable.data.dtype) | stated)


def _read_matlab(source: Input, path: Path) -> Array:
    from scipy import io

    name = chosen_member(source, [name for name, _, _ in io.whosmat(str(path), appendmat=False)])
    matrix: Any = io.loadmat(str(path), appendmat=False, variable_names=[name])[name]
    if hasattr(matrix, "toarray"):  # a sparse matrix
        require_memory(8 * matrix.shape[0] * matrix.shape[1], source.text)
        return np.asarray(matrix.toarray())
    return np.asarray(matrix)


_ARRAY_READERS: dict[str, Callable[[Input, Path], Any]] = {
    "NumPy": _read_npy,
    "npz": _read_npz,
    "HDF5": read_hdf5,
    "Parquet": _read_parquet,
    "NetCDF-3": _read_netcdf3,
    "MATLAB": _read_matlab,
}


def _format_of(path: Path) -> str:
    """The file's format, by its content. What has no signature is text."""
    start = first_bytes(path)
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature):
            return name
    for signature, what in _UNREAD_SIGNATURES.items():
        if start.startswith(signature):
            raise UserError(f"cannot read {path}: it is {what}")
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if "xl/workbook.xml" in names:
            return "xlsx"
        if all(name.endswith(".npy") for name in names):
            return "npz"
        raise UserError(f"cannot read {path}: it is a zip archive, but neither .npz nor .xlsx")
    if is_hdf5(path):
        return "HDF5"
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise UserError(f"cannot read {path}: it is damaged, or is no {path.suffix} file")
    return "text"


# Parsing is slow, and each trial of a sweep asks again.
_parsed: dict[tuple[Input, str], Table] = {}


def _read_cells(source: Input, path: Path, kind: str, settings: UserData) -> Table:
    """A text table or a sheet. Only these need pandas, which is slow to import."""
    from hpc_coevo.data.delimited import read_delimited
    from hpc_coevo.data.sheets import read_sheet

    layout_settings = {"ignore", "keep", "header", "separator", "decimal", "totals"}
    key = source, settings.model_dump_json(include=layout_settings)
    if key not in _parsed:
        if len(_parsed) == _REMEMBERED_TABLES:
            del _parsed[next(iter(_parsed))]
        if kind == "xlsx":
            _parsed[key] = read_sheet(source, settings)
        else:
            refuse_member(source)
            _parsed[key] = read_delimited(path, settings)
    return _parsed[key]


def _read_file(source: Input, settings: UserData) -> Table:
    path, kind = source.unchanged_path(), "a table"
    try:
        kind = _format_of(path)
        if kind in ("text", "xlsx"):
            return _read_cells(source, path, kind, settings)
        value = _ARRAY_READERS[kind](source, path)
    except UserError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise UserError(f"cannot read {path} as {kind}: {error}") from error
    return table_of(source.text, value, settings)


def read_table(source: Input, settings: UserData) -> Table:
    """The numbers of a file or a Python object, with at least one row and two axes.

    Gaps in arrays are NaN. In text tables and sheets they are refused with their line.
    """
    if source.path:
        table = _read_file(source, settings)
    else:
        table = table_of(source.text, source.value, settings)
    rows = table.rows
    if rows.dtype.kind not in NUMERIC_KINDS:
        raise UserError(f"{source.text} holds {rows.dtype}, not integers, booleans or real numbers")
    if rows.ndim < 2 or not rows.size:
        raise UserError(f"{source.text} has shape {rows.shape}; it needs one row for each example")
    return table
