"""Rings under a real mpiexec."""

import os
import sys
import time

import h5py
import numpy as np
import pytest

import hpc_coevo
from support import (
    SMALL_RING,
    assert_identical,
    checkpoints,
    command,
    finish,
    rank_process,
    results,
    start,
    wait_until,
    write_toml,
)


def test_sync_is_bit_identical_on_any_number_of_ranks(tmp_path):
    sweep = {"ring.radius": [1, 2], "algorithm": ["lipi-ae", "lipi-auto"]}
    sweep["data.clusters"] = [3, 4]
    experiment = write_toml(tmp_path / "e.toml", SMALL_RING | {"sweep": sweep})
    hpc_coevo.run(experiment, tmp_path / "alone")
    for ranks in 2, 5:
        hpc_coevo.run(experiment, tmp_path / str(ranks), index=0)  # the rest start out of step
        command("run", experiment, "--out", tmp_path / str(ranks), ranks=ranks)
        pairs = zip(results(tmp_path / "alone"), results(tmp_path / str(ranks)), strict=True)
        for alone, spread in pairs:
            assert_identical(alone, spread)


@pytest.mark.parametrize("ranks", [1, 2, 30])
def test_rings_finish_in_both_modes(tmp_path, ranks):
    changes = {"ring.cells": ranks, "sweep": {"ring.exchange": ["sync", "async"]}}
    command(
        "run", write_toml(tmp_path / "e.toml", SMALL_RING | changes), "--out", tmp_path, ranks=ranks
    )
    assert len(results(tmp_path)) == 2
    for path in results(tmp_path):
        with h5py.File(path) as file:
            assert file.attrs["ranks"] == ranks
            assert np.isfinite(file["history/l1"]).all()
            assert file["history/l1"].shape == (6, ranks)


def test_a_deadline_ends_all_cells_of_a_sync_ring_together(tmp_path):
    changes = {"training.generations": 10**9, "training.deadline_seconds": 0.5}
    changes |= {"sweep": {"ring.exchange": ["sync", "async"]}}
    command(
        "run", write_toml(tmp_path / "e.toml", SMALL_RING | changes), "--out", tmp_path, ranks=2
    )
    for result in map(hpc_coevo.load_result, results(tmp_path)):
        assert result.summary["train_seconds"] >= 0.5
        if result.config["ring"]["exchange"] == "sync":
            assert np.isfinite(result.arrays("history")["l1"]).all()


def test_a_stalled_rank_does_not_hold_up_its_neighbours_in_async(tmp_path):
    changes = {"ring.cells": 3, "ring.exchange": "async", "training.generations": 1500}
    changes |= {"model.hidden": [400], "job.checkpoint_seconds": 0.2}
    job = start(
        "run", write_toml(tmp_path / "e.toml", SMALL_RING | changes), "--out", tmp_path, ranks=3
    )
    wait_until(lambda: checkpoints(tmp_path))
    stalled = rank_process(job, 1)
    stalled.suspend()
    try:
        wait_until(
            lambda: {"0-1500.h5", "2-1500.h5"} <= {path.name for path in checkpoints(tmp_path)}
        )
    finally:
        stalled.resume()
    assert finish(job).returncode == 0
    history = hpc_coevo.load_result(*results(tmp_path)).arrays("history")
    assert history["staleness"][-1, [0, 2]].min() > 500
    assert np.isfinite(history["l1"]).all()


def test_more_ranks_than_cells_is_one_message(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", SMALL_RING | {"ring.cells": 2})
    done = command("run", experiment, "--out", tmp_path / "out", ranks=3, status=2)
    assert (
        done.stderr
        == "error: there are 3 ranks for 2 cells; start at most 2, or set ring.cells=3\n"
    )
    assert not (tmp_path / "out").exists()


def test_nan_in_the_data_is_one_message_under_mpi(tmp_path):
    np.save(tmp_path / "x.npy", np.where(np.arange(40).reshape(10, 4) == 9, np.nan, 1))
    experiment = write_toml(tmp_path / "e.toml", {"algorithm": "lipi-ae", "data.source": "x.npy"})
    done = command("run", experiment, "--out", tmp_path / "out", ranks=2, status=2)
    assert done.stderr.startswith("error: x.npy holds a gap") and "row 3, column 2" in done.stderr
    assert done.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_rank_that_is_alone_in_its_world_says_so(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", SMALL_RING)
    srun = os.environ | {"SLURM_STEP_NUM_TASKS": "5", "SLURM_PROCID": "0"}
    done = command("run", experiment, "--out", tmp_path / "out", env=srun, status=2)
    assert "use srun --mpi=pmi2" in done.stderr
    assert not (tmp_path / "out").exists()


FAULTY = """
import os, sys, time
from hpc_coevo.cli import main
from hpc_coevo.ring.coevolution import CoevolvingCell

advance = CoevolvingCell.advance
def faulty(cell, *arguments):
    if cell.number == 2 and cell.member.generation == 3:
        raise ZeroDivisionError(f"planted at {time.time()}")
    return advance(cell, *arguments)
CoevolvingCell.advance = faulty
main()
"""


@pytest.mark.parametrize("exchange", ["sync", "async"])
def test_an_exception_in_one_rank_ends_the_job(tmp_path, exchange):
    experiment = write_toml(tmp_path / "e.toml", SMALL_RING | {"ring.exchange": exchange})
    program = [sys.executable, "-c", FAULTY]
    done = finish(start("run", experiment, "--out", tmp_path, ranks=3, program=program))
    assert done.returncode != 0
    assert "error in rank 1" in done.stderr
    (row,) = hpc_coevo.status(tmp_path)
    assert row.state == "failed"
    assert row.detail.startswith("rank 1: ZeroDivisionError: planted at")
    assert time.time() - float(row.detail.split()[-1]) < 10


def test_runs_of_one_process_are_shared_among_ranks(tmp_path):
    settings = {"algorithm": "ga", "trials": 5, "problem.name": "max-ones", "search.budget": 900}
    done = command("run", write_toml(tmp_path / "e.toml", settings), "--out", tmp_path, ranks=2)
    assert len(results(tmp_path)) == done.stdout.count("best fitness") == 5
