"""daga-auto beside GOMEA and CMA-ES, in evaluations. Failed trials count at their budget."""

import statistics
import tempfile

import hpc_coevo
from benchmarks.peers import gomea_run
from benchmarks.timing import table
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.problems.catalogue import build_problem
from hpc_coevo.randomness import Seeds
from hpc_coevo.search.evaluator import Evaluator
from hpc_coevo.search.methods import make_optimiser

SEED = 2027  # not one that anything was tuned on


def real(name, size, target):
    return {"name": name, "size": size, "target": target, "shifted": True}, 300_000


PROBLEMS = {
    "HIFF-128": ({"name": "hiff", "size": 128}, 500_000),
    "HIFF-256": ({"name": "hiff", "size": 256}, 2_000_000),
    "Royal Road": ({"name": "royal-road"}, 100_000),
    **{
        f"uf100-0{n}": ({"name": "maxsat", "file": f"uf100-0{n}.cnf"}, 500_000)
        for n in (1, 3, 4, 5)
    },
    "Knapsack 500": ({"name": "knapsack", "file": "daga_knapsack_500.dat"}, 200_000),
    "WEING8": ({"name": "knapsack", "file": "mknap2.txt", "instance": "WEING8"}, 200_000),
    "Shifted Sphere-50": real("sphere", 50, 0.1),
    "Shifted Rosenbrock-10": real("rosenbrock", 10, 0.1),
    "Shifted Rastrigin-10": real("rastrigin", 10, 1),
    "Shuffled HIFF-128": ({"name": "hiff", "size": 128, "shuffled": True}, 500_000),
    "Shuffled traps, 150 bits": ({"name": "trap", "size": 150, "shuffled": True}, 500_000),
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
        problem = build_problem(run.settings.tables["problem"], Seeds(SEED, run.trial))
        fitness = lambda x, problem=problem: problem(x[None])[0]  # noqa: E731
        limits = problem.optimum, PROBLEMS[name][1]
        outcomes.append(gomea_run(fitness, problem.space.size, *limits, SEED + run.trial)[:2])
    return outcomes


def cells(outcomes):
    solved, evaluations = zip(*outcomes, strict=True)
    averages = (f"{average(evaluations):,.0f}" for average in (statistics.mean, statistics.median))
    return f"{sum(solved)}/{len(solved)}", *averages


def compared(name, trials=20, peer_trials=5):
    on_reals = "target" in PROBLEMS[name][0]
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


def parts(trials=5):
    """Each search on its own, beside both together."""

    def alone(name, part):
        outcomes = []
        for run in load_experiment(experiment(name, trials, budget=60_000)).runs:
            settings, seeds = run.settings, Seeds(SEED, run.trial)
            problem = build_problem(settings.tables["problem"], seeds)
            optimiser = make_optimiser(settings, problem.space, seeds.stream("search"))
            optimiser.searches = optimiser.searches[part]
            evaluator = Evaluator(
                problem, settings.tables["problem"].target, settings.tables["search"]
            )
            while (
                fitness := evaluator.evaluate(optimiser.batch)
            ) is not None and not evaluator.finished:
                optimiser.tell(fitness)
            outcomes.append((evaluator.solved, evaluator.used))
        return ", ".join(cells(outcomes)[:2])

    names = (
        "HIFF-128",
        "Royal Road",
        "Knapsack 500",
        "Shifted Rosenbrock-10",
        "Shifted Rastrigin-10",
    )
    rows = (
        (name, *(alone(name, slice(*ends)) for ends in ((0, 1), (1, 2), (0, 2)))) for name in names
    )
    table(
        "Solved, and mean evaluations of 60,000",
        ("problem", "first alone", "second alone", "both"),
        rows,
    )


def widths(trials=5):
    def row(name):
        return name, *(cells(ours(experiment(name, trials, width=w)))[1] for w in (1, 16, 64))

    names = "HIFF-128", "Royal Road", "Shuffled traps, 150 bits", "Shifted Rastrigin-10"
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
            target = min(problem.optimum.y, 1e300)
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
