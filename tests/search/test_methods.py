import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpc_coevo
from hpc_coevo.search.replacement import restricted_tournament
from hpc_coevo.search.selection import fittest_unique, tournaments
from support import ROOT


def test_truncation_counts_copies_once():
    solutions = np.array([[1, 1], [0, 1], [1, 1], [0, 0], [1, 0]], np.uint8)
    assert fittest_unique(solutions, np.array([9.0, 5, 9, 1, 7]), 3).tolist() == [0, 4, 1]


def test_tournaments_draw_with_replacement():
    winners = tournaments(np.array([1.0, 3, 2]), 90_000, 2, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(winners), [10_000, 50_000, 30_000], rtol=0.03)


@given(st.integers(0, 99), st.booleans())
def test_a_child_replaces_its_nearest_member_only_if_better(seed, real):
    rng = np.random.default_rng(seed)
    members = rng.random((6, 130)) if real else rng.integers(2, size=(6, 130), dtype=np.uint8)
    children, before, scores = members[[4, 1]], members.copy(), np.arange(6.0)
    children[:, [0, 129]] = 1 - children[:, [0, 129]]
    restricted_tournament(members, scores, children, np.array([4.0, 1.5]), 6, rng)
    before[1] = children[1]
    assert (members == before).all()
    assert scores.tolist() == [0, 1.5, 2, 3, 4, 5]


def test_the_ga_crosses_at_two_points_and_mutates_at_its_rate():
    def children(**settings):
        ga = hpc_coevo.optimiser("ga", size=300, goal="max", tournament=1, **settings)
        ga.tell(np.zeros(len(ga.ask())))
        ga.restore(ga.state() | {"members": np.tile(np.array([[0], [1]], np.uint8), (200, 300))})
        return ga.ask()

    assert set(abs(np.diff(children(crossover=1, mutation=0))).sum(axis=1)) - {1} == {0, 2}
    flips = children(crossover=0, mutation=0.1).mean(axis=1)
    assert np.minimum(flips, 1 - flips).mean() == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(("algorithm", "most"), [("one-plus-one-es", 2000), ("cma-es", 4000)])
def test_strategies_adapt_their_step(tmp_path, algorithm, most):
    settings = {"algorithm": algorithm, "problem": {"name": "sphere", "shifted": True}}
    assert hpc_coevo.run(settings, tmp_path)[0].summary["evaluations"] < most


def test_daga_solves_a_royal_road_and_records_its_progress(tmp_path):
    search = {"population": 500, "epochs": 50, "corruption": 0.9, "hidden": 50}
    problem = {"name": "royal-road", "size": 64}
    (result,) = hpc_coevo.run({"algorithm": "daga", "problem": problem, "search": search}, tmp_path)
    history = result.arrays("history")
    assert result.summary["solved"]
    assert history["evaluations"][-1] == result.summary["evaluations"]
    assert (np.diff(history["best_fitness"]) > 0).all()


def test_a_denoiser_carries_over_within_a_run_and_between_runs(tmp_path):
    base = {"algorithm": "daga", "problem.name": "pattern", "search.learning_rate": 0.003}
    base |= {"search.population": 300, "search.epochs": 10}
    (afresh,) = hpc_coevo.run(base, tmp_path)
    (in_sequence,) = hpc_coevo.run(base | {"transfer.earlier": [{"name": "pattern"}]}, tmp_path)
    (from_file,) = hpc_coevo.run(base | {"transfer.denoiser": afresh.path}, tmp_path)
    for later in in_sequence, from_file:
        assert later.summary["solved"]
        assert later.summary["generations"] < afresh.summary["generations"] / 3
    with pytest.raises(hpc_coevo.UserError, match="100 hidden units, and this run needs 81 and 7"):
        hpc_coevo.run(base | {"transfer.denoiser": afresh.path, "search.hidden": 7}, tmp_path)


def test_the_transitions_of_figure_1a_lead_to_the_training_strings(tmp_path):
    (result,) = hpc_coevo.run(ROOT / "configs/daga/figure1a.toml", tmp_path)
    transitions = result.arrays("samples")["transitions"]
    np.testing.assert_allclose(transitions.sum(axis=1), 1)
    assert set(np.argsort(transitions.mean(axis=0))[-3:]) == {0b000000, 0b000111, 0b111111}
