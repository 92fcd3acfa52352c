"""daga-auto beside GOMEA and CMA-ES, in evaluations. Failed trials count at their budget."""

import statistics
import tempfile

import numpy as np

import hpc_coevo
from benchmarks.peers import gomea_run
from benchmarks.timing import table
from hpc_coevo import ioh_adapter
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.evaluation.evaluator import Evaluator
from hpc_coevo.problems.catalogue import build_problem
from hpc_coevo.problems.problem import Problem
from hpc_coevo.randomness import Seeds
from hpc_coevo.search.driver import Driver
from hpc_coevo.spaces import BitSpace

SEED = 2029  # not one that anything was tuned on
UNREACHABLE = 1e300  # GOMEA needs a target even where no optimum is known


def real(name, size, target):
    return {"name": name, "size": size, "target": target, "shifted": True}, 300_000


def knapsack(file, **more):
    return {"name": "knapsack", "file": file, **more}, 200_000


PROBLEMS = {
    "HIFF-128": ({"name": "hiff", "size": 128}, 500_000),
    "HIFF-256": ({"name": "hiff", "size": 256}, 2_000_000),
    "Royal Road": ({"name": "royal-road"}, 100_000),
    **{
        f"uf100-0{n}": ({"name": "maxsat", "file": f"uf100-0{n}.cnf"}, 500_000)
        for n in (1, 3, 4, 5)
    },
    "Knapsack 500": knapsack("daga_knapsack_500.dat"),
    "WEING8": knapsack("mknap2.txt", instance="WEING8"),
    "Shifted Sphere-50": real("sphere", 50, 0.1),
    "Shifted Rosenbrock-10": real("rosenbrock", 10, 0.1),
    "Shifted Rastrigin-10": real("rastrigin", 10, 1),
    "Shuffled HIFF-128": ({"name": "hiff", "size": 128, "shuffled": True}, 500_000),
    "Shuffled traps, 150 bits": ({"name": "trap", "size": 150, "shuffled": True}, 500_000),
    "knapPI_1_500": knapsack("knapPI_1_500_1000_1", target=28_857),
    "mknapcb1, first": knapsack("mknapcb1.txt", instance=1, target=24_381),
}


def experiment(name, trials, algorithm="daga-auto", **search):
    problem, budget = PROBLEMS[name]
    search = {"budget": budget} | search
    return {
        "algorithm": algorithm,
        "seed": SEED,
        "trials": trials,
        "problem": problem,
        "search": search,
    }


def ours(settings):
    with tempfile.TemporaryDirectory() as out:
        return [
            (r.summary["solved"], r.summary["evaluations"]) for r in hpc_coevo.run(settings, out)
        ]


def gomea(name, trials):
    outcomes = []
    for run in load_experiment(experiment(name, trials)).runs:
        problem = build_problem(run.settings.problem, Seeds(SEED, run.trial))
        fitness = lambda x, problem=problem: problem(x[None])[0]  # noqa: E731
        limits = run.settings.problem.target or problem.optimum, PROBLEMS[name][1]
        outcomes.append(gomea_run(fitness, problem.space.size, *limits, SEED + run.trial)[:2])
    return outcomes


def cells(outcomes):
    solved, evaluations = zip(*outcomes, strict=True)
    averages = (f"{average(evaluations):,.0f}" for average in (statistics.mean, statistics.median))
    return f"{sum(solved)}/{len(solved)}", *averages


def compared(name, trials=20, peer_trials=10):
    on_reals = "shifted" in PROBLEMS[name][0]
    peer = ours(experiment(name, peer_trials, "cma-es")) if on_reals else gomea(name, peer_trials)
    return (
        name,
        *cells(ours(experiment(name, trials))),
        "CMA-ES" if on_reals else "GOMEA",
        *cells(peer),
    )


def peers():
    header = "problem", "solved", "mean", "median", "peer", "solved", "mean", "median"
    table("daga-auto and its peers", header, map(compared, PROBLEMS))


class QuadraticKnapsack(Problem):
    """Pairs of items have profits, so no plane fits. Its optimum is unknown."""

    space, optimum = BitSpace(100, "max"), None

    def __init__(self, rng):
        self.profits = np.triu(rng.integers(1, 101, (100, 100)) * (rng.random((100, 100)) < 0.25))
        self.weights = rng.integers(1, 51, 100)

    def __call__(self, solutions):
        room = self.weights.sum() // 3 - solutions @ self.weights
        return np.where(room < 0, room, (solutions @ self.profits * solutions).sum(axis=1)) * 1.0


def parts(trials=10, budget=60_000):
    """All searches together, and with each left out in turn."""

    def trial(name, run, left_out):
        settings, seeds = run.settings, Seeds(SEED, run.trial)
        problem = build_problem(settings.problem, seeds)
        if name not in PROBLEMS:
            problem = QuadraticKnapsack(np.random.default_rng(SEED))
        driver = Driver(settings, problem.space, seeds.stream("search"))
        portfolio = driver.optimiser
        for by_search in portfolio.searches, portfolio.state.clocks, portfolio.state.best_scores:
            del by_search[left_out : left_out + 1]
        evaluator = Evaluator(problem, settings.problem.target, settings.search)
        while True:
            fitness = evaluator.evaluate(driver.ask())
            if evaluator.finished:
                return evaluator
            driver.tell(0, fitness)

    def cell(name, left_out):
        settings = experiment(name if name in PROBLEMS else "HIFF-128", trials, budget=budget)
        ends = [trial(name, run, left_out) for run in load_experiment(settings).runs]
        if ends[0].target is None:
            return f"best {statistics.mean(end.best.fitness for end in ends):,.0f}"
        return ", ".join(cells((end.solved, end.used) for end in ends)[:2])

    def ablation(searches, names):
        header = "problem", "all", *(f"without {search}" for search in searches)
        rows = (
            (name, cell(name, 3), *(cell(name, n) for n in range(len(searches)))) for name in names
        )
        table(f"Solved, and mean evaluations of {budget:,}", header, rows)

    bits = "HIFF-128", "Royal Road", "Knapsack 500", "WEING8", "Quadratic knapsack"
    ablation(("P3", "sampling", "surrogates"), bits)
    ablation(("coordinates", "CMA-ES"), ("Shifted Rosenbrock-10", "Shifted Rastrigin-10"))


def widths(trials=5):
    def row(name):
        return name, *(cells(ours(experiment(name, trials, width=w)))[1] for w in (1, 16, 64))

    names = "HIFF-128", "Royal Road", "Shuffled traps, 150 bits", "WEING8", "Shifted Rastrigin-10"
    table("Mean evaluations by batch width", ("problem", "1", "16", "64"), map(row, names))


def pbo(trials=3, budget=30_000):
    """ioh's pseudo-Boolean suite at 100 bits: the median best fitness and evaluations."""
    import ioh

    def row(number):
        runs = [], []
        for trial in range(trials):
            problem = ioh.get_problem(number, trial + 1, 100, ioh.ProblemClass.PBO)
            best = hpc_coevo.optimise(problem, budget=budget, seed=SEED + trial)
            runs[0].append((best.solved, best.evaluations, problem.state.current_best_internal.y))
            problem.reset()
            target = ioh_adapter.target_of(problem)
            target = UNREACHABLE if target is None else target
            fitness = lambda x, problem=problem: problem(x.tolist())  # noqa: E731
            solved, calls, _ = gomea_run(fitness, 100, target, budget, SEED + trial)
            runs[1].append((solved, calls, problem.state.current_best_internal.y))
        summaries = [
            (*cells([run[:2] for run in side])[::2], f"{statistics.median(r[2] for r in side):.4g}")
            for side in runs
        ]
        return f"{number} {problem.meta_data.name}", *summaries[0], *summaries[1]

    header = (
        "problem",
        *(
            f"{who} {what}"
            for who in ("our", "GOMEA's")
            for what in ("solved", "evaluations", "best")
        ),
    )
    table(f"PBO, {budget:,} evaluations", header, map(row, ioh.ProblemClass.PBO.problems))
