"""Fills, written into a copy of the DataFrame that had the holes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convexmc.completion.coding import Words, nearest_word
from convexmc.linalg.arrays import Matrix, Vector


def filled_frame(
    frame: Any,
    positions: Sequence[int],
    table: Matrix,
    holes: Any,
    words: Mapping[int, Words],
    typed: bool = False,
) -> Any:
    """A copy of `frame`, in which each column j of `table` that had `holes` stands at positions[j].

    A column among `words` keeps its type and its cells, and gets words in its holes. If `typed`,
    any other keeps them too, where that type can hold the fills.
    """
    polars = hasattr(frame, "with_columns")
    filled = frame if polars else frame.copy()
    for j in np.flatnonzero(holes.any(axis=0)).tolist():
        name, new = frame.columns[positions[j]], table[:, j]
        column = frame[name] if polars else frame.iloc[:, positions[j]]
        if j in words or (typed and _can_hold(column, new, holes[:, j])):
            cells = column.to_list()
            for i in np.flatnonzero(holes[:, j] & ~np.isnan(new)):
                cells[i] = nearest_word(words[j], new[i]) if j in words else new[i]
            new = _in_type_of(column, cells)
        if polars:
            filled = filled.with_columns(**{name: new})
        else:
            filled.isetitem(positions[j], new)
    return filled


def _can_hold(column: Any, new: Vector, holes: Any) -> bool:
    """Whether `new` only fills the holes of a pandas column of integers or categories, in kind."""
    fills, dtype = new[holes], column.dtype
    if dtype == "category":
        return bool(np.isin(new, dtype.categories).all())
    if dtype.kind not in "iu":
        return False
    ends = np.iinfo(dtype.type)
    fits = (ends.min <= fills) & (fills < ends.max + 1.0) & (fills % 1 == 0)
    return bool(fits.all() and np.array_equal(column[~holes].to_numpy(float), new[~holes]))


def _in_type_of(column: Any, cells: list[Any]) -> Any:
    """The cells as a column of the same type, unless that is only the type of having no value."""
    if not hasattr(column, "isna"):  # polars
        return type(column)(cells, dtype=column.dtype if column.count() else None)
    new = type(column)(cells, index=column.index, dtype=object)
    if column.dtype == "category":
        added = [word for word in new.dropna().unique() if word not in column.cat.categories]
        return new.astype(column.cat.add_categories(added).dtype).array
    return (new.astype(column.dtype) if column.count() else new.infer_objects()).array
