"""The binary clustering problem: noisy copies of random bit strings."""

import numpy as np

from hpc_coevo.config.autoencoders import Clustering
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.errors import require_memory
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds

_PICTURED_CENTROIDS = 64  # more would not fit in the report's figure


def binary_clustering(settings: Clustering, seeds: Seeds, world: World) -> Dataset:
    """Three splits of equal size, drawn separately. Row i belongs to cluster i mod k."""
    clusters, width = settings.clusters, settings.dimensions
    count = clusters * settings.rows_per_cluster
    world.on_all_ranks(lambda: require_memory(3 * count * width * 4, "the data"))
    rng = seeds.stream("data")
    centroids = rng.integers(2, size=(clusters, width), dtype=bool)
    rows = world.node_array(3 * count, width)

    def fill() -> None:
        if world.node_rank != 0:  # the ranks of a node share the rows
            return
        for block in rows.reshape(-1, clusters, width):
            block[:] = centroids ^ (rng.random(block.shape, np.float32) < settings.flip)

    world.on_all_ranks(fill)
    train, validation, test = np.arange(3 * count).reshape(3, count)
    description = {"centroids": centroids[:_PICTURED_CENTROIDS].astype(np.uint8)}
    return Dataset(rows, (width,), train, validation, test, description=description)
