"""From settings to a ring that is ready for its first generation."""

import functools
from collections.abc import Callable

import numpy as np

from hpc_coevo.arrays import ceil_div
from hpc_coevo.config.autoencoders import Clustering, LinearPathModel, Ring
from hpc_coevo.config.keywords import constructor_keywords
from hpc_coevo.config.settings import RingSettings
from hpc_coevo.data.clustering import binary_clustering
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.data.user import user_dataset
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.messages import counted
from hpc_coevo.nets.engines import build_engine
from hpc_coevo.nets.interface import NO_KEY, ROLES, Objective
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds
from hpc_coevo.ring.cell import Cell, CellContext
from hpc_coevo.ring.ring import CellRing
from hpc_coevo.ring.users_cell import UsersCell

_BYTES_A_WEIGHT = 16  # in a cell: its member, an offspring and Adam's two moments
_BYTES_A_SOAP_WEIGHT = 64  # SOAP adds gradients, bases, covariances and a best member


def _dataset(settings: RingSettings, seeds: Seeds, world: World) -> Dataset:
    if isinstance(settings.data, Clustering):
        return binary_clustering(settings.data, seeds, world)
    return user_dataset(settings.data, world)


def _warm_up(settings: RingSettings, context: CellContext) -> None:
    """Compile now, so that no generation's time includes it."""
    settings.method.load().warm_up(context)
    engine, rows = context.engine, context.data.train[:2]
    encoder, decoder = (engine.initial(role, np.random.default_rng(0)) for role in ROLES)
    engine.pair_losses([encoder], [decoder], rows, Objective(l1=1.0), NO_KEY)
    engine.encode(encoder, rows)


def build_context(settings: RingSettings, seeds: Seeds, world: World) -> tuple[CellContext, str]:
    """The data and the engine. Also gives the layout of the user's networks, as JSON."""
    data = _dataset(settings, seeds, world)
    ring = settings.ring or Ring(cells=1)

    def prepare() -> tuple[CellContext, str]:
        model, training = settings.method.load().completed_settings(settings, data)
        engine, layout = build_engine(
            model, training, data.rows, data.shape, world.node_rank, used_columns=data.used_columns
        )
        if training.loss == "cross-entropy" and not engine.sigmoid_output:
            raise UserError(
                "cross-entropy needs a decoder that ends in a sigmoid; "
                'add one, or set training.loss to "l1" or "mse"'
            )
        held = ceil_div(ring.cells, world.size)
        weights = held * sum(map(engine.size, ROLES))
        each = _BYTES_A_SOAP_WEIGHT if isinstance(model, LinearPathModel) else _BYTES_A_WEIGHT
        require_memory(each * weights, f"{counted(held, 'cell')} on one rank")
        return CellContext(engine, data, model, ring, training, seeds), layout

    return world.on_all_ranks(prepare)


def _cell_maker(settings: RingSettings) -> Callable[[int, CellContext], Cell]:
    method, kind = settings.method, settings.method.load()
    keywords = constructor_keywords(kind, settings.training, settings.keywords)
    make_cell = functools.partial(kind, **keywords)
    return functools.partial(UsersCell, method.name, make_cell) if method.code else make_cell


def build_ring(settings: RingSettings, seeds: Seeds, world: World) -> CellRing:
    context, layout = build_context(settings, seeds, world)
    # One rank of each node compiles; the others then find the code in the cache.
    world.on_all_ranks(lambda: _warm_up(settings, context) if world.node_rank == 0 else None)
    world.on_all_ranks(lambda: _warm_up(settings, context) if world.node_rank else None)
    extras = {"best/layout": np.array(layout)} if layout else {}
    if isinstance(context.model, LinearPathModel):
        extras["best/model"] = np.array(context.model.model_dump_json(exclude_none=True))
    return world.on_all_ranks(lambda: CellRing(_cell_maker(settings), context, world, extras))
