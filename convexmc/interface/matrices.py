"""A user's matrix, whether dense, sparse or in factors, checked and in double precision."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.interface.checks import (
    finite_array,
    finite_numbers,
    is_complex,
    real_array,
    require_room,
)
from convexmc.linalg.arrays import Matrix, Shape

# The range allowed for the largest coefficient of an operator. Solvers square the product of a
# row's feature and a column's, and for the largest that stays between 1e-120 and 1e120.
_SMALLEST, _LARGEST = 1e-30, 1e30


def checked_matrix(matrix: Any, name: str = "matrix", *, allow_complex: bool = False) -> Any:
    """A copy of `matrix`, as an array or in CSR form: finite, with at least one cell."""
    stays_complex = allow_complex and is_complex(matrix)
    if not sp.issparse(matrix):
        checked: Any = (finite_numbers if stays_complex else finite_array)(name, matrix, 2)
    elif matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional, but has shape {matrix.shape}")
    else:
        stored = matrix.tocoo()
        # CSR sums repeated cells, which could overflow a small type, so they become floats first.
        entries = stored.data.astype(complex) if stays_complex else real_array(name, stored.data, 1)
        for t in np.flatnonzero(~np.isfinite(entries))[:1]:
            cell = f"{name}[{stored.row[t]}, {stored.col[t]}]"
            raise ValueError(f"{name} must be finite, but {cell} is {entries[t]}")
        checked = sp.csr_array((entries, stored.coords), shape=stored.shape)
    if 0 in checked.shape:
        raise ValueError(f"{name} must have at least one cell, but has shape {checked.shape}")
    return checked


def require_ordinary_size(name: str, matrix: Any) -> None:
    """Refuse coefficients whose largest is so large or so small that their squares are at risk."""
    if not _SMALLEST <= (largest := abs(matrix).max()) <= _LARGEST:
        raise ValueError(
            f"the largest of {name} has size {largest:g}, outside {_SMALLEST:g} to {_LARGEST:g}; "
            "change its unit"
        )


def checked_coefficients(name: str, matrix: Any, shape: Shape | None = None) -> Any:
    """A copy of a real or complex matrix that multiplies X.ravel(), for an X of any given shape."""
    checked = checked_matrix(matrix, name, allow_complex=True)
    require_ordinary_size(name, checked)
    if shape:
        require_column_per_cell(name, checked, shape)
    return checked


def require_column_per_cell(name: str, matrix: Any, shape: Shape) -> None:
    """Refuse a matrix that cannot multiply X.ravel()."""
    n, m = shape
    if matrix.shape[1] != n * m:
        raise ValueError(
            f"{name} must have a column for each of the {n * m:,} cells of a {n:,} x {m:,} matrix, "
            f"but has shape {matrix.shape}"
        )


def dense_matrix(matrix: Any) -> Matrix:
    """As `checked_matrix`, but always an array."""
    if not sp.issparse(matrix):
        return checked_matrix(matrix)
    require_room(matrix.shape[0], matrix.shape[-1], "leave out the empty rows and columns")
    return checked_matrix(matrix).toarray()


def are_factors(matrix: Any) -> bool:
    """Whether `matrix` is a sequence of matrices, and not of rows."""
    return isinstance(matrix, tuple | list) and len(matrix) > 0 and np.ndim(matrix[0]) == 2


def as_factors(
    name: str, matrix: Any, shape: Shape, *, allow_complex: bool = False
) -> tuple[Matrix, Matrix]:
    """(left, right) with left @ right.T exactly equal to `matrix`, an array or a factor pair."""
    (n, m), checked = shape, finite_numbers if allow_complex else finite_array
    if are_factors(matrix):
        if len(matrix) != 2:
            raise ValueError(
                f"{name} must be a matrix or a pair of factors, with the matrix left @ right.T, "
                f"but has {len(matrix)} parts; for an SVD u, s, vt, pass "
                "(u[:, :len(s)] * s, vt[:len(s)].T)"
            )
        left, right = (checked(f"{name}[{side}]", matrix[side], 2) for side in (0, 1))
        if (len(left), len(right)) != shape or left.shape[1] != right.shape[1]:
            raise ValueError(
                f"the factors of {name} must have shapes ({n}, k) and ({m}, k), so that the matrix "
                f"is left @ right.T, but have shapes {left.shape} and {right.shape}"
            )
        return left, right
    dense = checked(name, matrix, 2)
    if dense.shape != shape:
        hint = "; is it transposed?" if dense.shape == (m, n) else ""
        raise ValueError(f"{name} must have shape {shape}, but has shape {dense.shape}{hint}")
    # An identity as one factor keeps the product exact. It goes on the shorter side.
    return (dense, np.eye(m)) if m <= n else (np.eye(n), dense.T)
