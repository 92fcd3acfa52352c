"""The shape of a dense autoencoder, and its flat buffers in PyTorch's order."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hpc_coevo.arrays import Floats
from hpc_coevo.nets.interface import Role

ACTIVATIONS = ("identity", "relu", "leaky-relu", "elu", "sigmoid", "tanh", "silu")
LEAKY_SLOPE = 0.01  # torch's default


@dataclass(frozen=True)
class Stack:
    """Linear layers, each followed by an activation.

    A *linear path* is one more layer, straight from the input to the last layer's sums, to which
    it is added. The flat buffer holds, layer by layer and starting with any linear path, the
    weight (outputs by inputs) and then the bias.
    """

    widths: tuple[int, ...]  # of the input, and then of each layer's output
    activations: tuple[str, ...]  # one for each layer but the linear path
    linear_path: bool = False

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each layer, in the order of the flat buffer."""
        chain = list(pairwise(self.widths))
        return [(self.widths[0], self.widths[-1]), *chain] if self.linear_path else chain

    @property
    def size(self) -> int:
        """The length of the flat buffer."""
        return sum((inputs + 1) * outputs for inputs, outputs in self.shapes)

    def layers(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        """Views of each layer's weight and bias."""
        views, start = [], 0
        for inputs, outputs in self.shapes:
            bias = start + inputs * outputs
            views.append((flat[start:bias].reshape(outputs, inputs), flat[bias : bias + outputs]))
            start = bias + outputs
        return views

    def initial(self, rng: np.random.Generator) -> Floats:
        """Weights and biases distributed as `torch.nn.Linear` draws them."""
        flat = rng.uniform(-1, 1, self.size).astype(np.float32)
        for weight, bias in self.layers(flat):
            weight /= weight.shape[1] ** 0.5
            bias /= weight.shape[1] ** 0.5
        return flat


@dataclass(frozen=True)
class DenseAutoencoder:
    """A variational encoder gives twice the decoder's inputs: means, then log-variances."""

    encoder: Stack
    decoder: Stack

    @classmethod
    def mirrored(
        cls,
        inputs: int,
        hidden: list[int],
        latent: int,
        activation: str,
        variational: bool,
        output: str,
        linear_path: bool,
    ) -> "DenseAutoencoder":
        """An encoder with those hidden widths, and a decoder with the same in reverse.

        `output` is the decoder's last activation.
        """
        inner = (activation,) * len(hidden)
        head = 2 * latent if variational else latent
        return cls(
            Stack((inputs, *hidden, head), (*inner, "identity"), linear_path),
            Stack((latent, *reversed(hidden), inputs), (*inner, output), linear_path),
        )

    @property
    def latent(self) -> int:
        """The length of a code."""
        return self.decoder.widths[0]

    def stack(self, role: Role) -> Stack:
        """The encoder or the decoder."""
        return self.encoder if role == "encoder" else self.decoder
