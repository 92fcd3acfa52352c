"""What each format version wrote still opens and resumes.

An archive holds each run below twice: `stopped` after some steps, and `done` undisturbed.
`PYTHONPATH=tests python tests/execution/test_formats.py` writes that of a new version.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.methods import named_method
from hpc_coevo.store.hdf5 import FORMAT_VERSION
from hpc_coevo_analysis import load
from support import SMALL_RING, interrupted, numbers, results

pytestmark = pytest.mark.filterwarnings("ignore:note")

BITS = {"problem.name": "knapsack", "problem.size": 20, "search.stop_at_target": False}
REALS = {"problem.name": "sphere", "problem.size": 3}
SINCE_FORMAT_1 = [
    *(SMALL_RING | {"algorithm": name} for name in ("lipi-ae", "lipi-auto", "canonical-ae")),
    BITS | {"algorithm": "daga", "search.population": 30, "search.budget": 300},
    BITS | {"algorithm": "ga", "search.population": 30, "search.budget": 300},
    BITS | {"algorithm": "daga-auto", "search.budget": 3000},
    *(REALS | {"algorithm": n, "search.budget": 100} for n in ("daga-auto", "cma-es")),
    REALS | {"algorithm": "one-plus-one-es", "search.budget": 20},
]
BASELINES = "annealing", "tabu", "one-plus-one-ea", "umda", "random"
RUNS = {
    1: SINCE_FORMAT_1,
    2: SINCE_FORMAT_1 + [BITS | {"algorithm": name, "search.budget": 999} for name in BASELINES],
}


def archive_of(version):
    return Path(__file__).with_name(f"format-{version}.tar.xz")


def unpacked(version, folder):
    with tarfile.open(archive_of(version)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def is_current(result):
    return result.revision == named_method(result.config["algorithm"]).revision


def archived(settings, folder):
    """The archive's result for these settings, whatever its revision."""
    task = settings.get("problem.name")
    return next(
        result
        for result in map(hpc_coevo.load_result, results(folder / "done"))
        if result.config["algorithm"] == settings["algorithm"]
        and result.config.get("problem", {}).get("name") == task
    )


@pytest.mark.parametrize("version", RUNS)
def test_results_open_and_count_as_done_unless_a_note_says_why_not(tmp_path, version, capsys):
    assert FORMAT_VERSION in RUNS
    study = load(unpacked(version, tmp_path) / "done")
    assert len(study.runs) == len(RUNS[version]) and study.unfinished.empty
    for settings in RUNS[version]:
        then = archived(settings, tmp_path)
        if then.family == "ring":
            samples = then.arrays("samples")
            output = then.reconstruct(samples["inputs"])
            np.testing.assert_allclose(output, samples["reconstructions"], atol=1e-3)
        planned = hpc_coevo.submit(settings, tmp_path / "done", dry_run=True, verbose=True)
        assert len(planned.runs) == (0 if is_current(then) else 1)
        said = f"results of {settings['algorithm']} in revision {then.revision} stay"
        assert (said in capsys.readouterr().out) != is_current(then)


@pytest.mark.parametrize(
    ("version", "settings"),
    [(version, settings) for version, runs in RUNS.items() for settings in runs],
    ids=lambda value: value["algorithm"] if isinstance(value, dict) else None,
)
def test_checkpoints_resume_or_give_their_best(tmp_path, version, settings, capsys):
    then = archived(settings, unpacked(version, tmp_path))
    (resumed,) = hpc_coevo.run(settings, tmp_path / "stopped", verbose=True)
    printed = capsys.readouterr().out
    if not is_current(then):
        assert "an earlier revision" in printed and "resuming at" not in printed
        hpc_coevo.export(tmp_path / "stopped", tmp_path / "models")
        folder = tmp_path / "models" / f"{then.path.stem}-unfinished"
        so_far, history = (
            json.loads((folder / "run.json").read_text())["summary"],
            then.arrays("history"),
        )
        if then.family == "ring":
            saved = history["loss"][so_far["generations"] - 1]
            assert so_far["validation_loss"] == pytest.approx(saved.min())
            for role, weights in then.arrays("best").items():
                assert np.load(folder / f"{role}.npy").shape == weights.shape
            return
        reached = history["best_fitness"][history["evaluations"] <= so_far["evaluations_used"]]
        assert so_far["best_fitness"] == reached[-1]
        assert np.load(folder / "solution.npy").shape == then.solution.shape
        return
    assert "resuming at" in printed
    now = numbers(resumed.path)
    for name, value in numbers(then.path).items():
        if np.asarray(value).dtype.kind == "f":  # other CPUs round differently
            np.testing.assert_allclose(now[name], value, rtol=1e-3, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_equal(now[name], value, err_msg=name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for one in RUNS[FORMAT_VERSION]:
            generations = hpc_coevo.run(one, Path(scratch, "done"))[0].summary["generations"]
            interrupted(one, Path(scratch, "stopped"), steps=max(2, generations // 2))
        with tarfile.open(archive_of(FORMAT_VERSION), "w:xz") as new:
            for part in "done/runs", "stopped/checkpoints":
                new.add(Path(scratch, part), part)
