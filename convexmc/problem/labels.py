"""Matching the labels of rows and columns to those of the data.

One label can arrive in several forms: as 103 from Python, as "103" from a file, or as "103.0" from
a spreadsheet. So labels are always compared by their `label_text`.
"""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix

Labels: TypeAlias = Sequence[Hashable] | None

# The ways in which a program writes a whole number as a float.
_FLOAT_SPELLING = re.compile(
    r"""
    -?
    (0 | [1-9]\d*)          # Digits with no leading zero: "007.0" is a code, and not a number.
    [.,]                    # A decimal point, or a decimal comma.
    (
        0 | 00 | 0{4,}      # Zeros, as in "103.0". Not three: "103.000" may mean 103 thousand.
        | \d+ [eE] \+ \d\d  # Or digits and an exponent, as in "1.03e+02".
    )
    """,
    re.ASCII | re.VERBOSE,
)

#: The `OptionError` template for two labels that differ only in letter case. Its facts are where
#: they were found, and then the two labels.
CASE_QUESTION = (
    '{}: {!r} differs from {!r} only in letter case; pass {case:"ignore"} if they are one label, '
    'or {case:"keep"} if they are two'
)


def label_text(label: Any) -> str:
    """The text by which a label is compared: its `tidy_text`, with 103.0 written as 103."""
    text = tidy_text(label)
    if _FLOAT_SPELLING.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number == int(number):  # "1.035e+02" has such a spelling, but is not whole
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
        # A label that repeats has kept only its last position.
        if repeated := [text for k, text in enumerate(texts) if self._places[text] != k]:
            raise ValueError(f"the data have the label {repeated[0]!r} more than once")
        #: The data's spelling of each label, by its text without letter case.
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
            # The twin is a label of the data that differs only in case, or else the text itself.
            twin = self._spellings.get(text.casefold(), text)
            if twin != text and case != "ignore":
                raise OptionError(CASE_QUESTION, "a pair", text, twin)
            text = twin
        return self._places.get(text, len(self._places))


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
