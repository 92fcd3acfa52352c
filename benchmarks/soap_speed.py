"""How much of a core's arithmetic SOAP's kernels reach."""

import functools

import numpy as np

from benchmarks import hardware
from benchmarks.timing import milliseconds, side_by_side, table
from hpc_coevo.nets.dense import DenseAutoencoder
from hpc_coevo.nets.interface import NO_KEY, Objective, UpdateRule
from hpc_coevo.nets.kernels.soap import COVARIANCE_INTERVAL
from hpc_coevo.nets.pca import fit_pca
from hpc_coevo.nets.pca_start import pca_start
from hpc_coevo.nets.soap import SoapTrainer

STEPS = 100  # so that each round includes one change of the bases
BATCH = 192
LATENT = 8


def _multiply_adds(model, trainer):
    """Of one step's matrix products, without padding and without the changes of the bases."""
    state, count = trainer.state(), 0
    for role in "encoder", "decoder":
        for number, (inputs, outputs) in enumerate(model.stack(role).shapes[1:]):
            passes = 2 if (role, number) == ("encoder", 0) else 3
            sides = (len(state.get(f"{role}/{number}/{side}", ())) for side in ("left", "right"))
            rows = passes * BATCH + (2 + 1 / COVARIANCE_INTERVAL) * sum(sides)
            count += (inputs + 1) * outputs * rows
    return count


def soap_kernels():
    peak, rng = hardware.limits()[0], np.random.default_rng(0)

    def row(width):
        data = rng.normal(size=(STEPS * BATCH, 64)).astype(np.float32)
        rows = np.arange(len(data))
        model = DenseAutoencoder.mirrored(64, [width] * 3, LATENT, "silu", False, "identity", True)
        networks = pca_start(model, fit_pca(data, rows, LATENT, rng), 0, rng)
        trainer = SoapTrainer(model, data, fit_pca(data, rows, 64, rng))
        work = rows.reshape(STEPS, BATCH), Objective(mse=1.0), UpdateRule(1e-3), 0, NO_KEY
        (seconds,) = side_by_side(functools.partial(trainer.train, *networks, *work))
        share = STEPS * _multiply_adds(model, trainer) / seconds / peak
        return width, milliseconds(seconds / STEPS), f"{share:.0%}"

    header = "width", "ms a step", "of the core's multiply-adds"
    table("SOAP, three hidden layers", header, map(row, (128, 192, 256, 512)))
