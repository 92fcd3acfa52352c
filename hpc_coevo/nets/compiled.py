"""The compiled engine: dense networks on the CPU, a whole epoch in one call."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hpc_coevo.arrays import Doubles, Floats, Indices
from hpc_coevo.nets.dense import DenseAutoencoder, Stack
from hpc_coevo.nets.interface import NO_KEY, Epoch, Learner, Objective, Partners, Role
from hpc_coevo.nets.kernels import autoencoder as kernels
from hpc_coevo.nets.packing import PackedStack


class _TrainableStack(PackedStack):
    """Adds the state of the one network that is learning, in the rows that `learn` expects."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.state = self.zeros(4)

    def begin(self, learner: Learner) -> int:
        """Pack the learner, and return the number of steps that it has taken."""
        self.state.fill(0)  # a diverged network may have left NaN in the padding
        self.pack(learner.weights, self.state[0])
        if learner.moments is None:
            return 0
        for flat, packed in zip(learner.moments.values, self.state[1:3], strict=True):
            self.pack(flat, packed)
        return learner.moments.steps

    def end(self, learner: Learner, steps: int) -> None:
        """Unpack into the learner, which has taken `steps` more."""
        self.unpack(self.state[0], learner.weights)
        if learner.moments is not None:
            learner.moments.steps += steps
            for flat, packed in zip(learner.moments.values, self.state[1:3], strict=True):
                self.unpack(packed, flat)


class CompiledEngine:
    """See `Engine`.

    Args:
        data: the rows, shaped (rows, columns).
        initial: draws new networks, if the user's modules are to do that.
    """

    name = "compiled"

    def __init__(
        self,
        model: DenseAutoencoder,
        data: Floats,
        initial: Callable[[Role, np.random.Generator], Floats] | None = None,
    ) -> None:
        self.model, self._data, self._initial = model, data, initial
        self.latent = model.latent
        self.sigmoid_output = model.decoder.activations[-1] == "sigmoid"
        decoder = model.decoder
        if self.sigmoid_output:  # the losses apply it themselves, which is faster and stabler
            decoder = replace(decoder, activations=(*decoder.activations[:-1], "identity"))
        self._encoder, self._decoder = _TrainableStack(model.encoder), _TrainableStack(decoder)

    def size(self, role: Role) -> int:
        return self.model.stack(role).size

    def initial(self, role: Role, rng: np.random.Generator) -> Floats:
        return self._initial(role, rng) if self._initial else self.model.stack(role).initial(rng)

    def train(self, encoder: Learner | Partners, decoder: Learner | Partners, epoch: Epoch) -> None:
        encoder_steps = decoder_steps = kernels.FROZEN
        centre = np.empty(0, np.float32) if epoch.centre is None else epoch.centre
        if isinstance(encoder, Learner):
            self._shift_bias(encoder, centre)
            encoder_steps = self._encoder.begin(encoder)
            codes = np.empty((0, 0), np.float32)
        else:
            codes = self._partners_codes(encoder, epoch)
        if isinstance(decoder, Learner):
            decoder_steps = self._decoder.begin(decoder)
            decoders, choice = self._decoder.state, np.zeros(epoch.batches, np.int64)
        else:
            decoders, choice = self._decoder.packed(decoder.networks), decoder.choice
        kernels.train(
            self._encoder.net,
            self._encoder.state,
            encoder_steps,
            self._decoder.net,
            decoders,
            decoder_steps,
            choice,
            codes,
            np.arange(len(codes)),
            self.sigmoid_output,
            self._data,
            epoch.rows,
            centre[None],
            epoch.batch_size,
            epoch.objective,
            epoch.update_rule,
            epoch.key,
        )
        if isinstance(decoder, Learner):
            self._decoder.end(decoder, epoch.batches)
        if isinstance(encoder, Learner):
            self._encoder.end(encoder, epoch.batches)
            self._shift_bias(encoder, -centre)

    def _shift_bias(self, encoder: Learner, centre: Floats) -> None:
        """Make the encoder give the same codes for inputs that have `centre` taken off."""
        if len(centre):
            weight, bias = self.model.encoder.layers(encoder.weights)[0]
            with np.errstate(all="ignore"):
                bias += (weight * centre).sum(axis=1)

    def _partners_codes(self, partners: Partners, epoch: Epoch) -> Floats:
        """Frozen encoders can do their rows in bulk, however small the batches are."""
        codes = np.empty((len(epoch.rows), self.model.latent), np.float32)
        for flat, places in partners.shares(epoch):
            self._encode(flat, epoch.rows[places], epoch.objective, epoch.key, codes, places)
        return codes

    def _encode(
        self,
        encoder: Floats,
        rows: Indices,
        objective: Objective,
        key: np.uint64,
        codes: Floats,
        places: Indices,
    ) -> None:
        (packed,) = self._encoder.packed([encoder])
        net, decoder_net = self._encoder.net, self._decoder.net
        kernels.encode(net, packed, decoder_net, self._data, rows, objective, key, codes, places)

    def pair_losses(
        self,
        encoders: Sequence[Floats],
        decoders: Sequence[Floats],
        rows: Indices,
        objective: Objective,
        key: np.uint64,
    ) -> Doubles:
        losses = np.zeros((len(encoders), len(decoders)))
        kernels.pair_losses(
            self._encoder.net,
            self._encoder.packed(encoders),
            self._decoder.net,
            self._decoder.packed(decoders),
            self.sigmoid_output,
            self._data,
            rows,
            objective,
            key,
            losses,
        )
        return losses / len(rows)

    def encode(self, encoder: Floats, rows: Indices) -> Floats:
        codes = np.empty((len(rows), self.model.latent), np.float32)
        self._encode(encoder, rows, Objective(), NO_KEY, codes, np.arange(len(rows)))
        return codes

    def decode(self, decoder: Floats, codes: Floats) -> Floats:
        scores = np.empty((len(codes), self.model.decoder.widths[-1]), np.float32)
        packed = self._decoder.packed([decoder])[0]
        kernels.decode(self._decoder.net, packed, codes, np.arange(len(codes)), scores)
        if self.sigmoid_output:
            with np.errstate(over="ignore"):
                scores[:] = 1 / (1 + np.exp(-scores))
        return scores
