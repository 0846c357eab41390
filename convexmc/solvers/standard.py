"""The standard form that solvers work in, and the way there and back."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import EPS, Indices, Matrix, Shape, Vector, power_of_two
from convexmc.problem.box import Limits
from convexmc.problem.design import Design
from convexmc.problem.features import Features
from convexmc.problem.fit import Fit
from convexmc.problem.forms import Lines, Problem
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.problem.operator import Cells, renumbered
from convexmc.proof.certificate import Candidate
from convexmc.solvers.effects import centred
from convexmc.solvers.protocol import Iterate, Settings, Solver

T = TypeVar("T")
Pair = tuple[Matrix, Matrix]

_MOST_AXES = 1000  # for more dense features than this, an SVD costs more than it saves


class Standard:
    """`problem` is the given problem with the same optima, rearranged and rescaled.

    It has no empty row or column and no observation that counts for nothing. X has at least as many
    rows as columns. The data's are in order of falling number of observations, which are sorted by
    row and then by column. Its values, weights and features are of size about 1, once the free part
    of the effects `theta` is taken out. A lam, radius or budget that is far larger than makes any
    difference is cut down to one with the same optimum.
    """

    def __init__(self, given: Problem, theta: Vector | None = None) -> None:
        self._given, data, design = given, given.data, given.design
        kept = slice(None) if given.counted.all() else np.flatnonzero(given.counted)
        features = given.features.sides if given.features else (None, None)
        fixed = given.norm.weights(given.shape) if given.norm.fixed else (None, None)
        sides = tuple(map(_Side, (data.rows[kept], data.cols[kept]), features, fixed))
        self._sides, self._transposed = sides, sides[0].width < sides[1].width
        rows, cols = self._turned(*sides)
        cells = Cells(rows.index, cols.index, (len(rows.lines), len(cols.lines)))
        order = np.argsort(cells.flat)
        self._order = t = order if isinstance(kept, slice) else kept[order]

        loss, values, weights = given.fit.loss.subset(t), data.values[t], data.weights[t]
        self._shift, shift = np.zeros(len(design.ridge)), 0.0
        if theta is not None and loss.shift_invariant:
            self._shift = np.where(design.ridge > 0, 0.0, theta)
            shift = (design.matrix @ self._shift)[t]
            values = (values - shift) * (weights > 0)
        unit = power_of_two(math.sqrt(values @ values / np.count_nonzero(weights)))
        weight_unit = power_of_two(float(weights.mean()))
        rescaled = loss.rescaled(unit)
        (loss, loss_unit), unit = rescaled or (loss, 1.0), unit if rescaled else 1.0
        loss_unit *= weight_unit

        norm, side_units = given.norm.restricted(given.shape, *(s.ids for s in sides)), [1.0, 1.0]
        if rows.weights is not None and cols.weights is not None:
            side_units = [power_of_two(float(side.weights.mean())) for side in (rows, cols)]
            norm = WeightedTraceNorm(rows.weights / side_units[0], cols.weights / side_units[1])
        elif self._transposed:
            norm = norm.transposed((cols.width, rows.width))
        size = unit / rows.unit / cols.unit  # of X
        tilt = math.sqrt(side_units[1]) / math.sqrt(side_units[0])  # keeps the factors balanced
        self._factor_units = math.sqrt(size * tilt), math.sqrt(size / tilt)
        self._unit, self._dual_unit = unit, loss_unit / unit
        norm_unit = size * math.sqrt(side_units[0]) * math.sqrt(side_units[1])

        parts: dict[str, Any] = {"norm": norm}
        if given.effects:
            ridge = design.ridge * (unit / loss_unit * unit)
            parts["effects"] = Design(design.matrix[t], ridge, design.sizes)
        if given.features:
            parts["features"] = Features(rows.features, cols.features)
        if given.bounds:
            parts["bounds"] = Limits(
                *((end[t] - shift) / unit for end in given.bounds.at(data.cells))
            )
        values, weights = values / unit, weights / weight_unit
        data = Observations(
            cells.rows[order], cells.cols[order], values, cells.shape, weights, copy=False
        )
        self.problem = given.rescaled(Fit(data, loss), loss_unit, norm_unit, **parts)

    def iterates(self, solver: Solver, start: Candidate, settings: Settings) -> Iterator[Iterate]:
        """The solver's iterates from a start for the given problem, which `lift` takes back."""
        return solver.iterate(self.problem, self.lower(start), settings)

    def lower(self, candidate: Candidate) -> Candidate:
        """A candidate for the given problem, as one for the standard problem."""
        (rows, cols), weights, theta = self._sides, candidate.weights, candidate.effects
        left, right = self._turned(rows.lower(candidate.left), cols.lower(candidate.right))
        return Candidate(
            left / self._factor_units[0],
            right / self._factor_units[1],
            candidate.dual[self._order] / self._dual_unit,
            weights and self._turned(weights[0][rows.ids], weights[1][cols.ids]),
            ((0 if theta is None else theta) - self._shift) / self._unit,
        )

    def lift(self, candidate: Candidate) -> Candidate:
        """A candidate for the standard problem, as one for the given problem."""
        given, (rows, cols), theta = self._given, self._sides, None
        dual = np.zeros(len(given.data))
        dual[self._order] = candidate.dual
        dual *= self._dual_unit
        a, b = self._factor_units
        left = np.multiply(candidate.left, a, dtype=float)
        left, right = self._turned(left, np.multiply(candidate.right, b, dtype=float))
        ids, weights = (rows.ids, cols.ids), None if given.norm.fixed else candidate.weights
        if given.effects and candidate.effects is not None:
            theta = centred(given, self._shift + self._unit * candidate.effects.astype(float))
        return Candidate(
            *_embedded((rows.lift(left), cols.lift(right)), ids, given.shape),
            dual,
            weights and _embedded(self._turned(*weights), ids, given.shape),
            theta,
        )

    def _turned(self, first: T, second: T) -> tuple[T, T]:
        return (second, first) if self._transposed else (first, second)


class _Side:
    """The data's rows, or columns, that are in use: `lines`; and those of X that they see: `ids`.

    With fixed `weights`, turning dense features to their principal axes changes no norm, and lets a
    diagonal preconditioner undo their correlations.
    """

    def __init__(self, index: Indices, features: Any, weights: Vector | None) -> None:
        self.lines, self.index = renumbered(index)
        self.ids, self.features, self.unit = self.lines, None, 1.0
        self._axes: Pair | None = None
        if features is not None:
            used = abs(features := features[self.lines]).sum(axis=0)
            if not used.any():
                raise ValueError("the features of every observation are 0, so X predicts nothing")
            self.ids = np.flatnonzero(used)
            features = features[:, self.ids]
        self.weights: Any = None if weights is None else weights[self.ids]
        if features is not None:
            if (
                weights is not None
                and not sp.issparse(features)
                and min(features.shape) <= _MOST_AXES
            ):
                roots, counts = np.sqrt(weights[self.ids]), np.bincount(self.index)[:, None]
                _, s, vt = np.linalg.svd(np.sqrt(counts) * features / roots, full_matrices=False)
                axes = vt[s > len(s) * EPS * s[0]]
                self._axes, self.weights = ((axes / roots).T, axes * roots), np.ones(len(axes))
                features = features @ self._axes[0]
            self.unit = power_of_two(math.sqrt((features * features).sum() / len(self.lines)))
            self.features = features / self.unit
        self.width = len(self.ids if self.weights is None else self.weights)

    def lower(self, factor: Matrix) -> Matrix:
        return factor[self.ids] if self._axes is None else self._axes[1] @ factor[self.ids]

    def lift(self, factor: Matrix) -> Matrix:
        return factor if self._axes is None else self._axes[0] @ factor


def expanded(problem: Problem, candidate: Candidate) -> Candidate:
    """A candidate for `problem.compact`, as one for `problem`: with zeros in the empty lines."""
    (compact, *lines), shape = problem.compact, problem.shape
    if compact is problem:
        return candidate
    left, right = _embedded((candidate.left, candidate.right), lines, shape)
    weights = candidate.weights and _embedded(candidate.weights, lines, shape)
    return replace(candidate, left=left, right=right, weights=weights)


def _embedded(pair: Pair, lines: Sequence[Lines], shape: Shape) -> Pair:
    """A pair of factors or weights for `shape`: `pair` in the given lines, and 0 in the rest."""
    left, right = (np.zeros((size, *pair[0].shape[1:])) for size in shape)
    left[lines[0]], right[lines[1]] = pair
    return left, right
