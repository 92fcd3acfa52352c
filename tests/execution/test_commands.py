import json
import os
import pty
import re
import signal
import sys

import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.config.site import Site
from hpc_coevo.slurm.shaping import arrange
from support import (
    SMALL_RING,
    assert_identical,
    checkpoints,
    command,
    finish,
    results,
    start,
    wait_until,
    write_toml,
)

GA = {"algorithm": "ga", "problem.name": "max-ones", "problem.size": 30, "trials": 3}


def test_repeating_does_only_what_is_missing_and_workers_change_nothing(tmp_path):
    experiment, out = write_toml(tmp_path / "e.toml", GA), tmp_path / "out"
    command("run", experiment, "--out", out, "--index", 1)
    (first,) = results(out)
    stamp = first.stat().st_mtime_ns
    report = json.loads(command("status", out, "--json").stdout)
    assert report["counts"] == {"done": 1, "missing": 2}
    done = command("run", experiment, "--out", out, "--set", "trials=4", "--jobs", 2)
    assert done.stdout.startswith("3 of 4 runs to do, 1 already done")
    assert first.stat().st_mtime_ns == stamp
    for plain in hpc_coevo.run(GA | {"trials": 4}, tmp_path / "plain"):
        assert_identical(plain.path, out / "runs" / plain.path.name)


def test_two_processes_on_one_sweep_do_no_harm(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", GA | {"trials": 60})
    jobs = [start("run", experiment, "--out", tmp_path / "out") for _ in range(2)]
    assert [finish(job).returncode for job in jobs] == [0, 0]
    for plain in hpc_coevo.run(experiment, tmp_path / "plain"):
        assert_identical(plain.path, tmp_path / "out/runs" / plain.path.name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--set", "search.budjet=5"],
            "unknown setting search.budjet; did you mean search.budget?",
        ),
        (["--set", "algorithm=cma-es"], "cma-es needs real values, and this problem has bits"),
        (["--index", "3"], "index 3 is not among the experiment's runs, 0 to 2"),
    ],
)
def test_bad_input_is_one_message_and_nothing_is_written(tmp_path, arguments, message):
    experiment = write_toml(tmp_path / "e.toml", GA)
    done = command("run", experiment, "--out", tmp_path / "out", *arguments, status=2)
    assert done.stderr == f"error: {message}\n"
    assert not (tmp_path / "out").exists()


def test_a_request_past_the_memory_is_refused(tmp_path):
    with pytest.raises(hpc_coevo.UserError, match="GiB of memory"):
        hpc_coevo.run(SMALL_RING | {"data.dimensions": 10**7, "data.clusters": 10**6}, tmp_path)


def test_a_crashed_run_spares_the_others_and_is_retried(tmp_path):
    (tmp_path / "sim.py").write_text(
        "import os, pathlib\n"
        "def score(x):\n"
        "    if len(x) == 5 and not pathlib.Path(__file__).with_name('mended').exists():\n"
        "        os.abort()\n"
        "    return x.sum()\n"
    )
    settings = {"algorithm": "ga", "problem.fitness": "sim.py:score", "problem.goal": "max"}
    settings |= {"job.isolate": False, "search.budget": 50, "sweep": {"problem.size": [4, 5, 6]}}
    experiment = write_toml(tmp_path / "e.toml", settings)
    command("run", experiment, "--out", tmp_path, "--jobs", 2, status=1)
    rows = hpc_coevo.status(tmp_path)
    assert [row.state for row in rows] == ["done", "failed", "done"]
    assert "SIGABRT" in rows[1].detail
    (tmp_path / "mended").touch()
    assert len(hpc_coevo.run(experiment, tmp_path)) == 3


def test_ctrl_c_saves_the_runs_of_all_workers(tmp_path):
    endless = {
        "search.budget": 10**12,
        "search.stop_at_target": False,
        "job.checkpoint_seconds": 0.1,
    }
    job = start(
        "run", write_toml(tmp_path / "e.toml", GA | endless), "--out", tmp_path, "--jobs", 2
    )
    wait_until(lambda: len({path.parent for path in checkpoints(tmp_path)}) == 2)
    job.send_signal(signal.SIGINT)
    assert finish(job).returncode == 75
    assert [row.state for row in hpc_coevo.status(tmp_path)] == ["stopped", "stopped", "missing"]


def test_a_terminal_gets_a_bar_and_a_log_gets_plain_lines(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", GA | {"name": "[bold]"})
    assert "\x1b" not in command("run", experiment, "--out", tmp_path / "log").stdout
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    finish(start("run", experiment, "--out", tmp_path, stdout=terminal, env=environment))
    shown = os.read(reader, 1 << 16).decode(errors="replace")
    assert "all runs" in shown and "[bold], trial 0" in shown


def test_help_and_status_load_nothing_heavy(tmp_path):
    hpc_coevo.run(GA, tmp_path)
    for arguments in ["--help"], ["status", tmp_path]:
        program = [sys.executable, "-X", "importtime", "-m", "hpc_coevo"]
        loaded = set(
            re.findall(r"\| +(\w+)$", command(*arguments, program=program).stderr, re.MULTILINE)
        )
        assert "typer" in loaded
        assert not loaded & {"mpi4py", "numba", "torch", "h5py", "submitit"}


def test_check_takes_real_steps_and_writes_nothing(tmp_path):
    experiment = write_toml(tmp_path / "e.toml", SMALL_RING | {"sweep": {"ring.cells": [2, 40]}})
    small, large = hpc_coevo.check(experiment)
    assert (small.cores, large.cores) == (2, 40)
    assert small.seconds > 0 and small.disk_bytes < large.disk_bytes
    broken = {"algorithm": "ga", "problem": {"fitness": lambda x: 1 / 0, "size": 3, "goal": "max"}}
    with pytest.raises(hpc_coevo.UserError, match="ZeroDivisionError"):
        hpc_coevo.check(broken)
    assert list(tmp_path.iterdir()) == [experiment]


def test_export_gives_the_best_solution(tmp_path):
    (result,) = hpc_coevo.run(GA | {"trials": 1}, tmp_path)
    (folder,) = hpc_coevo.export(tmp_path, tmp_path / "models")
    assert np.load(folder / "solution.npy").tolist() == result.solution.tolist() == [1] * 30


@pytest.mark.parametrize("cap", [2, 7, 100])
def test_arrays_have_one_shape_and_respect_the_sites_limits(cap):
    variants = [GA | {"trials": 500}, SMALL_RING | {"trials": 7, "sweep": {"ring.cells": [2, 4]}}]
    runs = load_experiment({"variants": variants}).runs
    arrays = arrange(runs, Site(max_running=cap), largest=3, node_cpus=8)
    assert [run for array in arrays for element in array.elements for run in element] == runs
    sizes = [(array.shape.tasks, len(array.elements)) for array in arrays]
    assert sizes == [(1, 1), (2, 3), (2, 3), (2, 1), (4, 3), (4, 3), (4, 1)]
    assert sum(array.at_once for array in arrays if array.after is None) == min(cap, 15)
