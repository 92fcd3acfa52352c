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
MEMBER_BYTES = 250e3  # at the default sizes; `many_ranks` measures two of them
LINK_BYTES_A_SECOND = 1e9  # assumed: about that of 10 Gbit Ethernet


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


def modelled_sync_efficiency(seconds, cells=1024, generations=400):
    """Simulate a `sync` ring, one rank a cell, whose generations take times drawn from `seconds`.

    A cell goes on when it and both its neighbours are done, and the vote has been counted that
    all ranks cast a generation earlier. Sending then adds the same share to every generation.
    """
    rng = np.random.default_rng(0)
    clocks = np.zeros(cells)
    vote_complete = 0
    for _ in range(generations):
        done = clocks + rng.choice(seconds, cells)
        neighbours_done = np.maximum(np.roll(done, 1), np.roll(done, -1))
        clocks = np.maximum(np.maximum(done, neighbours_done), vote_complete)
        vote_complete = clocks.max()
    sending_share = 2 * MEMBER_BYTES / LINK_BYTES_A_SECOND / seconds.mean()
    return generations * seconds.mean() / clocks.max() / (1 + sending_share)


def two_ranks(rounds=7):
    """Three cells on each rank, so that every neighbourhood has three members in both cases."""
    common, runs = {"training.generations": 200}, {"one": [], "sync": [], "async": []}
    for _ in range(rounds):
        runs["one"].append(launch(1, common | {"ring.cells": 3}))
        for mode in "sync", "async":
            runs[mode].append(launch(2, common | {"ring.cells": 6, "ring.exchange": mode}))
    one = np.median([run["train_seconds"] for run in runs["one"]])
    seconds = np.concatenate([run["history/compute_seconds"].ravel() for run in runs["sync"]])

    def row(mode):
        efficiency = one / np.median([run["train_seconds"] for run in runs[mode]])
        waiting = np.median(
            [r["wait_seconds"] / (r["wait_seconds"] + r["compute_seconds"]) for r in runs[mode]]
        )
        staleness = np.mean([run["history/staleness"] for run in runs[mode]])
        return mode, f"{efficiency:.0%}", f"{waiting:.1%}", f"{staleness:.1f}"

    header = "exchange", "efficiency", "time in exchange", "mean staleness"
    table("Two ranks on two cores", header, map(row, ("sync", "async")))
    print(f"\nModel: `sync` at 1,024 ranks has {modelled_sync_efficiency(seconds):.0%}")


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
