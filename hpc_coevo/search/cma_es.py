"""CMA-ES through the `cma` package, restarted with twice the population each time (IPOP)."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State, round_up
from hpc_coevo.config.section import Positive
from hpc_coevo.errors import require_memory
from hpc_coevo.search.batch_notes import ASK_CALL, BatchNotes
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import RealSpace, Space, require_reals

_SIGMA_SHARE = 0.25  # of the box at the start, unless search.sigma is given
_MOST_DOUBLINGS = 9  # of the population
_LARGEST_COST = 1e150  # `cma` squares costs, and takes no infinities
_ROUNDING = 1e-14  # costs that differ by this share of their size are equal but for rounding
_BYTES_A_COVARIANCE = 64  # about 8 float64 matrices: itself, its eigenvectors and temporaries


class RestartingCma:
    """`cma` in the unit box. It maximises scores, and its populations are multiples of `width`.

    `cma` can be saved only as a pickle. So the state is the log of the current restart's calls,
    and `restore` makes them again.
    """

    def __init__(self, space: RealSpace, sigma: float | None, width: int, seed: int) -> None:
        require_memory(_BYTES_A_COVARIANCE * space.size**2, "CMA-ES")
        self._space, self._width, self._seed = space, width, seed
        self._sigma = sigma / space.span.mean() if sigma else _SIGMA_SHARE
        self._begin(restarts=0)

    def _begin(self, restarts: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            import cma
        rng = np.random.default_rng([self._seed, restarts])
        size = max(2, self._space.size)  # `cma` needs two dimensions
        first_population = 4 + int(3 * math.log(size))  # Hansen's default
        population = first_population * 2 ** min(restarts, _MOST_DOUBLINGS)
        options = {
            "bounds": [0, 1],
            "popsize": round_up(population, self._width),
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": math.nan,  # leaves numpy's global generator alone
            # Cumulative step-size adaptation. In many dimensions `cma` would choose two-point
            # adaptation, which draws from numpy's global generator and so could not be resumed.
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,
            # These two stop at absolute differences, which depend on the unit of the fitness.
            "tolfun": 0,
            "tolfunhist": 0,
            "signals_filename": "",
            "verbose": -9,
        }
        self._strategy: Any = cma.CMAEvolutionStrategy(rng.random(size), self._sigma, options)
        self._restarts, self._asks = restarts, 0
        self._calls: list[int] = []
        self._told: list[Doubles] = []
        self._notes = BatchNotes()
        self._out: dict[int, tuple[Any, Array, int]] = {}  # points, solutions, tells before them

    def ask(self) -> Array:
        space, points = self._space, self._strategy.ask()
        solutions = np.minimum(
            space.low + space.span * np.array(points)[:, : space.size], space.high
        )
        self._notes.put(solutions, [self._asks])
        self._out[self._asks] = points, solutions, len(self._told)
        self._calls.append(ASK_CALL)
        self._asks += 1
        return np.asarray(solutions)

    def tell(self, solutions: Array, scores: Doubles) -> None:
        if (note := self._notes.take(solutions)) is None:
            return  # it is from before a restart
        points, _, tells_before = self._out.pop(note[0])
        # `cma` shortens the steps of points that an earlier distribution gave, if it is warned.
        outdated = True if tells_before < len(self._told) else None
        if self._calls[-1] != ASK_CALL:
            self._strategy.ask()  # `cma` refuses to be told twice in a row
        self._calls.append(note[0])
        self._told.append(scores)
        costs = np.clip(-scores, -_LARGEST_COST, _LARGEST_COST)
        with warnings.catch_warnings(action="ignore"):
            self._strategy.tell(points, costs.tolist(), check_points=outdated)
            stopped = self._strategy.stop()
        if stopped or 0 < np.ptp(costs) < _ROUNDING * abs(costs).max():
            self._begin(self._restarts + 1)

    def state(self) -> State:
        counts = {"seed": np.array(self._seed), "restarts": np.array(self._restarts)}
        return counts | {"calls": np.array(self._calls, np.int64), "told": np.array(self._told)}

    def restore(self, state: State) -> None:
        self._seed = int(state["seed"])
        self._begin(int(state["restarts"]))
        for call in state["calls"].tolist():
            if call == ASK_CALL:
                self.ask()
            else:
                self.tell(self._out[call][1], state["told"][len(self._told)])


@dataclass
class CmaState:
    """What a checkpoint of `CmaEs` holds."""

    restart: RestartingCma


class CmaEs:
    """The method `cma-es`: the covariance matrix adaptation evolution strategy, for real values.

    Args:
        sigma: The first step size, in the problem's units; by default a quarter of the box.
    """

    revision = 2  # when to restart no longer depends on the unit of the fitness
    state: CmaState
    rough_seconds = staticmethod(interpreted_seconds)

    def __init__(
        self, space: Space, rng: np.random.Generator, sigma: Positive | None = None
    ) -> None:
        self._space = require_reals(space, "cma-es")
        self.state = CmaState(RestartingCma(self._space, sigma, 1, int(rng.integers(2**63))))

    def ask(self) -> Array:
        return self.state.restart.ask()

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        self.state.restart.tell(solutions, self._space.scores(fitness))
