"""A user's matrix, given whole or as factors, as a checked pair of factors."""

from __future__ import annotations

from typing import Any

import numpy as np

from convexmc.linalg.arrays import Matrix, Shape, finite_array


def are_factors(matrix: Any) -> bool:
    """Whether `matrix` is a sequence of matrices, and not of rows."""
    return isinstance(matrix, tuple | list) and len(matrix) > 0 and np.ndim(matrix[0]) == 2


def as_factors(name: str, matrix: Any, shape: Shape) -> tuple[Matrix, Matrix]:
    """(left, right) with left @ right.T exactly equal to `matrix`, an array or a factor pair."""
    n, m = shape
    if are_factors(matrix):
        if len(matrix) != 2:
            raise ValueError(
                f"{name} must be a matrix or a pair of factors, with the matrix left @ right.T, "
                f"but has {len(matrix)} parts; for an SVD u, s, vt, pass "
                "(u[:, :len(s)] * s, vt[:len(s)].T)"
            )
        left, right = (finite_array(f"{name}[{side}]", matrix[side], 2) for side in (0, 1))
        if (len(left), len(right)) != shape or left.shape[1] != right.shape[1]:
            raise ValueError(
                f"the factors of {name} must have shapes ({n}, k) and ({m}, k), so that the matrix "
                f"is left @ right.T, but have shapes {left.shape} and {right.shape}"
            )
        return left, right
    dense = finite_array(name, matrix, 2)
    if dense.shape != shape:
        hint = "; is it transposed?" if dense.shape == (m, n) else ""
        raise ValueError(f"{name} must have shape {shape}, but has shape {dense.shape}{hint}")
    return (dense, np.eye(m)) if m <= n else (np.eye(n), dense.T)
