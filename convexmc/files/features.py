"""A file of features, with one line for each row, or each column, of the data."""

from pathlib import Path
from typing import Any

import scipy.sparse as sp

from convexmc.files.options import Options
from convexmc.files.reader import errors_from, read_file
from convexmc.problem.labels import Labels, label_text

_BY_POSITION = {".npy", ".mtx", ".mat"}  # formats that hold no labels


def read_features(path: str, labels: Labels, encoding: str) -> Any:
    """The features in the order of `labels`, which a table's first column holds.

    Lines with other labels are left out. Where the data or the format have none, position counts.
    """
    options = Options(encoding=encoding)
    if is_table := not _BY_POSITION & {suffix.lower() for suffix in Path(path).suffixes}:
        first = None if labels is None else 1
        options = Options(layout="wide", labels=first, ignore="none", encoding=encoding)
    with errors_from(path):
        table = read_file(Path(path), options)
        data = table.data
        sparse = table.layout == "sparse"
        matrix = sp.csr_array(data.cells.adjoint(data.values)) if sparse else table.to_dense()
        if labels is None or not is_table:
            return matrix
        place = {label_text(label): k for k, label in enumerate(data.row_labels or ())}
        wanted = [*map(label_text, labels)]
        for lacking in (label for label in wanted if label not in place):
            raise ValueError(
                f"it has no line for {lacking!r}; its first column must hold the labels"
            )
        if len(place) < data.shape[0]:
            raise ValueError("a label has more than one line")
        return matrix[[place[label] for label in wanted]]
