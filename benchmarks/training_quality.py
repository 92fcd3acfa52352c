"""lipi-auto's hold-out L1 on binary clustering: as it is, and with its parts taken out."""

import tempfile
from unittest import mock

import numpy as np

import hpc_coevo
from benchmarks.timing import table
from hpc_coevo_analysis.statistics import rank_sum_p

SEED = 2027  # nothing was tuned on it


def clustering(dimensions, clusters):
    return {"dimensions": dimensions, "clusters": clusters}


def summaries(data, trials, column="test_l1", **changes):
    settings = {"algorithm": "lipi-auto", "seed": SEED, "trials": trials, "data": data}
    with tempfile.TemporaryDirectory() as out:
        results = hpc_coevo.run(settings, out, changes)
        return np.array([column(r) if callable(column) else r.summary[column] for r in results])


def median(values):
    return f"{np.median(values):.4f}"


def instances(trials=3):
    rows = (
        (k, *(median(summaries(clustering(n, k), trials)) for n in (500, 1000, 4000)))
        for k in (10, 20, 50)
    )
    table("Median hold-out L1", ("k", "n = 500", "n = 1000", "n = 4000"), rows)


def time_to_error(trials=5):
    """A short run, so that the figure is a hold-out error and not a point on a training curve."""
    both = summaries(
        clustering(1000, 10),
        trials,
        lambda result: (result.summary["test_l1"], result.summary["cpu_seconds"]),
        training={"generations": 8},
    )
    row = f"{both[:, 0].max():.4f}", f"{both[:, 1].max():.2f}"
    table("Eight generations, worst trial", ("hold-out L1", "CPU s of all cells"), [row])


def ablation_row(name, data, trials, **changes):
    ring, alone = (summaries(data, trials, **changes, **{"ring.radius": r}) for r in (1, 0))
    gain = 1 - np.median(ring) / np.median(alone)
    return name, median(ring), median(alone), f"{gain:.1%}", f"{rank_sum_p(ring, alone):.2g}"


def ablation(trials=10):
    cases = {"all rows a cell": {}, "a fifth of the rows a cell": {"ring.data_share": 0.2}}
    rows = (ablation_row(name, clustering(500, 50), trials, **how) for name, how in cases.items())
    header = "k = 50, n = 500", "radius 1", "radius 0", "gain", "p"
    table("With and without the exchange", header, rows)


def recipe(trials=3):
    """One cell, with each part of its training taken out in turn."""
    removals = {
        "the turn to L1": ("auto.adam_recipe._SWITCH_START", 9),
        "input noise": ("auto.adam_recipe._NOISE", 0),
        "momentum": ("auto.adam_recipe._MOMENTUM", 0),
        "centring": ("cell.CellContext.centre", None),
    }

    def error():
        return median(summaries(clustering(500, 50), trials, ring={"cells": 1}))

    rows = [("nothing", error())]
    for name, (target, value) in removals.items():
        with mock.patch(f"hpc_coevo.ring.{target}", value):
            rows.append((name, error()))
    table("One cell, without", ("part", "k = 50, n = 500"), rows)
