"""The one layer of our blueprints that `torch.nn` lacks. An export gets a copy of its source."""

from torch import Tensor, nn


class WithLinearPath(nn.Sequential):
    """The first layer's output, plus that of all the other layers in turn."""

    def forward(self, rows: Tensor) -> Tensor:
        path, *layers = self
        hidden = rows
        for layer in layers:
            hidden = layer(hidden)
        return hidden.add(path(rows))
