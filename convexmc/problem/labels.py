"""The labels of rows and columns: those that a DataFrame has, and matching them to the data's."""

from __future__ import annotations

import datetime
import re
import sys
import unicodedata
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix

Labels: TypeAlias = Sequence[Hashable] | None

# This matches the ways to write a whole number as a float, such as "103.0", "103,00" and
# "1.03e+02". Exactly three zeros are left out, since "103.000" may mean 103 thousand.
_looks_like_float = re.compile(r"-?(0|[1-9]\d*)[.,](0|00|0{4,}|\d+[eE]\+\d\d)", re.ASCII).fullmatch

#: The `OptionError` template for two labels that differ only in letter case. Its facts are where
#: they were found, and then the two labels.
CASE_QUESTION = (
    '{}: {!r} differs from {!r} only in letter case; pass {case:"ignore"} if they are one label, '
    'or {case:"keep"} if they are two'
)


def is_frame(table: Any) -> bool:
    """Whether `table` is a pandas or a polars DataFrame, found without loading either."""
    loaded = filter(None, map(sys.modules.get, ("pandas", "polars")))
    return any(isinstance(table, library.DataFrame) for library in loaded)


def as_pandas(table: Any) -> Any:
    """A polars DataFrame as a pandas one, with no need of pyarrow. Anything else is unchanged."""
    if not is_frame(table) or hasattr(table, "index"):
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


def label_text(label: Any) -> str:
    """The text by which a label is compared: its `tidy_text`, with 103.0 written as 103."""
    text = tidy_text(label)
    if _looks_like_float(text) and (number := Decimal(text.replace(",", "."))) == int(number):
        return str(int(number))
    return text


def tidy_text(label: Any) -> str:
    """A label as text, without the differences that nobody sees.

    Those are surrounding space, the way an accent or a space is encoded, a time of midnight after a
    date, and whether a number or a date is NumPy's or Python's.
    """
    if isinstance(label, tuple):  # from a MultiIndex, whose numbers may be NumPy's or Python's
        label = tuple(part.item() if isinstance(part, np.number) else part for part in label)
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]").item()
    if isinstance(label, datetime.datetime):
        return str(label).removesuffix(" 00:00:00")
    text = str(label)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip()


class LabelIndex:
    """The positions of the labels of the data's rows, or of its columns, by their `label_text`."""

    def __init__(self, labels: Sequence[Hashable]) -> None:
        texts = [*map(label_text, labels)]
        self._places = {text: k for k, text in enumerate(texts)}
        if repeated := [text for k, text in enumerate(texts) if self._places[text] != k]:
            raise ValueError(f"the data have the label {repeated[0]!r} more than once")
        self._spellings = {text.casefold(): text for text in texts}
        # The labels of a MultiIndex are tuples. With any other labels, a tuple lists several.
        self._single_label_types = (
            (str, bytes, tuple) if isinstance(labels[0], tuple) else (str, bytes)
        )

    def find(self, wanted: Any, case: str | None) -> Any:
        """The position of a label, or a list for many. An unknown label is one past the end.

        `case` says whether to "keep" or to "ignore" a difference in letter case alone. With None,
        such a difference raises an error that asks which is meant.
        """
        if not isinstance(wanted, self._single_label_types) and np.iterable(wanted):
            return [self.find(label, case) for label in wanted]
        text = label_text(wanted)
        if text not in self._places and case != "keep":
            twin = self._spellings.get(text.casefold(), text)
            if twin != text and case != "ignore":
                raise OptionError(CASE_QUESTION, "a pair", text, twin)
            text = twin
        return self._places.get(text, len(self._places))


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


def in_order(matrix: Matrix, found: Labels, wanted: Labels) -> Matrix:
    """The rows of a candidate's `matrix`, which are labelled `found`, in the data's order `wanted`.

    A candidate is an answer that a user gives to be judged, so its labels must match the data's one
    to one. Labels are compared as text, which is all that a file keeps. Without them, position
    counts.
    """
    if found is None or wanted is None:
        return matrix
    have, want = [*map(label_text, found)], [*map(label_text, wanted)]
    if have == want:
        return matrix
    place = {label: k for k, label in enumerate(have)}
    if (lacking := next((label for label in want if label not in place), None)) is not None:
        raise ValueError(
            f"the candidate lacks the data's label {lacking!r}, and has labels like {have[0]!r} "
            "there; label it as the data are, or leave the labels out and keep the data's order"
        )
    if not len(have) == len(want) == len(set(want)):
        raise ValueError(
            f"the candidate's {len(have):,} labels cannot be matched one to one with the data's "
            f"{len(want):,}"
        )
    return matrix[[place[label] for label in want]]


def picked(matrix: Any, found: Labels, wanted: Labels, name: str) -> Any:
    """The rows of `matrix`, which are labelled `found`, that have the data's labels `wanted`.

    They come in the data's order. Unlike `in_order`, this allows other rows, and drops them. If
    either side has no labels, the matrix is unchanged. `name` is what an error calls it.
    """
    if found is None or wanted is None:
        return matrix
    place = {label_text(label): k for k, label in enumerate(found)}
    want = [*map(label_text, wanted)]
    if (lacking := next((label for label in want if label not in place), None)) is not None:
        raise ValueError(
            f"{name} has no line for {lacking!r}, and has labels like {found[0]!r}; label it as "
            "the data are"
        )
    if len(place) < len(found):
        raise ValueError(f"{name} has more than one line with the same label")
    return matrix[[place[label] for label in want]]
