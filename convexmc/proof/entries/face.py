"""The face of the semidefinite cone that a candidate lies on, and the theorem's assumptions on it.

Let the columns of Q span W and any other null vectors of the slack matrix S, and let Π project off
Q. The face is the set of the matrices QMQᵀ with M ⪰ 0. Split S = ΠSΠ + E, where E is 0 at an
optimum. The assumptions are the usual three of a semidefinite program, each with a proven number:

- strict complementarity, that ΠSΠ ⪰ σΠ for a margin σ > 0;
- injectivity, that the terms determine a point of the face;
- and, for a tight bound, that the active terms have independent gradients.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from convexmc.linalg.accurate import accurate_product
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
    #: On the rounding of any matrix that is made of products of rows of B with Q or W.
    rounding: float


def face_of(lifted: Lifted, point: LiftedPoint) -> Face:
    """The face of a point whose W has nearly orthogonal columns, if it has a positive margin."""
    s, s_error = lifted.slack(point.z)
    lengths = norm(point.w, axis=0)
    q = point.w / lengths
    # Adding qqᵀ lifts the eigenvalues on W's span to about 1, so only other null vectors stay at 0.
    shifted = s + q @ q.T
    if not np.isfinite(shifted).all():
        raise UnprovenError("the candidate is not finite")
    values, vectors = np.linalg.eigh(shifted)
    null_vectors = vectors[:, np.abs(values) < _NULL]
    # Q must span W exactly, so it is these columns over their scales, and `q` is Q rounded.
    columns = np.hstack([point.w, null_vectors])
    scales = np.append(lengths, np.ones(null_vectors.shape[1]))
    q, (size, rank) = columns / scales, columns.shape
    skew = float(norm(q.T @ q - np.eye(rank))) + (size + 4) * rank * EPS
    if not skew < _MOST_SKEW:
        raise UnprovenError("the columns of the candidate's factors are far from orthogonal")

    # S and S + QQᵀ agree on the vectors that are orthogonal to Q, so the least eigenvalue of the
    # second is a margin. Forming it is off by `relative_error` of the sizes of its terms.
    s_sizes = (abs(point.z) @ abs(lifted.maps)).reshape(size, size)
    relative_error = (lifted.roundings + size) * EPS + lifted.map_error.max()
    margin = least_eigenvalue(s + q @ q.T) - relative_error * float(norm(s_sizes) + 2 * rank)
    if not margin > 0:
        raise UnprovenError("no margin in the dual, as when there are several optima")

    # SQ is nearly 0 by cancellation, so it takes a product that is more accurate than usual.
    image, image_error = accurate_product(s, columns)
    sq_error = image_error / scales + s_error @ abs(q)
    sq_norm = float(norm(image / scales) + norm(sq_error)) + RESIDUAL_FLOOR
    e_norm = math.sqrt(2 / (1 - skew)) * sq_norm  # since ‖E‖ ≤ √2·‖S(I − Π)‖
    w_norm = math.sqrt(1 + skew) * lengths.max(initial=0.0)
    rounding = relative_error * norm(lifted.matrix.data) * 2 * (1 + rank) * max(w_norm, 1)
    return Face(q, skew, margin, w_norm, norm_bound(s_sizes), sq_norm, e_norm, rounding)


def injectivity(lifted: Lifted, face: Face, weights: Vector) -> tuple[float, float]:
    """Numbers α > 0 and β that bound a step (ΔG, Δθ) by the step Δx that it causes:

        α·‖(ΔG, Δθ)‖ ≤ ‖D·Δx‖ + (α + β)·‖the part of ΔG that is not QMQᵀ‖.

    The diagonal matrix D holds the `weights`. α is at most the least singular value of DB on the
    face, and β is at least its largest on any G.
    """
    terms, (size, rank) = np.flatnonzero(weights), face.q.shape
    require_size(len(terms) * (rank * (rank + 1) // 2 + len(lifted.basic)))
    rows = sp.diags_array(weights[terms]) @ lifted.jacobian(face.q, terms)
    columns = [rows[:, size * rank :].toarray()]  # those of θ
    for k in range(rank):  # M has the orthonormal basis e_k·e_kᵀ, (e_k·e_lᵀ + e_l·e_kᵀ)/√2
        # Row t of this block is q_lᵀ·A_t·q_k, for each l from k on, times the weight of term t.
        columns.append(rows[:, k : size * rank : rank] @ face.q[:, k:])
        columns[-1][:, 1:] *= math.sqrt(2)
    alpha = least_singular_value(np.hstack(columns), face.rounding) / (1 + face.skew)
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
    least = least_singular_value(lifted.jacobian(w, distinct).T, face.rounding)
    return least, norm_bound(lifted.matrix[distinct])
