"""The standard form that solvers work in, and the way there and back."""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix, Vector, power_of_two
from convexmc.problem.forms import Lines, Problem
from convexmc.problem.norms import Norm, WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells
from convexmc.proof.certificate import Candidate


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
        lines = [
            _renumber(index[kept], size)
            for index, size in zip((data.rows, data.cols), data.shape, strict=True)
        ]
        self._sides = (0, 1) if len(lines[0][0]) >= len(lines[1][0]) else (1, 0)
        self._ids = [lines[side][0] for side in self._sides]
        rows, cols = (lines[side][1] for side in self._sides)
        shape = len(self._ids[0]), len(self._ids[1])
        order = np.argsort(Cells(rows, cols, shape).flat)
        self._order = order if isinstance(kept, slice) else kept[order]

        values, weights = data.values[self._order], data.weights[self._order]
        unit = power_of_two(math.sqrt(values @ values / len(values)))
        weight_unit = power_of_two(float(weights.mean()))
        rescaled = given.loss.rescaled(unit)
        (loss, loss_unit), unit = rescaled or (given.loss, 1.0), unit if rescaled else 1.0
        loss_unit *= weight_unit
        norm: Norm = given.norm
        side_units = [1.0, 1.0]
        if norm.fixed:
            p, q = self._pick(norm.weights(data.shape))
            side_units = [power_of_two(float(p.mean())), power_of_two(float(q.mean()))]
            norm = WeightedTraceNorm(p / side_units[0], q / side_units[1])
        tilt = math.sqrt(side_units[1]) / math.sqrt(side_units[0])  # keeps the factors balanced
        self._factor_units = math.sqrt(unit * tilt), math.sqrt(unit / tilt)
        self._dual_unit = loss_unit / unit
        norm_unit = unit * math.sqrt(side_units[0]) * math.sqrt(side_units[1])

        values, weights = values / unit, weights / weight_unit
        data = Observations(rows[order], cols[order], values, shape, weights, copy=False)
        self.problem = given.rescaled(data, norm, loss, loss_unit, norm_unit)

    def lower(self, candidate: Candidate) -> Candidate:
        """A candidate for the given problem, as one for the standard problem."""
        left, right = self._pick((candidate.left, candidate.right))
        return Candidate(
            left / self._factor_units[0],
            right / self._factor_units[1],
            candidate.dual[self._order] / self._dual_unit,
            None if candidate.weights is None else self._pick(candidate.weights),
        )

    def lift(self, candidate: Candidate) -> Candidate:
        """A candidate for the standard problem, as one for the given problem."""
        dual = np.zeros(len(self._given.data))
        dual[self._order] = candidate.dual
        dual *= self._dual_unit
        left, right = self._spread((candidate.left, candidate.right), self._factor_units)
        weights = None
        if not self._given.norm.fixed and candidate.weights is not None:
            weights = self._spread(candidate.weights, (1.0, 1.0))
        return Candidate(left, right, dual, weights)

    def _pick(self, pair: tuple[Matrix, Matrix]) -> tuple[Matrix, Matrix]:
        return pair[self._sides[0]][self._ids[0]], pair[self._sides[1]][self._ids[1]]

    def _spread(
        self, pair: tuple[Vector, Vector], units: tuple[float, float]
    ) -> tuple[Matrix, Matrix]:
        full = {
            side: _embedded(np.multiply(part, unit, dtype=float), ids, self._given.data.shape[side])
            for side, ids, part, unit in zip(self._sides, self._ids, pair, units, strict=True)
        }
        return full[0], full[1]


def expanded(problem: Problem, candidate: Candidate) -> Candidate:
    """A candidate for `problem.compact`, as one for `problem`: with zeros in the empty lines."""
    (compact, rows, cols), (n, m) = problem.compact, problem.data.shape
    if compact is problem:
        return candidate
    left, right, weights = candidate.left, candidate.right, candidate.weights
    weights = weights and (_embedded(weights[0], rows, n), _embedded(weights[1], cols, m))
    return Candidate(_embedded(left, rows, n), _embedded(right, cols, m), candidate.dual, weights)


def _embedded(part: Matrix, lines: Lines, size: int) -> Matrix:
    """`size` rows, with `part` in the given ones and zeros in the rest."""
    whole = np.zeros((size, *part.shape[1:]))
    whole[lines] = part
    return whole


def _renumber(index: Indices, size: int) -> tuple[Indices, Indices]:
    """The lines in use, most observed first, and `index` in that numbering."""
    counts = np.bincount(index, minlength=size)
    ids = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    position = np.empty(size, dtype=np.int64)
    position[ids] = np.arange(len(ids))
    return ids, position[index]
