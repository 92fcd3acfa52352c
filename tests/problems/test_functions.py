import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc_coevo.problems import reals, strings
from hpc_coevo.problems.knapsack import random_knapsack
from hpc_coevo.problems.maxsat import MaxSat, random_3sat


def bits(*texts):
    return np.array([list(map(int, text)) for text in texts], np.uint8)


def everything(size):
    return np.array(list(itertools.product([0, 1], repeat=size)), np.uint8)


def test_values_worked_by_hand():
    assert strings.hiff(bits("00000000", "00001111", "00110001", "01010101")).tolist() == [
        32,
        24,
        14,
        8,
    ]
    assert strings.royal_road(bits("1" * 16, "0" + "1" * 15, "0" + "1" * 14 + "0")).tolist() == [
        16,
        8,
        0,
    ]
    assert strings.trap(bits("1111100000", "1111010000")).tolist() == [9, 3]
    point = np.array([[1.0, 2.0, 0.5]])
    assert reals.sphere(point) == 5.25
    assert reals.rosenbrock(point) == 100 + 1225 + 1
    assert reals.rastrigin(point) == pytest.approx(5.25 + 20)


@pytest.mark.parametrize(
    ("name", "size", "best"), [("hiff", 128, 1024), ("royal-road", 64, 64), ("trap", 50, 50)]
)
def test_a_mask_hides_the_optimum(name, size, best):
    problem = strings.BitBenchmark(name, size, True, np.random.default_rng(0))
    assert problem(1 - problem.mask[None]) == problem.optimum == best
    assert problem(np.ones((1, size), np.uint8)) < best


@pytest.mark.parametrize(("name", "best"), [("sphere", 0), ("rosenbrock", 1), ("rastrigin", 0)])
def test_a_shifted_optimum_stays_inside_the_box(name, best):
    problem = reals.RealBenchmark(name, 50, True, np.random.default_rng(0))
    assert problem(problem.shift[None] + best) < 1e-12
    assert 0.5 < abs(problem.shift + best).max() / problem.space.bounds.max() <= 0.8


def test_patterns():
    assert (strings.pattern("box").sum(), strings.pattern("cross").sum()) == (32, 17)
    mixed = {strings.pattern("".join(name)).tobytes() for name in itertools.product("BX", repeat=4)}
    assert len(mixed) == 16


CLAUSES = st.lists(
    st.lists(st.sampled_from([-4, -3, -2, -1, 1, 2, 3, 4]), min_size=1, max_size=4), min_size=1
)


@given(CLAUSES, st.integers(1, 16), st.sampled_from([1, 300]))
def test_maxsat_agrees_with_plain_python(clauses, count, copies):
    solutions, weights = everything(4)[:count], [len(clause) for clause in clauses]
    held = np.array(
        [[any(x[abs(v) - 1] == (v > 0) for v in c) for c in clauses] for x in solutions]
    )
    assert (MaxSat(4, clauses * copies)(solutions) == copies * held.sum(axis=1)).all()
    assert (MaxSat(4, clauses, weights)(solutions) == ~held @ weights).all()


@given(st.integers(0, 99))
def test_generated_instances_have_their_stated_optimum(seed):
    formula = random_3sat(9, 60, np.random.default_rng(seed))
    assert all(len(set(map(abs, clause))) == 3 for clause in formula.clauses)
    for problem in formula, random_knapsack(9, 1, np.random.default_rng(seed)):
        assert problem(everything(9)).max() == problem.optimum
