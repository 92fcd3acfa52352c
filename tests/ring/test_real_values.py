"""lipi-auto on real values, as users run it."""

import runpy

import numpy as np
import pytest
import torch

import hpc_coevo
from hpc_coevo.execution.reporting import headline
from support import assert_identical, command, interrupted, results, write_toml

POINTS = np.linspace(0, 1, 40)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def pulses(count, heights=(1, 3)):
    """Curves with two parameters, which no two linear components can follow."""
    rng = np.random.default_rng(count)
    places, height = rng.uniform(0.3, 0.7, (count, 1)), rng.uniform(*heights, (count, 1))
    return height / np.cosh((POINTS - places) / 0.1) - 1


ROWS, UNSEEN = pulses(600), pulses(100)
AUTO = {
    "algorithm": "lipi-auto",
    "model.latent": 2,
    "ring.cells": 2,
    "training.generations": 30,
    "training.loss": "mse",
}


def train(out, rows=ROWS, **changes):
    return hpc_coevo.run(AUTO | {"data.source": rows}, out, changes)[0]


def rmse(result, rows, wanted=None):
    return np.sqrt(np.mean((result.reconstruct(rows) - (rows if wanted is None else wanted)) ** 2))


def test_the_headline_is_true_and_far_ahead_of_pca(tmp_path):
    result = train(tmp_path)
    data, summary = result.arrays("data"), result.summary
    test = ROWS[data["test_rows"]]
    training = np.delete(ROWS, [*data["test_rows"], *data["validation_rows"]], axis=0)
    centred = test - training.mean(axis=0)
    components = np.linalg.svd(training - training.mean(axis=0)).Vh[:2]
    left_over = np.linalg.norm(centred - centred @ components.T @ components)
    assert summary["pca_relative_rmse"] == pytest.approx(left_over / np.linalg.norm(centred), 1e-4)
    relative = rmse(result, test) / np.sqrt(np.mean(centred**2))
    assert summary["test_relative_rmse"] == pytest.approx(relative, rel=1e-3)
    assert relative < summary["pca_relative_rmse"] / 10
    assert f"relative RMSE {relative:#.3g} (PCA " in headline("ring", summary)
    validation = result.arrays("history")["validation_l1"]
    assert validation[-1].min() == pytest.approx(summary["validation_l1"], rel=0.1)
    assert relative < train(tmp_path, **{"training.generations": 8}).summary["test_relative_rmse"]


def test_a_model_that_has_learnt_nothing_says_so(tmp_path):
    with pytest.warns(UserWarning, match="beats neither PCA nor predicting the mean"):
        train(tmp_path, algorithm="canonical-ae", **{"training.generations": 1})


@pytest.mark.parametrize("latent", [1, 4, 8])
@pytest.mark.parametrize("rate", [None, 1.0])
def test_where_pca_is_best_it_is_not_far_ahead(tmp_path, latent, rate):
    gaussian = normal(150, 10) @ normal(10, 10)
    changes = {"model.latent": latent} | ({"training.learning_rate": rate} if rate else {})
    summary = train(tmp_path, gaussian, **changes).summary
    assert summary["test_relative_rmse"] <= 1.02 * summary["pca_relative_rmse"]


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_the_unit_makes_no_difference(tmp_path, factor, shift):
    moved = rmse(train(tmp_path, ROWS * factor + shift), UNSEEN * factor + shift)
    assert moved / factor == pytest.approx(rmse(train(tmp_path), UNSEEN), rel=0.2)


def test_a_peak_beyond_the_training_range_comes_back(tmp_path):
    tall = pulses(20, heights=(3.5, 3.6))
    peaks = train(tmp_path).reconstruct(tall).max(axis=1)
    np.testing.assert_allclose(peaks, tall.max(axis=1), rtol=0.1)


@pytest.mark.parametrize("loss", ["l1", "mse"])
def test_a_vae_keeps_its_codes_unless_its_kl_weight_is_high(tmp_path, loss):
    def deviations(**changes):
        changes |= {"model.kind": "vae", "training.loss": loss}
        return train(tmp_path, **changes).encode(UNSEEN).std(axis=0)

    assert deviations().min() > 0.5
    assert deviations(**{"model.kl_weight": 30}).max() < 0.2


def test_a_dae_removes_most_of_the_datas_noise(tmp_path):
    noisy, unseen = (rows + 0.3 * normal(*rows.shape) for rows in (ROWS, UNSEEN))
    assert rmse(train(tmp_path, noisy, **{"model.kind": "dae"}), unseen, UNSEEN) < 0.1


@pytest.mark.parametrize(
    ("rows", "changes", "last_layer"),
    [
        (ROWS, {}, "WithLinearPath"),
        (ROWS.clip(0), {"model.kind": "vae", "model.hidden": [7]}, "ReLU"),
        (ROWS.clip(0), {"model.output": "linear", "model.hidden": []}, "WithLinearPath"),
        (ROWS, {"model.output": "sigmoid"}, "Sigmoid"),
        (ROWS, {"algorithm": "lipi-ae", "model.output": "linear", "model.kind": "ae"}, "Linear"),
    ],
)
def test_the_export_is_plain_pytorch_with_the_reported_error(tmp_path, rows, changes, last_layer):
    result = train(tmp_path, rows, **changes | {"training.generations": 5})
    (folder,) = hpc_coevo.export(tmp_path, tmp_path / "models")
    assert "hpc_coevo" not in (folder / "model.py").read_text()
    source, scaling = runpy.run_path(folder / "model.py"), torch.load(folder / "scaling.pt")
    encoder, decoder = source["encoder"](), source["decoder"]()
    encoder.load_state_dict(torch.load(folder / "encoder.pt"))
    decoder.load_state_dict(torch.load(folder / "decoder.pt"))
    assert type(decoder[-1]).__name__ == last_layer
    test = torch.tensor(rows[np.load(folder / "test_rows.npy")])
    inputs = ((test - scaling["offset"]) / scaling["scale"]).float()
    error = (decoder(encoder(inputs)[:, :2]) - inputs).abs().mean().item()
    assert error == pytest.approx(result.summary["test_l1"], rel=1e-3)


@pytest.mark.parametrize("rows", [ROWS[:3], ROWS[:, :1], np.full((30, 4), 0.5), normal(12, 3000)])
def test_degenerate_tables_give_finite_errors(tmp_path, rows):
    result = train(tmp_path, rows, **{"training.generations": 2, "model.kind": "vae"})
    assert np.isfinite(result.summary["test_mse"]) and result.encode(rows).shape == (len(rows), 2)


def test_the_bits_do_not_depend_on_ranks_threads_or_stops(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    settings = AUTO | {"data.source": tmp_path / "rows.npy", "ring.cells": 3}
    settings["training.generations"] = 9
    (plain,) = hpc_coevo.run(settings, tmp_path / "plain")
    interrupted(settings, tmp_path / "stopped", steps=4)
    (unfinished,) = hpc_coevo.export(tmp_path / "stopped", tmp_path / "models")
    assert np.load(unfinished / "encoder.npy").shape == plain.arrays("best")["encoder"].shape
    file = write_toml(tmp_path / "experiment.toml", settings | {"job.threads": 2})
    assert "resuming at" in command("run", file, "--out", tmp_path / "stopped", ranks=2).stdout
    assert_identical(plain.path, *results(tmp_path / "stopped"))
