"""The autograd engine: any modules, on the CPU or a GPU."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_coevo.arrays import Doubles, Floats, Indices
from hpc_coevo.jit.simd import STRIP
from hpc_coevo.nets.fitting import check_fit, split_head
from hpc_coevo.nets.interface import (
    ROLES,
    Epoch,
    Learner,
    Objective,
    Partners,
    Role,
    UpdateRule,
)
from hpc_coevo.nets.kernels.autoencoder import fill_noise
from hpc_coevo.nets.modules import Factory, FlatModule, flattened, seeded

_MARGIN = 2.0**-23
_BULK = 256  # rows at a time where no gradient is needed
_INPUT_NOISE, _LATENT_NOISE = 0, 1


class _Descent:
    """An optimiser's steps on one learner, without the per-step cost of `torch.optim`."""

    def __init__(self, bound: FlatModule, learner: Learner, update_rule: UpdateRule) -> None:
        self.bound, self._learner, self._update_rule = bound, learner, update_rule
        device, self._moments = bound.flat.device, learner.moments
        self._factors = torch.tensor(
            [[1 - update_rule.beta1], [1 - update_rule.beta2]], device=device
        )
        self._values = bound.spare.zero_()
        if self._moments:
            self._values.copy_(torch.from_numpy(self._moments.values)).mul_(self._factors)
        self._first, self._second = map(bound.like_trained, self._values)
        self._weights = bound.like_trained(bound.flat)
        self._steps = torch.full(
            (), float(self._moments.steps if self._moments else 0), device=device
        )

    def step(self, gradients: Sequence[Tensor]) -> None:
        how = self._update_rule
        self._steps += 1
        if how.adam:
            # What torch.optim.Adam(fused=True) ends in, after sorting tensors on every step.
            torch._fused_adam_(
                self._weights,
                [gradient.contiguous() for gradient in gradients],
                self._first,
                self._second,
                [],
                [self._steps] * len(gradients),
                lr=how.rate,
                beta1=how.beta1,
                beta2=how.beta2,
                weight_decay=0.0,
                eps=how.epsilon,
                amsgrad=False,
                maximize=False,
            )
        else:
            for weights, gradient in zip(self._weights, gradients, strict=True):
                weights.sub_(gradient, alpha=min(how.rate, torch.finfo().max))

    def finish(self) -> None:
        self.bound.store(self._learner.weights)
        if self._moments:
            self._moments.steps = int(self._steps)
            torch.from_numpy(self._moments.values).copy_(self._values.div_(self._factors))


class AutogradEngine:
    """See `Engine`. Only learners are in training mode; frozen networks are in evaluation mode."""

    name = "autograd"

    def __init__(
        self,
        factories: Mapping[Role, Factory],
        data: Floats,
        shape: tuple[int, ...],
        variational: bool,
        device: str = "cpu",
    ) -> None:
        self._factories, self._variational = factories, variational
        self._device = torch.device(device)
        self._example = torch.from_numpy(data[:2]).view(-1, *shape).clone()
        with seeded(0, self._device):
            self.examples = {role: factories[role]() for role in ROLES}
        self.sigmoid_output, self.code_shape = check_fit(self.examples, self._example, variational)
        self._data = torch.from_numpy(data).view(-1, *shape).to(self._device)
        self._slots: dict[Role, list[FlatModule]] = {role: [] for role in ROLES}

    def size(self, role: Role) -> int:
        return len(flattened(self.examples[role]))

    def _new(self, role: Role, seed: int) -> nn.Module:
        with seeded(seed, self._device), torch.no_grad():
            module = self._factories[role]().eval()
            # Lazy layers get their weights in their first call.
            module(self._example if role == "encoder" else torch.zeros(2, *self.code_shape))
        return module

    def initial(self, role: Role, rng: np.random.Generator) -> Floats:
        return flattened(self._new(role, int(rng.integers(2**63))))

    def _bind(
        self, role: Role, networks: Sequence[Floats], learning: bool = False
    ) -> list[FlatModule]:
        slots = self._slots[role]
        slots += (FlatModule(self._new(role, 0), self._device) for _ in networks[len(slots) :])
        return [slot.load(flat, learning) for slot, flat in zip(slots, networks, strict=False)]

    def _noise(self, like: Tensor, rows: Indices, key: np.uint64, stream: int) -> Tensor:
        width = math.prod(like.shape[1:])
        noise = np.empty((len(rows), -(-width // STRIP) * STRIP), np.float32)
        fill_noise(key, rows, stream, noise)
        return torch.from_numpy(noise[:, :width]).to(self._device).reshape(like.shape)

    def _rows(self, rows: Indices) -> Tensor:
        return self._data.index_select(0, torch.from_numpy(rows).to(self._device))

    def _encode(
        self, encoder: FlatModule, rows: Indices, objective: Objective, key: np.uint64
    ) -> tuple[Tensor, Any]:
        """The rows' codes, and their summed KL term."""
        inputs = self._rows(rows)
        if objective.input_noise:
            inputs += objective.input_noise * self._noise(inputs, rows, key, _INPUT_NOISE)
        codes, log_variance = split_head(encoder.module(inputs), self._variational)
        if log_variance is None:
            return codes, 0.0
        penalty: Any = 0.0
        if objective.kl:  # in few operations, since each costs more to call than to compute
            terms = torch.addcmul(log_variance.expm1() - log_variance, codes, codes)
            penalty = terms.sum() * (0.5 * objective.kl)
        if objective.latent_noise:
            noise = self._noise(codes, rows, key, _LATENT_NOISE)
            codes = codes.addcmul((0.5 * log_variance).exp(), noise, value=objective.latent_noise)
        return codes, penalty

    def _loss(
        self, decoder: FlatModule, codes: Tensor, target: Tensor, objective: Objective
    ) -> Tensor:
        module, terms = decoder.module, []
        if decoder.layers and type(decoder.layers[-1]) is nn.Sigmoid:
            for layer in decoder.layers[:-1]:
                codes = layer(codes)
            scores = codes if codes.shape == target.shape else codes.reshape(target.shape)
            output = scores.sigmoid() if objective.l1 or objective.mse else scores
            entropy, argument = functional.binary_cross_entropy_with_logits, scores
        else:
            output = module(codes).reshape(target.shape)
            entropy, argument = _cross_entropy, output  # type: ignore[assignment]
        for weight, loss, value in (
            (objective.cross_entropy, entropy, argument),
            (objective.l1, functional.l1_loss, output),
            (objective.mse, functional.mse_loss, output),
        ):
            if weight:
                term = loss(value, target, reduction="sum")
                terms.append(term if weight == 1 else weight * term)
        return sum(terms[1:], terms[0])

    @torch.no_grad()
    def _frozen_codes(self, partners: Partners, epoch: Epoch) -> Tensor:
        sampling = epoch.objective._replace(kl=0.0)
        codes = torch.empty(len(epoch.rows), *self.code_shape, device=self._device)
        for flat, places in partners.shares(epoch):
            (encoder,) = self._bind("encoder", [flat])
            for part in _bulks(places):
                codes[part] = self._encode(encoder, epoch.rows[part], sampling, epoch.key)[0]
        return codes

    def train(self, encoder: Learner | Partners, decoder: Learner | Partners, epoch: Epoch) -> None:
        descents = {
            role: _Descent(self._bind(role, [side.weights], True)[0], side, epoch.update_rule)
            for role, side in zip(ROLES, (encoder, decoder), strict=True)
            if isinstance(side, Learner)
        }
        if isinstance(decoder, Partners):
            partners = self._bind("decoder", decoder.networks)
            decoders = [partners[number] for number in decoder.choice]
        else:
            decoders = [descents["decoder"].bound] * epoch.batches
        stepping = [descent for descent in descents.values() if descent.bound.trained]
        parameters = [parameter for descent in stepping for parameter in descent.bound.trained]
        with seeded(int(epoch.key), self._device), torch.enable_grad():
            frozen = self._frozen_codes(encoder, epoch) if isinstance(encoder, Partners) else None
            for batch in range(epoch.batches if parameters else 0):
                places = slice(batch * epoch.batch_size, (batch + 1) * epoch.batch_size)
                rows = epoch.rows[places]
                for descent in stepping:
                    if len(rows) == 1 and descent.bound.normalises:  # one row has no statistics
                        descent.bound.module.eval()
                codes, penalty = (
                    self._encode(descents["encoder"].bound, rows, epoch.objective, epoch.key)
                    if frozen is None
                    else (frozen[places], 0.0)
                )
                loss = self._loss(decoders[batch], codes, self._rows(rows), epoch.objective)
                loss = loss + penalty if isinstance(penalty, Tensor) else loss
                scale = loss.new_full((), 1 / len(rows))
                gradients = torch.autograd.grad(loss, parameters, scale, materialize_grads=True)
                for descent in stepping:
                    descent.step(gradients[: len(descent.bound.trained)])
                    gradients = gradients[len(descent.bound.trained) :]
        for descent in descents.values():
            descent.finish()

    @torch.no_grad()
    def pair_losses(
        self,
        encoders: Sequence[Floats],
        decoders: Sequence[Floats],
        rows: Indices,
        objective: Objective,
        key: np.uint64,
    ) -> Doubles:
        losses = np.zeros((len(encoders), len(decoders)))
        bound = self._bind("encoder", encoders), self._bind("decoder", decoders)
        with seeded(int(key), self._device):
            for part in _bulks(rows):
                target = self._rows(part)
                for sums, encoder in zip(losses, bound[0], strict=True):
                    codes, penalty = self._encode(encoder, part, objective, key)
                    row = [self._loss(d, codes.clone(), target, objective) for d in bound[1]]
                    sums += (torch.stack(row) + penalty).cpu().numpy()
        return losses / len(rows)

    @torch.no_grad()
    def encode(self, encoder: Floats, rows: Indices) -> Floats:
        (bound,) = self._bind("encoder", [encoder])
        codes = [self._encode(bound, part, Objective(), np.uint64(0))[0] for part in _bulks(rows)]
        return np.asarray(torch.cat(codes).cpu().numpy())

    @torch.no_grad()
    def decode(self, decoder: Floats, codes: Floats) -> Floats:
        (bound,) = self._bind("decoder", [decoder])
        parts = torch.tensor(codes, device=self._device).split(_BULK)
        return np.asarray(torch.cat([bound.module(p).flatten(1) for p in parts]).cpu().numpy())


def _bulks(rows: Indices) -> Iterator[Indices]:
    return (rows[start : start + _BULK] for start in range(0, len(rows), _BULK))


def _cross_entropy(output: Tensor, target: Tensor, reduction: str) -> Tensor:
    """torch's raises on NaN, and on the hold-out values that scaling leaves outside [0, 1]."""
    inside = _MARGIN + (1 - 2 * _MARGIN) * output
    return -(target * inside.log() + (1 - target) * (1 - inside).log()).sum()
