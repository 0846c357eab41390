"""Effects that are fitted jointly with X: a mean, one for each row and column, and covariates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.interface.checks import finite_array, nonnegative, require
from convexmc.interface.display import brief
from convexmc.interface.errors import OptionError
from convexmc.interface.matrices import checked_matrix
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.program.design import excess_of_covariates
from convexmc.program.operators import Entries


class FittedEffects(NamedTuple):
    """μ, a, b and β. Those that the problem does not have are 0, or empty."""

    mean: float
    rows: Vector
    cols: Vector
    coefficients: Vector

    def __repr__(self) -> str:
        return brief(self, "mean", "rows", "cols", "coefficients")

    def beside(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of left @ right.T + μ + a_i + b_j."""
        n, m = np.ones(len(left)), np.ones(len(right))
        return (
            np.column_stack([left, self.mean * n, self.rows, n]),
            np.column_stack([right, m, m, self.cols]),
        )


@dataclass(frozen=True, eq=False)
class EffectColumns:
    """The effects of one problem, as one vector θ = (μ, a, b, β), whose parts have these `sizes`.

    `matrix` takes θ to its part of the observations' predictions, and `ridge` is that of each.
    """

    matrix: sp.csr_array
    ridge: Vector
    sizes: tuple[int, int, int, int]

    def split(self, theta: Vector | None, shape: Shape) -> FittedEffects:
        """θ, by name. None is 0."""
        whole = np.zeros(len(self.ridge)) if theta is None else theta
        mean, *lines, coefficients = np.split(whole, np.cumsum(self.sizes)[:-1])
        a, b = (own if own.size else np.zeros(k) for own, k in zip(lines, shape, strict=True))
        return FittedEffects(float(mean.sum()), a, b, coefficients)

    def joined(self, named: Mapping[str, Any] | FittedEffects) -> Vector:
        """θ, from a user's effects by name. Those that are left out are 0."""
        given = named._asdict() if isinstance(named, FittedEffects) else named
        names, parts = FittedEffects._fields, []
        if not isinstance(given, Mapping) or not set(given) <= set(names):
            raise ValueError(f"effects must be a dict with keys among {', '.join(names)}")
        for name, size in zip(names, self.sizes, strict=True):
            own = finite_array(f"effects[{name!r}]", np.ravel(given.get(name, np.zeros(size))), 1)
            if len(own) != size and (size or own.any()):
                raise ValueError(
                    f"effects[{name!r}] has {len(own):,} values, but the problem has {size:,}; "
                    "state the problem with the same effects as the answer"
                )
            parts.append(own[:size])
        return np.concatenate(parts)

    def by_row_and_column(self, shape: Shape) -> tuple[sp.csr_array, sp.csr_array]:
        """The matrices that take θ to μ + a_i for each row, and to b_j for each column."""
        (n, m), (mean, rows, cols, _), width = shape, self.sizes, len(self.ridge)
        by_row = sp.hstack([np.ones((n, mean)), sp.eye_array(n, rows)], "csr")
        by_col = sp.hstack([sp.csr_array((m, mean + rows)), sp.eye_array(m, cols)], "csr")
        by_row.resize(n, width)
        by_col.resize(m, width)
        return by_row, by_col

    def penalty(self, theta: Vector) -> float:
        """Σ ridge_j·θ_j²/2."""
        return float(self.ridge @ np.square(theta)) / 2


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

    def design(self, cells: Entries) -> EffectColumns:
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
        return EffectColumns(sp.hstack(blocks, "csr"), np.concatenate([[], *ridge]), sizes)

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
