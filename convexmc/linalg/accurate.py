"""Matrix products that are right to the last digit, in double precision alone.

Each factor is split into a head, which is a short whole multiple of one power of two, and a small
tail. The heads' product has no rounding at all, in whatever order it is summed. Only the products
with a tail are rounded, and they are about a million times smaller (Ozaki, Ogita, Oishi and Rump,
Numerical Algorithms 59, 2012). No type wider than a double is needed, so the bounds are as tight on
one platform as on another.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, UNDERFLOW, Matrix, longest_row

_DIGITS = 53  # the binary digits of a double
_BLOCK = 2**20  # numbers of a dense matrix that are split at a time, since each gets a few copies


class Enclosure(NamedTuple):
    """Each entry of an array is within `radius` of `midpoint`."""

    midpoint: Matrix
    radius: Matrix

    @classmethod
    def joined(cls, pieces: Iterable[Enclosure]) -> Enclosure:
        """The enclosure of the pieces, one after another."""
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


def accurate_product(left: Any, right: Matrix) -> Enclosure:
    """An enclosure of left @ right, where `left` is dense, or sparse in CSR or CSC form."""
    if not sp.issparse(left) and len(left) > 1 and left.size > _BLOCK:
        halves = (accurate_product(half, right) for half in np.array_split(left, 2))
        return Enclosure.joined(halves)
    terms = max(longest_row(left), 1)
    # Heads of this many digits have products whose sum still fits in a double.
    digits = (_DIGITS - terms.bit_length()) // 2
    (left_head, left_tail), (right_head, right_tail) = _split(left, digits), _split(right, digits)
    exact = left_head @ right_head
    rest = left_head @ right_tail + left_tail @ right
    size_of_rest = abs(left_head) @ abs(right_tail) + abs(left_tail) @ abs(right)
    total, lost = _two_sum(exact, rest)
    # The error is what the last sum lost, plus the rounding of `rest`, whose inner products have
    # `terms` terms. The extra multiples of ε allow for the sum in `rest` and for rounding here.
    radius = (1 + 2 * EPS) * abs(lost) + (terms + 2) * EPS * size_of_rest + UNDERFLOW
    return Enclosure(total, radius)


def _split(array: Any, digits: int) -> tuple[Any, Any]:
    """A head and a tail whose sum is the array.

    The head's entries are whole multiples of one power of two, and at most 2^digits times it.
    """
    if sp.issparse(array):
        # Each has its own copy of the indices, which SciPy may sort in place.
        head, tail = array.copy(), array.copy()
        head.data, tail.data = _split(array.data, digits)
        return head, tail
    exponent = math.frexp(np.abs(array).max(initial=0.0))[1] - digits
    head = np.ldexp(np.trunc(np.ldexp(array, -exponent)), exponent)
    return head, array - head


def _two_sum(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """The rounded sum, and exactly what it lost (Knuth's TwoSum)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
