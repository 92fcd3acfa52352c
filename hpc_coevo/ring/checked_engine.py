"""The engine as a user's cell gets it. The compiled kernels check nothing, so this does."""

import functools
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Floats, Indices
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import (
    Engine,
    Epoch,
    Learner,
    Moments,
    Objective,
    Partners,
    Role,
    UpdateRule,
)
from hpc_coevo.ring.member import require_role


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    return f"{value!r:.60}"


def _numbers(value: Any) -> Array:
    """The value as an array of numbers. It is empty if the value is anything else."""
    try:
        array = np.asarray(value)
    except ValueError:  # rows of different lengths
        return np.empty(0)
    return array if array.dtype.kind in "biuf" else np.empty(0)


def _places(what: str, value: Any, count: int) -> Indices:
    """A copy of one or more whole numbers below `count`."""
    places = _numbers(value)
    if places.dtype == bool:
        raise UserError(f"{what} must be numbers, not a mask; np.flatnonzero(mask) gives them")
    if places.dtype.kind == "f" or places.ndim != 1 or not len(places):
        raise UserError(f"{what} must be a list of one or more whole numbers, not {_shown(value)}")
    if len(outside := places[(places < 0) | (places >= count)]):
        raise UserError(f"{what} must be from 0 to {count - 1}, and one is {outside[0]}")
    return places.astype(np.int64)


def _require_type(what: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise UserError(f"{what} must be of type {kind.__name__}, not {_shown(value)}")


def _require_trainable(what: str, value: Any, shape: tuple[int, ...]) -> None:
    """What is trained in place cannot be converted, since a copy would learn in its stead."""
    fits = isinstance(value, np.ndarray) and value.dtype == np.float32 and value.shape == shape
    if not fits or not value.flags.c_contiguous or not value.flags.writeable:
        raise UserError(
            f"{what} must be a contiguous, writable float32 array of shape {shape}, "
            f"not {_shown(value)}"
        )


class CheckedEngine:
    """Stands before an `Engine`, and refuses what would crash it or give wrong numbers.

    Args:
        data_shape: The data's numbers of rows and of columns.
    """

    def __init__(self, engine: Engine, data_shape: tuple[int, ...]) -> None:
        self._engine = engine
        self._row_count, self._column_count = data_shape

    def __getattr__(self, name: str) -> Any:
        if name == "_engine":  # `copy` asks for attributes before there are any
            raise AttributeError(name)
        return getattr(self._engine, name)

    def checked_rows(self, rows: Any, what: str = "rows") -> Indices:
        """Row numbers as the engine needs them. `what` names them in a message."""
        return _places(f"{what} (row numbers in context.data.rows)", rows, self._row_count)

    def checked_network(self, role: Role, network: Any, what: str = "") -> Floats:
        """A network as the engine needs it. `what` names it in a message."""
        weights, size = _numbers(network), self.size(role)
        if weights.shape != (size,):
            raise UserError(
                f"{what or f'the {role}'} must be a flat array of the {role}'s {size:,} "
                f"parameters, not {_shown(network)}"
            )
        return np.ascontiguousarray(weights, np.float32)

    def _networks(self, role: Role, networks: Any) -> list[Floats]:
        is_table = isinstance(networks, np.ndarray) and networks.ndim == 2
        if not (is_table or isinstance(networks, Sequence)) or not len(networks):
            raise UserError(f"the {role}s must be a list of networks, not {_shown(networks)}")
        return [self.checked_network(role, network) for network in networks]

    def _objective(self, objective: Objective) -> Objective:
        _require_type("the objective, as from context.objective(loss),", objective, Objective)
        if objective.cross_entropy and not self._engine.sigmoid_output:
            raise UserError("cross-entropy needs a decoder that ends in a sigmoid")
        return Objective(*map(float, objective))

    def _epoch(self, epoch: Epoch) -> Epoch:
        _require_type("the epoch, as from self.epoch(...),", epoch, Epoch)
        _require_type("the update rule", epoch.update_rule, UpdateRule)
        if not isinstance(epoch.batch_size, numbers.Integral) or epoch.batch_size < 1:
            raise UserError(f"batch_size must be a whole number from 1, not {epoch.batch_size!r}")
        centre = epoch.centre
        if centre is not None:
            if _numbers(centre).shape != (self._column_count,):
                raise UserError(f"centre must have a value for each column, not {_shown(centre)}")
            centre = np.array(centre, np.float32)
        rate, adam, beta1, beta2, epsilon = epoch.update_rule
        rule = UpdateRule(float(rate), bool(adam), float(beta1), float(beta2), float(epsilon))
        rows, objective = self.checked_rows(epoch.rows), self._objective(epoch.objective)
        return Epoch(rows, int(epoch.batch_size), objective, rule, np.uint64(epoch.key), centre)

    def _side(self, role: Role, side: Any, epoch: Epoch) -> Learner | Partners:
        if isinstance(side, Learner):
            size = self.size(role)
            _require_trainable(f"the weights of the {role}'s Learner", side.weights, (size,))
            if side.moments is not None:
                _require_type(f"the {role}'s moments", side.moments, Moments)
                _require_trainable(f"the {role}'s moments", side.moments.values, (2, size))
            return side
        if not isinstance(side, Partners):
            raise UserError(
                f"engine.train takes the {role} as Learner(weights), or as Partners if it is "
                f"frozen, not as {_shown(side)}"
            )
        networks = self._networks(role, side.networks)
        choice = _places("the choice of Partners", side.choice, len(networks))
        if len(choice) < epoch.batches:
            raise UserError(
                f"the choice of Partners has {len(choice)} places for {epoch.batches} batches"
            )
        return replace(side, networks=networks, choice=choice[: epoch.batches])

    @functools.cached_property
    def _code_shape(self) -> tuple[int, ...]:
        encoder = np.zeros(self.size("encoder"), np.float32)
        return self._engine.encode(encoder, np.arange(1)).shape[1:]

    # The rest is the interface of `Engine`.

    def size(self, role: Role) -> int:
        require_role(role)
        return self._engine.size(role)

    def initial(self, role: Role, rng: np.random.Generator) -> Floats:
        require_role(role)
        return self._engine.initial(role, rng)

    def train(self, encoder: Learner | Partners, decoder: Learner | Partners, epoch: Epoch) -> None:
        epoch = self._epoch(epoch)
        sides = self._side("encoder", encoder, epoch), self._side("decoder", decoder, epoch)
        if not any(isinstance(side, Learner) for side in sides):
            raise UserError("engine.train needs a Learner as its encoder, its decoder or both")
        self._engine.train(*sides, epoch)

    def pair_losses(
        self,
        encoders: Sequence[Floats],
        decoders: Sequence[Floats],
        rows: Indices,
        objective: Objective,
        key: np.uint64,
    ) -> Doubles:
        return self._engine.pair_losses(
            self._networks("encoder", encoders),
            self._networks("decoder", decoders),
            self.checked_rows(rows),
            self._objective(objective),
            np.uint64(key),
        )

    def encode(self, encoder: Floats, rows: Indices) -> Floats:
        weights = self.checked_network("encoder", encoder)
        return self._engine.encode(weights, self.checked_rows(rows))

    def decode(self, decoder: Floats, codes: Floats) -> Floats:
        weights, values = self.checked_network("decoder", decoder), _numbers(codes)
        if values.shape[1:] != self._code_shape or not values.size:
            raise UserError(
                f"codes must be one or more of shape {self._code_shape}, not {_shown(codes)}"
            )
        return self._engine.decode(weights, np.array(values, np.float32, order="C"))
