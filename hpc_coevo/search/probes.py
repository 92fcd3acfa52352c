"""Looking into a denoiser, as Figures 1 to 3 of the DAGA paper do."""

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.nets.denoiser import corruption
from hpc_coevo.randomness import Seeds
from hpc_coevo.search.daga import Daga
from hpc_coevo.spaces import BitSpace

_SAMPLES = 100  # enough for a figure
_SAMPLED_VALUES = 2**16  # at most, so that long solutions do not swell the result
_LONGEST_ENUMERATED = 8  # bits; the matrix of transitions has four times the entries for each


def samples(daga: Daga, seeds: Seeds) -> Array:
    """What the denoiser makes of random inputs, which are the same ones each time."""
    rng = seeds.stream("samples")
    count = max(1, min(_SAMPLES, _SAMPLED_VALUES // daga.space.size))
    return daga.vary(daga.space.random(count, rng), rng)


def _transitions(daga: Daga) -> Doubles:
    """The probability that variation turns string a into string b, for all strings."""
    size, flip = daga.space.size, daga.settings.corruption
    strings = np.arange(2**size)[:, None] >> np.arange(size)[::-1] & 1

    def chances_of_strings(chances_of_ones: Array) -> Doubles:
        of_one = chances_of_ones[:, None]
        return np.asarray(np.where(strings, of_one, 1 - of_one).prod(axis=2))

    inputs, uncorrupted = strings.astype(np.float32), corruption("flip", 0)
    outputs = daga.denoiser.denoise(inputs, uncorrupted, np.uint64(0), False)
    corrupting = chances_of_strings(np.where(strings, 1 - flip, flip))
    return corrupting @ chances_of_strings(outputs.astype(np.float64))


def at_end(daga: Daga, seeds: Seeds, first_samples: Array) -> State:
    """What a result keeps under `samples`."""
    probes = {"at_start": first_samples, "at_end": samples(daga, seeds)}
    if isinstance(daga.space, BitSpace) and daga.space.size <= _LONGEST_ENUMERATED:
        probes["transitions"] = _transitions(daga)
    return probes
