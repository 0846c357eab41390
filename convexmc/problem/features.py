"""X seen through features of the rows and of the columns: the prediction is A X Bᵀ."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import scipy.sparse as sp

from convexmc.interface.matrices import checked_matrix, require_ordinary_size
from convexmc.problem.frames import axis_labels
from convexmc.problem.labels import Labels, picked
from convexmc.problem.observations import Observations
from convexmc.program.operators import Entries, ThroughFeatures


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """The matrices A and B, dense or sparse, with one row for each row and column of the data.

    Cell (i, j) is predicted by (A X Bᵀ)[i, j], and the norm is that of X. None is the identity.
    The rows of a DataFrame are matched to the data's by label, if both have labels.
    """

    rows: Any = None
    cols: Any = None
    _labels: dict[str, Labels] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for name in "rows", "cols":
            if (given := getattr(self, name)) is not None:
                self._labels[name] = axis_labels(given, 0, None)
                matrix = checked_matrix(given, f"features.{name}")
                require_ordinary_size(f"features.{name}", matrix)
                object.__setattr__(self, name, matrix)

    def aligned(self, data: Observations) -> Features:
        """The features in the order of the data's labels."""
        labels = {"rows": data.row_labels, "cols": data.col_labels}
        if not any(found and labels[name] for name, found in self._labels.items()):
            return self
        sides = zip(labels, self.sides, strict=True)
        return Features(
            *(
                picked(matrix, self._labels.get(name), labels[name], f"features.{name}")
                for name, matrix in sides
            )
        )

    def through(self, cells: Entries) -> ThroughFeatures:
        """The operator that takes X to its predictions in these cells."""
        sides = []
        for name, side, size in zip(("row", "column"), self.sides, cells.shape, strict=True):
            if side is not None and side.shape[0] != size:
                raise ValueError(
                    f"the {name} features must have one row for each of the data's {size:,} "
                    f"{name}s, but have shape {side.shape}"
                )
            sides.append(sp.eye_array(size, format="csr") if side is None else side)
        return ThroughFeatures(cells, *sides)

    @property
    def sides(self) -> tuple[Any, Any]:
        """The pair (A, B), with None for a side that has no features."""
        return self.rows, self.cols

    def __repr__(self) -> str:
        rows, cols = (None if side is None else side.shape for side in self.sides)
        return f"Features(rows={rows}, cols={cols})"
