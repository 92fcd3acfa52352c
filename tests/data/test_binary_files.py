import sys

import h5py
import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.files import read_table
from hpc_coevo.data.user import user_dataset
from hpc_coevo.errors import UserError
from hpc_coevo.parallel.world import World

WHOLE = np.random.default_rng(0).integers(-50, 900, (8, 3))
NETCDF_FORMATS = ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"]


def read(source, **settings):
    chosen = UserData(source=source, **settings)
    return read_table(chosen.source, chosen).rows


def dataset(source, **settings):
    return user_dataset(UserData(source=source, **settings), World())


def write_hdf5(path, values, **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values).attrs.update(attributes)
    return path


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def add_virtual(file, source, rows=8):
    layout = h5py.VirtualLayout(WHOLE.shape, float)
    layout[:rows] = h5py.VirtualSource(source, "x", WHOLE.shape)[:rows]
    file.create_virtual_dataset("x", layout)


def test_every_format_gives_the_same_data_under_any_suffix(tmp_path):
    frame = pd.DataFrame(WHOLE, columns=list("abc"), index=np.arange(8) * 7)
    np.save(tmp_path / "x.npy", np.asfortranarray(WHOLE.astype(">i2")))
    np.savez(tmp_path / "x.npz", rows=WHOLE, labels=WHOLE[:, 0])
    np.savetxt(tmp_path / "x.CSV", WHOLE, "%d", ",")
    frame.to_parquet(tmp_path / "x.parquet")
    frame.reset_index(drop=True).to_excel(tmp_path / "x.xlsx", sheet_name="Run 1")
    scipy.io.savemat(tmp_path / "x.mat", {"m": WHOLE, "s": scipy.sparse.csc_array(1.0 * WHOLE)})
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["group/rows"] = WHOLE
    names = ["x.npy", "x.npz:rows", "x.CSV", "x.h5", "x.h5:/group/rows", "x.parquet"]
    for name in [*names, "x.xlsx", "x.xlsx:Run 1", "x.mat:m", "x.mat:s"]:
        file, colon, member = name.partition(":")
        (tmp_path / "renamed").write_bytes((tmp_path / file).read_bytes())
        for source in name, f"renamed{colon}{member}":
            assert read(f"{tmp_path}/{source}").tolist() == WHOLE.tolist(), source
    assert read(frame.assign(label="x"), ignore=["label"]).tolist() == WHOLE.tolist()
    with pytest.raises(UserError, match="several arrays"):
        read(tmp_path / "x.npz")
    with pytest.raises(UserError, match="holds one table"):
        read(f"{tmp_path}/x.CSV:rows")


@pytest.mark.parametrize("suffix", ["npy", "npz", "h5", "xlsx", "parquet", "mat"])
def test_a_file_that_is_cut_short_is_a_message(tmp_path, suffix):
    frame, path = pd.DataFrame(WHOLE, columns=list("abc")), tmp_path / f"x.{suffix}"
    writers = {
        "npy": lambda: np.save(path, WHOLE),
        "npz": lambda: np.savez(path, WHOLE),
        "h5": lambda: write_hdf5(path, WHOLE),
        "xlsx": lambda: frame.to_excel(path),
        "parquet": lambda: frame.to_parquet(path),
        "mat": lambda: scipy.io.savemat(path, {"m": WHOLE}),
    }
    writers[suffix]()
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UserError, match="cannot read"):
        read(path)


@pytest.mark.parametrize(
    ("name", "module"), [("x.parquet", "pyarrow.parquet"), ("x.xlsx", "openpyxl")]
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, name, module):
    pd.DataFrame(WHOLE, columns=list("abc")).to_parquet(tmp_path / "x.parquet")
    write_workbook(tmp_path / "x.xlsx", one=WHOLE.tolist())
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf"needs {module.split('.')[0]}.*hpc-coevo\[formats\]"):
        read(tmp_path / name)


def test_a_sheet_follows_the_rules_for_text(tmp_path):
    path = write_workbook(
        tmp_path / "x.xlsx",
        good=[["Title"], [], [None, "a", "b"], [None, 1.234, "2,5"], [], [None, True, 1e-20]],
        notes=[["Measured in 2024"]],
        error=[["a", "b"], [], [1, 2], [3, "#DIV/0!"]],
        typed=[["a", "b"], [0.5, "1,234"]],
    )
    assert read(f"{path}:good").tolist() == [[1.234, 2.5], [1, 1e-20]]
    with pytest.raises(UserError, match=r"line 4: column 2 \(b\) holds '#DIV/0!'"):
        read(f"{path}:error")
    with pytest.raises(UserError, match=r"could be 1234 or 1\.234"):
        read(f"{path}:typed")
    with pytest.raises(UserError, match=r"several sheets \(good, error, typed\)"):
        read(path)


def test_a_matlab_matrix_is_as_matlab_shows_it(tmp_path):
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file.create_dataset("m", data=WHOLE.T * 1.0).attrs["MATLAB_class"] = np.bytes_("double")
        file["#refs#/a"] = [0, 0]
    with (tmp_path / "x.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert read(tmp_path / "x.mat").tolist() == WHOLE.tolist()
    with pytest.raises(UserError, match="is a MATLAB char"):
        read(write_hdf5(tmp_path / "y.mat", np.full((5, 2), 97, "u2"), MATLAB_class="char"))


def test_links_are_followed(tmp_path):
    write_hdf5(tmp_path / "far.h5", WHOLE + 1)
    with h5py.File(tmp_path / "links.nc", "w") as file:
        file["a/raw"] = WHOLE
        file["x"] = h5py.SoftLink("/a/raw")
    assert read(tmp_path / "links.nc").tolist() == WHOLE.tolist()
    assert read(f"{tmp_path}/links.nc:/x").tolist() == WHOLE.tolist()
    with h5py.File(tmp_path / "links.nc", "a") as file:
        file["far"] = h5py.ExternalLink("far.h5", "x")
    assert read(f"{tmp_path}/links.nc:far").tolist() == (WHOLE + 1).tolist()
    (tmp_path / "far.h5").unlink()
    with pytest.raises(UserError, match=r"links to far\.h5:x, which is missing"):
        read(f"{tmp_path}/links.nc:far")


def test_a_virtual_dataset_needs_all_its_sources(tmp_path):
    write_hdf5(tmp_path / "source.h5", WHOLE)
    for name, source, rows in ("inner", "source", 8), ("outer", "inner", 8), ("half", "source", 4):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            add_virtual(file, f"{source}.h5", rows)
    assert read(tmp_path / "outer.h5").tolist() == WHOLE.tolist()
    with pytest.raises(UserError, match="never written"):
        read(tmp_path / "half.h5")
    for spoil in lambda path: h5py.File(path, "w").close(), lambda path: path.unlink():
        spoil(tmp_path / "source.h5")
        with pytest.raises(UserError, match=r"its source .*source\.h5:x is missing"):
            read(tmp_path / "outer.h5")


@pytest.mark.parametrize("storage", ["contiguous", "chunks", "external"])
def test_storage_that_was_never_written_is_refused(tmp_path, storage):
    options = {"chunks": {"chunks": (2, 3)}, "external": {"external": str(tmp_path / "raw")}}
    with h5py.File(tmp_path / "x.h5", "w") as file:
        array = file.create_dataset("x", WHOLE.shape, float, **options.get(storage, {}))
        if storage != "contiguous":
            array[:6] = WHOLE[:6]
    with pytest.raises(UserError, match="never written"):
        read(tmp_path / "x.h5")
    with h5py.File(tmp_path / "x.h5", "a") as file:
        file["x"][:] = WHOLE
    assert read(tmp_path / "x.h5").tolist() == WHOLE.tolist()


def test_packed_values_are_unpacked_and_a_gap_is_refused_with_its_place(tmp_path):
    stored = WHOLE.astype("i2")
    attributes = {"scale_factor": 0.01, "add_offset": 5.0, "_FillValue": np.int16(-9999)}
    assert (read(write_hdf5(tmp_path / "x.h5", stored, **attributes)) == stored * 0.01 + 5).all()
    stored[1, 2] = -9999
    frame = pd.DataFrame(stored, dtype="Int16").replace(-9999, pd.NA)
    for source in write_hdf5(tmp_path / "x.h5", stored, **attributes), frame:
        with pytest.raises(UserError, match=r"a gap .* in row 2, column 3"):
            dataset(source)
    with pytest.raises(UserError, match=r"a gap .* in row 2, column 3"):
        dataset(np.ma.masked_equal(stored, -9999), ignore=[1])


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (np.float32([1e20, 2]), {"missing_value": 1e20}, [np.nan, 2]),
        (np.int16([7, 8, 9]), {"missing_value": [7, 9]}, [np.nan, 8, np.nan]),
        (np.int16([-9, 8]), {"missing_value": "-9"}, [np.nan, 8]),
        (np.int8([-1, -2]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}, [np.nan, 254]),
        (np.int16([4, 30]), {"scale_factor": 0.5, "valid_range": [0.0, 9.0]}, [2, np.nan]),
        (np.int16([12, 4]), {"scale_factor": 0.5, "valid_max": 9}, [np.nan, 2]),
        (np.uint16([65535, 0]), {}, [65535, 0]),  # a saturated pixel, outside NetCDF
    ],
)
def test_attributes_as_files_really_state_them(tmp_path, stored, attributes, expected):
    np.testing.assert_equal(read(write_hdf5(tmp_path / "x.h5", [stored], **attributes)), [expected])


@given(
    st.sampled_from(NETCDF_FORMATS),
    st.sampled_from(["i2", "i4", "f4", "f8"]),
    st.sampled_from([None, int(WHOLE[0, 0])]),
    st.sets(st.sampled_from(["scale_factor", "add_offset", "missing_value", "valid_range"])),
)
def test_netcdf_is_read_as_its_own_library_reads_it(tmp_path_factory, form, kind, fill, stated):
    path = tmp_path_factory.mktemp("netcdf") / "sst.nc"
    attributes = {"scale_factor": 0.01, "add_offset": 273.15}
    attributes |= {
        "missing_value": WHOLE[2, 1].astype(kind),
        "valid_range": np.array([0, 800], kind),
    }
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, size in ("time", 9), ("x", 3), ("sides", 2):
            file.createDimension(name, size)
        file.createVariable("time", "f8", ["time"]).bounds = "time_bounds"
        file.createVariable("time_bounds", "f8", ["time", "sides"])
        file.createVariable("longitude", "f8", ["x"])
        variable = file.createVariable("sst", kind, ["time", "x"], fill_value=fill)
        variable[:8] = WHOLE  # the last row is left to the fill value
        variable.setncatts({name: attributes[name] for name in stated})
        variable.coordinates = "longitude"
    with netCDF4.Dataset(path) as file:
        expected = file["sst"][:].astype(float).filled(np.nan)
        np.testing.assert_allclose(read(file["sst"]), expected, rtol=1e-6)
    assert np.isnan(expected[8]).all()
    np.testing.assert_allclose(read(path), expected, rtol=1e-6)


class Labelled:
    """As much of an xarray.DataArray as the reader sees."""

    def __init__(self, values, attrs, encoding):
        self.values, self.attrs, self.encoding = np.array(values), attrs, encoding

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_an_array_with_attributes_is_unpacked_once():
    packing, limits = {"scale_factor": 10.0, "_FillValue": -1}, {"valid_range": [0, 5]}
    for array in (
        Labelled([[3, -1]], packing | limits, {}),
        Labelled([[30, np.nan]], limits, packing),
    ):
        np.testing.assert_equal(read(array), [[30, np.nan]])


def test_a_column_is_left_out_only_if_it_is_a_gap_in_every_split():
    land = np.where([False, True, False], np.nan, WHOLE)
    data = dataset(land, test=land[:2])
    assert (data.used_columns.tolist(), data.shape) == ([0, 2], (3,))
    assert (data.rows == dataset(WHOLE[:, [0, 2]], test=WHOLE[:2, [0, 2]]).rows).all()
    with pytest.raises(UserError, match=r"a gap .* in row 1, column 2"):
        dataset(land, test=WHOLE)
    with pytest.raises(UserError, match="nothing but gaps"):
        dataset(land * np.nan)
