"""First weights with which an autoencoder that has linear paths is exactly PCA."""

import numpy as np

from hpc_coevo.arrays import Floats
from hpc_coevo.nets.dense import DenseAutoencoder
from hpc_coevo.nets.pca import PCA

_LEAST_DEVIATION = 1e-4  # of the first component's; whitening less would magnify rounding errors


def pca_start(
    model: DenseAutoencoder, pca: PCA, noise_variance: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """An encoder and a decoder whose linear paths are PCA, and whose other layers add nothing yet.

    The codes are PCA's scores with unit variance.

    Args:
        noise_variance: for a variational encoder, whose codes start with noise that moves the
            reconstruction along each component with this variance.
    """
    encoder, decoder = model.encoder.initial(rng), model.decoder.initial(rng)
    encoder_path, first, *_ = encoder_layers = model.encoder.layers(encoder)
    decoder_path, *_ = decoder_layers = model.decoder.layers(decoder)
    count = len(pca.components)  # any further values of the code start at zero
    deviations = np.maximum(pca.deviations, _LEAST_DEVIATION * pca.deviations[0] or 1)

    weight, bias = first  # drawn for inputs that are centred and have unit spread
    weight /= pca.spread or 1
    bias -= (weight * pca.mean).sum(axis=1)
    for part in *encoder_layers[-1], *decoder_layers[-1], *encoder_path, *decoder_path:
        part.fill(0)

    weight, bias = encoder_path
    weight[:count] = pca.components / deviations[:, None]
    bias[:] = -(weight * pca.mean).sum(axis=1)
    if len(bias) > model.latent:  # the log-variances
        bias[model.latent :][:count] = np.log(np.minimum(noise_variance / deviations**2, 1))
    weight, bias = decoder_path
    weight[:, :count], bias[:] = pca.components.T * deviations, pca.mean
    return encoder, decoder
