"""Gaussian elimination on sparse vectors of fractions, which has no rounding."""

from __future__ import annotations

from fractions import Fraction
from typing import TypeAlias

#: The entries of a vector by their positions. Any that is left out is 0.
SparseVector: TypeAlias = dict[int, Fraction]

_MAX_WORK = 1_000_000  # operations on short fractions, which take a few seconds
_SHORT_BITS = 128


def dependency(vectors: dict[int, SparseVector]) -> SparseVector:
    """Nonzero weights for some of the vectors, by their keys, under which they sum to exactly 0.

    There are none if the vectors are independent, or if finding out would take too long.
    """
    # Each reduced vector is kept with its pivot, and with the weights that give it.
    reduced: list[tuple[int, SparseVector, SparseVector]] = []
    work = 0
    for key in sorted(vectors, key=lambda key: len(vectors[key])):  # short ones cause least fill
        vector = {k: entry for k, entry in vectors[key].items() if entry}
        weights = {key: Fraction(1)}
        for pivot, earlier, earlier_weights in reduced:
            work += 1
            if pivot in vector:
                multiple = vector[pivot] / earlier[pivot]
                _subtract(vector, multiple, earlier)
                _subtract(weights, multiple, earlier_weights)
                words = 1 + multiple.denominator.bit_length() // _SHORT_BITS
                work += (len(earlier) + len(earlier_weights)) * words
        if not vector:
            return weights
        if work > _MAX_WORK:
            break
        reduced.append((min(vector), vector, weights))
    return {}


def _subtract(vector: SparseVector, multiple: Fraction, other: SparseVector) -> None:
    """Take a multiple of the other vector from this one, in place, and store no 0."""
    for k, entry in other.items():
        if left := vector.pop(k, 0) - multiple * entry:
            vector[k] = left
