"""Effects that are fitted jointly with X: a mean, one for each row and column, and covariates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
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
    """The mean μ, the row effects a, the column effects b, and the covariates' coefficients β.

    Those that the problem does not have are 0, except that β is then empty.
    """

    mean: float
    rows: Vector
    cols: Vector
    coefficients: Vector

    def __repr__(self) -> str:
        return brief(self, "mean", "rows", "cols", "coefficients")

    def beside(self, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
        """The factors of left @ right.T + μ + a_i + b_j."""
        row_ones, col_ones = np.ones(len(left)), np.ones(len(right))
        return (
            np.column_stack([left, self.mean * row_ones, self.rows, row_ones]),
            np.column_stack([right, col_ones, col_ones, self.cols]),
        )


@dataclass(frozen=True, eq=False)
class EffectColumns:
    """The effects of one problem, as one vector θ = (μ, c, a, b, β).

    μ, a, b and β have these `sizes`. c holds the `normalisers` of a softmax, which users do not
    see. `matrix` takes θ to its part of the observations' predictions. `ridge` has the weight of
    each θ_j²/2 in the loss, which is 0 for an effect that is not penalised.
    """

    matrix: sp.csr_array
    ridge: Vector
    sizes: tuple[int, int, int, int]
    normalisers: int = 0

    @property
    def blocks(self) -> tuple[int, ...]:
        """The lengths of the five parts of θ."""
        return self.sizes[0], self.normalisers, *self.sizes[1:]

    @property
    def slices(self) -> list[slice]:
        """The places of the five parts in θ."""
        return [slice(*ends) for ends in pairwise([0, *accumulate(self.blocks)])]

    def with_normalisers(self, columns: sp.csr_array) -> EffectColumns:
        """These effects, with normalisers that have these columns."""
        if not (count := columns.shape[1]):
            return self
        place = self.sizes[0]
        matrix = sp.hstack([self.matrix[:, :place], columns, self.matrix[:, place:]], "csr")
        ridge = np.insert(self.ridge, place, np.zeros(count))
        return EffectColumns(matrix, ridge, self.sizes, count)

    def split(self, theta: Vector | None, shape: Shape) -> FittedEffects:
        """θ, by name. None is 0."""
        whole = np.zeros(len(self.ridge)) if theta is None else theta
        mean, _, *sides, coefficients = (whole[own] for own in self.slices)
        # A part that the problem does not have is empty here. An empty mean sums to 0.
        a, b = (side if side.size else np.zeros(k) for side, k in zip(sides, shape, strict=True))
        return FittedEffects(float(mean.sum()), a, b, coefficients)

    def joined(self, named: Mapping[str, Any] | FittedEffects) -> Vector:
        """θ, from a user's effects by name. Those that are left out are 0, as c is."""
        given = named._asdict() if isinstance(named, FittedEffects) else named
        names, parts = FittedEffects._fields, []
        if not isinstance(given, Mapping) or not set(given) <= set(names):
            raise ValueError(f"effects must be a dict with keys among {', '.join(names)}")
        for name, size in zip(names, self.sizes, strict=True):
            part = finite_array(f"effects[{name!r}]", np.ravel(given.get(name, np.zeros(size))), 1)
            # A part that the problem does not have may be given as zeros, as `split` gives it.
            if len(part) != size and (size or part.any()):
                raise ValueError(
                    f"effects[{name!r}] has {len(part):,} values, but the problem has {size:,}; "
                    "state the problem with the same effects as the answer"
                )
            parts.append(part[:size])
        return np.concatenate([parts[0], np.zeros(self.normalisers), *parts[1:]])

    def by_row_and_column(self, shape: Shape) -> tuple[sp.csr_array, sp.csr_array]:
        """The matrices that take θ to μ + a_i for each row, and to b_j for each column."""
        (n, m), width = shape, len(self.ridge)
        mean_size, c_size, a_size, b_size, _ = self.blocks
        mean_and_c = np.ones((n, mean_size)), sp.csr_array((n, c_size))
        by_row = sp.hstack([*mean_and_c, sp.eye_array(n, a_size)], "csr")
        by_col = sp.hstack([sp.csr_array((m, by_row.shape[1])), sp.eye_array(m, b_size)], "csr")
        # The rest of θ gets columns of zeros.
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
    adds Σ ridge·a_i²/2 + Σ ridge·b_j²/2 to the loss. μ and β are not penalised.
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

    def columns(self, cells: Entries) -> EffectColumns:
        """The matrix that takes θ = (μ, a, b, β) to its part of the predictions in these cells."""
        count, (n, m) = len(cells.rows), cells.shape
        if self.covariates is not None and self.covariates.shape[0] != count:
            raise ValueError(
                f"covariates must have one row for each of the {count:,} observations, but have "
                f"shape {self.covariates.shape}"
            )
        # There may be any number of covariates if they only indicate disjoint groups. With more
        # nonzeros than observations they cannot, so the limit on their number is applied at once.
        overlap = self.covariates is not None and (self.covariates != 0).sum() > count
        if (
            overlap
            and not self.stored
            and (error := excess_of_covariates(self.covariates.shape[1], count))
        ):
            raise error
        for name, ridge, size in zip(("rows", "columns"), self.ridge, (n, m), strict=True):
            if np.shape(ridge) not in ((), (size,)):
                raise OptionError("{ridge} has {} values for {} {}", len(ridge), size, name)
        sizes, row_starts = self.sizes((n, m)), np.arange(count + 1)
        # The blocks of β, b, a and μ are each put in front of the last. In the latter three, every
        # observation has a single 1, in the column of its own effect.
        blocks = [sp.csr_array((count, 0) if self.covariates is None else self.covariates)]
        for effect, size in (
            (cells.cols, sizes[2]),
            (cells.rows, sizes[1]),
            (0 * cells.rows, sizes[0]),
        ):
            if size:
                blocks.insert(0, sp.csr_array((np.ones(count), effect, row_starts), (count, size)))
        ridge_of_part = 0, *self.ridge, 0
        ridges = [np.full(k, ridge) for k, ridge in zip(sizes, ridge_of_part, strict=True) if k]
        return EffectColumns(sp.hstack(blocks, "csr"), np.concatenate([[], *ridges]), sizes)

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


#: What a problem without effects uses in their place. Its θ is empty.
NO_EFFECTS = Effects(mean=False, rows=False, cols=False)
