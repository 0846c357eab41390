"""The semidefinite program of Srebro's "A Tale of Two Norms", in cvxpy.

    ‖X‖ = min (σ_P(diag A) + σ_Q(diag B))/2   with   ⎡A   X⎤
                                                     ⎣Xᵀ  B⎦ ⪰ 0

σ_P(a) is the largest ⟨p, a⟩ over the norm's row weights: Σa for the trace norm, and max a for the
max norm. σ_Q is the same for the columns.
"""

from __future__ import annotations

from operator import eq, ge, le
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Vector
from convexmc.problem.box import Box
from convexmc.problem.features import FeatureCells
from convexmc.problem.model import Model
from convexmc.problem.validation import check_expression


class Term(NamedTuple):
    """The largest multiplier·(value − limit) with low ≤ multiplier ≤ high.

    That is a part of the objective if low = high, and the constraint value ≤ limit if high is inf.
    """

    limit: float
    low: float
    high: float


class Formulation:
    """`cvxpy` is the SDP. `matrix`, `effects` and `entries` are its expressions for X, θ and x.

    Scaling leaves the optimum as it is. The block holds p^½ X q^½ for the norm's central weights,
    the loss sees residuals in multiples of `unit`, and the objective is over `objective_unit`.
    """

    def __init__(
        self,
        model: Model,
        loss_term: Term,
        norm_term: Term,
        unit: float = 1.0,
        objective_unit: float = 1.0,
    ) -> None:
        import cvxpy as cp  # takes a second, so only those who ask for the SDP pay for it

        self._cp, self._model = cp, model
        data, design, sets, (n, m) = model.data, model.design, model.weight_set, model.shape
        weights = np.hstack([side.centre / side.centre.mean() for side in sets])
        self.roots = roots = np.sqrt(np.where(weights > 0, weights, 1))
        self.block = block = cp.Variable((n + m, n + m), symmetric=True)
        self.matrix = block[:n, n:] / np.outer(roots[:n], roots[n:])
        diagonal = cp.diag(block) / roots**2
        norm = sum(
            side.expression(cp, a) / 2
            for side, a in zip(sets, (diagonal[:n], diagonal[n:]), strict=True)
        )

        rescaled = (loss := model.fit.loss).rescaled(unit)
        (loss, self.loss_unit), unit = rescaled or (loss, 1.0), unit if rescaled else 1.0
        residual, y, targets = cp.Variable(len(data)), data.values / unit, model.fit.targets / unit
        self.entries, seen, ridge = model.fit.targets + unit * residual, self._seen(), 0.0
        self.effects: Any = cp.Constant(np.zeros(len(design.ridge))) if len(design.ridge) else None
        # Bounds can tell apart effects that the observations cannot.
        used = (
            np.flatnonzero((design.ridge == 0) | (not model.exact))
            if isinstance(model.bounds, Box)
            else design.independent
        )
        if used.size:
            largest = abs(design.matrix[:, used]).max(axis=0).toarray().ravel()
            sizes = unit / np.where(largest > 0, largest, 1)
            scaled = cp.Variable(len(used))
            spread = sp.csr_array(
                (sizes, (used, np.arange(len(used)))), (len(design.ridge), len(used))
            )
            self.effects = spread @ scaled
            seen = seen + design.matrix @ self.effects
            if (held := np.flatnonzero(design.ridge[used])).size:
                shares = design.ridge[used] * sizes**2 / (2 * self.loss_unit)
                ridge = shares[held] @ cp.square(scaled[held])

        self.psd, self.observed = block >> 0, self.entries == seen
        constraints, terms = [self.psd, self.observed], [(norm, 1.0, norm_term)]
        if isinstance(model.bounds, Box):
            ends = (np.broadcast_to(end, data.shape).ravel() for end in model.bounds)
            constraints += _within(cp.vec(self.prediction, order="C"), *ends)
        elif model.bounds:
            constraints += _within(residual, *(end / unit - targets for end in model.bounds))
        t = np.flatnonzero(data.weights)
        if model.exact:  # "loss ≤ 0" has no interior, so say what it means instead
            constraints += _within(residual[t], *((end - targets)[t] for end in loss.zeros(y)))
        else:
            check_expression(cp, model.fit)
            each = loss.subset(t).expression(cp, targets[t] + residual[t], y[t])
            terms.append((data.weights[t] @ each + ridge, self.loss_unit, loss_term))
        objective = sum(t.low * size * value for value, size, t in terms if t.high < np.inf)
        constraints += [value <= t.limit / size for value, size, t in terms if t.high == np.inf]
        self.cvxpy = cp.Problem(cp.Minimize(objective / objective_unit), constraints)

    @property
    def prediction(self) -> Any:
        """A X Bᵀ + μ + a_i + b_j."""
        model, matrix, (n, m) = self._model, self.matrix, self._model.data.shape
        if isinstance(operator := model.operator, FeatureCells):
            matrix = operator.a @ matrix @ operator.b.T
        ends = np.cumsum([0, *model.design.sizes])
        for start, end, shape in zip(ends, ends[1:], [(1, 1), (n, 1), (1, m)], strict=False):
            if end > start:
                own = self._cp.reshape(self.effects[start:end], shape, order="C")
                own = own if shape[0] == n else np.ones((n, 1)) @ own
                matrix = matrix + (own if shape[1] == m else own @ np.ones((1, m)))
        return matrix

    def _seen(self) -> Any:
        """X's part of the entries."""
        cp, cells, operator = self._cp, self._model.data.cells, self._model.operator
        if not isinstance(operator, FeatureCells):
            return self.matrix[cells.rows, cells.cols]
        a, b = sp.csr_array(operator.a)[cells.rows], sp.csr_array(operator.b)[cells.cols]
        ones = [np.ones((1, side)) for side in operator.shape]
        rows = sp.kron(a, ones[1], "csr").multiply(sp.kron(ones[0], b, "csr"))
        return rows @ cp.vec(self.matrix, order="C")


def _within(x: Any, low: Vector, high: Vector) -> list[Any]:
    """The constraints low ≤ x ≤ high, where those are finite."""
    kinds = (eq, low, low == high), (ge, low, low < high), (le, high, low < high)
    chosen = ((holds, end, np.flatnonzero(t & np.isfinite(end))) for holds, end, t in kinds)
    return [holds(x[t], end[t]) for holds, end, t in chosen if t.size]
