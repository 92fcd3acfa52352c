"""Rings on more ranks, jobs of ten times the size, and a model of a large cluster."""

import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.timing import table
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.execution.checking import check

CONFIGS = Path(__file__).parents[1] / "configs"
BIN = Path(sys.executable).parent


def launch(ranks, settings):
    """The root attributes, summary and history of a run from the command line."""
    sets = [f"--set={key}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as out:
        (empty := Path(out, "e.toml")).write_text('algorithm = "lipi-ae"')
        launcher = [BIN / "mpiexec", "-n", str(ranks)] if ranks > 1 else []
        command = [*launcher, BIN / "hpc-coevo", "run", empty, "--out", out, *sets]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with h5py.File(next(Path(out).glob("runs/*.h5"))) as file:
            return {
                **file.attrs,
                **file["summary"].attrs,
                **{f"history/{k}": v[()] for k, v in file["history"].items()},
            }


def _model(seconds, cells=1024):
    """Efficiency of a lockstep ring whose generations take times drawn from the measured ones."""
    rng, clock = np.random.default_rng(0), np.zeros(cells)
    voted = 0
    for _ in range(400):
        done = clock + rng.choice(seconds, cells)
        clock = np.maximum(np.maximum(done, voted), np.maximum(np.roll(done, 1), np.roll(done, -1)))
        voted = clock.max()  # counted a generation later
    return 400 * seconds.mean() / clock.max()


def two_ranks(rounds=7):
    """Three cells on each rank, so that every neighbourhood has three members in both cases."""
    common, runs = {"training.generations": 200}, {"one": [], "sync": [], "async": []}
    for _ in range(rounds):
        runs["one"].append(launch(1, common | {"ring.cells": 3}))
        for mode in "sync", "async":
            runs[mode].append(launch(2, common | {"ring.cells": 6, "ring.exchange": mode}))
    one = np.median([run["train_seconds"] for run in runs["one"]])
    seconds = np.concatenate([run["history/compute_seconds"].ravel() for run in runs["sync"]])
    wire = 2 * 250e3 / 1e9 / seconds.mean()  # two members a generation at 1 GB/s

    def row(mode):
        efficiency = one / np.median([run["train_seconds"] for run in runs[mode]])
        waiting = np.median(
            [r["wait_seconds"] / (r["wait_seconds"] + r["compute_seconds"]) for r in runs[mode]]
        )
        staleness = np.mean([run["history/staleness"] for run in runs[mode]])
        modelled = (_model(seconds) if mode == "sync" else 1) / (1 + wire)
        return mode, f"{efficiency:.0%}", f"{waiting:.1%}", f"{staleness:.1f}", f"{modelled:.0%}"

    header = "exchange", "efficiency", "time in exchange", "mean staleness", "model: 1,024 ranks"
    table("Two ranks on two cores", header, map(row, ("sync", "async")))


def many_ranks():
    def row(ranks):
        run = launch(
            ranks, {"ring.cells": ranks, "training.generations": 3, "training.batch_size": 20}
        )
        return (
            ranks,
            f"{run['bytes_sent_per_rank'] / 4e3:.0f}",
            f"{run['peak_memory_bytes'] / 1e6:.0f}",
        )

    table("Costs of a rank", ("ranks", "kB sent in an exchange", "peak MB"), map(row, (4, 16, 64)))


def ten_times():
    ring = {"training.generations": 5, "training.batch_size": 20, "ring.cells": 3}
    search = {"algorithm": "daga", "problem.name": "max-ones", "search.budget": 10_000}
    search |= {"search.stop_at_target": "false"}
    cases = {
        "rows": (ring, "data.rows_per_cluster", 100),
        "dimensions": (ring, "data.dimensions", 1000),
        "cells": (ring, "ring.cells", 5),
        "generations": (ring, "training.generations", 10),
        "bits": (search, "problem.size", 200),
        "bits, daga-auto": (search | {"algorithm": "daga-auto"}, "problem.size", 200),
    }

    def row(name, settings, key, usual):
        runs = [launch(1, settings | {key: value}) for value in (usual, 10 * usual)]
        small, large = (run.get("train_seconds") or run["search_seconds"] for run in runs)
        return (
            name,
            f"{large / small:.1f}x",
            *(f"{run['peak_memory_bytes'] / 1e6:.0f}" for run in runs),
        )

    header = "ten times the", "time", "peak MB before", "after"
    table("Ten times the size", header, (row(name, *case) for name, case in cases.items()))


def studies():
    """Core-hours, extrapolated by `check` from a few steps with each set of settings."""

    def hours(pattern):
        runs = {run.id: run for path in CONFIGS.glob(pattern) for run in load_experiment(path).runs}
        return (
            f"{sum(e.runs * e.cores * e.seconds for e in check(list(runs.values()))) / 3600:,.1f}"
        )

    rows = ("Lipi-AE, Figures 3 to 10", "lipi-ae/figures*"), ("DAGA, Tables 1 and 2", "daga/table*")
    table(
        "Model: each paper's full study", ("study", "core-hours"), ((n, hours(p)) for n, p in rows)
    )
