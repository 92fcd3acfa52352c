"""A linear model of the scores above a floor, which rises until the model is exact."""

import math

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from hpc_coevo.arrays import Doubles, Floats, State

_TOLERANCE = 1e-4  # the share of the variance that an exact fit may leave
_RIDGE = 1e-10  # for each string; it keeps the fit defined where a bit has never varied
_WITNESSES = 16  # strings beyond those that any plane could pass through


class LinearSurrogate:
    """A plane through the scores above `floor`, kept as the sums that least squares needs.

    With x a string as signs (-1 and 1) and h its score minus the floor, the model is
    h = w.x + c. All that is kept is the sum of z z' over the strings, where z = (x, h, 1).

    Attributes:
        floor: Scores at or below it are left out, as a constraint may have cut them down.
        exact: Whether the last fit passed through enough strings to be trusted.
    """

    def __init__(self, size: int) -> None:
        self.floor, self.exact = -math.inf, False
        self._products = np.zeros((size + 2, size + 2))  # of signs, height above the floor, and 1

    def add(self, signs: Floats, scores: Doubles) -> None:
        """Take in strings as signs, shape (count, size), and their scores."""
        if self.floor == -math.inf:
            self.floor = float(scores.min(initial=math.inf, where=scores > -math.inf))
        above = scores > self.floor
        with np.errstate(all="ignore"):
            rows = np.c_[signs[above], scores[above] - self.floor, np.ones(above.sum())]
            self._products += rows.T @ rows
        if self.floor == math.inf:  # every evaluation so far has failed
            self.floor = -math.inf

    def raise_floor(self, signs: Floats, scores: Doubles) -> None:
        """Begin again from the better half of these strings above the floor, until a plane fits."""
        while True:
            above = np.sort(scores[scores > self.floor])
            self.floor = float(above[(len(above) - 1) // 2]) if len(above) else self.floor
            self._products[:] = 0
            self.add(signs, scores)
            if self.fit():
                return

    @np.errstate(all="ignore")
    def fit(self) -> bool:
        """Least squares; False if no plane fits. It is `exact` once enough strings confirm it.

        With S the sums of products about the means, and r the ridge:

            Sxx + r I = R' R        Cholesky's factor, `_root`
            w = (R' R)^-1 Sxh       the slopes
            Shh - w.Sxh             the squared error that is left, which must be nearly 0
        """
        self.exact = False
        count, sums = self._products[-1, -1], self._products[-1, :-1]  # from the 1 in z
        if count <= _WITNESSES:
            return True
        scatter = self._products[:-1, :-1] - np.outer(sums, sums / count)
        inputs, joint, variance = scatter[:-1, :-1], scatter[-1, :-1], scatter[-1, -1]
        self._ridge = _RIDGE * count
        inputs[np.diag_indices_from(inputs)] += self._ridge
        self._root = cholesky(inputs, check_finite=False)
        slopes = cho_solve((self._root, False), joint, check_finite=False)
        if not variance - slopes @ joint <= _TOLERANCE * variance:
            return False
        # In a direction that has never varied, the pivot is little more than the ridge.
        rank = np.count_nonzero(self._root.diagonal() ** 2 > self._ridge**0.5)
        length = math.sqrt(slopes @ slopes / max(rank, 1))
        self._slopes = slopes / length  # so that a typical slope is 1
        self.exact = bool(length > 0 and count > rank + _WITNESSES)
        return True

    def guesses(self, count: int, rng: np.random.Generator) -> Floats:
        """Rows of slopes of about unit size: the fitted ones, and random where nothing is known.

        Each row is w + R^-1 e, with e drawn from N(0, r I). Its covariance, r (Sxx + r I)^-1, is
        nearly 0 in directions in which the strings have varied, and 1 in all others.
        """
        noise = rng.normal(0, self._ridge**0.5, (len(self._slopes), count))
        doubts = solve_triangular(self._root, noise, check_finite=False).T
        return np.ascontiguousarray(self._slopes + doubts, np.float32)

    def state(self) -> State:
        return {"floor": np.array(self.floor), "products": self._products}

    def restore(self, state: State) -> None:
        self.floor, self._products[:] = float(state["floor"]), state["products"]
        self.fit()
