import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpc_coevo.nets.denoiser import Denoiser, corruption
from hpc_coevo.nets.interface import UpdateRule

CLEAN, KEY = corruption("flip", 0), np.uint64(7)


@given(
    size=st.sampled_from([1, 6, 16, 32, 35]),
    hidden=st.sampled_from([1, 16, 25, 32]),
    batch_size=st.sampled_from([1, 20, 33]),
    adam=st.booleans(),
)
def test_training_matches_autograd_with_tied_weights(size, hidden, batch_size, adam):
    rng = np.random.default_rng(0)
    inputs, targets = rng.random((2, 45, size), np.float32)
    denoiser = Denoiser(rng.normal(size=(size, hidden)), batch_size)
    weights = torch.tensor(denoiser.parameters[:-1, :-1], requires_grad=True)
    inner, outer = (torch.zeros(width, requires_grad=True) for width in (hidden, size))
    groups = [
        {"params": [weights], "weight_decay": 0.1},
        {"params": [inner, outer], "weight_decay": 0},
    ]
    optimiser = (
        torch.optim.AdamW(groups, 0.02, (0.5, 0.999)) if adam else torch.optim.SGD(groups, 0.02)
    )

    def forward(rows):
        return (torch.tensor(rows) @ weights + inner).sigmoid() @ weights.T + outer

    orders = np.array([rng.permutation(45), rng.permutation(45)])
    for rows in (
        order[at : at + batch_size] for order in orders for at in range(0, 45, batch_size)
    ):
        entropy = torch.nn.functional.binary_cross_entropy_with_logits
        optimiser.zero_grad()
        entropy(forward(inputs[rows]), torch.tensor(targets[rows]), reduction="sum").div(
            len(rows)
        ).backward()
        optimiser.step()
    denoiser.train(inputs, targets, orders, CLEAN, UpdateRule(0.02, adam), 0.1, KEY)
    expected = forward(inputs).sigmoid().detach()
    np.testing.assert_allclose(denoiser.denoise(inputs, CLEAN, KEY, False), expected, atol=1e-4)


@pytest.mark.parametrize(("kind", "ones", "zeros"), [("flip", 0.1, 0.9), ("mask", 0.1, 0)])
def test_corruption_and_sampling_have_the_stated_rates(kind, ones, zeros):
    copier = Denoiser(40 * np.eye(20), 20)
    parameters = copier.parameters
    parameters[-1, :-1] = parameters[:-1, -1] = -20
    copier.parameters = parameters
    for value, expected in (1, ones), (0, zeros):
        rows = np.full((2000, 20), value, np.float32)
        drawn = copier.denoise(rows, corruption(kind, 0.9), KEY, True)
        assert drawn.mean() == pytest.approx(expected, abs=0.006)
    floored = copier.denoise(rows, CLEAN, KEY, True, floor=0.25)
    assert floored.mean() == pytest.approx(0.25, abs=0.01)
