"""SOAP's kernels against autograd and numpy, and PCA against a singular value decomposition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpc_coevo.config.autoencoders import LinearPathModel, Training
from hpc_coevo.nets.blueprints import dense_model
from hpc_coevo.nets.compiled import CompiledEngine
from hpc_coevo.nets.engines import build_engine
from hpc_coevo.nets.interface import ROLES, Epoch, Learner, Objective, UpdateRule
from hpc_coevo.nets.pca import PCA, fit_pca
from hpc_coevo.nets.pca_start import pca_start
from hpc_coevo.nets.soap import SoapTrainer

KEY = np.uint64(5)
RULE = UpdateRule(1e-3, True, 0.95, 0.99, 1e-7)
OBJECTIVES = {
    "ae": Objective(mse=1.0),
    "dae": Objective(l1=1.0, input_noise=0.3),
    "vae": Objective(mse=1.0, kl=0.1, latent_noise=1.0),
}


def model_of(kind="ae", hidden=(20,), latent=3):
    return LinearPathModel(
        kind=kind,
        hidden=list(hidden),
        latent=latent,
        activation="silu",
        output="linear",
        rectified=False,
    )


def layer_matrices(stack, flat):
    """Each trained layer as SOAP sees it: shaped (inputs + 1, outputs)."""
    return [np.vstack([weight.T, bias]).astype(float) for weight, bias in stack.layers(flat)[1:]]


@settings(max_examples=15)
@given(
    kind=st.sampled_from(list(OBJECTIVES)),
    width=st.sampled_from([1, 31, 64, 230]),
    hidden=st.lists(st.sampled_from([5, 32, 47, 210]), max_size=2),
    latent=st.sampled_from([1, 4, 33]),
    batch=st.sampled_from([1, 50, 96, 200]),
)
def test_a_step_is_adam_on_autograds_gradient_in_the_bases(kind, width, hidden, latent, batch):
    rng = np.random.default_rng(0)
    data, model = rng.normal(size=(batch, width)).astype(np.float32), model_of(kind, hidden, latent)
    dense, rows, objective = dense_model(model, (width,)), np.arange(batch), OBJECTIVES[kind]
    unchanged = PCA(np.zeros(width), np.eye(width), np.ones(width), 1.0, 0.0)
    trainer = SoapTrainer(dense, data, unchanged)
    networks = [dense.stack(role).initial(rng) for role in ROLES]
    trainer.train(*networks, np.tile(rows, (8, 1)), objective, RULE, 0, KEY)
    before, state = [network.copy() for network in networks], trainer.state()
    trainer.train(*networks, rows[None], objective, RULE, 0.5, KEY)

    autograd = build_engine(model, Training(engine="autograd"), data, (width,))[0]
    learners = [Learner(network.copy()) for network in before]
    autograd.train(*learners, Epoch(rows, batch, objective, UpdateRule(1024.0, adam=False), KEY))
    for role, old, new, learner in zip(ROLES, before, networks, learners, strict=True):
        stack = dense.stack(role)
        np.testing.assert_equal(stack.layers(new)[0], stack.layers(old)[0])  # the linear path
        flats = old, new, (old - learner.weights) / 1024
        layers = zip(*(layer_matrices(stack, flat) for flat in flats), strict=True)
        for number, (weights, stepped, gradient) in enumerate(layers):
            was, now = (
                {name.split("/")[-1]: v for name, v in s.items() if f"{role}/{number}/" in name}
                for s in (state, trainer.state())
            )
            left = was.get("left", np.eye(len(gradient)))
            right = was.get("right", np.eye(gradient.shape[1]))
            rotated = left.T @ gradient @ right
            assert_close(now["first"], 0.95 * was["first"] + 0.05 * rotated)
            assert_close(now["second"], 0.99 * was["second"] + 0.01 * rotated**2)
            if "left" in was:
                assert_close(now["left_sum"], was["left_sum"] + gradient @ gradient.T)
            if "right" in was:
                assert_close(now["right_sum"], was["right_sum"] + gradient.T @ gradient)
            root = np.sqrt(now["second"] / (1 - 0.99**9)) + RULE.epsilon
            step = left @ (now["first"] / (1 - 0.95**9) / root) @ right.T
            rate = RULE.rate * (1 if "left" in was else (128 / (len(gradient) - 1)) ** 2)
            assert_close((1 - 0.5 * RULE.rate) * weights - stepped, rate * step, 1e-3)


def assert_close(ours, theirs, tolerance=1e-4):
    assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs) + 1e-9


def test_the_bases_come_to_diagonalise_the_gradients_covariances():
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(64, 12)) * 0.6 ** np.arange(12)).astype(np.float32)
    dense, rows = dense_model(model_of(), (12,)), np.arange(64)
    trainer = SoapTrainer(dense, data, fit_pca(data, rows, 12, rng))
    networks = [dense.stack(role).initial(rng) for role in ROLES]
    still = RULE._replace(rate=0.0)
    trainer.train(*networks, np.tile(rows, (1000, 1)), OBJECTIVES["ae"], still, 0, KEY)
    state = trainer.state()
    for side in "left", "right":
        basis, covariance = state[f"decoder/1/{side}"], state[f"decoder/1/{side}_sum"]
        assert_close(basis.T @ basis, np.eye(len(basis)))
        rotated = basis.T @ covariance @ basis
        assert_close(np.diag(np.diag(rotated)), rotated, 1e-2)


@pytest.mark.parametrize(("rows", "width", "latent"), [(200, 80, 5), (9, 40, 12), (50, 4, 6)])
def test_the_start_is_pca(rows, width, latent):
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(width, width))).Q * 0.8 ** np.arange(width)[:, None]
    data, numbers = (
        (3 + rng.normal(size=(rows, width)) @ mixing).astype(np.float32),
        np.arange(rows),
    )
    mean = data.mean(axis=0, dtype=float)
    components = np.linalg.svd(data - mean, full_matrices=False).Vh[:latent]
    expected = (data - mean) @ components.T @ components + mean
    pca, dense = fit_pca(data, numbers, latent, rng), dense_model(model_of(latent=latent), (width,))
    np.testing.assert_allclose(pca.reconstruct(data), expected, atol=1e-6)
    assert pca.residual == pytest.approx(np.sqrt(np.mean((expected - data) ** 2)), abs=1e-6)
    encoder, decoder = pca_start(dense, pca, 0.01, rng)
    engine = CompiledEngine(dense, data)
    np.testing.assert_allclose(
        engine.decode(decoder, engine.encode(encoder, numbers)), expected, atol=1e-5
    )
