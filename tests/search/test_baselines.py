"""The baselines do what their names say."""

import numpy as np
import pytest

import hpc_coevo


def steps(algorithm, fitness, count, size=40, **settings):
    optimiser = hpc_coevo.optimiser(algorithm, size=size, goal="max", budget=count, **settings)
    asked = []
    while len(asked) < count:
        asked += list(batch := optimiser.ask())
        optimiser.tell(batch, [fitness(x) for x in batch])
    return np.array(asked)


def test_annealing_goes_downhill_early_and_not_late_in_any_unit():
    asked = steps("annealing", np.sum, 8000)
    assert (asked == steps("annealing", lambda x: 2.0**-50 * x.sum(), 8000)).all()
    ones = asked.sum(axis=1)
    assert ones[200:1200].mean() < 38 and (ones[-1000:] == 39).all()


def test_tabu_takes_the_least_bad_flip_and_cannot_undo_it():
    tabu = hpc_coevo.optimiser("tabu", size=10, goal="max")
    tabu.tell(start := tabu.ask(), [0])
    for _ in range(10):  # every flip is worse, that of bit 0 least
        flip = tabu.ask()
        tabu.tell(flip, [-1 - np.flatnonzero(flip != start)[0]])
    assert all(tabu.ask()[0, 0] != start[0, 0] for _ in range(20))


def test_the_ea_flips_one_bit_in_n_but_never_none():
    flips = abs(np.diff(steps("one-plus-one-ea", lambda x: 0, 5000), axis=0)).sum(axis=1)
    assert flips.min() == 1
    assert flips.mean() == pytest.approx(1 / (1 - (1 - 1 / 40) ** 40), abs=0.04)


def test_umda_moves_halfway_to_the_best_quarter_and_keeps_a_margin():
    umda = hpc_coevo.optimiser("umda", size=10, goal="max", budget=10_000)
    umda.tell(batch := umda.ask(), np.arange(100))
    np.testing.assert_allclose(umda.state()["probabilities"], 0.25 + batch[75:].mean(axis=0) / 2)
    assert steps("umda", np.sum, 10_000, size=10)[-3000:].mean() == pytest.approx(0.9, abs=0.01)


def test_random_search_ignores_what_it_is_told():
    asked = steps("random", np.sum, 2000)
    assert (asked == steps("random", lambda x: -x.sum(), 2000)).all()
    assert asked.mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("algorithm", ["annealing", "tabu", "one-plus-one-ea", "umda"])
def test_those_for_bits_solve_any_size_of_max_ones_and_refuse_reals(algorithm):
    for size in 1, 2, 3, 30:
        arguments = {"size": size, "goal": "max", "target": size, "budget": 2000}
        assert hpc_coevo.optimise(np.sum, algorithm=algorithm, **arguments).solved
    with pytest.raises(hpc_coevo.UserError, match=f"{algorithm} needs bits"):
        hpc_coevo.optimise(np.sum, algorithm=algorithm, size=2, bounds=[0, 1], goal="max")
