"""How long users wait for commands."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import h5py

import hpc_coevo
from benchmarks.scaling import BIN, CONFIGS
from benchmarks.timing import side_by_side, table
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.execution.building import build
from hpc_coevo.parallel.world import World
from hpc_coevo.store.checkpoints import Checkpoints


def seconds_of(*arguments, **variables):
    began = time.perf_counter()
    command = [BIN / "hpc-coevo", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | variables)
    return time.perf_counter() - began


def _checkpoint_seconds(folder):
    ring = build(load_experiment(CONFIGS / "quickstart.toml").runs[0], World())
    ring.start({})
    saver = Checkpoints(folder, World(), ring, 5)
    return side_by_side(ring.step, saver.save)[1]


def _finished_seconds(folder):
    """Each result's record of the files that its code read is checked."""
    folder.mkdir()
    (folder / "gain.txt").write_text("2")
    (folder / "sim.py").write_text(
        "GAIN = int(open(__file__.replace('sim.py', 'gain.txt')).read())\n"
        "def score(x): return GAIN * x.sum()"
    )
    (experiment := folder / "e.toml").write_text(
        'algorithm = "ga"\ntrials = 10000\nsearch.budget = 9\n'
        'problem = {fitness = "sim.py:score", size = 9, goal = "max"}'
    )
    (first,) = hpc_coevo.run(experiment, folder, index=0)
    for run in load_experiment(experiment).runs[1:]:
        shutil.copy(first.path, first.path.with_stem(run.id))
    return side_by_side(lambda: seconds_of("run", experiment, "--out", folder), rounds=3)[0]


def start_up():
    with tempfile.TemporaryDirectory() as scratch:
        folder, start = Path(scratch), CONFIGS / "quickstart.toml"
        short = "run", start, "--set=training.generations=1", "--set=ring.cells=1", "--out"
        many, budgets = folder / "many.toml", list(range(1, 1001))
        fixed = 'algorithm = "ga"\ntrials = 10\nproblem.name = "max-ones"'
        many.write_text(f'{fixed}\nsweep."search.budget" = {budgets}')
        tiny = "run", many, "--set=search.budget=9"
        big, seeds = folder / "big", iter(range(99))

        def median(*arguments):
            return side_by_side(lambda: seconds_of(*arguments), rounds=3)[0]

        rows = {
            "`--help`": median("--help"),
            "a run of one generation, cold cache": seconds_of(
                *short, folder / "a", XDG_CACHE_HOME=scratch
            ),
            "the same, warm": side_by_side(
                lambda: seconds_of(*short, folder / str(next(seeds))), rounds=3
            )[0],
            "`status`": median("status", folder / "a"),
            "planning 10,000 runs, and doing one": seconds_of(
                "run", many, "--out", big, "--index=0"
            ),
            "`submit --dry-run` of 10,000 runs": seconds_of(
                "submit", many, "--dry-run", PATH=str(BIN)
            ),
            "`status` of 10,000 runs": median("status", big),
            **{
                f"{runs:,} tiny runs on one worker": seconds_of(
                    *tiny, f"--set=trials={runs}", "--out", folder / f"tiny{runs}"
                )
                for runs in (200, 2000)
            },
            "finding that 10,000 runs of your own code are done": _finished_seconds(folder / "own"),
            "a checkpoint of five cells": _checkpoint_seconds(folder / "saved"),
        }
    table("Commands", ("what", "seconds"), ((name, f"{value:.2f}") for name, value in rows.items()))


def _copies(original, out, count):
    """One result as `count`: 10 tasks, with as many methods of 30 trials as that takes."""
    (out / "runs").mkdir(parents=True)
    for number in range(count):
        with h5py.File(shutil.copy(original, out / f"runs/{number}.h5"), "r+") as file:
            config = json.loads(file.attrs["config"])
            config["data"]["clusters"], config["ring"]["radius"] = 1 + number % 10, number // 300
            file.attrs.update(id=str(number), trial=number, config=json.dumps(config))
            file["summary"].attrs["test_l1"] = 0.1 + number * 7919 % 101 / 1e4


def report():
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"algorithm": "lipi-ae", "ring.cells": 10, "data.rows_per_cluster": 1}
        (result,) = hpc_coevo.run(settings, scratch)

        def row(count):
            _copies(result.path, out := Path(scratch, str(count)), count)
            seconds = seconds_of("report", out, "--out", out / "report")
            megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
            return f"{count:,}", f"{seconds:.1f}", f"{megabytes:.0f}"

        table("`report`", ("runs", "seconds", "peak MB"), map(row, (300, 3000)))
