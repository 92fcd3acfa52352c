"""The settings that lipi-auto takes from the data, unless the user has given them."""

import math
from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import round_up
from hpc_coevo.config.autoencoders import (
    DAE_NOISE,
    BuiltInModel,
    LinearPathModel,
    Model,
    OpenModel,
    Training,
)
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.nets.interface import Objective
from hpc_coevo.nets.pca import PCA, row_blocks
from hpc_coevo.ring.cell import CellContext


class _Size(NamedTuple):
    """How much training a number of rows repays."""

    width: int  # of the hidden layers
    batch_size: int
    steps: int  # in a generation, unless they would take more than
    work: float  # which is the decoder's weights times the rows of all steps


_SIZES = {  # by the least number of training rows
    0: _Size(width=64, batch_size=32, steps=15, work=1e8),
    1000: _Size(width=96, batch_size=96, steps=40, work=2e8),
    20_000: _Size(width=128, batch_size=192, steps=75, work=2.8e9),
}
_LEAST_STEPS = 15
_WIDTH_STEP = 32  # the kernels work on this many units at once
_MOST_WIDTH = 256  # the linear path carries a longer code by itself
_WIDE_ROWS = 4  # times the hidden width, from which the outermost hidden layers are doubled
_FLOOR_SHARE = 0.1  # of all values; if so many are the very least, nothing can lie below
_ADAM_BATCH_SIZE = 20

_LEAST_NOISE = 0.1  # of a dae, as a share of the data's spread
_LEAST_RESIDUAL = 1e-4  # likewise; below it, PCA's error is mostly rounding
_VAE_NOISE = 0.3  # see `vae_noise_variance`


def completed_settings(model: Model, training: Training, data: Dataset) -> tuple[Model, Training]:
    """The networks and the batch size. A `LinearPathModel` calls for the SOAP recipe."""
    is_binary = _share_equal_to(data, 0, 1) == 1
    if is_binary:  # as in the Lipi-AE paper; see `completed_objective` for other data
        noise = model.noise or (DAE_NOISE if model.kind == "dae" else None)
        model = model.model_copy(update={"noise": noise, "kl_weight": model.kl_weight or 1.0})
    if isinstance(model, OpenModel) and _suits_soap(model, training, is_binary):
        return _linear_path_model(model, data), _with_batch(training, _size_for(data).batch_size)
    return for_adam(model, training)


def for_adam(model: Model, training: Training) -> tuple[Model, Training]:
    """The settings for the Adam recipe, whose built-in network is that of the Lipi-AE paper."""
    if isinstance(model, OpenModel):
        model = BuiltInModel(**model.model_dump(exclude_none=True))
    return model, _with_batch(training, _ADAM_BATCH_SIZE)


def _with_batch(training: Training, default: int) -> Training:
    return training.model_copy(update={"batch_size": training.batch_size or default})


def _size_for(data: Dataset) -> _Size:
    return _SIZES[max(rows for rows in _SIZES if rows <= len(data.train))]


def steps_per_generation(data: Dataset, batch_size: int, decoder_weights: int) -> int:
    """Of the SOAP recipe."""
    size = _size_for(data)
    affordable = round(size.work / (decoder_weights * batch_size))
    return max(min(size.steps, affordable), _LEAST_STEPS)


def _share_equal_to(data: Dataset, *values: float) -> float:
    """Of the training values, after scaling."""
    blocks = row_blocks(data.train, data.rows.shape[1])
    count = sum(np.count_nonzero(np.isin(data.rows[block], values)) for block in blocks)
    return float(count / (len(data.train) * data.rows.shape[1]))


def _has_floor(data: Dataset) -> bool:
    """Whether the columns share a least value on which many lie, as with black pixels."""
    is_shared = np.ptp(data.description.get("offset", 0)) == 0
    return bool(is_shared and _share_equal_to(data, 0) >= _FLOOR_SHARE)


def _suits_soap(model: OpenModel, training: Training, is_binary: bool) -> bool:
    if model.architecture != "dense" or training.engine == "autograd" or training.device != "cpu":
        return False
    if model.output is not None:
        return model.output == "linear"
    return training.loss != "cross-entropy" and not is_binary


def _linear_path_model(model: OpenModel, data: Dataset) -> LinearPathModel:
    for_the_code = min(round_up(2 * model.latent, _WIDTH_STEP), _MOST_WIDTH)
    width = max(_size_for(data).width, for_the_code)
    outermost = 2 * width if data.rows.shape[1] >= _WIDE_ROWS * width else width
    chosen = {"hidden": [outermost, width, width], "activation": "silu", "output": "linear"}
    given = model.model_dump(exclude_none=True)
    rectified = model.output is None and _has_floor(data)
    return LinearPathModel.model_validate(chosen | given | {"rectified": rectified})


def vae_noise_variance(pca: PCA) -> float:
    """The variance of the error that a vae expects in each value.

    A code collapses if it explains less than this. Each of PCA's components explains more than
    PCA leaves over, and a network leaves less still.
    """
    residual = max(pca.residual, _LEAST_RESIDUAL * (pca.spread or 1))
    return (_VAE_NOISE * residual) ** 2


def completed_objective(context: CellContext) -> Objective:
    """What to train on, with a dae's noise and a vae's KL weight suited to the data."""
    model, loss = context.model, context.training.loss
    objective = context.objective(loss)
    if model.kind == "dae" and model.noise is None:
        # What PCA cannot explain includes any noise that the data has.
        pca = context.pca()
        return objective._replace(input_noise=max(pca.residual, _LEAST_NOISE * pca.spread))
    if model.kind == "vae" and model.kl_weight is None:
        # The weight that makes the loss a likelihood: of Laplace errors for L1, or else Gaussian.
        variance = vae_noise_variance(context.pca())
        return objective._replace(kl=math.sqrt(variance / 2) if loss == "l1" else 2 * variance)
    return objective
