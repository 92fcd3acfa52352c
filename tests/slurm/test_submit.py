"""Sweeps on a real Slurm."""

import os
import subprocess
import sys
import time

import h5py
import psutil
import pytest

import hpc_coevo
from hpc_coevo.execution.claims import RunState
from hpc_coevo.store.folder import Folder
from support import (
    BIN,
    ROOT,
    SMALL_RING,
    assert_identical,
    checkpoints,
    command,
    need,
    results,
    wait_until,
    write_toml,
)

pytestmark = [pytest.mark.usefixtures("cluster"), pytest.mark.xdist_group("slurm")]

DAGA = {
    "algorithm": "daga",
    "problem.name": "max-ones",
    "problem.size": 20,
    "search.population": 50,
}
ENDLESS = SMALL_RING | {
    "ring.cells": 2,
    "training.generations": 10**7,
    "job.checkpoint_seconds": 0.2,
}
OPEN_MPI = {"environment": {"MPI4PY_LIBMPI": "libmpi.so.40"}}


def states(out):
    return [row.state for row in hpc_coevo.status(out)]


def settled(out):
    def over():
        time.sleep(0.3)
        return not {"queued", "running"} & set(states(out))

    wait_until(over, 200)
    return hpc_coevo.status(out)


def assert_all_done(out):
    assert [row for row in settled(out) if row.state != "done"] == []


def tasks(job):
    """The processes of one of our jobs, by rank."""
    found = {}
    for process in psutil.process_iter(["cmdline", "environ"]):
        variables, line = process.info["environ"] or {}, process.info["cmdline"] or [""]
        ours = variables.get("SLURM_CONF") == os.environ["SLURM_CONF"] and line[0] == sys.executable
        if ours and variables.get("SLURM_JOB_ID") == job and "submitit.core._submit" in line:
            found[int(variables["SLURM_PROCID"])] = process
    return found


def test_a_30_trial_sweep_is_split_and_keeps_its_settings_and_code(tmp_path):
    folder = tmp_path / 'it\'s "a" $(touch HOME) `x` #1'
    folder.mkdir()
    (folder / "sim.py").write_text("def score(x):\n    return x.sum()\n")
    own = {
        "algorithm": "ga",
        "problem.fitness": "sim.py:score",
        "problem.size": 9,
        "problem.goal": "max",
    }
    variants = [DAGA | {"trials": 30}, own | {"search.budget": 999, "name": "$HOME; `x`"}]
    experiment = write_toml(folder / "e.toml", {"variants": variants})
    site = write_toml(
        tmp_path / "site.toml", {"runs_per_job": 7, "sbatch": {"hold": True, "comment": "a 'b' $c"}}
    )
    arguments = "submit", experiment, "--out", folder / "out", "--site", site
    plan = command(*arguments, "--dry-run").stdout
    assert plan.count("#!/bin/bash") == 2 and "wckey" not in plan and not (folder / "out").exists()
    command(*arguments)
    assert "0 of 31 runs to do, 31 already queued" in command(*arguments).stdout
    assert set(subprocess.check_output(["squeue", "-ho", "%k"], text=True).splitlines()) == {
        "a 'b' $c"
    }
    (folder / "sim.py").write_text("raise SystemExit")
    experiment.write_text("")
    held = subprocess.check_output(["squeue", "-ho", "%F"], text=True).split()
    subprocess.run(["scontrol", "release", ",".join(held)], check=True)
    assert_all_done(folder / "out")
    best = sorted(
        hpc_coevo.load_result(path).summary["best_fitness"] for path in results(folder / "out")
    )
    assert best == [9] + [20] * 30


@pytest.mark.parametrize(
    ("library", "site", "trials"), [("MPICH", {}, 5), ("Open MPI", OPEN_MPI, 1)]
)
def test_rings_of_two_sizes_run_across_two_nodes(tmp_path, monkeypatch, library, site, trials):
    need("ompi_info")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or REAL_CACHE)
    for name, value in {
        "SLURM_JOB_ID": "1",
        "SLURM_NTASKS": "64",
        "SLURM_MEM_PER_NODE": "9",
    }.items():
        monkeypatch.setenv(name, value)  # as if submitted from within a job
    variants = [{"ring.cells": 2, "trials": trials}, {"ring.cells": 3}]
    settings, out = SMALL_RING | {"variants": variants}, tmp_path / "100%j\\"
    for cells in 2, 3:
        layout = {"tasks_per_node": cells - 1}
        part = settings | {"variants": [variants[cells - 2]]}
        assert all(
            "--nodes=2" in text for text in hpc_coevo.submit(part, out, site=site | layout).scripts
        )
    assert_all_done(out)
    for plain in hpc_coevo.run(settings, tmp_path / "plain"):
        assert_identical(plain.path, out / "runs" / plain.path.name)
        with h5py.File(out / "runs" / plain.path.name) as file:
            assert file.attrs["mpi_library"].startswith(library)


REAL_CACHE = os.path.expanduser("~/.cache")
SEARCH = {"problem.name": "rastrigin", "search.stop_at_target": False}
DISTURBED = [
    SMALL_RING | {"ring.cells": 2, "training.generations": 2500},
    SEARCH | {"algorithm": "daga", "search.budget": 600_000},
    SEARCH | {"algorithm": "ga", "search.budget": 4_000_000},
    SEARCH | {"algorithm": "one-plus-one-es", "search.budget": 60_000},
    SEARCH | {"algorithm": "cma-es", "search.budget": 20_000},
]


def test_the_time_limit_and_a_requeue_leave_results_bit_identical(tmp_path):
    ways = {"limit": ["scancel", "--signal=USR2"], "requeue": ["scontrol", "requeue"]}
    pending, saving = {}, {"job.checkpoint_seconds": 0.1}
    for way in ways:
        for settings in DISTURBED:
            submitted = hpc_coevo.submit(settings | saving, tmp_path / way)
            pending[way, submitted.runs[0].id] = submitted.jobs[0]

    def all_disturbed():
        for way, run in list(pending):
            if any((tmp_path / way / "checkpoints" / run).glob("*.h5")):
                subprocess.run([*ways[way], pending.pop((way, run))], check=True)
        return not pending

    wait_until(all_disturbed)
    plain = [hpc_coevo.run(settings, tmp_path / "plain")[0] for settings in DISTURBED]
    for way in ways:
        assert_all_done(tmp_path / way)
        assert all("resuming at" in log.read_text() for log in (tmp_path / way).glob("slurm/*.log"))
        for result in plain:
            assert_identical(result.path, tmp_path / way / "runs" / result.path.name)


def test_dead_ranks_fail_only_their_own_job_and_cancel_ends_the_rest(tmp_path):
    def started(seed, **changes):
        submitted = hpc_coevo.submit(ENDLESS | {"seed": seed} | changes, tmp_path)
        return submitted.runs[0].id, submitted.jobs[0]

    killed, frozen, spared = started(1), started(2, **{"job.stall_seconds": 3}), started(3)
    wait_until(lambda: len({path.parent for path in checkpoints(tmp_path)}) == 3)
    tasks(killed[1])[1].kill()
    tasks(frozen[1])[1].suspend()
    wait_until(lambda: sorted(states(tmp_path)) == ["failed", "failed", "running"], 40)
    wait_until(lambda: not tasks(frozen[1]) and not tasks(killed[1]), 40)
    details = {row.id: row.detail for row in hpc_coevo.status(tmp_path)}
    assert "Killed" in details[killed[0]] and "a rank is frozen" in details[frozen[0]]
    assert "log: " in command("status", tmp_path, status=1).stdout
    retry = started(1)
    assert RunState(Folder(tmp_path), killed[0]).failure() is None
    assert {spared[1], retry[1]} <= set(hpc_coevo.cancel(tmp_path))
    assert sorted(row.state for row in settled(tmp_path)) == ["failed", "stopped", "stopped"]


def test_check_proves_mpi_on_two_nodes_or_names_the_fix(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", DAGA)
    arguments = "check", experiment, "--out", tmp_path, "--site"
    assert "connects n1 and n2" in command(*arguments, ROOT / "slurm/local.toml").stdout
    done = command(*arguments, write_toml(tmp_path / "site.toml", {"mpi": "none"}), status=2)
    assert "use srun --mpi=pmi2" in done.stderr


CLUTTERED = """
import os
from hpc_coevo.parallel.launch import current_world
kept = [os.urandom(size) for size in [*range(600, 20000, 16)] * 3][::2]
print(current_world().size)
"""


def test_mpich_starts_across_nodes_whatever_the_heap_holds():
    srun = ["srun", "--nodes=2", "--ntasks=2", "--mpi=pmi2", sys.executable]
    done = command("-c", CLUTTERED, program=srun)
    assert done.stdout.split() == ["2", "2"]
    assert "mpi/pmi2" not in done.stderr


def test_the_plain_sbatch_examples_work(tmp_path):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    for name, settings in ("ring", SMALL_RING), ("search", DAGA):
        experiment = write_toml(tmp_path / "e.toml", settings | {"trials": 2})
        script = ROOT / f"slurm/{name}-array.sbatch"
        subprocess.run(
            ["sbatch", "--array=1", script, experiment, name],
            cwd=tmp_path,
            env=environment,
            check=True,
        )
        (path,) = wait_until(lambda name=name: results(tmp_path / name))
        assert hpc_coevo.load_result(path).trial == 1
