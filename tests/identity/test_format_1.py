"""Work that the first release did on users' inputs counts only where no fix has changed it."""

import h5py
import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.data import user
from support import interrupted, results

ROWS = np.random.default_rng(0).normal(size=(40, 4))
TRAINING = {"algorithm": "canonical-ae", "data.source": ROWS, "training.generations": 5}


def as_format_1(path, **summary):
    with h5py.File(path, "r+") as file:
        for name in "revision", "family", "used_files":
            del file.attrs[name]
        file.attrs["format_version"] = 1
        file["summary"].attrs.update(summary)


def misread(patch):
    """As a file's columns came out in another order."""
    blocks = user.flat_blocks
    patch.setattr(user, "flat_blocks", lambda *a: ((at, b[:, ::-1].copy()) for at, b in blocks(*a)))


def test_a_result_on_data_that_is_read_as_before_is_done(tmp_path):
    as_format_1(path := hpc_coevo.run(TRAINING, tmp_path)[0].path)
    assert hpc_coevo.run(TRAINING, tmp_path)[0].path == path


def test_a_result_on_misread_data_is_run_again_with_a_note(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        misread(patch)
        as_format_1(old := hpc_coevo.run(TRAINING, tmp_path)[0].path)
    with pytest.warns(UserWarning, match="read the data in another way, so 1 run must start again"):
        (new,) = hpc_coevo.run(TRAINING, tmp_path)
    assert results(tmp_path) == sorted([old, new.path])


def test_a_checkpoint_on_misread_data_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        misread(patch)
        interrupted(TRAINING, tmp_path)
    with pytest.raises(hpc_coevo.RunsFailed, match="does not score as it did"):
        hpc_coevo.run(TRAINING, tmp_path)


def test_a_run_that_stopped_at_a_false_optimum_is_run_again(tmp_path):
    (tmp_path / "p.py").write_text(
        "import ioh\np = ioh.get_problem(24, 1, 32, ioh.ProblemClass.PBO)"
    )
    settings = {"algorithm": "ga", "problem.fitness": f"{tmp_path}/p.py:p", "search.budget": 9}
    as_format_1(hpc_coevo.run(settings, tmp_path)[0].path, target=2.5, solved=True)
    with pytest.warns(UserWarning, match="trusted a false optimum"):
        assert not hpc_coevo.run(settings, tmp_path)[0].summary["solved"]


def test_results_of_users_code_are_done_but_not_vouched_for(tmp_path):
    (tmp_path / "sim.py").write_text("def score(x):\n    return x.sum()")
    problem = {"fitness": f"{tmp_path}/sim.py:score", "size": 3, "goal": "max"}
    settings = {"algorithm": "ga", "problem": problem, "search.budget": 9}
    as_format_1(path := hpc_coevo.run(settings, tmp_path)[0].path)
    with pytest.warns(UserWarning, match="reusing 1 run of release 0.1"):
        assert hpc_coevo.run(settings, tmp_path)[0].path == path
