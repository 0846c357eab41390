"""A file of features, with one line for each row, or each column, of the data."""

from pathlib import Path
from typing import Any

import scipy.sparse as sp

from convexmc.files.options import Options
from convexmc.files.reader import errors_from, read_file
from convexmc.interface.errors import OptionError
from convexmc.problem.labels import Labels, picked

_BY_POSITION = {".npy", ".mtx", ".mat"}  # formats that hold no labels
_ANSWERS = dict.fromkeys(["true", "yes"], 1) | dict.fromkeys(["false", "no"], 0)
_PLAIN = (
    "a file of features needs a header of words and only numbers, after a first column of labels "
    "if the data have labels"
)


def read_features(path: str, labels: Labels, encoding: str) -> Any:
    """The features in the order of `labels`, which a table's first column holds.

    Lines with other labels are left out. Where the data or the format have none, position counts.
    """
    options = Options(encoding=encoding)
    if is_table := not _BY_POSITION & {suffix.lower() for suffix in Path(path).suffixes}:
        labelled: dict[str, Any] = {"labels": 1, "ignore": "none"} if labels else {}
        options = Options(layout="wide", codes=_ANSWERS, encoding=encoding, **labelled)
    with errors_from(path):
        try:
            table = read_file(Path(path), options)
        except OptionError as error:  # whose way out is a flag for the data's file
            raise ValueError(f"{error.cause}; {_PLAIN}") from None
        if table.source and table.source.left_out:
            raise ValueError(
                f"column {table.source.left_out[0]} holds text, and features are numbers; replace "
                "it by a column of 0 and 1 for each of its words, or remove it"
            )
        data, sparse = table.data, table.layout == "sparse"
        matrix = sp.csr_array(data.cells.adjoint(data.values)) if sparse else table.to_dense()
    return picked(matrix, data.row_labels, labels, path) if is_table else matrix
