import numba
import numpy as np
import pytest
from scipy import special, stats

from hpc_coevo.jit import maths, simd
from hpc_coevo.nets.kernels.autoencoder import fill_noise


def mapped(function, values):
    @numba.njit
    def apply(x, y):
        for at in range(0, len(x), simd.STRIP):
            simd.store(y, (at,), function(simd.load(x, (at,))))

    values = np.asarray(values, np.float32)
    results = np.empty_like(values)
    apply(values, results)
    return values.astype(np.float64), results


@pytest.mark.parametrize(
    ("ours", "exact", "values"),
    [
        (maths.exp, np.exp, [*np.linspace(-80, 80, 1023), np.nan]),
        (maths.sigmoid, special.expit, [*np.linspace(-80, 80, 1021), np.nan, np.inf, -np.inf]),
        (maths.log, np.log, np.geomspace(1e-30, 1e30, 1024)),
    ],
)
def test_functions_have_float32_accuracy_and_keep_nan(ours, exact, values):
    x, y = mapped(ours, values)
    np.testing.assert_allclose(y, exact(x), rtol=5e-6, atol=1e-37)


def test_noise_is_standard_normal_and_independent():
    noise = np.empty((3, 200, 512), np.float32)
    for table, (key, stream) in zip(noise, [(1, 0), (2, 0), (1, 1)], strict=True):
        fill_noise(np.uint64(key), np.arange(200), stream, table)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    first = noise[0]
    pairs = (
        (first, noise[1]),
        (first, noise[2]),
        (first[1:], first[:-1]),
        (first[:, 1:], first[:, :-1]),
    )
    for a, b in pairs:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.012
        assert abs(np.corrcoef(a.ravel() ** 2, b.ravel() ** 2)[0, 1]) < 0.012
