import numpy as np
import pytest

import hpc_coevo
from hpc_coevo.config.experiment import load_experiment
from hpc_coevo.execution.building import build
from hpc_coevo.parallel.world import World

AUTO = {"algorithm": "lipi-auto", "data.dimensions": 200, "training.generations": 30}


def test_it_ends_near_the_floor_of_the_loss_that_is_named(tmp_path):
    l1, mse = hpc_coevo.run(AUTO | {"sweep": {"training.loss": ["l1", "mse"]}}, tmp_path)
    assert l1.summary["test_l1"] < 0.052 < 0.07 < mse.summary["test_l1"]
    assert mse.summary["test_mse"] < 0.0495  # the floor is 0.05 * 0.95
    shares = l1.arrays("history")["final_loss_share"]
    assert (shares[0] == 0).all() and (shares[-1] == 1).all()


def test_without_a_radius_the_same_cells_never_exchange(tmp_path):
    alone, ring = hpc_coevo.run(AUTO | {"sweep": {"ring.radius": [0, 1]}}, tmp_path)
    apart, together = alone.arrays("history"), ring.arrays("history")
    assert (apart["l1"][0] == together["l1"][0]).all()
    assert (apart["encoder_parent"] == np.arange(5)).all()
    assert len(set(apart["learning_rate"][0])) == 5
    assert (
        ring.arrays("diversity")["decoder"].max() < alone.arrays("diversity")["decoder"].max() / 3
    )


def test_bits_get_the_network_of_the_paper(tmp_path):
    bits = np.random.default_rng(0).random((50, 12)) < 0.5
    (result,) = hpc_coevo.run({"algorithm": "lipi-auto", "data.source": 255 * bits}, tmp_path)
    assert len(result.arrays("best")["encoder"]) == 13 * 30 + 31 * 10
    assert result.reconstruct(9999 * bits).max() <= 255


def test_a_torus_with_a_share_of_the_data_for_each_cell():
    changes = {"ring.topology": "torus", "ring.cells": 9, "ring.data_share": 0.2}
    cells = build(load_experiment(AUTO | changes).runs[0], World()).cells
    assert sorted(cells[4].neighbourhood) == [1, 3, 4, 5, 7]
    assert {len(set(cell.rows)) for cell in cells.values()} == {200}
    assert len({cell.rows.tobytes() for cell in cells.values()}) == 9
    assert max(cell.rows.max() for cell in cells.values()) < 1000


def test_a_cell_that_diverges_keeps_its_weights_and_slows_down():
    ring = build(load_experiment(AUTO | {"ring.cells": 1}).runs[0], World())
    cell = ring.cells[0]
    before = cell.member = cell.member.changed(learning_rate=1e38)
    assert cell.advance([before], 0).diverged
    assert (cell.member.weights == before.weights).all()
    assert cell.member["learning_rate"] == pytest.approx(2.5e37)
