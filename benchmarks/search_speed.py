"""The optimisers' speed on one core, and on many workers."""

import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch

import hpc_coevo
from benchmarks.plain_search import PlainDaga, deap_ga
from benchmarks.timing import milliseconds, side_by_side, table
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.evaluation.evaluator import Evaluator
from hpc_coevo.problems.catalogue import build_problem
from hpc_coevo.randomness import Seeds
from hpc_coevo.search.driver import Driver

TABLE_1 = Path(__file__).parents[1] / "configs/daga/table1.toml"


def _generations(settings):
    """The problem, and a function that takes our optimiser one generation on."""
    problem = build_problem(settings.problem, Seeds(1, 0))
    driver = Driver(settings, problem.space, Seeds(1, 0).stream("search"))
    evaluator = Evaluator(problem, float("inf"), settings.search)

    def generation():
        driver.tell(0, evaluator.evaluate(driver.ask()))

    generation()
    return problem, generation


def daga_generation():
    torch.set_num_threads(1)
    runs = load_experiment(TABLE_1, {"trials": 1}).runs

    def row(name, number):
        settings = runs[number].settings
        problem, generation = _generations(settings)
        ours, plain = side_by_side(generation, PlainDaga(problem, settings.search).generation)
        return name, milliseconds(ours), milliseconds(plain), f"{plain / ours:.1f}x"

    cases = ("HIFF-128", 3), ("MAXSAT", 1), ("Knapsack 500", 9)
    table("A DAGA generation", ("problem", "ours, ms", "plain", "ratio"), (row(*c) for c in cases))


def ga_throughput():
    def row(size, population, count):
        settings = {"algorithm": "ga", "problem": {"name": "max-ones", "size": size}}
        search = {"search": {"population": population, "budget": 10**9}}
        generation = _generations(load_experiment(settings | search).runs[0].settings)[1]
        ours, deap = side_by_side(
            lambda: [generation() for _ in range(count + 1)],
            lambda: deap_ga(size, population, count),
            rounds=3,
        )
        rates = (f"{(count + 1) * population / seconds:,.0f}" for seconds in (ours, deap))
        return size, population, *rates, f"{deap / ours:.0f}x"

    header = "bits", "population", "ours", "DEAP", "ratio"
    table(
        "The GA's evaluations a second",
        header,
        (row(*c) for c in [(128, 400, 20), (1000, 2000, 3)]),
    )


def rugged(x):
    return np.sin(x @ np.arange(128))


def _overheads(budget, problems):
    def row(name, settings):
        search = {"budget": budget, "stop_at_target": False}
        settings = settings | {"algorithm": "daga-auto", "problem.size": 128, "search": search}
        with tempfile.TemporaryDirectory() as out:
            (result,) = hpc_coevo.run(settings, out)
            with h5py.File(result.path) as file:
                megabytes = file.attrs["peak_memory_bytes"] / 1e6
            return (
                name,
                f"{1e6 * result.summary['search_seconds'] / budget:.1f}",
                f"{megabytes:.0f}",
            )

    title = f"daga-auto, {budget:,} evaluations of 128 bits, fitness included"
    table(title, ("fitness", "µs each", "peak MB"), (row(*item) for item in problems.items()))


def auto_overhead():
    problems = {name: {"problem.name": name} for name in ("maxsat", "hiff", "knapsack")}
    problems["a callable"] = {"problem.fitness": rugged, "problem.goal": "max"}
    problems["the same in a child process"] = problems["a callable"] | {"job.isolate": True}
    _overheads(100_000, problems)


def auto_memory():
    _overheads(10**7, {"maxsat": {"problem.name": "maxsat"}})


def sleeper(x):
    time.sleep(0.05)
    return x.sum()


def workers():
    def rate(count, budget):
        problem = {"fitness": sleeper, "size": 200, "goal": "max"}
        settings = {
            "algorithm": "daga-auto",
            "problem": problem,
            "job.workers": count,
            "search.budget": budget,
        }
        with tempfile.TemporaryDirectory() as out:
            return budget / hpc_coevo.run(settings, out)[0].summary["search_seconds"]

    one, many = rate(1, 100), rate(16, 8000)
    row = f"{one:.1f}", f"{many:.1f}", f"{many / one:.1f}x"
    table(
        "Evaluations a second that sleep 50 ms, start-up included",
        ("1 worker", "16", "ratio"),
        [row],
    )
