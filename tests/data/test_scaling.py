import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpc_coevo
from hpc_coevo.data.scaling import find_wild_rows, fit_scaling

RNG, ALL = np.random.default_rng(0), np.arange(300)
POINTS = np.linspace(0, 1, 60)
KINDS = {
    "table": RNG.normal(size=(300, 6)) * [1, 10, 100, 0.5, 3, 20] + [0, 50, 0, 2, 0, 0],
    "pixels": RNG.integers(0, 256, (300, 20)) * (RNG.random((300, 20)) < 0.4),
    "peaks": 5 * np.exp(-(((POINTS - RNG.uniform(0.45, 0.55, (300, 1))) / 0.08) ** 2)),
    "skewed": RNG.lognormal(0, 1, (300, 10)) * np.arange(1, 11),
}


def scaled(rows):
    offset, scale, _ = fit_scaling(rows, ALL, "auto")
    return (rows - offset) / scale


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6), (1e-5, 0.9)])
def test_the_unit_and_the_offset_make_no_difference(kind, factor, shift):
    rows = KINDS[kind]
    np.testing.assert_allclose(scaled(rows * factor + shift), scaled(rows), atol=1e-8)


def test_ordinary_fractions_and_bits_stay_as_they_are():
    uniform = np.random.default_rng(1).random((300, 5))
    for rows in 0.4 * uniform, uniform < 0.01:
        assert (scaled(rows) == rows).all() and not len(find_wild_rows([rows], ALL))


def test_a_curve_has_one_scale_unless_it_joins_two_quantities():
    waves = np.sin(POINTS + ALL[:, None])
    assert np.ptp(fit_scaling(KINDS["peaks"], ALL, "auto").scale) == 0
    joined = np.hstack([1000 * waves, waves, waves])
    assert np.ptp(scaled(joined), axis=0) == pytest.approx(1)


@given(
    kind=st.sampled_from(list(KINDS)),
    places=st.lists(st.integers(0, 299), max_size=4, unique=True),
    code=st.sampled_from([-99999, 1e20, 9.97e36]),
    whole_rows=st.booleans(),
)
def test_exactly_the_wild_rows_are_found(kind, places, code, whole_rows):
    rows = KINDS[kind].astype(float)
    rows[places, slice(None) if whole_rows else 2] = code
    assert find_wild_rows([rows], ALL).tolist() == sorted(places)


@pytest.mark.parametrize("algorithm", ["lipi-auto", "lipi-ae", "canonical-ae"])
def test_wild_rows_neither_train_nor_steer_nor_flatter(tmp_path, algorithm):
    train, validation, test = np.split(KINDS["table"], [200, 250])

    def run(**spoilt):
        data = {"source": train, "validation": validation, "test": test} | spoilt
        settings = {"algorithm": algorithm, "training.generations": 2, "model.latent": 2}
        return hpc_coevo.run(settings | {"data": data}, tmp_path)[0].summary

    def spoil(rows):
        return np.vstack([rows, np.full(6, -9999)])

    clean = run()
    with pytest.warns(UserWarning) as caught:
        summary = run(source=spoil(train), validation=spoil(validation))
        assert run(test=spoil(test))["test_l1"] > 10 * clean["test_l1"]
    said = " ".join(str(warning.message) for warning in caught)
    assert "2 rows with wild values" in said and "1 test row with wild values" in said
    assert summary["test_l1"] == pytest.approx(clean["test_l1"], rel=0.01)
    assert "wild_rows_left_out" not in run(source=spoil(train), keep_wild_rows=True)
