"""The dual's first unknowns, on which its objective depends one by one."""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Vector
from convexmc.problem.forms import Problem


class Multipliers:
    """The slopes of the loss, the multipliers of the bounds, and the slopes of the ridge, in turn.

    Unknown s adds `signs[s]` times itself to z[`entry[s]`], and lies from `low[s]` to `high[s]`.
    Optimal effects need `balance` @ unknowns = 0, and are the multipliers of those equations, for
    the `columns` of C.
    """

    @np.errstate(invalid="ignore")  # an observation of weight 0 has no slopes
    def __init__(self, problem: Problem) -> None:
        self._fit, design, count = problem.fit.unbounded, problem.design, len(problem.data)
        self._own, far = np.flatnonzero(problem.data.weights), np.full(count, math.inf)
        low, high = problem.bounds.at(problem.data.cells) if problem.bounds else (-far, far)
        below, above = np.isfinite(low), np.isfinite(high)
        if problem.exact and problem.bounds:  # a bound that the fit implies has no multiplier
            below, above = below & (self._fit.best.low < low), above & (self._fit.best.high > high)
        self.columns: Indices = design.independent
        held = np.flatnonzero(design.ridge[self.columns])
        self._ridge, self._ends = (
            design.ridge[self.columns[held]],
            np.append(low[below], high[above]),
        )

        seen = np.concatenate([self._own, np.flatnonzero(below), np.flatnonzero(above)])
        self.entry, self.signs = (
            np.pad(seen, (0, len(held))),
            np.pad(1.0 + 0 * seen, (0, len(held))),
        )
        sizes = below.sum(), above.sum(), len(held)
        self.low, self.high = (
            np.append(self._fit.feasible_dual(end)[self._own], np.repeat(others, sizes))
            for end, others in ((-far, [-math.inf, 0, -math.inf]), (far, [0, math.inf, math.inf]))
        )
        #: About how large each is, at most.
        self.sizes = np.pad(problem.data.weights[self._own], (0, sum(sizes)), constant_values=1)
        ridge = sp.eye_array(len(self.columns), format="csr")[:, held]
        self.balance = sp.hstack([design.matrix[seen][:, self.columns].T, ridge], "csr")

    def __len__(self) -> int:
        return len(self.entry)

    def conjugates(self, unknowns: Vector) -> Vector:
        """Each one's term of c."""
        slopes, bounds, ridge = np.split(unknowns, np.cumsum([len(self._own), len(self._ends)]))
        z = np.zeros(len(self._fit.data))
        z[self._own] = slopes
        loss = self._fit.conjugates(z)[self._own]
        return np.concatenate([loss, bounds * self._ends, ridge * ridge / (2 * self._ridge)])

    def dual(self, unknowns: Vector) -> Vector:
        """z."""
        return np.bincount(self.entry, self.signs * unknowns, len(self._fit.data)).astype(float)
