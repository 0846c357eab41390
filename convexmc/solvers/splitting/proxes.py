"""The two proxes that splitting alternates: that of the norm, and that of the loss.

The norm's weights are absorbed into X̃ = p^½ X q^½, whose norm is the plain trace norm. If the form
has a term in its objective, the prox shrinks towards that term's minimum. If it has a limit on the
term, the prox is the projection onto that limit, which is the same shrinking by a multiplier that
is found on the way.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
import scipy  # which loads its optimize only when that is first used

from convexmc.linalg.arrays import EPS, Matrix, Vector
from convexmc.program.forms import Multiplier
from convexmc.solvers import tuning

_LARGEST_LOG = 60.0  # of a multiplier, beyond which the prox is at its limit to rounding


def thresholded(matrix: Matrix, t: float, on_norm: Multiplier) -> tuple[Matrix, Matrix]:
    """Balanced factors of the prox of the trace norm: singular value thresholding.

    The singular vectors come from the Gram matrix of the shorter side, in a fraction of the time of
    an SVD. That blurs the values near √ε of the largest, which the threshold usually removes. If it
    keeps one, as a ball that barely binds does, the SVD is taken after all.
    """
    if len(matrix) < matrix.shape[1]:
        right, left = thresholded(matrix.T, t, on_norm)
        return left, right
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    values = np.sqrt(np.maximum(squares[::-1], 0))
    roots = np.sqrt(_shrunk(values, t, on_norm))
    if roots.size and values[len(roots) - 1] < tuning.GRAM_RESOLUTION * values[0]:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        roots = np.sqrt(_shrunk(values, t, on_norm))
        return left[:, : len(roots)] * roots, right[: len(roots)].T * roots
    vectors = vectors[:, ::-1][:, : len(roots)]
    return matrix @ (vectors * (roots / values[: len(roots)])), vectors * roots


def thresholded_semidefinite(
    matrix: Matrix, t: float, on_norm: Multiplier
) -> tuple[Matrix, Matrix]:
    """`thresholded` for a semidefinite X̃, whose norm is half of its trace."""
    values, vectors = np.linalg.eigh(matrix + matrix.T)  # twice those of the symmetric part
    halves = _shrunk(values[::-1] / 4, t / 4, on_norm)
    factor = vectors[:, ::-1][:, : len(halves)] * np.sqrt(2 * halves)
    return factor, factor


def _shrunk(values: Vector, t: float, on_norm: Multiplier) -> Vector:
    """The falling values, each lowered by one threshold, without those that it takes to 0 or below.

    Under a radius, the threshold is the least that leaves no larger a sum.
    """
    threshold = t * on_norm.low
    if on_norm.high == math.inf:
        threshold = ((np.cumsum(values) - on_norm.limit) / np.arange(1, len(values) + 1)).max()
    threshold = max(threshold, EPS * values[0], 0.0)
    return values[values > threshold] - threshold


class LossProx:
    """The prox of f, with the dual that it gives. Under a budget it remembers the multiplier ν."""

    def __init__(self) -> None:
        self._log_nu = 0.0

    def __call__(
        self, function: Any, on_loss: Multiplier, point: Vector, steps: Vector
    ) -> tuple[Vector, Vector]:
        """The prox x at the point, with a step size for each entry, and a subgradient z at x."""
        if on_loss.high == math.inf:
            steps = steps * self._multiplier(function, on_loss.limit, point, steps)
        x = function.prox(point, steps)
        return x, (point - x) / steps

    def _multiplier(self, function: Any, budget: float, point: Vector, steps: Vector) -> float:
        """The ν for which the prox of ν·f just meets the budget. It is sought from the last one."""

        @cache
        def excess(log_nu: float) -> float:
            return function.value(function.prox(point, steps * math.exp(log_nu))) - budget

        near = self._log_nu
        stride = math.copysign(0.1, excess(near))  # the excess falls as ν grows
        while excess(far := near + stride) * stride > 0 and abs(far) < _LARGEST_LOG:
            near, stride = far, 3 * stride
        has_root = excess(far) * excess(near) <= 0
        self._log_nu = scipy.optimize.brentq(excess, near, far, disp=False) if has_root else near
        return math.exp(self._log_nu)
