"""Reading an array of an HDF5 file, which NetCDF-4 and MATLAB 7.3 files are too."""

import contextlib
import math
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpc_coevo.arrays import Array, ceil_div
from hpc_coevo.cf_attributes import ATTRIBUTES
from hpc_coevo.config.inputs import Input
from hpc_coevo.data.conventions import attribute_text, netcdf_fill, unpacked
from hpc_coevo.data.members import chosen_member
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.identity.containers import (
    HDF5_ERRORS,
    array_names,
    external_storage,
    open_hdf5,
    virtual_sources,
)

# With these attributes, a CF variable names others that only describe its axes.
_AXIS_ATTRIBUTES = "coordinates", "bounds", "climatology", "grid_mapping"


def axis_variables(attributes: Mapping[str, Any]) -> list[str]:
    """The names of the variables that, by a variable's `attributes`, describe its axes."""
    texts = [attribute_text(attributes[name]) for name in _AXIS_ATTRIBUTES if name in attributes]
    return " ".join(texts).split()


def _candidates(file: h5py.File) -> list[str]:
    """The arrays that could be the data: no coordinates, and none of MATLAB's own."""
    names = [name for name in array_names(file) if not name.startswith("#")]
    axes = {posixpath.basename(axis) for name in names for axis in axis_variables(file[name].attrs)}
    return [
        name
        for name in names
        if file[name].ndim and not file[name].is_scale and posixpath.basename(name) not in axes
    ]


def _chosen_dataset(source: Input, file: h5py.File) -> h5py.Dataset:
    member = source.member
    with contextlib.suppress(*HDF5_ERRORS):
        if member and isinstance(file[member], h5py.Dataset):
            return file[member]
    for name in [member] if member else file:
        link = file.get(name, getlink=True)
        if isinstance(link, h5py.ExternalLink) and file.get(name) is None:
            target = f"{link.filename}:{link.path}"
            raise UserError(f"{source.path}:{name} links to {target}, which is missing")
    return file[chosen_member(source, _candidates(file))]


def _conventions(dataset: h5py.Dataset) -> dict[str, Any]:
    """The array's CF attributes, with the fill value that NetCDF implies."""
    stated = {name: dataset.attrs[name] for name in ATTRIBUTES if name in dataset.attrs}
    implied = netcdf_fill(dataset.dtype)
    is_netcdf = "_NCProperties" in dataset.file.attrs or "_Netcdf4Coordinates" in dataset.attrs
    # Older NetCDF files have no mark but that HDF5's own fill value is NetCDF's.
    if implied and (is_netcdf or dataset.fillvalue == implied["_FillValue"]):
        return implied | stated
    return stated


def _is_fully_written(dataset: h5py.Dataset) -> bool:
    if dataset.is_virtual:
        layout = dataset.id.get_create_plist()
        mapped = [layout.get_virtual_vspace(at) for at in range(layout.get_virtual_count())]
        with contextlib.suppress(*HDF5_ERRORS):  # a mapping that can grow has no size
            return bool(sum(space.get_select_npoints() for space in mapped) >= dataset.size)
        return True
    if dataset.external:
        parts = external_storage(dataset)
        stored = sum(min(size, path.stat().st_size - start) for path, start, size in parts)
        return bool(stored >= dataset.nbytes)
    if dataset.chunks:
        chunks = math.prod(map(ceil_div, dataset.shape, dataset.chunks))
        return bool(dataset.id.get_num_chunks() >= chunks)
    return bool(dataset.id.get_storage_size() >= dataset.nbytes)


def _refuse_invented_values(
    where: str, dataset: h5py.Dataset, conventions: Mapping[str, Any], above: tuple[Any, ...] = ()
) -> None:
    """HDF5 silently gives its fill value, usually 0, for whatever it cannot find.

    `above` holds the virtual datasets through which this one was reached.
    """
    if dataset in above:
        raise UserError(f"{where} is a virtual dataset that is its own source")
    if not _is_fully_written(dataset):
        # A fill value that reads as a gap is reported with its place, or is land.
        fill = unpacked(where, np.array([dataset.fillvalue]), conventions)
        if dataset.external or fill.dtype.kind != "f" or not np.isnan(fill[0]):
            name = f"{dataset.file.filename}:{dataset.name}"
            raise UserError(
                f"{where}: some or all of {name} was never written. If its fill value "
                f"{dataset.fillvalue} is meant there, write the array in full"
            )
    for path, name in dict.fromkeys(virtual_sources(dataset)):
        missing = UserError(
            f"{where} is a virtual dataset, and its source {path}:{name} is missing"
        )
        if not path.is_file():
            raise missing
        with open_hdf5(path) as file:
            if not isinstance(file.get(name), h5py.Dataset):
                raise missing
            _refuse_invented_values(where, file[name], conventions, (*above, dataset))


def read_hdf5(source: Input, path: Path) -> Array:
    """The array that follows the colon, or the only one; unpacked, and with NaN for gaps."""
    with open_hdf5(path) as file:
        dataset = _chosen_dataset(source, file)
        matlab_class = attribute_text(dataset.attrs.get("MATLAB_class", ""))
        if dataset.shape is None or "MATLAB_empty" in dataset.attrs:
            raise UserError(f"{source.text} is empty")
        if matlab_class not in ("", "double", "single", "logical") and "int" not in matlab_class:
            raise UserError(f"{source.text} is a MATLAB {matlab_class}, not a matrix of numbers")
        require_memory(dataset.nbytes, source.text)
        conventions = _conventions(dataset)
        _refuse_invented_values(source.text, dataset, conventions)
        values = unpacked(source.text, np.asarray(dataset[()]), conventions)
    return values.T if matlab_class else values  # MATLAB stores its axes in reverse
