"""What each format version wrote still opens and resumes.

An archive holds each run below twice: `stopped` after some steps, and `done` undisturbed.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.store.hdf5 import FORMAT_VERSION
from hpc_coevo_analysis import load
from support import SMALL_RING, numbers

BITS = {"problem.name": "knapsack", "problem.size": 20, "search.stop_at_target": False}
REALS = {"problem.name": "sphere", "problem.size": 3}
RUNS = [
    *(SMALL_RING | {"algorithm": name} for name in ("lipi-ae", "lipi-auto", "canonical-ae")),
    BITS | {"algorithm": "daga", "search.population": 30, "search.budget": 300},
    BITS | {"algorithm": "ga", "search.population": 30, "search.budget": 300},
    BITS | {"algorithm": "daga-auto", "search.budget": 3000},
    *(REALS | {"algorithm": n, "search.budget": 100} for n in ("daga-auto", "cma-es")),
    REALS | {"algorithm": "one-plus-one-es", "search.budget": 20},
]


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def written(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_results_open(written):
    study = load(written / "done")
    assert len(study.runs) == len(RUNS) and study.unfinished.empty
    for settings in RUNS[:3]:
        (result,) = hpc_coevo.run(settings, written / "done")
        samples = result.arrays("samples")
        output = result.reconstruct(samples["inputs"])
        np.testing.assert_allclose(output, samples["reconstructions"], atol=1e-3)
    assert len(load(written / "done").runs) == len(RUNS)


@pytest.mark.parametrize("settings", RUNS, ids=lambda settings: settings["algorithm"])
def test_checkpoints_resume(written, settings, capsys):
    (resumed,) = hpc_coevo.run(settings, written / "stopped", verbose=True)
    assert "resuming at" in capsys.readouterr().out
    now, then = numbers(resumed.path), numbers(written / "done/runs" / resumed.path.name)
    # Only what came before the stop is the same on every CPU.
    history = "history/l1" if "history/l1" in then else "history/best_fitness"
    np.testing.assert_equal(now[history][:1], then[history][:1])
    assert now.keys() >= then.keys()
