"""The benchmarks count and model what the docs say that they do."""

import numpy as np
import pytest

import hpc_coevo
from support import ROOT


@pytest.fixture(autouse=True)
def importable_benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.fixture
def strings():
    return []


@pytest.fixture
def ones(strings):
    def fitness(bits):
        strings.append(bytes(bits))
        return int(bits.sum())

    return fitness


def test_a_repeated_string_is_free_and_endless_repeats_end_the_trial(ones, strings):
    from benchmarks.peers import DistinctEvaluations

    counted = DistinctEvaluations(ones, target=3, budget=9, most_repeats=3)
    first, second = np.array([[0, 0, 1], [0, 1, 1]], np.uint8)
    assert [counted(x) for x in (first, first, first, second, first, second)] == [1, 1, 1, 2, 1, 2]
    assert counted.used == len(strings) == 2 and not counted.finished
    counted(first)
    assert counted.finished and not counted.solved


def test_daga_auto_spends_its_budget_on_distinct_strings(ones, strings):
    hpc_coevo.optimise(ones, size=12, goal="max", budget=1500)
    assert len(set(strings)) == len(strings) == 1500


@pytest.mark.parametrize(("size", "distinct"), [(12, 1500), (4, 16)])
def test_gomea_gets_its_whole_budget_of_distinct_strings(ones, strings, size, distinct):
    pytest.importorskip("gomea")
    from benchmarks.peers import gomea_run

    assert gomea_run(ones, size, 99, 1500, seed=1, most_repeats=20_000) == (False, 1500, size)
    assert len(set(strings)) == len(strings) == distinct


def test_the_model_of_a_sync_ring_follows_the_measured_times():
    from benchmarks.scaling import modelled_sync_efficiency

    assert modelled_sync_efficiency(np.array([0.01])) == pytest.approx(1 / 1.05)
    # Among 1,024 cells, some cell is slow in every generation.
    assert modelled_sync_efficiency(np.array([1.0, 3.0])) == pytest.approx(2 / 3, rel=0.01)
