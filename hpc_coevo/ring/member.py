"""A member: the encoder and the decoder that a cell shows its neighbours."""

from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Floats
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import ROLES, Role

_HEADER = np.dtype(
    [
        ("generation", np.int64),
        ("learning_rate", np.float64),
        ("score", np.float64),  # lipi-auto's validation loss
        ("loss_switch_start", np.float64),  # the share of lipi-auto's run before its loss changes
        ("encoder_founder", np.int32),  # the cell whose first encoder this one descends from
        ("decoder_founder", np.int32),
    ]
)
_HEADER_FLOATS = _HEADER.itemsize // 4


def require_role(role: Role) -> None:
    """Refuse a misspelt role, which would otherwise be taken for the other one."""
    if role not in ROLES:
        raise UserError(f'a role is "encoder" or "decoder", not {role!r:.60}')


@dataclass(frozen=True)
class Member:
    """A header, an encoder and a decoder in one buffer: the MPI message, and the checkpoint.

    A member never changes once its cell has shown it, so it is sent without being copied.
    """

    buffer: Floats
    encoder_size: int

    @classmethod
    def of(cls, encoder: Floats, decoder: Floats, **header: float) -> "Member":
        """A new member with these networks and fields, such as `generation`."""
        buffer = np.concatenate([np.zeros(_HEADER_FLOATS), encoder, decoder], dtype=np.float32)
        return cls(buffer, len(encoder))._stamped(header)

    def _stamped(self, header: dict[str, float]) -> "Member":
        for name, value in header.items():
            self.buffer[:_HEADER_FLOATS].view(_HEADER)[name] = value
        return self

    def changed(self, weights: Floats | None = None, **header: float) -> "Member":
        """A copy with other weights, or other fields in its header."""
        body = self.weights if weights is None else weights
        buffer = np.concatenate([self.buffer[:_HEADER_FLOATS], body], dtype=np.float32)
        return Member(buffer, self.encoder_size)._stamped(header)

    @property
    def weights(self) -> Floats:
        """The encoder's parameters, and then the decoder's."""
        return self.buffer[_HEADER_FLOATS:]

    def blank(self) -> "Member":
        """Room for receiving a member of this size."""
        return Member(np.empty_like(self.buffer), self.encoder_size)

    def __getitem__(self, field: str) -> float:
        return float(self.buffer[:_HEADER_FLOATS].view(_HEADER)[field][0])

    @property
    def generation(self) -> int:
        return int(self["generation"])

    def network(self, role: Role) -> Floats:
        """A view of the encoder's or the decoder's parameters."""
        require_role(role)
        middle = _HEADER_FLOATS + self.encoder_size
        return self.buffer[_HEADER_FLOATS:middle] if role == "encoder" else self.buffer[middle:]
