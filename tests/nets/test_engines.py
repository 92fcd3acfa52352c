"""The compiled engine against autograd, and autograd against a textbook PyTorch loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from hpc_coevo.config.autoencoders import BuiltInModel, LinearPathModel, Training
from hpc_coevo.nets.engines import build_engine
from hpc_coevo.nets.interface import ROLES, Epoch, Learner, Moments, Objective, Partners, UpdateRule

KEY = np.uint64(2**63 + 5)
OBJECTIVES = {
    "ae": Objective(l1=1.0),
    "dae": Objective(l1=1.0, input_noise=0.4),
    "vae": Objective(cross_entropy=1.0, kl=1.0, latent_noise=1.0),
}


def setting(kind="vae", width=37, hidden=(9,), latent=3, activation="relu", rows=53, path=False):
    rng = np.random.default_rng(1)
    data = rng.random((rows, width), np.float32)
    model = BuiltInModel(kind=kind, hidden=list(hidden), latent=latent, activation=activation)
    if path:
        model = LinearPathModel(**dict(model), rectified=False)
    engines = [
        build_engine(model, Training(engine=name), data, (width,))[0]
        for name in ("compiled", "autograd")
    ]
    return data, engines, [[engines[0].initial(role, rng) for _ in range(3)] for role in ROLES]


def changes(engine, networks, learning, epoch, epochs=1):
    """How training moves the first network of each role in `learning`."""
    choice = np.arange(epoch.batches) % 3
    sides = [
        Learner(nets[0].copy(), Moments.zeros(len(nets[0])))
        if role in learning
        else Partners(nets, choice)
        for role, nets in zip(ROLES, networks, strict=True)
    ]
    for _ in range(epochs):
        engine.train(*sides, epoch)
    moved = zip(sides, networks, strict=True)
    return np.concatenate(
        [side.weights - nets[0] for side, nets in moved if isinstance(side, Learner)]
    )


def assert_close(ours, theirs, tolerance):
    assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs) != 0


@given(
    kind=st.sampled_from(list(OBJECTIVES)),
    width=st.sampled_from([1, 7, 16, 33, 64, 1100]),
    hidden=st.lists(st.sampled_from([2, 15, 16, 30, 32, 49]), max_size=3),
    latent=st.sampled_from([1, 3, 8, 16, 21, 32]),
    activation=st.sampled_from(["relu", "leaky-relu", "elu", "sigmoid", "tanh", "silu"]),
    rows=st.sampled_from([1, 2, 7, 24, 25, 61]),
    mixed=st.booleans(),
    path=st.booleans(),
)
def test_losses_and_gradients_match(kind, width, hidden, latent, activation, rows, mixed, path):
    _, engines, networks = setting(kind, width, hidden, latent, activation, rows, path)
    objective = OBJECTIVES[kind]
    if mixed:
        objective = objective._replace(cross_entropy=0.5, l1=0.25, mse=2.0)
    order = np.arange(rows)[::-1].copy()
    losses = [engine.pair_losses(*networks, order, objective, KEY) for engine in engines]
    np.testing.assert_allclose(*losses, rtol=2e-5)
    # One step of SGD on all rows moves the weights by the gradient, times the rate.
    epoch = Epoch(order, rows, objective, UpdateRule(1024.0, adam=False), KEY)
    ours, theirs = (changes(engine, networks, ROLES, epoch) for engine in engines)
    # The true gradient can be zero, as when the signs of L1 errors cancel behind dead ReLUs.
    rounding = 1e-7 * epoch.update_rule.rate
    assert np.linalg.norm(ours - theirs) <= 2e-5 * np.linalg.norm(theirs) + rounding
    codes = [engine.encode(networks[0][0], order) for engine in engines]
    np.testing.assert_allclose(*codes, atol=1e-5)
    np.testing.assert_allclose(*(e.decode(networks[1][0], codes[0]) for e in engines), atol=1e-5)


@pytest.mark.parametrize("batch_size", [2, 20, 50])
@pytest.mark.parametrize("learning", [["encoder"], ["decoder"], ROLES])
@pytest.mark.parametrize("adam", [True, False])
@pytest.mark.parametrize("kind", OBJECTIVES)
def test_updates_match_over_epochs_with_a_short_last_batch(kind, adam, learning, batch_size):
    _, engines, networks = setting(kind, hidden=(17, 9))
    order = np.random.default_rng(0).permutation(53)
    epoch = Epoch(order, batch_size, OBJECTIVES[kind], UpdateRule(2e-3, adam), KEY)
    assert_close(*(changes(engine, networks, learning, epoch, 2) for engine in engines), 2e-3)


@pytest.mark.parametrize("adam", [True, False])
def test_both_engines_match_torch_optim(adam):
    data, engines, networks = setting("vae")
    encoder = nn.Sequential(nn.Linear(37, 9), nn.ReLU(), nn.Linear(9, 6))
    decoder = nn.Sequential(nn.Linear(3, 9), nn.ReLU(), nn.Linear(9, 37), nn.Sigmoid())
    parameters = [*encoder.parameters(), *decoder.parameters()]
    before = np.concatenate([networks[0][0], networks[1][0]])
    nn.utils.vector_to_parameters(torch.tensor(before), parameters)
    optimiser = (
        torch.optim.Adam(parameters, 0.01, (0.5, 0.999))
        if adam
        else torch.optim.SGD(parameters, 0.01)
    )
    for batch in torch.tensor(data).split(10):
        mean, log_variance = encoder(batch).chunk(2, 1)
        posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
        loss = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum()
        loss = loss + nn.functional.binary_cross_entropy(decoder(mean), batch, reduction="sum")
        optimiser.zero_grad()
        (loss / len(batch)).backward()
        optimiser.step()
    expected = nn.utils.parameters_to_vector(parameters).detach().numpy() - before
    epoch = Epoch(
        np.arange(53), 10, Objective(cross_entropy=1.0, kl=1.0), UpdateRule(0.01, adam), KEY
    )
    for engine in engines:
        assert_close(changes(engine, networks, ROLES, epoch), expected, 1e-4)


@pytest.mark.parametrize("kind", OBJECTIVES)
def test_a_diverged_network_spoils_only_its_own_losses(kind):
    _, engines, networks = setting(kind)
    for engine in engines:
        rows = np.arange(53)
        clean = engine.pair_losses(*networks, rows, OBJECTIVES[kind], KEY)
        spoilt = [[np.full_like(nets[0], np.nan), *nets[1:]] for nets in networks]
        losses = engine.pair_losses(*spoilt, rows, OBJECTIVES[kind], KEY)
        assert np.isnan([losses[0], losses[:, 0]]).all()
        assert (losses[1:, 1:] == clean[1:, 1:]).all()
        epoch = Epoch(rows, 30, OBJECTIVES[kind], UpdateRule(0.01), KEY)
        before = changes(engine, networks, ROLES, epoch)
        changes(engine, spoilt, ROLES, epoch)
        assert (changes(engine, networks, ROLES, epoch) == before).all()


def test_training_leaves_the_callers_arithmetic_alone():
    _, (engine, _), networks = setting()
    changes(
        engine, networks, ROLES, Epoch(np.arange(9), 2, OBJECTIVES["vae"], UpdateRule(0.1), KEY)
    )
    assert np.float32(1e-38) / np.float32(4) > 0


def test_centring_steps_in_the_shifted_coordinates():
    data, (engine, _), networks = setting("ae")
    epoch = Epoch(np.arange(53), 53, Objective(mse=1.0), UpdateRule(1.0, adam=False), KEY)
    centre, first = data.mean(axis=0), engine.model.encoder.layers
    weight, bias = first(changes(engine, networks, ["encoder"], epoch))[0]
    expected = weight - np.outer(bias, centre)
    moved = first(changes(engine, networks, ["encoder"], replace(epoch, centre=centre)))[0]
    assert_close(moved[0], expected, 1e-3)
    assert_close(moved[1], bias - expected @ centre, 1e-3)
