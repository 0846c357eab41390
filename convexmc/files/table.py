"""A file's observations, together with how they were read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from convexmc.files.options import Options
from convexmc.interface.checks import require_room
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Indices, Matrix
from convexmc.problem.observations import Observations


@dataclass(frozen=True, eq=False)
class Source:
    """The cells of a wide table as they were read, and the columns of it that form the matrix.

    `left_out` names the other columns, apart from that of the row labels.
    """

    header: list[str] | None
    cells: NDArray[Any]
    matrix_columns: Indices
    left_out: list[str]


@dataclass(frozen=True, eq=False)
class Table:
    """`data`, and in `description` a sentence on how it was read.

    `layout` is "long", "wide", "sparse" (Matrix Market coordinates) or "array". `names` are the
    names of the row, column and value. `source`, and `options` with the separator, decimal mark
    and codes that were found, let an output be written as the input was. In a column j that is
    among `words`, the value k stands for words[j][k]. A column j among `codes` is written wholly
    in words that have numbers, and codes[j] has the word for each; j = m is a new column.
    """

    data: Observations
    layout: str
    description: str
    names: tuple[str, ...] = ("row", "column", "value")
    source: Source | None = None
    options: Options = field(default_factory=Options)
    words: dict[int, list[Any]] = field(default_factory=dict)
    codes: dict[int, dict[float, Any]] = field(default_factory=dict)

    def labels(self) -> tuple[list[str], list[str]]:
        """The row and column labels as text. Where the file has none, the numbers from 1."""
        data, (n, m) = self.data, self.data.shape
        rows, cols = data.row_labels or range(1, n + 1), data.col_labels or range(1, m + 1)
        return [*map(str, rows)], [*map(str, cols)]

    def require_order(self, structure: str, name: str = "the table") -> None:
        """Refuse labels whose order would give the matrix another structure than is meant."""
        (rows, cols), is_long = self.labels(), self.layout == "long"
        if structure in ("symmetric", "semidefinite"):
            shared = set(self.data.row_labels or ()) & set(self.data.col_labels or ())
            is_in_order = rows == cols or not (is_long or shared or set(rows) == set(cols))
            needed = "the same labels, in the same order, for its rows and its columns"
        else:
            is_in_order = not is_long or (_count_up(rows) and _count_up(cols))
            needed = "consecutive whole numbers as the labels of its rows and its columns"
        if not is_in_order:
            raise OptionError(
                "{structure:{0}} goes by position, so {1} needs {2}; in a long table, a line with "
                "no value adds its labels",
                *(f'"{structure}"', name, needed),
            )

    def to_dense(self) -> Matrix:
        """The whole matrix. Refuses one with holes, but a sparse matrix is 0 where not stored."""
        data, (n, m) = self.data, self.data.shape
        require_dense(n, m)
        cells = np.ravel_multi_index((data.rows, data.cols), (n, m))
        if self.layout != "sparse":
            counts = np.bincount(cells, minlength=n * m)
            if counts.max() > 1:
                repeated = data.cell_name(int(np.argmax(counts[cells])))
                raise ValueError(f"a whole matrix is needed, but cell {repeated} is given twice")
            if len(data) < n * m:
                i, j = divmod(int(np.argmin(counts)), m)
                rows, cols = self.labels()
                raise ValueError(
                    f"a whole matrix is needed, but {n * m - len(data):,} of its cells are "
                    f"missing, the first in row {rows[i]}, column {cols[j]}"
                )
        return np.asarray(sp.coo_array((data.values, (data.rows, data.cols)), (n, m)).toarray())


def _count_up(labels: list[str]) -> bool:
    return all(map(str.isdecimal, labels)) and set(np.diff([*map(int, labels)])) <= {1}


def require_dense(n: int, m: int) -> None:
    """Refuse a matrix that is too large to hold whole."""
    advice = "list the observed cells in a long CSV or Matrix Market file"
    require_room(n, m, advice + ", or give a candidate's factors")
