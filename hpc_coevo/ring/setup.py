"""From settings to a ring that is ready for its first generation."""

from collections.abc import Callable

import numpy as np

from hpc_coevo.config.autoencoders import Clustering, Model, Ring, Training, UserData
from hpc_coevo.config.settings import Settings
from hpc_coevo.data.clustering import binary_clustering
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.data.user import user_dataset
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.nets.engines import build_engine
from hpc_coevo.nets.interface import ROLES, Epoch, Learner, Objective, UpdateRule
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds
from hpc_coevo.ring.auto import AutoCell
from hpc_coevo.ring.cell import Cell, CellContext
from hpc_coevo.ring.coevolution import CoevolvingCell
from hpc_coevo.ring.joint import CanonicalCell
from hpc_coevo.ring.ring import CellRing

_CELLS: dict[str, Callable[[int, CellContext], Cell]] = {
    "lipi-ae": CoevolvingCell,
    "lipi-auto": AutoCell,
    "canonical-ae": CanonicalCell,
}


def _dataset(settings: Settings, seeds: Seeds, world: World) -> Dataset:
    data = settings.tables["data"]
    if isinstance(data, Clustering):
        return binary_clustering(data, seeds, world)
    return user_dataset(settings.table("data", UserData), world)


def _warm_up(context: CellContext) -> None:
    """Compile now, so that no generation's time includes it."""
    engine, rows = context.engine, context.data.train[:2]
    encoder, decoder = (engine.initial(role, np.random.default_rng(0)) for role in ROLES)
    objective, key = context.objective("l1"), np.uint64(0)
    engine.train(
        Learner(encoder), Learner(decoder), Epoch(rows, 2, objective, UpdateRule(0.0), key)
    )
    engine.pair_losses([encoder], [decoder], rows, Objective(l1=1.0), key)
    engine.encode(encoder, rows)


def build_ring(settings: Settings, seeds: Seeds, world: World) -> CellRing:
    data = _dataset(settings, seeds, world)
    model, training = settings.table("model", Model), settings.table("training", Training)
    ring = settings.table("ring", Ring) if "ring" in settings.tables else Ring(cells=1)

    def prepare() -> tuple[CellContext, str]:
        engine, layout = build_engine(
            model, training, data.rows, data.shape, world.node_rank, used_columns=data.used_columns
        )
        if training.loss == "cross-entropy" and not engine.sigmoid_output:
            raise UserError(
                "cross-entropy needs a decoder that ends in a sigmoid; "
                'add one, or set training.loss to "l1" or "mse"'
            )
        held = -(-ring.cells // world.size)
        require_memory(16 * held * sum(map(engine.size, ROLES)), f"{held} cells on one rank")
        return CellContext(engine, data, model, ring, training, seeds), layout

    context, layout = world.on_all_ranks(prepare)
    # One rank of each node compiles; the others then find the code in the cache.
    world.on_all_ranks(lambda: _warm_up(context) if world.node_rank == 0 else None)
    world.on_all_ranks(lambda: _warm_up(context) if world.node_rank else None)
    extras = {"best/layout": np.array(layout)} if layout else {}
    return CellRing(_CELLS[settings.algorithm], context, world, extras)
