"""The free effects that make the softmax out of the Poisson loss: see `Softmax`.

A *variable* here is the observations of one row that share a softmax. Each has one normaliser.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Vector
from convexmc.program.functions import Fit

_SUM_TOL = 1e-6  # chances that were stored in single precision sum to 1 within this


class Normalisers:
    """The variables of some data under their loss `fit`. Most losses have none."""

    def __init__(self, fit: Fit, data: Any) -> None:
        self._fit = fit
        self._observations = self._variable = np.zeros(0, int)
        #: The number of variables.
        self.count = 0
        for loss, own in fit.loss.parts:
            if loss.normalised:
                observations = np.arange(len(fit))[own][fit.w[own] > 0]
                rows, variable = np.unique(data.rows[observations], return_inverse=True)
                self._observations = np.append(self._observations, observations)
                self._variable = np.append(self._variable, self.count + variable)
                self.count += len(rows)
        if self.count:
            self._require_chances(data)

    @property
    def matrix(self) -> sp.csr_array:
        """The matrix that adds each variable's normaliser to its observations."""
        stored = np.ones(len(self._variable)), (self._observations, self._variable)
        return sp.csr_array(stored, (len(self._fit), self.count))

    def absorb_row_effects(self, data: Any) -> bool:
        """Whether every observation is of a variable, so that no row effect can change the loss."""
        return bool(self.count) and len(self._observations) == np.count_nonzero(data.weights)

    def best(self, x: Vector) -> Vector:
        """The normalisers with the least loss at the scores x: log Σy − logsumexp(x)."""
        scores, variable = x[self._observations], self._variable
        largest = np.full(self.count, -np.inf)
        np.maximum.at(largest, variable, scores)
        sums = np.bincount(variable, np.exp(scores - largest[variable]), self.count)
        return np.log(self._totals() / sums) - largest

    def added(self, x: Vector) -> Vector:
        """The scores x with their best normalisers, which makes them the logarithms of chances."""
        return x + self.matrix @ self.best(x) if self.count else x

    def _totals(self) -> Vector:
        return np.bincount(self._variable, self._fit.y[self._observations], self.count) * 1.0

    def _require_chances(self, data: Any) -> None:
        """Refuse a variable whose values do not sum to 1, or whose weights differ."""
        totals, variable, w = self._totals(), self._variable, self._fit.w[self._observations]
        one_weight = np.empty(self.count)
        one_weight[variable] = w

        def row_name(k: int) -> str:
            return data.name(data.row_labels, data.rows[self._observations[k]])

        for k in np.flatnonzero(np.abs(totals - 1)[variable] > _SUM_TOL)[:1]:
            raise ValueError(
                f"the softmax needs each row's observed values to sum to 1, but those of row "
                f"{row_name(k)} sum to {totals[variable[k]]:g}; give all of a row's classes, with "
                "zeros among them, or none"
            )
        for k in np.flatnonzero(w != one_weight[variable])[:1]:
            raise ValueError(
                f"the softmax needs one weight for each row, but row {row_name(k)} has "
                f"{w[k]:g} and {one_weight[variable[k]]:g}"
            )
