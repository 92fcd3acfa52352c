"""From settings to a ring that is ready for its first generation."""

from collections.abc import Callable

import numpy as np

from hpc_coevo.config.autoencoders import Clustering, Model, Ring, Training, UserData
from hpc_coevo.config.settings import Settings
from hpc_coevo.data.clustering import binary_clustering
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.data.user import user_dataset
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.lipi.auto import AutoCell
from hpc_coevo.lipi.cell import Cell, Workshop
from hpc_coevo.lipi.coevolution import CoevolvingCell
from hpc_coevo.lipi.joint import CanonicalCell
from hpc_coevo.lipi.ring import CellRing
from hpc_coevo.nets.engines import build_engine
from hpc_coevo.nets.interface import ROLES, Epoch, Learner, Objective, Optimiser
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds

_CELLS: dict[str, Callable[[int, Workshop], Cell]] = {
    "lipi-ae": CoevolvingCell,
    "lipi-auto": AutoCell,
    "canonical-ae": CanonicalCell,
}


def _dataset(settings: Settings, seeds: Seeds, world: World) -> Dataset:
    data = settings.tables["data"]
    if isinstance(data, Clustering):
        return binary_clustering(data, seeds, world)
    return user_dataset(settings.table("data", UserData), world)


def _warm_up(workshop: Workshop) -> None:
    """Compile now, so that no generation's time includes it."""
    engine, rows = workshop.engine, workshop.data.train[:2]
    encoder, decoder = (engine.initial(role, np.random.default_rng(0)) for role in ROLES)
    objective, key = workshop.objective("l1"), np.uint64(0)
    engine.train(Learner(encoder), Learner(decoder), Epoch(rows, 2, objective, Optimiser(0.0), key))
    engine.pair_losses([encoder], [decoder], rows, Objective(l1=1.0), key)
    engine.encode(encoder, rows)


def build_ring(settings: Settings, seeds: Seeds, world: World) -> CellRing:
    data = _dataset(settings, seeds, world)
    model, training = settings.table("model", Model), settings.table("training", Training)
    ring = settings.table("ring", Ring) if "ring" in settings.tables else Ring(cells=1)

    def prepare() -> tuple[Workshop, str]:
        engine, layout = build_engine(model, training, data.rows, data.shape, world.node_rank)
        if training.loss == "cross-entropy" and not engine.sigmoid_output:
            raise UserError(
                "cross-entropy needs a decoder that ends in a sigmoid; "
                'add one, or set training.loss to "l1" or "mse"'
            )
        held = -(-ring.cells // world.size)
        require_memory(16 * held * sum(map(engine.size, ROLES)), f"{held} cells on one rank")
        return Workshop(engine, data, model, ring, training, seeds), layout

    workshop, layout = world.together(prepare)
    # One rank of each node compiles; the others then find the code in the cache.
    world.together(lambda: _warm_up(workshop) if world.node_rank == 0 else None)
    world.together(lambda: _warm_up(workshop) if world.node_rank else None)
    extras = {"best/layout": np.array(layout)} if layout else {}
    return CellRing(_CELLS[settings.algorithm], workshop, world, extras)
