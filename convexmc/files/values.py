"""The checks that the values of a long or a wide table must pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convexmc.files.cells import Notation, as_text, is_number
from convexmc.linalg.arrays import Indices, Matrix

# Numbers that surveys and instruments write in place of a missing value.
_STAND_INS = (99, 999, 9999, 99999, -9, -99, -999, -9999, -99999)


def require_numbers(
    values: Matrix,
    cells: NDArray[Any],
    lines: Indices,
    names: Sequence[str],
    notation: Notation,
    remedy: str,
) -> None:
    """Refuse the first cell that is neither a finite number nor missing."""
    if not (wrong := np.isinf(values)).any():
        return
    i, j = divmod(int(np.argmax(wrong)), wrong.shape[1])
    text = as_text(cells[i, j])
    where = f"line {lines[i]}, column {names[j]}: {text[:60]!r}"
    if notation.decimal and is_number(text) and {".", ","} & set(text):
        raise ValueError(f"{where} does not fit the decimal mark {notation.decimal!r}; correct it")
    if any(map(str.isdigit, text)):  # so it is hardly a mark for a missing value
        raise ValueError(
            f"{where} is not a finite number; write it with no unit, currency or other text, or "
            f"pass {remedy.format(name=names[j])}"
        )
    mark = text if len(text) < 20 and not {",", '"', "\n"} & set(text) else "MARK"
    raise ValueError(
        f'{where} is not a finite number; correct it, or pass missing="{mark}" if it marks a '
        f"missing value, or {remedy.format(name=names[j])}"
    )


def refuse_stand_ins(values: Matrix, lines: Indices) -> None:
    """Refuse a repeated number like 99 that is far from all else in most columns that hold it."""
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    for number in _STAND_INS:
        if not low <= number <= high or np.count_nonzero(hits := values == number) < 2:
            continue
        others = np.where(hits, np.nan, values)
        least, most = np.fmin.reduce(others), np.fmax.reduce(others)
        apart = np.maximum(number - most, least - number) > most - least
        if 2 * hits[:, apart].sum() > hits.sum():
            raise ValueError(
                f"line {lines[np.argmax(hits.any(axis=1))]}: {number} occurs {hits.sum():,} times, "
                f'far from the other values; pass missing="{number}" if it marks a missing value, '
                'or missing="none" if it is a real one'
            )
