"""The face of the semidefinite cone that a candidate lies on, and the theorem's assumptions on it.

Let the columns of Q span W and any other null vectors of the slack matrix S, and let Π project off
Q. The face is the set of the matrices QMQᵀ with M ⪰ 0. Split S = ΠSΠ + E, where E is 0 at an
optimum. The assumptions are the usual three of a semidefinite program, each with a proven number:

- strict complementarity, that ΠSΠ ⪰ σΠ for a margin σ > 0;
- injectivity, that the terms determine a point of the face;
- and, for a tight bound, that the active terms have independent gradients.

The allowances for rounding rest on the textbook bound that a sum of k products is off by at most
about k·ε/2 of the sum of their sizes. Each takes a whole ε for an operation, and rounds its counts
up, so none is sharp. Norms of matrices are Frobenius norms, unless marked ₂.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from convexmc.linalg.accurate import Enclosure, accurate_product
from convexmc.linalg.arrays import EPS, Indices, Matrix, Vector
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.proof.entries.lifted import RESIDUAL_FLOOR, Lifted, LiftedPoint
from convexmc.proof.entries.verified import (
    UnprovenError,
    least_singular_value,
    norm_bound,
    require_size,
)

# These thresholds affect how much is proven, and not whether the proof is sound.
_NULL = 1e-11  # an eigenvector of S with a smaller eigenvalue joins Q
_MOST_SKEW = 0.5  # a Q that is further from orthonormal gives no useful bound


class Face(NamedTuple):
    """The basis `q`, with ‖QᵀQ − I‖ ≤ `skew`, and the `margin` σ. The rest are upper bounds."""

    q: Matrix
    skew: float
    margin: float
    #: On ‖W‖₂ and ‖S‖₂, and on the Frobenius norms of SQ and E.
    w_norm: float
    s_norm: float
    sq_norm: float
    e_norm: float
    #: On the error in `Lifted.jacobian` of Q or W as computed, also after a further product with Q.
    jacobian_error: float


def face_of(lifted: Lifted, point: LiftedPoint) -> Face:
    """The face of a point whose W has nearly orthogonal columns, if it has a positive margin."""
    slack = lifted.slack(point.z)
    lengths = norm(point.w, axis=0)
    null_vectors = _other_null_vectors(slack.midpoint, point.w / lengths)
    # Q must span W exactly, so it is these columns over their scales, and `q` is Q rounded.
    columns = np.hstack([point.w, null_vectors])
    scales = np.append(lengths, np.ones(null_vectors.shape[1]))
    q = columns / scales
    skew = _skew(q)

    # An entry of any matrix that is formed below is off by this share of the sizes of its terms. It
    # counts a product with B, a sum over the rows or columns of Q, and the error in A_t itself.
    size, rank = q.shape
    relative_error = (lifted.operation_count + size) * EPS + lifted.map_error.max()

    # S and S + QQᵀ agree on the vectors that are orthogonal to Q, so the least eigenvalue of the
    # second is a margin. By Weyl's inequality, the error in forming it comes off that eigenvalue.
    # The sizes of the terms of QQᵀ have a norm of at most ‖Q‖² ≤ rank·(1 + skew) < 2·rank.
    s_sizes = (abs(point.z) @ abs(lifted.maps)).reshape(size, size)  # Σ |z_t|·|A_t|
    forming_error = relative_error * float(norm(s_sizes) + 2 * rank)
    margin = least_eigenvalue(slack.midpoint + q @ q.T) - forming_error
    if not margin > 0:
        raise UnprovenError("no margin in the dual, as when there are several optima")

    # With P = I − Π, E = SP + PSΠ. The two parts are orthogonal, and each is at most ‖SP‖, which is
    # at most ‖SQ‖ over the least singular value of Q. That value is at least √(1 − skew).
    sq_norm = _residual_norm(slack, columns, scales)
    e_norm = math.sqrt(2 / (1 - skew)) * sq_norm
    w_norm = math.sqrt(1 + skew) * lengths.max(initial=0.0)  # W is columns of Q times their lengths

    # Row t of a jacobian holds A_t·W, A_t·Q or QᵀA_tQ, and then a row of C. The sizes of its terms
    # have a norm of at most (1 + rank)·max(‖W‖₂, 1) times that of row t of B. The 2 allows for the
    # second of the two products in QᵀA_tQ.
    b_norm = norm(lifted.matrix.data)
    jacobian_error = relative_error * b_norm * 2 * (1 + rank) * max(w_norm, 1)
    return Face(q, skew, margin, w_norm, norm_bound(s_sizes), sq_norm, e_norm, jacobian_error)


def _other_null_vectors(s: Matrix, directions: Matrix) -> Matrix:
    """Vectors on which S nearly vanishes, besides the `directions` of the columns of W."""
    # This raises the eigenvalues on W's span to about 1, so only other null vectors stay at 0.
    shifted = s + directions @ directions.T
    if not np.isfinite(shifted).all():
        raise UnprovenError("the candidate is not finite")
    values, vectors = np.linalg.eigh(shifted)
    return vectors[:, np.abs(values) < _NULL]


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


def _residual_norm(slack: Enclosure, columns: Matrix, scales: Vector) -> float:
    """An upper bound on ‖SQ‖, where Q is exactly the `columns` over their `scales`.

    SQ is nearly 0 by cancellation. So it takes a product that is more accurate than usual, and the
    division comes after it, where its rounding is a share of the small result.
    """
    s, s_error = slack
    image, image_error = accurate_product(s, columns)
    error = image_error / scales + s_error @ abs(columns / scales)
    return float(norm(image / scales) + norm(error)) + RESIDUAL_FLOOR


def injectivity(lifted: Lifted, face: Face, weights: Vector) -> tuple[float, float]:
    """Numbers α > 0 and β that bound a step (ΔG, Δθ) by the step Δx that it causes:

        α·‖(ΔG, Δθ)‖ ≤ ‖D·Δx‖ + (α + β)·‖the part of ΔG that is not QMQᵀ‖.

    The diagonal matrix D holds the `weights`, none above 1, so it enlarges no error. α is at most
    the least singular value of DB on the face, and β is at least its largest on any G. To derive
    it, split the step into its parts on and off the face. Then α·‖on‖ ≤ ‖DB·on‖ ≤ ‖D·Δx‖ + β·‖off‖,
    and the step is at most ‖on‖ + ‖off‖.
    """
    terms = np.flatnonzero(weights)
    size, rank = face.q.shape
    require_size(len(terms) * (rank * (rank + 1) // 2 + len(lifted.basic)))
    rows = sp.diags_array(weights[terms]) @ lifted.jacobian(face.q, terms)
    columns = [rows[:, size * rank :].toarray()]  # those of θ
    for k in range(rank):  # M has the orthonormal basis e_k·e_kᵀ, (e_k·e_lᵀ + e_l·e_kᵀ)/√2
        # Row t of this block is q_lᵀ·A_t·q_k, for each l from k on, times the weight of term t.
        columns.append(rows[:, k : size * rank : rank] @ face.q[:, k:])
        columns[-1][:, 1:] *= math.sqrt(2)
    # The columns act on M, and ‖QMQᵀ‖ ≤ (1 + skew)·‖M‖.
    alpha = least_singular_value(np.hstack(columns), face.jacobian_error) / (1 + face.skew)
    if not alpha > 0:
        raise UnprovenError(
            "the loss does not hold every direction, as when there are several optima"
        )
    return alpha, norm_bound(sp.diags_array(weights) @ lifted.maps)


def independence(lifted: Lifted, w: Matrix, face: Face, active: Indices) -> tuple[float, float]:
    """Bounds on the least singular value of z ↦ (SW, Cᵀz), and the largest of z ↦ (S, Cᵀz).

    Both are for a z that is 0 off the `active` terms. Terms with the same x and the same breakpoint
    count as one, whose z is the sum of theirs.
    """
    # A term that is in no group gets a negative number of its own.
    group = np.where(lifted.group < 0, -1 - np.arange(len(lifted.group)), lifted.group)
    keys = [group[active], lifted.breakpoint[active]]
    distinct = active[np.unique(keys, axis=1, return_index=True)[1]]
    least = least_singular_value(lifted.jacobian(w, distinct).T, face.jacobian_error)
    return least, norm_bound(lifted.matrix[distinct])
