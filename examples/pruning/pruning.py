"""Your own cell: Lipi-AE with random pruning by masks.

It follows the random operator of Jorgensen, Hemberg, Toutouh and O'Reilly, "Guiding Evolutionary
AutoEncoder Training with Activation-Based Pruning Operators" (GECCO 2025), on a fixed schedule.
"""

import numpy as np

import hpc_coevo


class PruningCell(hpc_coevo.CoevolvingCell):
    """With some probability, an offspring loses a random share of the parameters that it has left.

    A network's mask is where its parameters are not zero. So the mask travels to the neighbours
    with the network, and is inherited with it.
    """

    def __init__(self, number, context, prune_probability=0.5, prune_share=0.02):
        super().__init__(number, context)
        self.prune_probability, self.prune_share = prune_probability, prune_share
        self.offspring_made = 0

    def offspring(self, role, parent, partners, epoch):
        self.offspring_made += 1
        rng, mask = self.stream(f"pruning {self.offspring_made}"), parent != 0
        if rng.random() < self.prune_probability:
            mask &= rng.random(len(mask)) >= self.prune_share
        trained = super().offspring(role, np.where(mask, parent, 0), partners, epoch)
        return np.where(mask, trained, 0)  # training has moved the pruned ones too
