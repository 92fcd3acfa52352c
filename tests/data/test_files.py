import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.delimited import read_delimited
from hpc_coevo.data.user import user_dataset
from hpc_coevo.errors import UserError
from hpc_coevo.parallel.world import World

VALUES = [[1.5, -2, 1000], [0.25, 4, 2500]]


def read(tmp_path, text, ignore=(), header=None, decimal=None):
    (tmp_path / "x.csv").write_bytes(text.encode())
    return read_delimited(tmp_path / "x.csv", ignore, header, decimal)[0].tolist()


def dataset(source, **settings):
    return user_dataset(UserData(source=source, **settings), World())


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,1000\n0.25,4,2500",
        "\ufeffa,b,c\r\n1.5,-2,1000\r\n\r\n0.25,4,2500\r\n,,\r\n",
        "a;b;c\r1,5;-2;1.000\r0,25;4;2.500\r",
        "sep=;\na;b;c;\n1,5;\u22122;1 000;\n0,25;4;2 500;\n",
        'My table, 2024\n\n"a","b","c"\n"1.5", -2 ,"1,000"\n.25,+4,2.5E3\n',
        "Results;;\nExported;2024;\na;b;c\n1.5;-2;1000\n0.25;4;2500\n",
        "Results\n1.5\t-2\t1000\n0.25\t4\t2500\n",
        "  1.5   -2  1000\n  0.25   4  2500\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == VALUES


def test_labels_are_left_out_by_name_or_number(tmp_path):
    text = 'id,400,410,420, Kind \n7,1.5,-2,1000,"a, b"\n8,0.25,4,2500,\n'
    assert read(tmp_path, text, ["ID", "kind"]) == read(tmp_path, text, [1, 5], True) == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n5,6\n", r"line 3: column 2 \(b\) is empty"),
        ("a,b\n1,2\n3,NaN\n", "line 3: column 2 .* holds 'NaN'"),
        ("a,b\n1,2\n3,1_0\n", "holds '1_0'"),
        ("1,2,4\n4,5\n6,7,8\n", "line 2: it has 2 cells"),
        ("1,2\n4,5,6\n6,7\n", "line 2: it has 3 cells"),
        ("4,,\n1,2,3\n4,5,6\n", "line 1: column 2 is empty"),
        ("x,2,\n1,2,3\n4,5,6\n", "line 1"),
        ("1,oops,3\n4,5,6\n", "line 1: .* could be column names or data"),
        ("0,1,2\n4,5,6\n", "could be column names or data"),
        (",a,b\n0,1,2\n1,3,4\n", "column 1 has no name"),
        ("a;b\n1,234;5\n", "could be 1234 or 1.234"),
        ("a;b\n1,5;2.5\n", "holds '2.5'"),
        ("a,b\n#DIV/0!,#DIV/0!\n1,2\n3,4\n", "line 2: column 1 .* holds '#DIV/0!'"),
        ("400,410\n0.1,0.2\n0.3,0.1\n", "could be column names or data"),
        ("a,b\n1,2\n3,4\n5,0.5\n9,6.5\n", "line 5: this row is the total"),
        ("", "is empty"),
    ],
)
def test_bad_or_ambiguous_csv_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


@given(
    arrays(np.float64, (4, 3), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (";", ".")]),
)
def test_csv_round_trips(tmp_path_factory, values, style):
    assume(not np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-3, atol=0))
    text = pd.DataFrame(values, columns=list("abc")).to_csv(
        sep=style[0], decimal=style[1], index=False, float_format="%.17e"
    )
    assert read(tmp_path_factory.mktemp("csv"), text) == values.tolist()


@given(st.text('01.,;"a\n -', max_size=30))
def test_any_text_gives_finite_numbers_or_a_message(tmp_path_factory, text):
    try:
        assert np.isfinite(read(tmp_path_factory.mktemp("csv"), text)).all()
    except UserError as error:
        assert "x.csv" in str(error)


def test_every_format_gives_the_same_data(tmp_path):
    values = np.random.default_rng(0).integers(-50, 900, (30, 4))
    np.save(tmp_path / "x.npy", np.asfortranarray(values.astype(">i2")))
    np.savez(tmp_path / "x.npz", rows=values, labels=values[:, 0])
    np.savetxt(tmp_path / "x.CSV", values, "%d", ",")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["group/rows"] = values
    frame = pd.DataFrame(values).assign(label="x")
    expected = dataset(values).rows
    for name in "x.npy", "x.npz:rows", "x.CSV", "x.h5", "x.h5:/group/rows":
        assert (dataset(f"{tmp_path}/{name}").rows == expected).all()
    assert (dataset(frame, ignore=["label"]).rows == expected).all()
    with pytest.raises(UserError, match="several arrays"):
        dataset(tmp_path / "x.npz")


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.h5", "x.xlsx"])
def test_a_damaged_file_is_a_message(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x93NUMPY nonsense")
    with pytest.raises(UserError, match="cannot read"):
        dataset(tmp_path / name)


def test_splits_are_disjoint_and_scaling_sees_only_training_rows():
    values = np.random.default_rng(0).random((100, 3)) * [1, 10, 1000] + 1e9
    data = dataset(values)
    assert sorted([*data.train, *data.validation, *data.test]) == list(range(100))
    assert (len(data.validation), len(data.test)) == (10, 10)
    assert data.rows[data.train].min(axis=0).tolist() == [0, 0, 0]
    assert data.rows[data.train].max(axis=0).tolist() == [1, 1, 1]
    values[data.test] *= 2
    assert (dataset(values).rows[data.train] == data.rows[data.train]).all()


def test_own_splits_are_used_as_they_are():
    train, test = np.zeros((10, 2, 3), bool), np.ones((4, 2, 3), bool)
    data = dataset(train, test=test)
    assert (data.shape, len(data.train), data.rows[data.test].sum()) == ((2, 3), 9, 24)
    with pytest.raises(UserError, match=r"shape \(3, 2\), not \(2, 3\)"):
        dataset(train, test=test.swapaxes(1, 2))


def test_a_file_that_changes_after_planning_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((9, 2)))
    settings = UserData(source=tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", np.ones((10, 2)))
    with pytest.raises(UserError, match="has changed since"):
        user_dataset(settings, World())
