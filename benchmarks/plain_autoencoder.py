"""The autoencoder that a careful PyTorch user would write, stopped by the clock.

It has centred inputs of unit spread, SiLU, a linear output and fused Adam with a rate that warms up
and falls linearly. It keeps the weights that did best on the validation rows.
"""

import copy
import itertools
import time

import torch
from torch import nn

HIDDEN = (128, 128), (128, 128, 128), (256, 128, 64)
RATES = 1e-3, 3e-3, 1e-2
WARM_UP = 0.02  # of the time
CHECKS = 30  # on the validation rows


def _network(widths):
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.SiLU()]
    return nn.Sequential(*layers[:-1])


def _batches(rows):
    size = 64 if len(rows) < 20_000 else 256
    while True:
        for batch in torch.randperm(len(rows)).split(size):
            yield rows[batch]


@torch.no_grad()
def _relative_rmse(model, rows):
    return float((model(rows) - rows).norm() / rows.norm())


def train(splits, latent, seconds, seed, hidden, rate):
    """The relative RMSE on the validation and the test rows, after so many seconds of CPU."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    mean = splits[0].mean(axis=0)
    spread = (splits[0] - mean).std()
    rows, validation, test = (torch.tensor((part - mean) / spread).float() for part in splits)
    widths = rows.shape[1], *hidden, latent
    model = nn.Sequential(_network(widths), _network(widths[::-1]))
    optimiser = torch.optim.Adam(model.parameters(), rate, (0.9, 0.99), fused=True)
    batches, best_error, best = _batches(rows), float("inf"), model
    began = time.process_time()
    # Few rows are soon learnt by heart, so the early checks are close together.
    for check in range(1, CHECKS + 1):
        while (progress := (time.process_time() - began) / seconds) < (check / CHECKS) ** 2:
            optimiser.param_groups[0]["lr"] = rate * min(progress / WARM_UP, 1 - progress)
            batch = next(batches)
            optimiser.zero_grad()
            nn.functional.mse_loss(model(batch), batch).backward()
            optimiser.step()
        if (error := _relative_rmse(model, validation[:2000])) < best_error:
            best_error, best = error, copy.deepcopy(model)
    return best_error, _relative_rmse(best, test)


def tuned(splits, latent, seconds, seed):
    """The hidden widths and the rate that do best on the validation rows."""
    choices = itertools.product(HIDDEN, RATES)
    return min(choices, key=lambda choice: train(splits, latent, seconds, seed, *choice)[0])
