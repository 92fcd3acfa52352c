"""Users' modules learn as in plain PyTorch, repeat with the seed, and export as scored."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import hpc_coevo
from hpc_coevo.config.autoencoders import Training, UserModel
from hpc_coevo.config.section import validated
from hpc_coevo.nets.engines import build_engine
from hpc_coevo.nets.interface import NO_KEY, ROLES, Epoch, Learner, Objective, Partners, UpdateRule
from hpc_coevo.nets.modules import flattened
from support import assert_identical

DATA = np.random.default_rng(0).random((40, 6), np.float32)


def engine_for(encoder, decoder):
    model = validated(UserModel, "model", {"kind": "ae", "encoder": encoder, "decoder": decoder})
    return build_engine(model, Training(), DATA, (6,))[0]


def decoder():
    return nn.Sequential(nn.Linear(3, 6), nn.Sigmoid())


def encoder_with(step=lambda self, x: self.first(x), setup=lambda self: None):
    """A class of encoders whose first layer is applied by `step`."""

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(6, 5), nn.Linear(5, 3)
            setup(self)

        def forward(self, x):
            return self.second(torch.tanh(step(self, x)))

    return Encoder


def holding(make, step):
    return encoder_with(step, lambda self: setattr(self, "kept", make()))


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.view(x.shape)

    @staticmethod
    def backward(context, gradient):
        return -gradient


def frozen_for_the_call(self, x):
    self.first.requires_grad_(False)
    hidden = self.first(x)
    self.first.requires_grad_(True)
    return hidden


def clipped_in_place(self, x):
    for weights in self.parameters():
        weights.data.clamp_(-0.45, 0.45)
    return self.first(x)


def clipped_by_assignment(self, x):
    self.first.weight.data = self.first.weight.data.clamp(-0.2, 0.2)
    return self.first(x)


def counted(self, x):
    self.kept += 1
    return self.first(x)


def halve_gradient(weights):
    weights.grad /= 2


def halved(module, gradients, *_):
    return tuple(None if gradient is None else gradient / 2 for gradient in gradients)


def hooked_decoder(add_hook):
    def make():
        module = decoder()
        add_hook(module)
        return module

    return make


ENCODERS = {
    "no_grad": encoder_with(torch.no_grad()(lambda self, x: self.first(x))),
    "detach": encoder_with(lambda self, x: self.first(x).detach()),
    "own backward": encoder_with(lambda self, x: Reversed.apply(self.first(x))),
    "frozen for the call": encoder_with(frozen_for_the_call),
    "clipped in place": encoder_with(clipped_in_place),
    "clipped by assignment": encoder_with(clipped_by_assignment),
    "counter": holding(int, counted),
    "constant": holding(lambda: torch.arange(6.0), lambda self, x: self.first(x * self.kept)),
    "mask": encoder_with(setup=lambda self: self.first.weight.register_hook(torch.triu)),
    "post-accumulate": encoder_with(
        setup=lambda self: self.first.weight.register_post_accumulate_grad_hook(halve_gradient)
    ),
    "backward": encoder_with(setup=lambda self: self.second.register_full_backward_hook(halved)),
    "backward pre": encoder_with(
        setup=lambda self: self.second.register_full_backward_pre_hook(halved)
    ),
}
DECODERS = {
    "on the chain": hooked_decoder(lambda d: d.register_forward_pre_hook(lambda _, x: 2 * x[0])),
    "on the sigmoid": hooked_decoder(lambda d: d[1].register_forward_pre_hook(lambda _, x: -x[0])),
    "behind the sigmoid": hooked_decoder(lambda d: d[1].register_full_backward_hook(halved)),
}
CASES = {name: (make, decoder, "autograd") for name, make in ENCODERS.items()}
CASES |= {name: (encoder_with(), make, "autograd") for name, make in DECODERS.items()}
CASES["plain"] = encoder_with(), decoder, "compiled"


@pytest.mark.parametrize("as_instance", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_training_is_that_of_plain_pytorch(case, as_instance):
    *factories, engine_name = CASES[case]
    engine = engine_for(*(make() if as_instance else make for make in factories))
    assert engine.name == engine_name
    torch.manual_seed(0)
    plain = nn.Sequential(*(make() for make in factories))
    learners = [Learner(flattened(module)) for module in plain]
    optimiser = torch.optim.SGD(plain.parameters(), 0.5)
    for batch in torch.tensor(DATA).split(10):
        optimiser.zero_grad()
        loss = nn.functional.binary_cross_entropy(plain(batch), batch, reduction="sum")
        (loss / len(batch)).backward()
        optimiser.step()
    rule = UpdateRule(0.5, adam=False)
    engine.train(*learners, Epoch(np.arange(40), 10, Objective(cross_entropy=1.0), rule, NO_KEY))
    for learner, module in zip(learners, plain, strict=True):
        np.testing.assert_allclose(learner.weights, flattened(module), atol=1e-5)


def test_a_learner_that_gets_no_gradient_stays_as_it_is():
    class Fixed(nn.Linear):
        @torch.no_grad()
        def forward(self, x):
            return super().forward(x)

    engine = engine_for(Fixed(6, 3), decoder)
    first, partner = (engine.initial(role, np.random.default_rng(0)) for role in ROLES)
    learner = Learner(first.copy())
    epoch = Epoch(np.arange(40), 40, Objective(l1=1.0), UpdateRule(0.1), NO_KEY)
    engine.train(learner, Partners([partner], np.zeros(1, np.int64)), epoch)
    assert (learner.weights == first).all()


def test_a_rarely_taken_random_branch_is_not_compiled_away():
    def rarely_detached(self, x):
        return self.first(x).detach() if random.random() < 0.001 else self.first(x)

    assert engine_for(encoder_with(rarely_detached), decoder).name == "autograd"


def scaled(self, x):
    return self.first(x * self.kept)


def warmed_up(self, x):
    self.kept += self.training
    return self.first(x) * (2 if self.kept > 500 else 1)


def running_mean(self, x):
    if self.training:
        self.kept = 0.9 * self.kept + 0.1 * x.mean(0)
    return self.first(x - self.kept)


def behind_zeros(self):
    self.kept = torch.randn(6)
    nn.init.zeros_(self.second.weight)


UNEXPORTABLE = {
    "tensor": holding(lambda: torch.randn(6), scaled),
    "number": holding(random.random, scaled),
    "numpy": holding(lambda: np.random.permutation(6), lambda self, x: self.first(x[:, self.kept])),
    "unseeded": holding(lambda: np.random.default_rng().random(), scaled),
    "list of layers": holding(
        lambda: [nn.Linear(6, 6)], lambda self, x: self.first(self.kept[0](x))
    ),
    "unsaved buffer": encoder_with(
        scaled, lambda self: self.register_buffer("kept", torch.randn(6), persistent=False)
    ),
    "behind zeros": encoder_with(scaled, behind_zeros),
    "late switch": holding(int, warmed_up),
    "running mean": holding(lambda: torch.zeros(6), running_mean),
    "own generator": holding(
        lambda: np.random.default_rng(0), lambda self, x: self.first(x * self.kept.random())
    ),
}


@pytest.mark.parametrize("as_instance", [False, True])
@pytest.mark.parametrize("case", UNEXPORTABLE)
def test_state_outside_the_state_dict_is_refused_by_name(case, as_instance):
    make = UNEXPORTABLE[case]
    with pytest.raises(hpc_coevo.UserError, match=r"encoder depends on kept,.*register_buffer"):
        engine_for(make() if as_instance else make, decoder)


def run(encoder, out):
    settings = {"algorithm": "lipi-ae", "data.source": DATA, "training.generations": 2}
    model = {"encoder": encoder, "decoder": decoder, "kind": "ae"}
    return hpc_coevo.run(settings | {"model": model, "ring.cells": 2}, out)[0]


def test_a_random_buffer_is_exported_as_it_was_scored(tmp_path):
    make = encoder_with(scaled, lambda self: self.register_buffer("kept", 9 * torch.randn(6)))
    result = run(make, tmp_path)
    (folder,) = hpc_coevo.export(result.path, tmp_path / "models")
    fresh = nn.Sequential(make(), decoder())
    for module, role in zip(fresh, ROLES, strict=True):
        module.load_state_dict(torch.load(folder / f"{role}.pt"))
    rows = torch.tensor(DATA[np.load(folder / "test_rows.npy")])
    error = (fresh(rows) - rows).abs().mean().item()
    assert error == pytest.approx(result.summary["test_l1"], rel=1e-5)


def test_all_global_generators_follow_the_seed_and_are_left_as_they_were(tmp_path):
    def noise():
        return random.random() + np.random.random() + torch.rand(()).item()

    def seed_all(seed):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    make = encoder_with(
        lambda self, x: self.first(x + noise()),
        lambda self: nn.init.constant_(self.first.bias, noise()),
    )
    paths = []
    for seed in 1, 2:
        seed_all(seed)
        expected = noise()
        seed_all(seed)
        result = run(make, tmp_path / str(seed))
        result.reconstruct(DATA)
        assert noise() == expected
        paths.append(result.path)
    assert_identical(*paths)
