"""What every optimiser promises."""

import numpy as np
import pytest

import hpc_coevo

BITS, REALS = {"size": 24}, {"size": 4, "bounds": [-1, 3]}
DAGA = {"population": 60, "hidden": 12, "top_fraction": 0.3}


@pytest.fixture(
    params=[
        ("daga", BITS | DAGA),
        ("daga", BITS | DAGA | {"window": 5}),
        ("daga", REALS | DAGA | {"window": 5, "sigma": 0.1}),
        ("ga", BITS | {"population": 31}),
        ("ga", REALS | {"population": 30}),
        ("one-plus-one-es", REALS),
        ("cma-es", REALS),
        ("daga-auto", BITS),
        ("daga-auto", BITS | {"width": 16}),
        ("daga-auto", REALS),
        *((name, BITS) for name in ("annealing", "tabu", "one-plus-one-ea")),
        ("umda", BITS | {"population": 20}),
    ],
    ids=lambda method: f"{method[0]}-{'-'.join(method[1])}",
)
def method(request):
    return {"algorithm": request.param[0], **request.param[1]}


class Recorded:
    """A fitness that remembers its calls."""

    def __init__(self, function=np.sum):
        self.function, self.calls, self.values = function, [], []

    def __call__(self, x):
        self.calls.append(x)
        self.values.append(self.function(x))
        return self.values[-1]


def drive(optimiser, evaluations):
    asked = []
    while len(asked) < evaluations:
        asked += (batch := optimiser.ask()).tolist()
        optimiser.tell(np.sin(3 * batch + np.arange(batch.shape[1])).prod(axis=1))
    return asked


def test_the_budget_is_met_exactly_and_the_bounds_are_kept(method):
    fitness = Recorded()
    best = hpc_coevo.optimise(fitness, goal="max", budget=333, **method)
    assert len(fitness.calls) == best.evaluations == 333
    assert best.fitness == max(fitness.values) == best.solution.sum()
    low, high = method.get("bounds", [0, 1])
    assert low <= np.min(fitness.calls) <= np.max(fitness.calls) <= high


def test_the_run_ends_with_the_evaluation_that_reaches_the_target(method):
    fitness, target = Recorded(), 9 if "bounds" in method else 20
    best = hpc_coevo.optimise(fitness, goal="max", target=target, budget=5000, **method)
    assert best.solved
    assert max(fitness.values[:-1]) < target <= fitness.values[-1]
    assert best.evaluations == len(fitness.calls)


def test_minimising_is_maximising_the_negative(method):
    up, down = Recorded(), Recorded(lambda x: -x.sum())
    hpc_coevo.optimise(up, goal="max", budget=600, **method)
    hpc_coevo.optimise(down, goal="min", budget=600, **method)
    assert np.array_equal(up.calls, down.calls)
    assert np.mean(up.values[-300:]) > method["size"] * np.mean(method.get("bounds", [0, 1])) + 1


def test_the_seed_alone_decides(method):
    first, again, other = (
        drive(hpc_coevo.optimiser(goal="max", seed=s, **method), 300) for s in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("pending", [False, True])
def test_saved_state_continues_identically(method, pending, tmp_path):
    original, copy = (hpc_coevo.optimiser(goal="min", seed=seed, **method) for seed in (1, 2))
    drive(original, 1500)
    if pending:
        original.ask()
    np.savez(tmp_path / "state.npz", **original.state())
    copy.restore(np.load(tmp_path / "state.npz", allow_pickle=False))
    assert drive(copy, 1500) == drive(original, 1500)
    assert copy.best_fitness == original.best_fitness


def test_several_batches_can_be_out_and_come_back_in_any_order_and_pieces(method):
    original, copy = (hpc_coevo.optimiser(goal="max", seed=seed, **method) for seed in (1, 2))
    rng, out, told = np.random.default_rng(0), [], []
    while len(told) < 1500:
        for _ in range(3):
            out += original.ask().tolist()
        rng.shuffle(out)
        solutions, out = np.array(out[len(out) // 4 :]), out[: len(out) // 4]
        original.tell(solutions, solutions.sum(axis=1))
        told += solutions.sum(axis=1).tolist()
    assert original.best_fitness == max(told) == original.best_solution.sum()
    assert np.mean(told[-300:]) > method["size"] * np.mean(method.get("bounds", [0, 1])) + 1
    copy.restore(original.state())
    for optimiser in original, copy:
        optimiser.tell(np.reshape(out, (-1, method["size"])), np.sum(out, axis=-1) if out else [])
    assert drive(copy, 300) == drive(original, 300)


def test_values_that_belong_to_nothing_are_refused_and_change_nothing(method):
    optimiser = hpc_coevo.optimiser(goal="max", **method)
    first, second = optimiser.ask(), optimiser.ask()
    assert not np.array_equal(first, second)
    with pytest.raises(hpc_coevo.UserError, match="solution 2 is not one that is out"):
        optimiser.tell([first[0], first[0] + 0.5], [1, 2])
    optimiser.tell(np.zeros(len(second)))
    with pytest.raises(hpc_coevo.UserError, match=r"call tell\(solutions, fitness\)"):
        optimiser.tell(np.zeros(len(first)))
    optimiser.tell(first, np.zeros(len(first)))
    assert optimiser.best_fitness == 0


@pytest.mark.parametrize("goal", ["min", "max"])
def test_nan_is_never_best(method, goal):
    fitness = Recorded(lambda x: np.nan if round(1000 * x[0] + x[1:].sum()) % 3 == 0 else x.sum())
    best = hpc_coevo.optimise(fitness, goal=goal, budget=500, **method)
    assert np.isnan(fitness.values).any()
    assert best.fitness == (np.nanmax if goal == "max" else np.nanmin)(fitness.values)
    optimiser = hpc_coevo.optimiser(goal=goal, **method)
    optimiser.tell(np.full(len(optimiser.ask()), np.nan))
    assert optimiser.best_solution is None
    assert np.isfinite(optimiser.ask()).all()
