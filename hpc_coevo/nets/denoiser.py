"""A denoising autoencoder with one hidden layer and tied weights."""

import numpy as np

from hpc_coevo.arrays import Array, Floats, Indices, State, aligned_zeros, ceil_div, round_up
from hpc_coevo.jit.simd import STRIP
from hpc_coevo.nets.dense import ACTIVATIONS
from hpc_coevo.nets.interface import UpdateRule
from hpc_coevo.nets.kernels import denoiser as kernels
from hpc_coevo.nets.kernels.layers import CHUNK, padded
from hpc_coevo.nets.kernels.rows import CORRUPTIONS


def corruption(kind: str, level: float) -> kernels.Corruption:
    """Input noise: "gaussian" with that deviation, or "flip" or "mask" with that chance."""
    return kernels.Corruption(CORRUPTIONS.index(kind), float(level))


class Denoiser:
    """The model of DAGA: it maps a corrupted solution to the chances of each bit.

    Args:
        weights: the first weights, shaped (solution length, hidden units). Biases start at zero.
        batch_size: rows for each step of training.
        activation: of the hidden layer.
    """

    def __init__(self, weights: Array, batch_size: int, activation: str = "sigmoid") -> None:
        self.size, self.width = weights.shape
        self._batch_size, self._steps = batch_size, 0
        rows = 2 * max(batch_size, CHUNK)
        self._net = kernels.Tied(
            aligned_zeros(3, ceil_div(self.width, STRIP), self.size + 1, STRIP),
            aligned_zeros(3, ceil_div(self.size, STRIP), 1, STRIP),
            aligned_zeros(rows, padded(self.size)),
            aligned_zeros(rows, padded(self.width)),
            np.ones((rows, 1), np.float32),
            self.width,
            ACTIVATIONS.index(activation),
        )
        self.parameters = np.pad(weights, (0, 1))

    def _matrix(self, number: int) -> Floats:
        """The parameters (0), or one of Adam's moments of them."""
        matrix = np.zeros((self.size + 1, self.width + 1), np.float32)
        wide = self._net.weights[number].swapaxes(0, 1).reshape(self.size + 1, -1)
        matrix[:, :-1] = wide[:, : self.width]
        matrix[:-1, -1] = self._net.bias[number].ravel()[: self.size]
        return matrix

    def _set_matrix(self, number: int, matrix: Array) -> None:
        wide = np.pad(matrix[:, :-1], ((0, 0), (0, -self.width % STRIP)))
        self._net.weights[number] = wide.reshape(self.size + 1, -1, STRIP).swapaxes(0, 1)
        self._net.bias[number].ravel()[: self.size] = matrix[:-1, -1]

    @property
    def parameters(self) -> Floats:
        """The weights, with the hidden biases as a last row and the others as a last column."""
        return self._matrix(0)

    @parameters.setter
    def parameters(self, matrix: Array) -> None:
        self._set_matrix(0, matrix)

    def train(
        self,
        inputs: Floats,
        targets: Floats,
        orders: Indices,
        noise: kernels.Corruption,
        update_rule: UpdateRule,
        decay: float,
        key: np.uint64,
    ) -> None:
        """Learn to give `targets` for corrupted `inputs`, both shaped (rows, solution length).

        Each row of `orders` is an epoch: the row numbers in the order in which to visit them.
        Each step also shrinks the weights by the factor 1 - rate * decay.
        """
        kernels.train(
            self._net,
            inputs,
            targets,
            np.ascontiguousarray(orders),
            self._batch_size,
            noise,
            update_rule,
            float(decay),
            self._steps,
            key,
        )
        self._steps += len(orders) * ceil_div(orders.shape[1], self._batch_size)

    def denoise(
        self,
        inputs: Floats,
        noise: kernels.Corruption,
        key: np.uint64,
        draw: bool,
        floor: float = 0,
    ) -> Floats:
        """Each row's chances, kept `floor` away from 0 and 1, or if `draw`, bits drawn by them."""
        results = np.empty((len(inputs), round_up(self.size, STRIP)), np.float32)
        places = np.arange(len(inputs))
        kernels.denoise(self._net, inputs, places, noise, key, draw, float(floor), results)
        return results[:, : self.size]

    def state(self) -> State:
        """The parameters and Adam's state, for a checkpoint."""
        matrices = np.array([self._matrix(number) for number in range(3)])
        return {"matrices": matrices, "steps": np.array(self._steps)}

    def restore(self, state: State) -> None:
        """The inverse of `state`."""
        for number, matrix in enumerate(state["matrices"]):
            self._set_matrix(number, matrix)
        self._steps = int(state["steps"])
