import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpc_coevo
from hpc_coevo.problems.knapsack import random_knapsack
from hpc_coevo.search.auto import memory
from hpc_coevo.search.auto.linear_surrogate import LinearSurrogate
from hpc_coevo.search.auto.linkage import clusters


def asked(evaluations, **settings):
    optimiser, batches = hpc_coevo.optimiser("daga-auto", goal="max", **settings), []
    while sum(map(len, batches)) < evaluations and len(batch := optimiser.ask()):
        batches.append(batch)
        optimiser.tell(batch.sum(axis=1))
    return optimiser, batches


@pytest.mark.parametrize("width", [1, 7])
@pytest.mark.parametrize("size", [1, 2, 5, 10])
def test_no_string_is_asked_twice_and_a_small_space_runs_out(size, width):
    strings = np.concatenate(asked(10**6, size=size, width=width)[1])
    assert len(strings) == len(np.unique(strings, axis=0)) == 2**size


def test_no_string_is_out_twice_either():
    optimiser, strings = hpc_coevo.optimiser("daga-auto", size=9, goal="max", width=3), []
    while batches := [batch for _ in range(4) if len(batch := optimiser.ask())]:
        for batch in reversed(batches):
            optimiser.tell(batch, batch.sum(axis=1))
            strings += batch.tolist()
    assert len(strings) == len(np.unique(strings, axis=0)) == 2**9


def test_a_noisy_fitness_is_asked_again():
    assert len(np.concatenate(asked(500, size=4, noisy=True)[1])) >= 500


@pytest.mark.parametrize("space", [{"size": 60}, {"size": 5, "bounds": [0, 1]}])
def test_batches_are_wide_enough_for_64_workers(space):
    sizes = [len(batch) for batch in asked(3000, width=64, **space)[1]]
    assert min(sizes) >= 60


def test_a_wide_batch_shortens_even_one_long_climb(tmp_path):
    settings = {"algorithm": "daga-auto", "problem.name": "royal-road", "search.width": 64}
    (result,) = hpc_coevo.run(settings, tmp_path)
    assert result.summary["solved"] and result.summary["generations"] < 500


def test_the_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "_BYTES", 128 * 500)
    assert 200 < len(asked(3000, size=64)[0].state()["memory/scores"]) <= 500


def test_bits_that_vary_together_form_a_cluster():
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(200, 3), dtype=np.uint8)[:, [0, 1, 2, 0, 1, 2]]
    rows[:, 3] ^= 1
    assert set(clusters(rows, rng)[:3]) == {0b001001, 0b010010, 0b100100}


@pytest.mark.parametrize(
    ("problem", "most"),
    [
        ({"name": "hiff", "size": 64, "shuffled": True}, 15_000),
        ({"name": "royal-road"}, 6000),
        ({"name": "maxsat", "size": 100}, 30_000),
        ({"name": "knapsack", "size": 60}, 40_000),
        ({"name": "knapsack", "size": 200}, 30_000),
        ({"name": "rastrigin", "shifted": True, "target": 1}, 10_000),
    ],
)
def test_one_configuration_solves_different_problems(tmp_path, problem, most):
    (result,) = hpc_coevo.run({"algorithm": "daga-auto", "problem": problem}, tmp_path)
    assert result.summary["solved"] and result.summary["evaluations"] < most


def fitted(signs, scores):
    plane = LinearSurrogate(signs.shape[1])
    plane.add(signs, scores)
    if not plane.fit():
        plane.raise_floor(signs, scores)
    return plane


@given(
    seed=st.integers(0, 999),
    scale=st.sampled_from([1e-9, 1, 1e12]),
    offset=st.sampled_from([-1e6, 0, 1e6]),
    fall=st.sampled_from([0, 100, np.inf]),
)
def test_a_plane_finds_the_slopes_above_a_cliff(seed, scale, offset, fall):
    rng = np.random.default_rng(seed)
    signs, slopes = rng.choice(np.float32([-1, 1]), (1000, 12)), rng.normal(size=12)
    signs[:, 0] = 1  # nothing is known of this bit
    fallen = np.where(signs @ rng.normal(size=12) * signs[:, 1] * signs[:, 2] > 1, fall, 0)
    plane = fitted(signs, scale * (offset + signs @ slopes - fallen))
    assert plane.exact
    guesses = plane.guesses(50, rng)
    assert np.corrcoef(guesses[0, 1:], slopes[1:])[0, 1] > 0.9999
    assert guesses[:, 0].std() > 0.5 > 10 * guesses[:, 1:].std(axis=0).max()


@pytest.mark.parametrize("kind", ["noise", "flat", "failed", "infinite", "huge"])
def test_no_plane_is_exact_where_none_fits(kind):
    rng = np.random.default_rng(0)
    noise = rng.uniform(-1, 1, 1000)
    scores = {
        "noise": noise,
        "flat": 0 * noise,
        "failed": noise - np.inf,
        "infinite": np.where(noise > 0, np.inf, noise),
        "huge": noise * 1.7e308,
    }
    assert not fitted(rng.choice(np.float32([-1, 1]), (1000, 12)), scores[kind]).exact


@pytest.mark.parametrize("penalty", [0, np.nan, -np.inf])
def test_constraints_are_learned_whatever_the_penalty(penalty):
    knapsack = random_knapsack(40, 1, np.random.default_rng(0))

    def fitness(x):
        value = knapsack(x[None].astype(np.uint8))[0]
        return value if value >= 0 else penalty

    limits = {"target": knapsack.optimum, "budget": 15_000}
    assert hpc_coevo.optimise(fitness, size=40, goal="max", **limits).solved


@pytest.mark.parametrize("evaluations", [100, 700, 1500])
def test_modelling_continues_identically_from_a_saved_state(evaluations):
    knapsack = random_knapsack(50, 2, np.random.default_rng(0))

    def drive(optimiser, evaluations):
        asked = []
        while len(asked) < evaluations:
            asked += (batch := optimiser.ask()).tolist()
            optimiser.tell(knapsack(batch))
        return asked

    original, copy = (
        hpc_coevo.optimiser("daga-auto", size=50, goal="max", seed=seed) for seed in (1, 2)
    )
    drive(original, evaluations)
    copy.restore(original.state())
    assert drive(copy, 1500) == drive(original, 1500)
    assert copy.state()["searches/2/critic/counts"][0] > 20  # its steps of training


@pytest.mark.parametrize(("kind", "size"), [("PBO", 30), ("BBOB", 3)])
def test_ioh_problems_work_as_they_are(kind, size):
    import ioh

    problem = ioh.get_problem(1, 2, size, getattr(ioh.ProblemClass, kind))
    best = hpc_coevo.optimise(problem)
    assert best.solved and best.fitness == pytest.approx(problem.optimum.y, abs=1e-8)
    assert best.evaluations == problem.state.evaluations
