"""Recognising the DataFrames of pandas and polars, and reading their labels.

Both libraries are optional and slow to import. Whoever holds a DataFrame has loaded its library
already, so they are looked for in `sys.modules`.
"""

from __future__ import annotations

import sys
from typing import Any

from convexmc.problem.labels import Labels, label_text


def is_frame(table: Any) -> bool:
    """Whether `table` is a pandas or a polars DataFrame, found without loading either."""
    libraries = sys.modules.get("pandas"), sys.modules.get("polars")
    return any(isinstance(table, library.DataFrame) for library in libraries if library)


def as_pandas(table: Any) -> Any:
    """A polars DataFrame as a pandas one, with no need of pyarrow. Anything else is unchanged."""
    if not is_frame(table) or hasattr(table, "index"):  # only pandas has an index
        return table
    import pandas as pd

    frame = pd.DataFrame({column.name: column.to_numpy() for column in table})
    categorical = sys.modules["polars"].Categorical, sys.modules["polars"].Enum
    frame = frame.astype(
        {column.name: "category" for column in table if column.dtype in categorical}
    )
    # The names that polars gives to unnamed columns become those that pandas gives, 0, 1, 2, ...
    made_up = table.columns == [f"column_{j}" for j in range(table.width)]
    return frame.set_axis(pd.RangeIndex(table.width), axis=1) if made_up else frame


def axis_labels(table: Any, axis: int, wanted: Labels) -> Labels:
    """A DataFrame's index or columns, unless they are just the 0, 1, 2, ... that pandas made up.

    The result is None for those, and for anything but a DataFrame. `wanted` are the data's labels.
    If they are the same numbers in another order, either position or label could be meant, and that
    raises a ValueError.
    """
    if not is_frame(table):
        return None
    index = as_pandas(table).axes[axis]
    unnamed_range = isinstance(index, sys.modules["pandas"].RangeIndex) and index.name is None
    if not (unnamed_range and (index.start, index.step) == (0, 1)):
        return list(index)
    have, want = [*map(str, index)], [*map(label_text, wanted or ())]
    if have != want and set(have) == set(want):
        raise ValueError(
            "the candidate has pandas' default labels 0, 1, 2, ..., and the data have the same in "
            "another order; pass candidate.to_numpy() if position counts, or name the axis, as "
            "rename_axis does, if the labels do"
        )
    return None
