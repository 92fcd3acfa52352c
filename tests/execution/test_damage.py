"""Damaged results and full disks show as what they are."""

import os
import subprocess

import pytest

import hpc_coevo
from support import assert_identical

GA = {"algorithm": "ga", "problem.name": "max-ones", "problem.size": 20}


@pytest.mark.parametrize("length", [0, 30, 3000])
def test_a_result_that_is_cut_short_is_run_again(tmp_path, length):
    (result,) = hpc_coevo.run(GA, tmp_path)
    os.truncate(result.path, length)
    (row,) = hpc_coevo.status(tmp_path)
    assert row.state == "failed" and "cut short" in row.detail
    assert_identical(*(hpc_coevo.run(GA, out)[0].path for out in (tmp_path, tmp_path / "plain")))


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def fill_the_disk(x):
    with open(os.environ["FILLER"], "ab", buffering=0) as filler:
        filler.write(bytes(2**16))
    return 0


def test_a_full_disk_is_named_and_not_taken_for_a_kill(small_disk, monkeypatch):
    monkeypatch.setenv("FILLER", str(small_disk / "filler"))
    problem = {"fitness": fill_the_disk, "size": 3, "goal": "max"}
    with pytest.raises(hpc_coevo.RunsFailed):
        hpc_coevo.run({"algorithm": "ga", "problem": problem, "search.budget": 2}, small_disk)
    (row,) = hpc_coevo.status(small_disk)
    assert row.state == "failed" and "No space left" in row.detail
