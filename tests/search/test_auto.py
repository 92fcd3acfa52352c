import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.search.auto import memory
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


def test_a_noisy_fitness_is_asked_again():
    assert len(np.concatenate(asked(500, size=4, noisy=True)[1])) >= 500


@pytest.mark.parametrize("space", [{"size": 60}, {"size": 5, "bounds": [0, 1]}])
def test_batches_are_wide_enough_for_64_workers(space):
    sizes = [len(batch) for batch in asked(3000, width=64, **space)[1]]
    assert min(sizes) >= 60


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
        ({"name": "knapsack", "size": 60}, 40_000),
        ({"name": "rastrigin", "shifted": True, "target": 1}, 10_000),
    ],
)
def test_one_configuration_solves_different_problems(tmp_path, problem, most):
    (result,) = hpc_coevo.run({"algorithm": "daga-auto", "problem": problem}, tmp_path)
    assert result.summary["solved"] and result.summary["evaluations"] < most


@pytest.mark.parametrize(("kind", "size"), [("PBO", 30), ("BBOB", 3)])
def test_ioh_problems_work_as_they_are(kind, size):
    import ioh

    problem = ioh.get_problem(1, 2, size, getattr(ioh.ProblemClass, kind))
    best = hpc_coevo.optimise(problem)
    assert best.solved and best.fitness == pytest.approx(problem.optimum.y, abs=1e-8)
    assert best.evaluations == problem.state.evaluations
