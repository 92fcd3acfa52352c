"""Packing and gaps in arrays, as the CF conventions for climate data describe them.

See sections 2.5.1 and 8.1 of the conventions. A gap becomes NaN.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.cf_attributes import ATTRIBUTES, LIMITS, PACKING
from hpc_coevo.data.columns import NUMERIC_KINDS
from hpc_coevo.errors import UserError, require_memory

# What NetCDF stores where nothing was written. Bytes have too few values to spare one.
_NETCDF_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


def netcdf_fill(dtype: np.dtype[Any]) -> dict[str, Any]:
    """The attribute that NetCDF implies for a variable of this type that states no fill value."""
    code = f"{dtype.kind}{dtype.itemsize}"
    return {"_FillValue": dtype.type(_NETCDF_FILLS[code])} if code in _NETCDF_FILLS else {}


def attribute_text(value: Any) -> str:
    """An attribute that is text, however the file stores it."""
    words = np.ravel(value).tolist()
    return " ".join(w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words)


def _numbers(where: str, attributes: Mapping[str, Any], name: str, count: int | None) -> Array:
    """An attribute's numbers; none if it is absent. `count` is how many it must have."""
    if name not in attributes:
        return np.empty(0)
    numbers = np.ravel(attributes[name])
    try:
        if numbers.dtype.kind not in NUMERIC_KINDS:
            numbers = np.array(attribute_text(numbers).replace(",", " ").split(), float)
        return numbers.reshape(count or len(numbers))
    except ValueError:
        raise UserError(f"{where} has a {name} that makes no sense: {attributes[name]}") from None


def _in_stored_type(numbers: Array, stored: np.dtype[Any], unsigned: bool) -> Array:
    """Files often state a float32 fill as a double, and an unsigned limit as a signed one."""
    if stored.kind == "f":
        return numbers.astype(stored)
    if unsigned and numbers.dtype.kind == "i":
        return np.where(numbers < 0, numbers.astype(stored), numbers)
    return numbers


@np.errstate(over="ignore")
def unpacked(where: str, stored: Array, attributes: Mapping[str, Any]) -> Array:
    """The values that `stored` stands for, given its attributes. It is never changed."""
    if stored.dtype.kind not in "iuf" or not any(name in attributes for name in ATTRIBUTES):
        return stored
    unsigned = attribute_text(attributes.get("_Unsigned", "")).lower() == "true"
    if unsigned:
        stored = stored.view(stored.dtype.str.replace("i", "u"))
    scale, offset = (_numbers(where, attributes, name, 1) for name in PACKING)
    is_packed = bool(len(scale) or len(offset))
    # CF gives unpacked values the type of these attributes.
    packing_types = [numbers.dtype for numbers in (scale, offset) if len(numbers)]
    real_type = np.result_type(stored.dtype, np.float32, *packing_types)
    require_memory(stored.size * (stored.itemsize + real_type.itemsize + 2), where)
    values = stored.astype(real_type)
    if len(scale):
        values *= scale[0]
    if len(offset):
        values += offset[0]

    for name in "_FillValue", "missing_value":
        fills = _numbers(where, attributes, name, None)
        for fill in _in_stored_type(fills, stored.dtype, unsigned):
            values[stored == fill] = np.nan
    for name in LIMITS:
        limits = _numbers(where, attributes, name, 2 if name == "valid_range" else 1)
        if not len(limits):
            continue
        # CF wants limits in stored units. Real limits on packed integers are in unpacked ones.
        is_unpacked = is_packed and limits.dtype.kind == "f" and stored.dtype.kind != "f"
        compared = values if is_unpacked else stored
        limits = _in_stored_type(limits, compared.dtype, unsigned)
        if name != "valid_max":
            values[compared < limits[0]] = np.nan
        if name != "valid_min":
            values[compared > limits[-1]] = np.nan
    return values
