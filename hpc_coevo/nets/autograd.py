"""The autograd engine: any modules, on the CPU or a GPU."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_coevo.arrays import Doubles, Floats, Indices, round_up
from hpc_coevo.jit.simd import STRIP
from hpc_coevo.nets.descent import Descent
from hpc_coevo.nets.factories import Factory
from hpc_coevo.nets.fitting import check_fit, split_head
from hpc_coevo.nets.inspection import is_intercepted
from hpc_coevo.nets.interface import NO_KEY, ROLES, Epoch, Learner, Objective, Partners, Role
from hpc_coevo.nets.kernels.autoencoder import INPUT_NOISE, LATENT_NOISE, fill_noise
from hpc_coevo.nets.modules import FlatModule, flattened
from hpc_coevo.randomness import seeded_global_generators

_MARGIN = 2.0**-23  # keeps probabilities off 0 and 1: the spacing of float32 at 1
_BLOCK_ROWS = 256  # at a time, where no gradient is needed


class AutogradEngine:
    """See `Engine`. Only learners are in training mode; frozen networks are in evaluation mode.

    Args:
        factories: for each role, a function that makes a new module.
        data: the rows, shaped (rows, columns).
        shape: in which the encoder takes a row.
        variational: whether the encoder gives means and log-variances.
        device: torch's name for where to compute.

    Attributes:
        examples: a module of each role, to inspect. They are never trained.
        input_shapes: for each role, the shape of one row of its input.
    """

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
        self._first_rows = torch.from_numpy(data[:2]).view(-1, *shape).clone()
        with seeded_global_generators(0):
            self.examples = {role: factories[role]() for role in ROLES}
            self.sigmoid_output, code_shape = check_fit(
                self.examples, self._first_rows, variational
            )
        self.latent = math.prod(code_shape)
        self.input_shapes: dict[Role, tuple[int, ...]] = {"encoder": shape, "decoder": code_shape}
        self._data = torch.from_numpy(data).view(-1, *shape).to(self._device)
        self._pools: dict[Role, list[FlatModule]] = {role: [] for role in ROLES}

    def size(self, role: Role) -> int:
        return len(flattened(self.examples[role]))

    def initial(self, role: Role, rng: np.random.Generator) -> Floats:
        return flattened(self._new_module(role, int(rng.integers(2**63))))

    def _new_module(self, role: Role, seed: int) -> nn.Module:
        with seeded_global_generators(seed), torch.no_grad():
            module = self._factories[role]().eval()
            # Lazy layers get their weights in their first call.
            if role == "encoder":
                module(self._first_rows.clone())
            else:
                module(torch.zeros(2, *self.input_shapes[role]))
        return module

    def _load(
        self, role: Role, networks: Sequence[Floats], learning: bool = False
    ) -> list[FlatModule]:
        """Modules that hold the networks, until the next call for this role."""
        pool = self._pools[role]
        while len(pool) < len(networks):
            pool.append(FlatModule(self._new_module(role, 0), self._device))
        return [module.load(flat, learning) for module, flat in zip(pool, networks, strict=False)]

    def _noise(self, like: Tensor, rows: Indices, key: np.uint64, stream: int) -> Tensor:
        """The standard normal numbers that the compiled engine would draw for these rows."""
        width = math.prod(like.shape[1:])
        noise = np.empty((len(rows), round_up(width, STRIP)), np.float32)
        fill_noise(key, rows, stream, noise)
        return torch.from_numpy(noise[:, :width]).to(self._device).reshape(like.shape)

    def _rows(self, rows: Indices) -> Tensor:
        return self._data.index_select(0, torch.from_numpy(rows).to(self._device))

    def _encode(
        self, encoder: FlatModule, rows: Indices, objective: Objective, key: np.uint64
    ) -> tuple[Tensor, Tensor | None]:
        """The rows' codes and, if the objective has one, their summed KL term."""
        inputs = self._rows(rows)
        if objective.input_noise:
            inputs += objective.input_noise * self._noise(inputs, rows, key, INPUT_NOISE)
        codes, log_variance = split_head(encoder.module(inputs), self._variational)
        if log_variance is None:
            return codes, None
        kl_term = None
        if objective.kl:  # in few operations, since each costs more to call than to compute
            terms = torch.addcmul(log_variance.expm1() - log_variance, codes, codes)
            kl_term = terms.sum() * (0.5 * objective.kl)
        if objective.latent_noise:
            noise = self._noise(codes, rows, key, LATENT_NOISE)
            codes = codes.addcmul((0.5 * log_variance).exp(), noise, value=objective.latent_noise)
        return codes, kl_term

    @torch.no_grad()
    def _partners_codes(self, partners: Partners, epoch: Epoch) -> Tensor:
        """Frozen encoders can do their rows in bulk, however small the batches are."""
        objective = epoch.objective._replace(kl=0.0)
        codes = torch.empty(len(epoch.rows), *self.input_shapes["decoder"], device=self._device)
        for flat, places in partners.shares(epoch):
            (encoder,) = self._load("encoder", [flat])
            for block in _blocks(places):
                codes[block] = self._encode(encoder, epoch.rows[block], objective, epoch.key)[0]
        return codes

    def train(self, encoder: Learner | Partners, decoder: Learner | Partners, epoch: Epoch) -> None:
        descents: dict[Role, Descent] = {}
        for role, side in zip(ROLES, (encoder, decoder), strict=True):
            if isinstance(side, Learner):
                (network,) = self._load(role, [side.weights], learning=True)
                descents[role] = Descent(network, side, epoch.update_rule)
        stepping = [descent for descent in descents.values() if descent.network.trained]
        if not stepping:
            return
        if isinstance(decoder, Partners):
            partners = self._load("decoder", decoder.networks)
            decoders = [partners[number] for number in decoder.choice]
        else:
            decoders = [descents["decoder"].network] * epoch.batches

        with seeded_global_generators(int(epoch.key)), torch.enable_grad():
            if isinstance(encoder, Partners):
                partners_codes = self._partners_codes(encoder, epoch)
            for batch in range(epoch.batches):
                places = slice(batch * epoch.batch_size, (batch + 1) * epoch.batch_size)
                rows = epoch.rows[places]
                for descent in stepping:
                    if len(rows) == 1 and descent.network.has_batch_norm:
                        descent.network.module.eval()  # one row has no statistics
                if isinstance(encoder, Partners):
                    codes, kl_term = partners_codes[places], None
                else:
                    network = descents["encoder"].network
                    codes, kl_term = self._encode(network, rows, epoch.objective, epoch.key)
                loss = _loss(decoders[batch].module, codes, self._rows(rows), epoch.objective)
                if kl_term is not None:
                    loss = loss + kl_term
                if loss.requires_grad:  # it does not if the learner ran wholly under no_grad
                    loss.backward(loss.new_full((), 1 / len(rows)))
                for descent in stepping:
                    descent.step()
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
        loaded_encoders = self._load("encoder", encoders)
        modules = [decoder.module for decoder in self._load("decoder", decoders)]
        with seeded_global_generators(int(key)):
            for block in _blocks(rows):
                target = self._rows(block)
                for number, encoder in enumerate(loaded_encoders):
                    codes, kl_term = self._encode(encoder, block, objective, key)
                    # Each decoder gets its own copy of the codes, which it may change in place.
                    sums = torch.stack(
                        [_loss(decoder, codes.clone(), target, objective) for decoder in modules]
                    )
                    if kl_term is not None:
                        sums += kl_term
                    losses[number] += sums.cpu().numpy()
        return losses / len(rows)

    @torch.no_grad()
    def encode(self, encoder: Floats, rows: Indices) -> Floats:
        (network,) = self._load("encoder", [encoder])
        with seeded_global_generators(0):
            codes = [self._encode(network, part, Objective(), NO_KEY)[0] for part in _blocks(rows)]
        return np.asarray(torch.cat(codes).cpu().numpy())

    @torch.no_grad()
    def decode(self, decoder: Floats, codes: Floats) -> Floats:
        (network,) = self._load("decoder", [decoder])
        blocks = torch.tensor(codes, device=self._device).split(_BLOCK_ROWS)
        with seeded_global_generators(0):
            outputs = [network.module(block).flatten(1) for block in blocks]
        return np.asarray(torch.cat(outputs).cpu().numpy())


def _blocks(rows: Indices) -> Iterator[Indices]:
    return (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))


def _layers_before_sigmoid(decoder: nn.Module) -> list[nn.Module] | None:
    """Those of a plain `Sequential` that ends in a `Sigmoid`, if no hook would miss the rest."""
    if type(decoder) is not nn.Sequential or not len(decoder):
        return None
    *layers, last = decoder
    if type(last) is not nn.Sigmoid or is_intercepted(decoder) or is_intercepted(last):
        return None
    return layers


def _loss(decoder: nn.Module, codes: Tensor, target: Tensor, objective: Objective) -> Tensor:
    """The reconstruction loss, summed over rows and columns."""
    # Cross-entropy is faster and stabler from the logits, where they can be had.
    layers = _layers_before_sigmoid(decoder) if objective.cross_entropy else None
    terms = []
    if layers is None:
        output = _shaped_as(target, decoder(codes))
        if objective.cross_entropy:
            terms.append((objective.cross_entropy, _cross_entropy(output, target)))
    else:
        for layer in layers:
            codes = layer(codes)
        logits = _shaped_as(target, codes)
        if objective.l1 or objective.mse:
            output = logits.sigmoid()
        entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="sum")
        terms.append((objective.cross_entropy, entropy))
    if objective.l1:
        terms.append((objective.l1, functional.l1_loss(output, target, reduction="sum")))
    if objective.mse:
        terms.append((objective.mse, functional.mse_loss(output, target, reduction="sum")))
    first, *others = (term if weight == 1 else weight * term for weight, term in terms)
    return sum(others, first)


def _shaped_as(target: Tensor, output: Tensor) -> Tensor:
    """Even a reshape that changes nothing would add a step to the backward pass."""
    return output if output.shape == target.shape else output.reshape(target.shape)


def _cross_entropy(output: Tensor, target: Tensor) -> Tensor:
    """torch's raises on NaN, and on the hold-out values that scaling leaves outside [0, 1]."""
    inside = _MARGIN + (1 - 2 * _MARGIN) * output
    return -(target * inside.log() + (1 - target) * (1 - inside).log()).sum()
