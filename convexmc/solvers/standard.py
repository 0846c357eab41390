"""The standard form that solvers work in, and the way there and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from convexmc.linalg.arrays import Matrix, Shape, power_of_two
from convexmc.problem.fit import Fit
from convexmc.problem.forms import Lines, Problem
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells, renumbered
from convexmc.proof.certificate import Candidate

T = TypeVar("T")
Pair = tuple[Matrix, Matrix]


class Standard:
    """`problem` is the given problem with the same optima, rearranged and rescaled.

    It has no empty row or column and no observation of weight 0. It has at least as many rows as
    columns, both in order of falling number of observations, which are sorted by row and then by
    column. Its values, observation weights and norm weights are of size about 1. A lam, radius or
    budget that is far larger than makes any difference is cut down to one with the same optimum.
    """

    def __init__(self, given: Problem) -> None:
        self._given, data = given, given.data
        kept = slice(None) if data.weights.all() else np.flatnonzero(data.weights)
        (row_ids, rows), (col_ids, cols) = renumbered(data.rows[kept]), renumbered(data.cols[kept])
        self._ids, self._transposed = (row_ids, col_ids), len(row_ids) < len(col_ids)
        (rows, cols), shape = self._turned(rows, cols), self._turned(len(row_ids), len(col_ids))
        order = np.argsort(Cells(rows, cols, shape).flat)
        self._order = order if isinstance(kept, slice) else kept[order]

        values, weights = data.values[self._order], data.weights[self._order]
        unit = power_of_two(math.sqrt(values @ values / len(values)))
        weight_unit = power_of_two(float(weights.mean()))
        rescaled = (loss := given.fit.loss.subset(self._order)).rescaled(unit)
        (loss, loss_unit), unit = rescaled or (loss, 1.0), unit if rescaled else 1.0
        loss_unit *= weight_unit
        norm, side_units = given.norm.restricted(data.shape, *self._ids), [1.0, 1.0]
        if self._transposed:
            norm = norm.transposed(self._turned(*shape))
        if norm.fixed:
            p, q = norm.weights(shape)
            side_units = [power_of_two(float(p.mean())), power_of_two(float(q.mean()))]
            norm = WeightedTraceNorm(p / side_units[0], q / side_units[1])
        tilt = math.sqrt(side_units[1]) / math.sqrt(side_units[0])  # keeps the factors balanced
        self._factor_units = math.sqrt(unit * tilt), math.sqrt(unit / tilt)
        self._dual_unit = loss_unit / unit
        norm_unit = unit * math.sqrt(side_units[0]) * math.sqrt(side_units[1])

        values, weights = values / unit, weights / weight_unit
        data = Observations(rows[order], cols[order], values, shape, weights, copy=False)
        self.problem = given.rescaled(Fit(data, loss), norm, loss_unit, norm_unit)

    def lower(self, candidate: Candidate) -> Candidate:
        """A candidate for the given problem, as one for the standard problem."""
        left, right = self._pick(candidate.left, candidate.right)
        return Candidate(
            left / self._factor_units[0],
            right / self._factor_units[1],
            candidate.dual[self._order] / self._dual_unit,
            candidate.weights and self._pick(*candidate.weights),
        )

    def lift(self, candidate: Candidate) -> Candidate:
        """A candidate for the standard problem, as one for the given problem."""
        dual = np.zeros(len(self._given.data))
        dual[self._order] = candidate.dual
        dual *= self._dual_unit
        a, b = self._factor_units
        left = np.multiply(candidate.left, a, dtype=float)
        right = np.multiply(candidate.right, b, dtype=float)
        weights = None if self._given.norm.fixed else candidate.weights
        return Candidate(*self._spread(left, right), dual, weights and self._spread(*weights))

    def _turned(self, first: T, second: T) -> tuple[T, T]:
        return (second, first) if self._transposed else (first, second)

    def _pick(self, left: Matrix, right: Matrix) -> Pair:
        return self._turned(left[self._ids[0]], right[self._ids[1]])

    def _spread(self, left: Matrix, right: Matrix) -> Pair:
        return _embedded(self._turned(left, right), self._ids, self._given.data.shape)


def expanded(problem: Problem, candidate: Candidate) -> Candidate:
    """A candidate for `problem.compact`, as one for `problem`: with zeros in the empty lines."""
    (compact, *lines), shape = problem.compact, problem.data.shape
    if compact is problem:
        return candidate
    left, right = _embedded((candidate.left, candidate.right), lines, shape)
    weights = candidate.weights and _embedded(candidate.weights, lines, shape)
    return Candidate(left, right, candidate.dual, weights)


def _embedded(pair: Pair, lines: Sequence[Lines], shape: Shape) -> Pair:
    """A pair of factors or weights for `shape`: `pair` in the given lines, and 0 in the rest."""
    left, right = (np.zeros((size, *pair[0].shape[1:])) for size in shape)
    left[lines[0]], right[lines[1]] = pair
    return left, right
