"""Networks that need whole rows, such as images, on data of which some columns are left out.

The encoder sees 0 in those columns. What the decoder gives there is dropped, so that it counts in
no loss and in no reported error.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hpc_coevo.arrays import Indices
from hpc_coevo.nets.factories import Factory
from hpc_coevo.nets.interface import Role


class _Adapter(nn.Module):
    """Has the flat buffer and the state dict of the network inside it, and nothing more."""

    def __init__(self, network: nn.Module, shape: tuple[int, ...], used_columns: Indices) -> None:
        super().__init__()
        self.network = network
        self.shape = shape
        self.used_columns = torch.tensor(used_columns)  # not a buffer, which would be saved

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        return self.network.state_dict(*arguments, **options)


class _ScatteringEncoder(_Adapter):
    def forward(self, rows: Tensor) -> Any:
        whole = rows.new_zeros(len(rows), math.prod(self.shape))
        whole[:, self.used_columns.to(rows.device)] = rows
        return self.network(whole.view(-1, *self.shape))


class _GatheringDecoder(_Adapter):
    def forward(self, codes: Tensor) -> Tensor:
        whole: Tensor = self.network(codes)
        found = [size for size in whole.shape[1:] if size != 1]
        if found not in ([size for size in self.shape if size != 1], [math.prod(self.shape)]):
            shape = tuple(whole.shape[1:])
            raise ValueError(f"it gives rows of shape {shape}, and the data's are {self.shape}")
        return whole.flatten(1).index_select(1, self.used_columns.to(whole.device))


def for_used_columns(
    factories: Mapping[Role, Factory], shape: tuple[int, ...], used_columns: Indices | None
) -> tuple[Mapping[Role, Factory], tuple[int, ...]]:
    """Factories of networks that take and give only the used columns, and their rows' shape.

    Args:
        factories: of networks that take and give whole rows of `shape`.
        used_columns: of the flattened rows; None if all are used.
    """
    if used_columns is None:
        return factories, shape
    adapted: dict[Role, Factory] = {
        "encoder": lambda: _ScatteringEncoder(factories["encoder"](), shape, used_columns),
        "decoder": lambda: _GatheringDecoder(factories["decoder"](), shape, used_columns),
    }
    return adapted, (len(used_columns),)
