import hashlib

import h5py
import numpy as np
import pytest

from hpc_coevo.config.inputs import Locator
from hpc_coevo.errors import UserError
from hpc_coevo.identity.containers import linked_files, split_member

ROWS = np.arange(12.0).reshape(4, 3)


def write_source(folder, rows):
    with h5py.File(folder / "source.h5", "w") as file:
        file["group/x"] = rows
    rows.tofile(folder / "raw.bin")


def add_virtual(file, source, name):
    layout = h5py.VirtualLayout(ROWS.shape, float)
    layout[:] = h5py.VirtualSource(source, name, ROWS.shape)
    file.create_virtual_dataset("x", layout)


def virtual(file, folder):
    add_virtual(file, "source.h5", "group/x")


def external_link(file, folder):
    file["x"] = h5py.ExternalLink("source.h5", "group/x")


def soft_link_into_a_linked_group(file, folder):
    file["far"] = h5py.ExternalLink("source.h5", "group")
    file["x"] = h5py.SoftLink("/far/x")


def external_storage(file, folder):
    file.create_dataset("x", ROWS.shape, float, external=str(folder / "raw.bin"))


def virtual_of_a_link(file, folder):
    with h5py.File(folder / "middle.h5", "w") as middle:
        external_link(middle, folder)
    add_virtual(file, "middle.h5", "x")


@pytest.mark.parametrize("member", ["", ":/x"])
@pytest.mark.parametrize(
    "link",
    [virtual, external_link, soft_link_into_a_linked_group, external_storage, virtual_of_a_link],
)
def test_an_edit_of_a_linked_file_changes_the_identity(tmp_path, link, member):
    write_source(tmp_path, ROWS)
    with h5py.File(tmp_path / "top.nc", "w") as file:
        link(file, tmp_path)
    planned = Locator(tmp_path).file(f"top.nc{member}")
    write_source(tmp_path, ROWS)
    assert Locator(tmp_path).file(f"top.nc{member}").identity == planned.identity
    assert planned.unchanged_path() == tmp_path / "top.nc"
    write_source(tmp_path, np.vstack([ROWS + 1, ROWS]))
    assert Locator(tmp_path).file(f"top.nc{member}").identity != planned.identity
    with pytest.raises(UserError, match="or a file that it links to, has changed"):
        planned.unchanged_path()


def test_an_ordinary_file_is_known_by_its_own_digest(tmp_path):
    write_source(tmp_path, ROWS)
    for name, member in ("source.h5", ":/group/x"), ("source.h5", ""), ("raw.bin", ""):
        digest = hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
        assert Locator(tmp_path).file(name + member).identity == digest + member


def test_circles_and_dangling_links_end(tmp_path):
    for name, other in ("a.h5", "b.h5"), ("b.h5", "a.h5"):
        with h5py.File(tmp_path / name, "w") as file:
            add_virtual(file, other, "x")
            file["itself"] = h5py.SoftLink("/itself")
            file["root"] = file["/"]
            file["gone"] = h5py.ExternalLink("gone.h5", "x")
    assert linked_files(tmp_path / "a.h5", "") == [tmp_path / "b.h5"]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("sst.nc:/a:b", ("sst.nc", "/a:b")),
        ("12:30/plain:x", ("12:30/plain", "x")),
        ("12:30/plain", ("12:30/plain", "")),
        ("missing.h5:/x", ("missing.h5", "/x")),
    ],
)
def test_a_member_follows_the_colon_under_any_suffix(text, parts):
    assert split_member(text, {"sst.nc", "12:30/plain"}.__contains__) == parts
