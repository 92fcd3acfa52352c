"""lipi-auto on real values: beside PCA and tuned PyTorch, and with its parts taken out.

An error is the hold-out RMSE over that of predicting the training mean. Each trial has new rows
(if they are generated), a new split and new weights.
"""

import contextlib
import tempfile
import time
from typing import NamedTuple
from unittest import mock

import numpy as np

import hpc_coevo
from benchmarks import plain_autoencoder
from benchmarks.scientific_data import DATA_SETS
from benchmarks.timing import table
from hpc_coevo_analysis.statistics import rank_sum_p

SEEDS = range(2027, 2032)  # nothing was tuned on these
RIVALS_SEED = 7  # on which PyTorch is tuned
SPLITS = "source", "validation", "test"
SMALL = {
    "solitons": 4,  # this set and the next played no part in tuning lipi-auto
    "plumes": 3,
    "Burgers": 2,
    "KS": 10,
    "digits": 10,
    "spectra": 8,
    "breast cancer": 5,
    "wine": 3,
}
LARGE = {"KS-large": 8, "Fashion-MNIST": 10}


class Trial(NamedTuple):
    error: float
    pca_error: float
    mse: float  # in the data's own units
    seconds: float  # of CPU, for the whole run
    splits: list  # the rows, as the run scaled them


def split_data(name, seed):
    rng = np.random.default_rng(seed)
    data = DATA_SETS[name](rng)
    if "test" in data:
        return data
    rows = rng.permutation(data["source"])
    return dict(
        zip(SPLITS, np.split(rows, [len(rows) * 8 // 10, len(rows) * 9 // 10]), strict=True)
    )


def trial(name, latent, seed, changes=None):
    data = split_data(name, seed)
    settings = {"algorithm": "lipi-auto", "seed": seed, "data": data}
    settings |= {"model.latent": latent, "training.loss": "mse"}
    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        (result,) = hpc_coevo.run(settings, out, changes or {})
        seconds = time.process_time() - began
        mse = np.mean((result.reconstruct(data["test"]) - data["test"]) ** 2)
        scaling, summary = result.arrays("data"), result.summary
        splits = [(data[split] - scaling["offset"]) / scaling["scale"] for split in SPLITS]
        errors = summary["test_relative_rmse"], summary["pca_relative_rmse"]
        return Trial(*errors, mse, seconds, splits)


def _compile():
    trial("wine", 2, 0, {"training.generations": 1})


def _median(values):
    return f"{np.median(values):.3g}"


def _beside_rivals(name, latent, rivals_trials, tuning_share):
    """PyTorch gets each trial's rows and CPU time, and that share of it for each candidate."""
    ours, theirs, choice = [], [], None
    for seed in SEEDS:
        run = trial(name, latent, seed)
        ours.append(run[:4])
        if choice is None:
            splits = trial(name, latent, RIVALS_SEED, {"training.generations": 1}).splits
            seconds = tuning_share * run.seconds
            choice = plain_autoencoder.tuned(splits, latent, seconds, RIVALS_SEED)
        if len(theirs) < rivals_trials:
            _, error = plain_autoencoder.train(run.splits, latent, run.seconds, seed, *choice)
            theirs.append(error)
    errors, pca_errors, mses, seconds = np.transpose(ours)
    return (
        f"{name}, {latent}",
        f"{_median(errors)} ({errors.max():.3g})",
        f"{_median(mses)} ({mses.max():.3g})",
        f"{_median(seconds)} ({seconds.max():.3g})",
        _median(pca_errors),
        f"{(errors / pca_errors).max():.2g}",
        _median(theirs),
        f"{rank_sum_p(errors, np.array(theirs)):.2g}",
    )


def _rivals_table(sets, **effort):
    _compile()
    header = "data, latent", "error", "MSE", "CPU s", "PCA", "worst over PCA", "PyTorch", "p"
    rows = (_beside_rivals(name, latent, **effort) for name, latent in sets.items())
    table("Medians (and worst trials)", header, rows)


def small_sets():
    _rivals_table(SMALL, rivals_trials=len(SEEDS), tuning_share=1 / 6)


def large_sets():
    _rivals_table(LARGE, rivals_trials=1, tuning_share=1 / 12)


def one_long_cell():
    """The work of the five default cells, given to one."""
    _compile()
    changes = {"ring.cells": 1, "training.generations": 500}

    def row(name):
        runs = [trial(name, SMALL[name], seed, changes)[:4] for seed in SEEDS]
        errors, _, _, seconds = np.transpose(runs)
        return name, _median(errors), _median(seconds)

    table("One cell, 500 generations", ("data", "error", "CPU s"), map(row, ("solitons", "plumes")))


def latent_sizes():
    """One cell and one trial for each."""
    _compile()

    def row(name, latent):
        run = trial(name, latent, SEEDS[0], {"ring.cells": 1})
        return name, latent, f"{run.error:.2g}", f"{run.pca_error:.2g}"

    sizes = {"KS-large": (5, 6, 7, 8, 9, 10), "KS": (16, 24), "digits": (2, 24, 48)}
    rows = (row(name, latent) for name in sizes for latent in sizes[name])
    table("By latent size", ("data", "latent", "error", "PCA"), rows)


def real_recipe(trials=3):
    """One cell, with each part taken out in turn."""
    _compile()
    one_cell = {"ring.cells": 1}
    variants = {
        "one cell": (one_cell, {}),
        "Adam for SOAP": (one_cell, {"nets.soap._LONGEST_SIDE": 0, "nets.soap._rate_factor": _one}),
        "ReLU for SiLU": (one_cell | {"model.activation": "relu"}, {}),
        "no input noise": (one_cell, {"ring.auto.soap_recipe._NOISE": 0}),
        "no weight decay": (one_cell, {"ring.auto.soap_recipe._DECAY": 0}),
        "no floor": (one_cell | {"model.output": "linear"}, {}),
        "30 generations": (one_cell | {"training.generations": 30}, {}),
    }
    sets = {name: SMALL[name] for name in ("KS", "solitons", "digits")}

    def row(variant, changes, patches):
        with contextlib.ExitStack() as stack:
            for target, value in patches.items():
                stack.enter_context(mock.patch(f"hpc_coevo.{target}", value))
            runs = [[trial(*item, s, changes) for s in SEEDS[:trials]] for item in sets.items()]
        return variant, *(_median([run.error for run in of_set]) for of_set in runs)

    rows = (row(variant, *how) for variant, how in variants.items())
    table("Median error", ("variant", *sets), rows)


def other_units():
    """One cell on KS. The error is that of clean test rows, in the original unit."""
    _compile()
    data = split_data("KS", SEEDS[0])
    spoilt = data["source"].copy()
    spoilt[0] = -9999

    def row(name, factor=1, shift=0, source=data["source"]):
        moved = {
            split: rows * factor + shift for split, rows in (data | {"source": source}).items()
        }
        settings = {
            "algorithm": "lipi-auto",
            "data": moved,
            "ring.cells": 1,
            "training.loss": "mse",
        }
        with tempfile.TemporaryDirectory() as out:
            (result,) = hpc_coevo.run(settings, out)
            errors = (result.reconstruct(moved["test"]) - moved["test"]) / factor
        return name, f"{np.sqrt(np.mean(errors**2)) / data['test'].std():.3g}"

    rows = row("as it is"), row("times 1e-9", 1e-9), row("times 1e9", 1e9), row("plus 1e6", 1, 1e6)
    table("In other units", ("data", "error"), [*rows, row("a row of -9999", source=spoilt)])


def _one(inputs):
    return 1.0
