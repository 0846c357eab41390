"""A user's dense or sparse matrix, checked and in double precision."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import finite_array, real_array


def checked_matrix(matrix: Any) -> Any:
    """A copy of `matrix`, as an array or in CSR form: finite, with at least one cell."""
    if not sp.issparse(matrix):
        checked: Any = finite_array("matrix", matrix, 2)
    elif matrix.ndim != 2:
        raise ValueError(f"matrix must be 2-dimensional, but has shape {matrix.shape}")
    else:
        stored = matrix.tocoo()
        entries = real_array("matrix", stored.data, 1)  # first, lest repeats overflow a small type
        for t in np.flatnonzero(~np.isfinite(entries))[:1]:
            cell = f"matrix[{stored.row[t]}, {stored.col[t]}]"
            raise ValueError(f"matrix must be finite, but {cell} is {entries[t]}")
        checked = sp.csr_array((entries, stored.coords), shape=stored.shape)
    if 0 in checked.shape:
        raise ValueError(f"matrix must have at least one cell, but has shape {checked.shape}")
    return checked
