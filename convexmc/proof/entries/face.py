"""The face of the semidefinite cone that a candidate lies on, and the theorem's assumptions on it.

Let the columns of Q span W and any other null vectors of the slack matrix S, and let Π project off
Q. The face is the set of the matrices QMQᵀ with M ⪰ 0. Split S = ΠSΠ + E, where E is 0 at an
optimum. The assumptions are the usual ones of a semidefinite program, each with a proven number:

- strict complementarity (6), that ΠSΠ ⪰ σΠ for a margin σ > 0;
- injectivity (7), that the terms determine a point of the face;
- and for a tight bound, either that the active terms have independent gradients (12), or that they
  are so many that they determine the tangent space (15).

The allowances for rounding rest on the textbook bound that a sum of k products is off by at most
about k·ε/2 of the sum of their sizes. Each takes a whole ε for an operation, and rounds its counts
up, so none is sharp. Norms of matrices are Frobenius norms, unless marked ₂.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from convexmc.linalg.accurate import accurate_product
from convexmc.linalg.arrays import EPS, Indices, Mask, Matrix, Vector
from convexmc.program.operators.complex_parts import as_complex, as_real
from convexmc.proof.entries.lifted import RESIDUAL_FLOOR, Lifted, LiftedPoint
from convexmc.proof.entries.verified import Spectra, UnprovenError, norm_bound

#: Up to this size, S is formed as a dense matrix where that helps.
DENSE_SLACK = 1000
# These thresholds affect how much is proven, and not whether the proof is sound.
_NULL = 1e-11  # an eigenvector of S with a smaller eigenvalue joins Q
_MOST_SKEW = 0.5  # a Q that is further from orthonormal gives no useful bound


class Face:
    """The face of a point whose W has nearly orthogonal columns, if it has a positive margin."""

    def __init__(self, lifted: Lifted, point: LiftedPoint, spectra: Spectra) -> None:
        self._lifted, self._w, self._spectra = lifted, point.w, spectra
        s, s_error, self.theta_gradient = lifted.gradient(point.z)
        #: Upper bounds on ‖S‖₂ and on ‖Cᵀz‖.
        self.s_norm = norm_bound(s) + norm_bound(s_error)
        self.theta_residual = float(norm(self.theta_gradient)) + RESIDUAL_FLOOR

        # Q must span W exactly, so it is these columns over their scales, and `q` is Q rounded.
        columns, scales = (
            point.w,
            np.tile(np.split(norm(point.w, axis=0), lifted.copies)[0], lifted.copies),
        )
        if not np.isfinite(self.s_norm + scales.sum() + (1 / scales).sum()):
            raise UnprovenError("the candidate is not finite")
        self.q = columns / scales
        #: The margin σ.
        self.margin = self._margin(s, s_error)
        if self.margin < _NULL and lifted.size <= DENSE_SLACK and lifted.copies == 1:
            values, vectors = np.linalg.eigh(s + self.q @ self.q.T)
            columns = np.hstack([columns, vectors[:, abs(values) < _NULL]])
            scales = np.pad(scales, (0, columns.shape[1] - len(scales)), constant_values=1)
            self.q = columns / scales
            self.margin = self._margin(s, s_error)
        #: Upper bounds on ‖QᵀQ − I‖, and on ‖W‖₂, since W is columns of Q times their lengths.
        self.skew = _skew(self.q)
        self.w_norm = math.sqrt(1 + self.skew) * scales[: point.w.shape[1]].max(initial=0.0)
        if not self.margin > 0:
            raise UnprovenError("no margin in the dual, as when there are several optima")

        # SQ is nearly 0 by cancellation. So it takes a product that is more accurate than usual,
        # and the division comes after it, where its rounding is a share of the small result.
        image, image_error = accurate_product(s, columns)
        error = image_error / scales + s_error @ abs(self.q)
        #: Upper bounds on ‖SQ‖ and on ‖E‖. With P = I − Π, E = SP + PSΠ. The two parts are
        #: orthogonal, and each is at most ‖SP‖ ≤ ‖SQ‖/σ_min(Q), where σ_min(Q)² ≥ 1 − skew.
        self.sq_norm = float(norm(image / scales) + norm(error)) + RESIDUAL_FLOOR
        self.e_norm = math.sqrt(2 / (1 - self.skew)) * self.sq_norm

    def _margin(self, s: sp.csr_array, s_error: sp.csr_array) -> float:
        """The least eigenvalue of S + QQᵀ, which agrees with S on vectors orthogonal to Q."""
        q, (size, rank) = self.q, self.q.shape
        largest = self.s_norm + 2 * rank  # the sizes in QQᵀ have a norm of about ‖Q‖² = rank
        error = (size + rank + 8) * EPS * largest + norm_bound(s_error)
        return self._spectra.least_eigenvalue(
            lambda v: s @ v + q @ (v @ q), size, largest, error, DENSE_SLACK
        )

    def injectivity(self, weights: Vector, loose: Mask) -> float:
        """The α of (7): at most the least singular value of diag(weights)·B on the face and θ.

        The `loose` variables, which no weighted term sees, are left out by giving each its own row.
        """
        lifted, q = self._lifted, self.q
        rank = q.shape[1]
        # M = L + Lᵀ for an upper triangle L. These scales make its numbers an orthonormal basis.
        upper = np.triu_indices(rank)
        scales = np.where(upper[0] == upper[1], 0.5, math.sqrt(0.5))
        count = len(scales)

        def gram(v: Vector) -> Vector:
            triangle = np.zeros((rank, rank))
            triangle[upper] = scales * v[:count]
            x = lifted.jacobian_times(q, np.append(q @ triangle, v[count:]))
            back = lifted.times_jacobian(q, weights * weights * x)
            of_triangle = q.T @ back[: q.size].reshape(q.shape)
            of_triangle += 2 * self._asymmetry(triangle + triangle.T, _turned)
            return np.append(scales * of_triangle[upper], back[q.size :] + loose * v[count:])

        size, rows = count + len(lifted.basic), np.count_nonzero(weights) + loose.sum()
        # The map acts on M, and ‖QMQᵀ‖ ≤ (1 + skew)·‖M‖.
        return self._least_singular_value(gram, rows, size, weights) / (1 + self.skew)

    def independence(self, terms: Indices) -> float:
        """The γ of (12): at most the least singular value of z ↦ (2·SW, Cᵀz), on these terms."""
        lifted, w = self._lifted, self._w

        def on_terms(v: Vector) -> Vector:
            return np.bincount(terms, v, len(lifted.group)).astype(float)

        def gram(v: Vector) -> Vector:
            return lifted.jacobian_times(w, lifted.times_jacobian(w, on_terms(v)))[terms]

        # Rotating W changes no x, which leaves so many directions.
        rows = w.size - w.shape[1] * (w.shape[1] - 1) // 2 + len(lifted.basic)
        return self._least_singular_value(gram, rows, len(terms), on_terms(np.ones(len(terms))))

    def tangent_injectivity(self, weights: Vector, loose: Mask) -> float:
        """The τ of (15), for `weights` on terms that see only X and the effects.

        It is at most the least singular value of (P, φ) ↦ (diag(weights)·J·(P, φ), UᵀP_U − P_VᵀV).
        U and V are the rows of Q that make the two factors of X, and P_U and P_V are those of P.
        """
        lifted, q, sides = self._lifted, self.q, self._lifted.program.norm
        u, v = sides.split(q)
        # The loose variables and the norm's own have no part in these terms, and are left out.
        left_out = np.pad(loose | (lifted.basic >= lifted.program.design.size), (q.size, 0))

        def gram(step: Vector) -> Vector:
            m, n = sides.split(step[: q.size].reshape(q.shape))
            gauge = u.T @ m - n.T @ v
            back = lifted.times_jacobian(q, weights * weights * lifted.jacobian_times(q, step))
            sides.add_to(back[: q.size].reshape(q.shape), u @ gauge, -v @ gauge.T)
            back[: q.size] += self._asymmetry(
                step[: q.size].reshape(q.shape), lifted.times_i
            ).ravel()
            return back + left_out * step

        rows = np.count_nonzero(weights) + q.shape[1] ** 2 + left_out.sum()
        return self._least_singular_value(gram, rows, len(left_out), weights)

    def _asymmetry(self, matrix: Matrix, times_i: Callable[[Matrix], Matrix]) -> Matrix:
        """The part of a matrix that no real form has, as in (27). For a real X there is none.

        This is an orthogonal projection, so adding it to a Gram matrix adds it as further rows.
        """
        return (
            (matrix - _turned(times_i(matrix).T).T) / 2 if self._lifted.copies == 2 else 0 * matrix
        )

    def _least_singular_value(
        self, gram: Callable[[Vector], Vector], rows: int, columns: int, weights: Vector
    ) -> float:
        """The bound for one of the three maps above, whose `weights` are at most 1."""
        if rows < columns and self._lifted.copies == 1:
            return 0.0
        lifted, (size, rank), scaled = self._lifted, self.q.shape, sp.diags_array(weights)
        # Each map takes its vector through Q or W at most twice, and is then doubled. That
        # multiplies the norm of the sizes by at most `gain`. The rest is for the added rows.
        gain = 2 * (1 + self.skew) * max(rank, 1) * max(self.w_norm, 1)
        largest = gain * (norm_bound(scaled @ lifted.maps) + 1)
        largest += norm_bound(scaled @ lifted.basic_design) + 2
        of_maps = gain * norm_bound(lifted.map_errors)
        error = (lifted.operation_count + 2 * (size + rank)) * EPS * largest + of_maps
        return self._spectra.least_singular_value(gram, columns, largest + of_maps, error)


def _turned(matrix: Matrix) -> Matrix:
    """J·matrix, where J = [[0, −I], [I, 0]]."""
    return as_real(1j * as_complex(matrix))


def _skew(q: Matrix) -> float:
    """An upper bound on ‖QᵀQ − I‖, given Q rounded, whose columns have length 1."""
    size, rank = q.shape
    # An entry of qᵀq is a sum of `size` products, whose sizes add up to about 1 at most. The 4 is
    # for the rounding in each of its two columns and in subtracting I, with one to spare.
    entry_error = (size + 4) * EPS
    # A square matrix with such entries has a norm of at most `rank` times one of them.
    skew = float(norm(q.T @ q - np.eye(rank))) + rank * entry_error
    if not skew < _MOST_SKEW:
        raise UnprovenError("the columns of the candidate's factors are far from orthogonal")
    return skew
