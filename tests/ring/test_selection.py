"""The paper's rules on matrices worked out by hand."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc_coevo.config.autoencoders import BuiltInModel, LipiRing, LipiTraining, Ring
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.nets.interface import Learner
from hpc_coevo.randomness import Seeds
from hpc_coevo.ring.cell import CellContext
from hpc_coevo.ring.coevolution import CoevolvingCell
from hpc_coevo.ring.exchange import Blocks
from hpc_coevo.ring.member import Member
from hpc_coevo.ring.selection import fitness, tournament

LOSSES = np.array([[1.0, 9, 8], [5, 5, 5], [3, 2, 7]])


@pytest.mark.parametrize(
    ("concept", "encoders", "decoders"),
    [
        ("best", [1, 5, 2], [1, 2, 5]),
        ("worst", [9, 5, 7], [5, 9, 8]),
        ("mean", [6, 5, 4], [3, 16 / 3, 20 / 3]),
    ],
)
def test_solution_concepts(concept, encoders, decoders):
    assert fitness(LOSSES, concept).tolist() == encoders
    assert fitness(LOSSES.T, concept).tolist() == decoders


@pytest.mark.parametrize(
    ("concept", "rest"), [("best", [5, 2]), ("worst", [5, 3]), ("mean", [5, 2.5])]
)
def test_a_diverged_network_loses_and_does_not_drag_down_its_partners(concept, rest):
    losses = LOSSES.copy()
    losses[0], losses[:, 2] = np.nan, np.inf
    assert fitness(losses, concept).tolist() == [np.inf, *rest]


def test_a_tournament_of_two_never_picks_the_worst():
    rng = np.random.default_rng(0)
    wins = Counter(tournament(np.array([2.0, 9, 1]), 2, rng) for _ in range(3000))
    assert set(wins) == {0, 2}
    assert wins[2] == pytest.approx(2000, abs=80)


class TableEngine:
    """A network is one number, its row or column of a table. Training adds 3 to it."""

    def __init__(self, table):
        self.table, self.partners = table, []

    def initial(self, role, rng):
        return np.zeros(1, np.float32)

    def pair_losses(self, encoders, decoders, *_):
        return self.table[np.ix_(*([int(net[0]) for net in nets] for nets in (encoders, decoders)))]

    def train(self, encoder, decoder, epoch):
        learner, frozen = (encoder, decoder) if isinstance(encoder, Learner) else (decoder, encoder)
        learner.weights[0] += 3
        self.partners.append([int(net[0]) for net in frozen.networks])


def one_generation(concept, offspring_loss, **training):
    table = np.full((6, 6), offspring_loss)
    table[:3, :3] = LOSSES
    table[3:, 3:] /= 2
    engine, rows = TableEngine(table), np.arange(4)
    ring = LipiRing(cells=3, solution_concept=concept, tournament=3)
    data = Dataset(np.zeros((4, 1), np.float32), (1,), rows, rows, rows)
    context = CellContext(engine, data, BuiltInModel(), ring, LipiTraining(**training), Seeds(1, 0))
    cell = CoevolvingCell(0, context)
    members = [Member.of(*np.full((2, 1), number, np.float32)) for number in cell.neighbourhood]
    report = cell.advance(members, 0)
    assert engine.partners == [cell.neighbourhood] * 2
    return cell, [int(cell.member.network(role)[0]) for role in ("encoder", "decoder")], report


@pytest.mark.parametrize(
    ("concept", "parents"), [("best", [0, 0]), ("worst", [1, 0]), ("mean", [2, 0])]
)
def test_the_fittest_are_trained_and_their_offspring_take_the_centre_if_better(concept, parents):
    _, centre, report = one_generation(concept, 0.5)
    assert [report.encoder_parent, report.decoder_parent] == parents
    assert centre == [parent + 3 for parent in parents]


@pytest.mark.parametrize("offspring_loss", [99.0, np.nan])
def test_worse_or_diverged_offspring_do_not(offspring_loss):
    assert one_generation("best", offspring_loss)[1] == [0, 0]


def test_the_learning_rate_mutates_with_its_probability_and_stays_positive():
    def rate(**training):
        return one_generation("best", 0.5, **training)[0].member["learning_rate"]

    assert rate(mutation_probability=0) == 1e-5
    step = rate(learning_rate=1) - 1
    assert 0 < abs(step) < 5e-5
    assert rate(mutation_deviation=1) == pytest.approx(max(1e-9, 1e-5 + 1e5 * step))


@pytest.mark.parametrize(
    ("ring", "expected"),
    [
        ({"cells": 6}, [0, 5, 1]),
        ({"cells": 7, "radius": 2}, [0, 6, 1, 5, 2]),
        ({"cells": 2, "radius": 3}, [0, 1]),
        ({"cells": 5, "radius": 0}, [0]),
        ({"cells": 12, "topology": "torus"}, [0, 8, 3, 1, 4]),
    ],
)
def test_neighbourhoods(ring, expected):
    assert Ring(**ring).neighbourhood(0) == expected


@given(st.integers(1, 60), st.integers(1, 60))
def test_blocks_share_out_all_cells_evenly(ranks, extra):
    blocks = Blocks(ranks + extra - 1, ranks)
    shares = [blocks.cells_of(rank) for rank in range(ranks)]
    assert [cell for share in shares for cell in share] == list(range(ranks + extra - 1))
    assert all(blocks.rank_of(cell) == rank for rank, share in enumerate(shares) for cell in share)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
