"""Training a dense autoencoder with a linear path by SOAP. `kernels/soap.py` has the method."""

from dataclasses import replace

import numpy as np

from hpc_coevo.arrays import Floats, Indices, State, aligned_zeros, nest
from hpc_coevo.nets.dense import DenseAutoencoder, Stack
from hpc_coevo.nets.interface import Objective, UpdateRule
from hpc_coevo.nets.kernels import soap as kernels
from hpc_coevo.nets.kernels.layers import padded
from hpc_coevo.nets.packing import PackedStack
from hpc_coevo.nets.pca import PCA, one_blas_thread, row_blocks

_LONGEST_SIDE = 200  # of a gradient that is rotated; beyond it, rotating costs what it gains
_FULL_RATE_INPUTS = 128  # see `_rate_factor`
_BASIS_INTERVAL = 100  # steps between changes of the bases
_EARLY_CHANGES = (1, 4, 16, 48)  # further steps after which they change, as they start unfitted
_FORGETTING = 0.5  # the share of the gradients' covariances that outlasts a change of bases
_INERTIA = 1e-7  # keeps directions in which no gradient has been seen where they were
_LAYERS_ON_INPUT = 2  # the linear path, and the first of the others

Matrices = dict[str, Floats]  # one layer's, by their names in `kernels.MATRICES`


def _matrix_shapes(inputs: int, outputs: int) -> dict[str, tuple[int, int]]:
    height = inputs + 1
    shapes = dict.fromkeys(("gradient", "first", "second"), (height, outputs))
    if height <= _LONGEST_SIDE:
        shapes |= dict.fromkeys(("left", "left_sum"), (height, height))
    if outputs <= _LONGEST_SIDE:
        shapes |= dict.fromkeys(("right", "right_transposed", "right_sum"), (outputs, outputs))
    return shapes


def _rate_factor(inputs: int) -> float:
    """Inputs that are not rotated stay correlated, so their weights' steps add up."""
    return 1.0 if inputs < _LONGEST_SIDE else (_FULL_RATE_INPUTS / inputs) ** 2


def _steps_until_change(steps: int) -> int:
    """From `steps` until the bases next change."""
    early = [change - steps for change in _EARLY_CHANGES if change > steps]
    return min([*early, _BASIS_INTERVAL - steps % _BASIS_INTERVAL])


def _change_basis(basis: Floats, covariance: Floats) -> Floats:
    """Move the basis towards the covariance's eigenvectors, and return the rotation."""
    # One step of orthogonal iteration is much cheaper than an eigendecomposition.
    image = (covariance / (np.trace(covariance) or 1)) @ basis
    by_eigenvalue = np.argsort(-(basis * image).sum(axis=0), kind="stable")
    new = np.linalg.qr((image + _INERTIA * basis)[:, by_eigenvalue]).Q
    rotation: Floats = new.T @ basis
    basis[:] = new
    covariance *= _FORGETTING
    return rotation


def _change_bases(layer: Matrices) -> None:
    """Find a layer's new bases, and carry Adam's moments over into them."""
    first, second = layer["first"], layer["second"]
    if "left" in layer:
        rotation = _change_basis(layer["left"], layer["left_sum"])
        first[:], second[:] = rotation @ first, rotation**2 @ second
    if "right" in layer:
        rotation = _change_basis(layer["right"], layer["right_sum"]).T
        first[:], second[:] = first @ rotation, second @ rotation**2
        layer["right_transposed"][:] = layer["right"].T


class _Network:
    """One network's memory, as the kernels see it and as numpy does.

    Args:
        output_scale: the size of its outputs, to which its last layer's steps are suited.
    """

    def __init__(self, stack: Stack, output_scale: float) -> None:
        trained = stack.shapes[1:]  # the linear path stays as it is
        shapes = [_matrix_shapes(*shape) for shape in trained]
        size = sum(rows * padded(columns) for layer in shapes for rows, columns in layer.values())
        memory, start = aligned_zeros(size), 0
        starts = np.full(len(shapes), -1, kernels.MATRICES)
        self.layers: list[Matrices] = [{} for _ in shapes]
        for number, layer in enumerate(shapes):
            for name, (rows, columns) in layer.items():
                starts[name][number], end = start, start + rows * padded(columns)
                self.layers[number][name] = memory[start:end].reshape(rows, -1)[:, :columns]
                start = end
        rates = np.array([_rate_factor(inputs) for inputs, _ in trained], np.float32)
        rates[-1] *= output_scale
        scratch = aligned_zeros(max(padded(ins + 1) * padded(outs) for ins, outs in trained))
        self.packing = PackedStack(stack, kernels.TALL_CHUNK)
        (packed,) = self.packing.zeros(1)
        self.learning = kernels.Learning(self.packing.net, packed, starts, memory, scratch, rates)

    def forget(self) -> None:
        self.learning.memory.fill(0)
        self.learning.packed.fill(0)  # a diverged network may have left NaN in the padding
        for layer in self.layers:
            for name in layer.keys() & {"left", "right", "right_transposed"}:
                np.fill_diagonal(layer[name], 1)

    def lasting_matrices(self) -> State:
        return {
            f"{number}/{name}": matrix
            for number, layer in enumerate(self.layers)
            for name, matrix in layer.items()
            if name != "gradient"
        }


class SoapTrainer:
    """SOAP's state for one pair of networks, whose linear paths it leaves as they are.

    While it learns, the encoder sees a row's scores on the principal components, over the data's
    spread. So the units do not matter, and wide rows cost the encoder no more than narrow ones.

    Args:
        data: the rows, shaped (rows, columns).
        pca: of the training rows, with the components that the encoder is to see.
    """

    def __init__(self, model: DenseAutoencoder, data: Floats, pca: PCA) -> None:
        self._model, self._data, self._pca = model, data, pca
        self._spread = pca.spread or 1.0
        widths = len(pca.components), *model.encoder.widths[1:]
        self._score_encoder = replace(model.encoder, widths=widths)
        self._encoder = _Network(self._score_encoder, 1.0)
        self._decoder = _Network(model.decoder, self._spread)
        self.forget()

    def forget(self) -> None:
        """Go back to the state before the first step."""
        self._encoder.forget()
        self._decoder.forget()
        self._steps = 0

    @one_blas_thread()
    @np.errstate(all="ignore")  # the caller finds out from the weights if training has diverged
    def train(
        self,
        encoder: Floats,
        decoder: Floats,
        batches: Indices,
        objective: Objective,
        update_rule: UpdateRule,
        decay: float,
        key: np.uint64,
    ) -> None:
        """Take a step for each row of `batches`, changing both flat buffers in place.

        Args:
            batches: row numbers, shaped (steps, batch size).
            decay: each step shrinks the weights by the factor 1 - rate * decay.
            key: fixes the noise.
        """
        on_scores = self._on_scores(encoder)
        networks = (self._encoder, on_scores), (self._decoder, decoder)
        for network, flat in networks:
            network.packing.pack(flat, network.learning.packed)
        scores = self._scores(batches.ravel())
        places = np.arange(batches.size).reshape(batches.shape)
        objective = objective._replace(input_noise=objective.input_noise / self._spread)
        done = 0
        while done < len(batches):
            until_change = _steps_until_change(self._steps)
            count = min(until_change, len(batches) - done)
            kernels.train(
                self._encoder.learning,
                self._decoder.learning,
                scores,
                places[done : done + count],
                self._data,
                batches[done : done + count],
                objective,
                update_rule,
                float(decay),
                self._steps,
                key,
            )
            done, self._steps = done + count, self._steps + count
            if count == until_change:
                for layer in self._encoder.layers + self._decoder.layers:
                    _change_bases(layer)
        for network, flat in networks:
            network.packing.unpack(network.learning.packed, flat)
        self._back_on_rows(on_scores, encoder)

    def _scores(self, rows: Indices) -> Floats:
        """What the encoder sees of those rows while it learns."""
        mean = self._pca.mean.astype(np.float32)
        projection = (self._pca.components.T / self._spread).astype(np.float32)
        blocks = row_blocks(rows, len(mean))
        return np.concatenate([(self._data[block] - mean) @ projection for block in blocks])

    def _on_scores(self, encoder: Floats) -> Floats:
        """The encoder that gives the same codes for scores as this one does for rows."""
        on_scores = np.empty(self._score_encoder.size, np.float32)
        layers = zip(
            self._model.encoder.layers(encoder), self._score_encoder.layers(on_scores), strict=True
        )
        for number, ((weight, bias), (new_weight, new_bias)) in enumerate(layers):
            if number < _LAYERS_ON_INPUT:
                new_weight[:] = weight @ self._pca.components.T * self._spread
                new_bias[:] = bias + weight @ self._pca.mean
            else:
                new_weight[:], new_bias[:] = weight, bias
        return on_scores

    def _back_on_rows(self, on_scores: Floats, encoder: Floats) -> None:
        """The inverse of `_on_scores`, for all but the linear path, which has not changed."""
        _, first, *others = zip(
            self._model.encoder.layers(encoder), self._score_encoder.layers(on_scores), strict=True
        )
        (weight, bias), (new_weight, new_bias) = first
        weight[:] = new_weight @ self._pca.components / self._spread
        bias[:] = new_bias - weight @ self._pca.mean
        for (weight, bias), (new_weight, new_bias) in others:
            weight[:], bias[:] = new_weight, new_bias

    def _matrices(self) -> State:
        encoder, decoder = self._encoder.lasting_matrices(), self._decoder.lasting_matrices()
        return nest("encoder", encoder) | nest("decoder", decoder)

    def state(self) -> State:
        """Copies of the moments, covariances and bases, for a checkpoint."""
        copies = {name: matrix.copy() for name, matrix in self._matrices().items()}
        return copies | {"steps": np.array(self._steps)}

    def restore(self, state: State) -> None:
        """The inverse of `state`."""
        for name, matrix in self._matrices().items():
            matrix[:] = state[name]
        self._steps = int(state["steps"])
