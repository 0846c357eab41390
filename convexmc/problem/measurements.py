"""Linear measurements of X, which stand in for observations of its cells."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import is_complex
from convexmc.interface.matrices import checked_coefficients, checked_matrix, require_ordinary_size
from convexmc.linalg.arrays import Indices, Shape
from convexmc.problem.observations import checked_shape, weighted_values
from convexmc.problem.space import Space, real_features
from convexmc.program.operators import Operator


class Measurements:
    """Measurement t says that (operator @ X.ravel())[t] is about values[t], with weight weights[t].

    `operator` is dense or sparse, with a column for each cell of X, which has this `shape`. `ravel`
    goes by rows, so cell (i, j) is column i·shape[1] + j. A complex operator, or complex values,
    make X complex. Nothing is conjugated.
    """

    #: The rows and columns of X have no labels, and messages count them from 0.
    row_labels = col_labels = None
    first_number = 0

    def __init__(
        self, operator: Any, values: ArrayLike, shape: Shape, weights: ArrayLike | None = None
    ) -> None:
        self.shape = checked_shape(shape)
        self.operator = checked_coefficients("operator", operator, self.shape)
        rows = range(self.operator.shape[0])
        self.values, self.weights = weighted_values(values, weights, True, operator=rows)
        self.is_complex = is_complex(self.operator) or is_complex(self.values)

    @staticmethod
    def rank_one(
        left: Any, right: Any, values: ArrayLike, weights: ArrayLike | None = None
    ) -> RankOneMeasurements:
        """The measurements left[t] @ X @ right[t], whose operator is never formed.

        Phase retrieval from the intensities y_t = |⟨a_t, x⟩|² is `rank_one(a.conj(), a, y)`, with
        X = xxᴴ.
        """
        return RankOneMeasurements(left, right, values, weights)

    def on(self, space: Space) -> Operator:
        """The operator, as a program takes it."""
        return space.combinations(self.operator)

    @property
    def empty_rows(self) -> Indices:
        """None, since no measurement belongs to a row or a column."""
        return np.zeros(0, int)

    empty_cols = empty_rows

    def cell_name(self, t: int) -> str:
        """Measurement t, as a message should name it."""
        return f"(measurement {t})"

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Measurements({len(self):,} of a {self.shape[0]:,} x {self.shape[1]:,} matrix)"


class RankOneMeasurements(Measurements):
    """What `Measurements.rank_one` gives. It has a `left` and a `right`, and no `operator`."""

    def __init__(
        self, left: Any, right: Any, values: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        left, right = (
            checked_matrix(side, name, allow_complex=True)
            for side, name in ((left, "left"), (right, "right"))
        )
        require_ordinary_size("left", left)
        require_ordinary_size("right", right)
        self.shape = left.shape[1], right.shape[1]
        rows = {"left": range(left.shape[0]), "right": range(right.shape[0])}
        self.values, self.weights = weighted_values(values, weights, True, **rows)
        self.is_complex = any(map(is_complex, (left, right, self.values)))
        # Only the real features are kept, and only once if they are the same, as in phase
        # retrieval.
        if self.is_complex:
            left = real_features(left)
            right = real_features(right.conj())
        same = left.shape == right.shape and type(left) is type(right) and not (left != right).sum()
        self._features = left, left if same else right

    @property
    def left(self) -> Any:
        """The matrix whose row t multiplies X from the left."""
        return self._complex(0).conj() if self.is_complex else self._features[0]

    @property
    def right(self) -> Any:
        """The matrix whose row t multiplies X from the right."""
        return self._complex(1) if self.is_complex else self._features[1]

    def on(self, space: Space) -> Operator:
        a, b = self._features
        if space.is_complex and not self.is_complex:
            a, b = real_features(a), real_features(b)
        return space.diagonal_of_product(a, b)

    def _complex(self, side: int) -> Any:
        features, size = self._features[side], self.shape[side]
        return features[:, :size] + 1j * features[:, size:]
