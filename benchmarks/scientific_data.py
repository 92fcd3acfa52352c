"""Real-valued data sets of the kinds that scientists reduce: fields, spectra, tables and images.

Each function gives the `[data]` table of an experiment.
"""

import gzip
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def _kuramoto_sivashinsky(trajectories, rows, interval, rng):
    """u_t + u u_x + u_xx + u_xxxx = 0 on a period of 22, shaped (trajectories, rows, 64).

    Integrated by exponential time differencing of fourth order (ETDRK4).
    """
    points, step, transient = 64, 0.25, 200
    k = 2 * np.pi * np.fft.rfftfreq(points, 22 / points)
    linear = step * (k**2 - k**4)
    # The coefficients cancel badly near zero, so they are averaged over a circle around it.
    z = linear[:, None] + np.exp(1j * np.pi * (np.arange(16) + 0.5) / 16)
    half, first, middle, last = (
        step * terms.mean(axis=1).real
        for terms in (
            (np.exp(z / 2) - 1) / z,
            (-4 - z + np.exp(z) * (4 - 3 * z + z**2)) / z**3,
            (2 + z + np.exp(z) * (z - 2)) / z**3,
            (-4 - 3 * z - z**2 + np.exp(z) * (4 - z)) / z**3,
        )
    )
    decay = np.exp(linear / 2)

    def advection(v):
        return -0.5j * k * np.fft.rfft(np.fft.irfft(v) ** 2)

    def advance(v, duration):
        for _ in range(round(duration / step)):
            at_v = advection(v)
            a = decay * v + half * at_v
            at_a = advection(a)
            at_b = advection(decay * v + half * at_a)
            at_c = advection(decay * a + half * (2 * at_b - at_v))
            v = decay**2 * v + first * at_v + 2 * middle * (at_a + at_b) + last * at_c
        return v

    spectrum = np.fft.rfft(rng.normal(size=(trajectories, points)))
    spectrum[:, [0, -1]] = 0
    spectrum = advance(spectrum, transient)
    fields = np.empty((trajectories, rows, points))
    for row in range(rows):
        spectrum = advance(spectrum, interval)
        fields[:, row] = np.fft.irfft(spectrum)
    return fields


def ks(rng):
    """6,000 snapshots of a chaotic field whose attractor needs 8 dimensions."""
    return {"source": _kuramoto_sivashinsky(20, 300, 4, rng).reshape(-1, 64)}


def ks_large(rng):
    """100,000 snapshots of the same, split by trajectory."""
    parts = np.split(_kuramoto_sivashinsky(100, 1000, 2, rng), [80, 90])
    names = "source", "validation", "test"
    return {name: part.reshape(-1, 64) for name, part in zip(names, parts, strict=True)}


def burgers(rng):
    """2,000 exact solutions of Burgers' equation: a moving shock, with two parameters."""
    x = np.linspace(0, 1, 256)
    t, reynolds = 1 + rng.uniform(0, 2, (2000, 1)), rng.uniform(100, 1000, (2000, 1))
    return {"source": x / t / (1 + np.sqrt(t) * np.exp(reynolds * (x**2 / (4 * t) - 1 / 16)))}


def solitons(rng):
    """4,000 pairs of pulses on a line, with their places and heights as four parameters."""
    x = np.linspace(-10, 10, 128)
    places = rng.uniform((-7, 1), (-1, 7), (4000, 2))[..., None]
    heights = rng.uniform(0.5, 2, (4000, 2, 1))
    return {"source": (heights / np.cosh(np.sqrt(heights / 2) * (x - places)) ** 2).sum(axis=1)}


def plumes(rng):
    """3,000 images, 20 by 20, of a spreading drop of dye: two coordinates and a width."""
    x, y = np.mgrid[0:1:20j, 0:1:20j].reshape(2, -1)
    across, down, width = rng.uniform((0.2, 0.2, 0.08), (0.8, 0.8, 0.2), (3000, 3)).T[..., None]
    return {"source": np.exp(-((x - across) ** 2 + (y - down) ** 2) / (2 * width**2)) / width}


def spectra(rng):
    """1,500 noisy spectra of mixtures of five substances, whose peaks drift together."""
    channel = np.linspace(0, 1, 400)
    centres, widths = rng.uniform(0.1, 0.9, (5, 3, 1)), rng.uniform(0.005, 0.02, (5, 3, 1))
    drift = rng.normal(0, 0.003, (1500, 1, 1, 1))
    pure = (1 / (1 + ((channel - centres - drift) / widths) ** 2)).sum(axis=2)
    mixed = (rng.lognormal(0, 0.5, (1500, 5, 1)) * pure).sum(axis=1)
    return {"source": mixed + rng.normal(0, 0.02, mixed.shape)}


def _from_scikit_learn(name):
    from sklearn import datasets

    return {"source": getattr(datasets, f"load_{name}")().data}


def fashion(rng):
    """The 60,000 training images of Fashion-MNIST (Xiao, Rasul and Vollgraf), in [0, 1]."""
    content = gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes())
    return {
        "source": np.frombuffer(content, np.uint8, offset=16).reshape(-1, 784) / np.float32(255)
    }


DATA_SETS = {
    "Burgers": burgers,
    "KS": ks,
    "KS-large": ks_large,
    "solitons": solitons,
    "plumes": plumes,
    "spectra": spectra,
    "digits": lambda rng: _from_scikit_learn("digits"),
    "wine": lambda rng: _from_scikit_learn("wine"),
    "breast cancer": lambda rng: _from_scikit_learn("breast_cancer"),
    "Fashion-MNIST": fashion,
}
