"""A finished run as Python users get it: its numbers, and its best model or solution."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Floats
from hpc_coevo.config.autoencoders import BuiltInModel, LinearPathModel, Model, Training, UserModel
from hpc_coevo.config.section import validated
from hpc_coevo.data.columns import Table, field_names, places_of
from hpc_coevo.data.dataset import widened
from hpc_coevo.data.gaps import refuse_gaps
from hpc_coevo.data.objects import plain_array, stacked_columns
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import ROLES, Engine
from hpc_coevo.store.results import ResultFile


@dataclass(frozen=True)
class Result(ResultFile):
    """A finished run. Its file is read when something is first asked of it.

    Attributes:
        path: The HDF5 file.
        modules: The user's own encoder and decoder, since a result file holds no code.

    >>> import hpc_coevo
    >>> rows = np.random.default_rng(0).random((50, 6))
    >>> settings = {"algorithm": "canonical-ae", "model.latent": 2, "training.generations": 3}
    >>> (result,) = hpc_coevo.run(settings | {"data.source": rows}, "runs")
    >>> result.encode(rows).shape, result.reconstruct(rows).shape
    ((50, 2), (50, 6))
    >>> result.arrays("history")["l1"].shape
    (3, 1)
    """

    modules: tuple[Any, Any] | None = None

    def _best(self, name: str) -> Array:
        best = self.arrays("best")
        if name not in best:
            raise UserError(f"{self.path} is a {self.config['algorithm']} run, which has no {name}")
        return best[name]

    @property
    def solution(self) -> Array:
        """A search's best solution, shape (size,)."""
        return self._best("solution")

    def model(self) -> Model:
        """The settings of its networks."""
        if (chosen := self.arrays("best").get("model")) is not None:
            return LinearPathModel.model_validate_json(str(chosen))
        settings = self.config["model"]
        if "encoder" not in settings:
            return validated(BuiltInModel, "model", settings)
        if self.modules is None:
            raise UserError("this run used your own networks; name them in load_result")
        return validated(UserModel, "model", settings | dict(zip(ROLES, self.modules, strict=True)))

    def _as_trained(self, rows: Any) -> tuple[Array, Array]:
        """Named columns are matched by name. Also gives the order that undoes that."""
        names, wanted = field_names(rows), self.arrays("data").get("columns")
        if not names:
            return plain_array("the rows", rows), np.empty(0, np.int64)
        places = places_of(names if wanted is None else wanted.tolist(), names)
        return stacked_columns("the rows", rows, places), np.argsort(places)

    def _encoded(self, rows: Array) -> tuple[Engine, Floats]:
        from hpc_coevo.nets.engines import build_engine

        encoder, data = self._best("encoder"), self.arrays("data")
        shape = tuple(map(int, data["shape"]))
        if rows.ndim < 2 or not len(rows) or math.prod(rows.shape[1:]) != math.prod(shape):
            wanted = ", ".join(map(str, ("rows", *shape)))
            raise UserError(f"the model takes an array of shape ({wanted}), not {rows.shape}")
        used, flat = data.get("used_columns"), rows.reshape(len(rows), -1)
        refuse_gaps("the array", Table(rows), used)
        if used is not None:
            flat = flat[:, used]
        flat = (flat - data.get("offset", 0.0)) / data.get("scale", 1.0)
        table = np.ascontiguousarray(flat, np.float32)
        engine, _ = build_engine(
            self.model(), Training(), table, shape, will_train=False, used_columns=used
        )
        if any(engine.size(role) != len(self._best(role)) for role in ROLES):
            raise UserError("these networks are not the ones that the run trained")
        return engine, engine.encode(encoder, np.arange(len(rows)))

    def encode(self, rows: Any) -> Floats:
        """The codes of some rows, shape (count, latent).

        Args:
            rows: An array or a data frame in the data's own units, with one example to a row.
        """
        return self._encoded(self._as_trained(rows)[0])[1]

    def reconstruct(self, rows: Any) -> Array:
        """The rows after encoding and decoding, in their own shape, order of columns and units.

        Columns that were left out, because they were gaps in every row, are NaN.
        """
        rows, back = self._as_trained(rows)
        engine, codes = self._encoded(rows)
        data, flat = self.arrays("data"), engine.decode(self._best("decoder"), codes)
        output = np.asarray(flat * data.get("scale", 1) + data.get("offset", 0))
        output = widened(output, rows.shape[1:], data.get("used_columns"))
        return output[:, back] if len(back) else output.reshape(rows.shape)
