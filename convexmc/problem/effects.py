"""Effects that are fitted jointly with X: a mean, one for each row and column, and covariates."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Shape, Vector, finite_array, nonnegative, require
from convexmc.linalg.errors import OptionError
from convexmc.linalg.operand import checked_matrix
from convexmc.problem.design import Design, excess_of_covariates
from convexmc.problem.operator import Cells


@dataclass(frozen=True, eq=False, repr=False)
class Effects:
    """Add μ + a_i + b_j + c_t·β to the prediction for observation t, which is of cell (i, j).

    `mean`, `rows` and `cols` say whether there are μ, a and b. `covariates` has one row c_t for
    each observation, dense or sparse. `ridge`, a number or a pair for the rows and the columns,
    adds Σ ridge·a_i²/2 + Σ ridge·b_j²/2 to the loss. μ and β are free.
    """

    mean: bool = True
    rows: bool = True
    cols: bool = True
    covariates: Any = None
    ridge: Any = 0.0
    #: Whether they come from a file, which must open even if no proof can deal with them.
    stored: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        for name in "mean", "rows", "cols":
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise ValueError(f"effects.{name} must be True or False, got {flag!r:.60}")
        if self.covariates is not None:
            given = self.covariates
            columns = np.reshape(given, (-1, 1)) if np.ndim(given) == 1 else given
            object.__setattr__(self, "covariates", checked_matrix(columns, "covariates"))
        pair = tuple(self.ridge) if np.iterable(self.ridge) else (self.ridge,) * 2
        if len(pair) != 2:
            raise OptionError("{ridge} must be a number, or a pair for the rows and the columns")
        object.__setattr__(self, "ridge", tuple(map(_checked_ridge, pair)))

    def design(self, cells: Cells) -> Design:
        """The matrix that takes θ = (μ, a, b, β) to its part of the predictions in these cells."""
        count, (n, m) = len(cells.rows), cells.shape
        if self.covariates is not None and self.covariates.shape[0] != count:
            raise ValueError(
                f"covariates must have one row for each of the {count:,} observations, but have "
                f"shape {self.covariates.shape}"
            )
        overlap = self.covariates is not None and (self.covariates != 0).sum() > count
        if (
            overlap
            and not self.stored
            and (error := excess_of_covariates(self.covariates.shape[1], count))
        ):
            raise error  # at once, since they cannot be marks of disjoint groups
        for name, ridge, size in zip(("rows", "columns"), self.ridge, (n, m), strict=True):
            if np.shape(ridge) not in ((), (size,)):
                raise OptionError("{ridge} has {} values for {} {}", len(ridge), size, name)
        sizes, starts = self.sizes((n, m)), np.arange(count + 1)
        blocks = [sp.csr_array((count, 0) if self.covariates is None else self.covariates)]
        for line, size in (
            (cells.cols, sizes[2]),
            (cells.rows, sizes[1]),
            (0 * cells.rows, sizes[0]),
        ):
            if size:
                blocks.insert(0, sp.csr_array((np.ones(count), line, starts), (count, size)))
        ridge = [np.full(k, own) for k, own in zip(sizes, (0, *self.ridge, 0), strict=True) if k]
        return Design(sp.hstack(blocks, "csr"), np.concatenate([[], *ridge]), sizes)

    def sizes(self, shape: Shape) -> tuple[int, int, int, int]:
        """The lengths of μ, a, b and β."""
        k = 0 if self.covariates is None else self.covariates.shape[1]
        return int(self.mean), shape[0] * int(self.rows), shape[1] * int(self.cols), k

    def __repr__(self) -> str:
        names = [name for name in ("mean", "rows", "cols") if getattr(self, name)]
        names += ["covariates"] * (self.covariates is not None)
        return f"Effects({', '.join(names + ['ridge'] * any(map(np.any, self.ridge)))})"


def _checked_ridge(ridge: Any) -> float | Vector:
    if not np.ndim(ridge):
        return nonnegative("ridge", ridge)
    weights = finite_array("ridge", ridge, 1)
    require("ridge", weights, weights >= 0, "must not be negative")
    return weights


NO_EFFECTS = Effects(False, False, False)
