"""A user's matrix, whether dense, sparse or in factors, checked and in double precision."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.interface.checks import finite_array, real_array, require_room
from convexmc.linalg.arrays import Matrix, Shape


def checked_matrix(matrix: Any, name: str = "matrix") -> Any:
    """A copy of `matrix`, as an array or in CSR form: finite, with at least one cell."""
    if not sp.issparse(matrix):
        checked: Any = finite_array(name, matrix, 2)
    elif matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional, but has shape {matrix.shape}")
    else:
        stored = matrix.tocoo()
        # CSR sums repeated cells, which could overflow a small type, so they become floats first.
        entries = real_array(name, stored.data, 1)
        for t in np.flatnonzero(~np.isfinite(entries))[:1]:
            cell = f"{name}[{stored.row[t]}, {stored.col[t]}]"
            raise ValueError(f"{name} must be finite, but {cell} is {entries[t]}")
        checked = sp.csr_array((entries, stored.coords), shape=stored.shape)
    if 0 in checked.shape:
        raise ValueError(f"{name} must have at least one cell, but has shape {checked.shape}")
    return checked


def dense_matrix(matrix: Any) -> Matrix:
    """As `checked_matrix`, but always an array."""
    if not sp.issparse(matrix):
        return checked_matrix(matrix)
    require_room(matrix.shape[0], matrix.shape[-1], "leave out the empty rows and columns")
    return checked_matrix(matrix).toarray()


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
    # An identity as one factor keeps the product exact. It goes on the shorter side.
    return (dense, np.eye(m)) if m <= n else (np.eye(n), dense.T)
