"""The checks that turn a user's numbers and arrays into ours, or else name what is wrong."""

from __future__ import annotations

import math
import sys
from collections.abc import Sized
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.linalg.arrays import Indices

#: The most cells that any function here will hold in one dense array (1.6 GB).
MAX_DENSE_CELLS = 200_000_000


def real_array(name: str, array: ArrayLike, ndim: int, copy: bool = True) -> NDArray[np.float64]:
    """Return `array` in double precision, with NaN where it is masked or is pandas.NA."""
    if sp.issparse(array):
        raise ValueError(f"{name} is a sparse matrix, but must be dense; call its toarray()")
    try:
        given: Any = array if isinstance(array, np.ndarray) else np.ma.asarray(array)
        if given.dtype.kind in "cMm":  # complex numbers, dates and durations
            raise TypeError(f"got {given.dtype}")
        # With copy=None NumPy copies only if it must, where copy=False would raise an error.
        result = np.array(nan_for_na(given), dtype=np.float64, copy=copy or None)
        if np.ma.is_masked(given):
            result = np.where(given.mask, np.nan, result)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
    _require_dimensions(name, result, ndim)
    return result


def nan_for_na(array: Any) -> Any:
    """An array of objects with NaN in place of pandas.NA. Anything else is unchanged."""
    pandas = sys.modules.get("pandas")  # if it is not loaded, nothing can be its NA
    if pandas and isinstance(array, np.ndarray) and array.dtype == object:
        return np.where(pandas.isna(array), np.nan, array)
    return array


def finite_array(name: str, array: ArrayLike, ndim: int, copy: bool = True) -> NDArray[np.float64]:
    """Return `array`, read-only and in double precision, refusing NaN and inf.

    Without a `copy`, it may be the caller's own array that becomes read-only.
    """
    result = real_array(name, array, ndim, copy)
    require(name, result, np.isfinite(result), "must be finite")
    result.flags.writeable = False
    return result


def is_complex(array: Any) -> bool:
    """Whether a dense or sparse array, or nested lists, hold complex numbers."""
    try:
        given = array if sp.issparse(array) else np.asarray(array)
    except ValueError:  # the lists are ragged, which the check that follows will say
        return False
    if given.dtype == object:  # as when None marks a hole
        return any(isinstance(x, complex | np.complexfloating) for x in given.flat)
    return bool(np.iscomplexobj(given))


def finite_numbers(name: str, array: ArrayLike, ndim: int, copy: bool = True) -> NDArray[Any]:
    """As `finite_array`, but an array of a complex type stays complex."""
    if sp.issparse(array) or not is_complex(array):
        return finite_array(name, array, ndim, copy)
    result = np.array(np.ma.filled(array, np.nan), dtype=np.complex128, copy=copy or None)
    _require_dimensions(name, result, ndim)
    require(name, result, np.isfinite(result), "must be finite")
    result.flags.writeable = False
    return result


def _require_dimensions(name: str, array: NDArray[Any], ndim: int) -> None:
    if array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional, but has shape {array.shape}")


def weight_array(name: str, array: ArrayLike, ndim: int = 1) -> NDArray[np.float64]:
    """As `finite_array`, for weights: none is negative, and some are positive."""
    result = finite_array(name, array, ndim)
    require(name, result, result >= 0, "must not be negative")
    if not result.any():
        raise ValueError(f"{name} must hold at least one positive weight")
    return result


def index_vector(
    name: str, array: ArrayLike, size: int | None = None, copy: bool = True
) -> Indices:
    """Return `array`, read-only, as indices from 0 up to, but not including, `size`."""
    given = np.asarray(array)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise ValueError(
            f"{name} must be a 1-dimensional array of integers, "
            f"but has shape {given.shape} and type {given.dtype}"
        )
    if given.dtype.kind == "f":
        require(name, given, given == np.floor(given), "must be whole numbers")
    require(name, given, given >= 0, "is out of range: indices start at 0")
    limit = np.iinfo(np.int64).max if size is None else size
    require(name, given, given < limit, f"is out of range: indices must be below {limit}")
    result = given.astype(np.int64, copy=copy)
    result.flags.writeable = False
    return result


def nonnegative(name: str, number: float) -> float:
    """Return `number` as a float, refusing anything that is negative, NaN or inf."""
    if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
        raise OptionError(
            "{" + name + "} must be a finite number that is not negative, got {}", number
        )
    return float(number)


def require_count(name: str, number: int, least: int = 1, most: float = math.inf) -> None:
    """Refuse anything but an integer from `least` to `most`."""
    if not (isinstance(number, Integral) and least <= number <= most):
        limits = f", at least {least}" * (least > 1) + f", at most {most:,}" * (most < math.inf)
        raise OptionError("{" + name + "} must be a positive integer{}, got {}", limits, number)


def require_same_length(**arrays: Sized) -> None:
    """Refuse arrays of unequal length, and name each."""
    if len(set(map(len, arrays.values()))) > 1:
        found = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise ValueError(f"the arrays must have the same length, but {found}")


def require_room(n: int, m: int, advice: str) -> None:
    """Refuse to hold an n × m matrix whole if it is too large, and say what to do instead."""
    if n * m > MAX_DENSE_CELLS:
        raise TooLargeError(
            f"a dense copy of a {n:,} x {m:,} matrix is past the limit of {MAX_DENSE_CELLS:,} "
            f"cells; {advice}"
        )


def require(name: str, array: NDArray[Any], holds: NDArray[np.bool_], rule: str) -> None:
    """Raise a ValueError that quotes the first entry of `array` where `holds` is false."""
    if not holds.all():
        where = np.unravel_index(np.argmin(holds), holds.shape)  # argmin finds the first False
        position = ", ".join(str(index) for index in where)
        entry = "NaN" if np.isnan(array[where]) else array[where]
        raise ValueError(f"{name} {rule}, but {name}[{position}] is {entry}")
