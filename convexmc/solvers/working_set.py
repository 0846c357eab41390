"""Bounds on every cell, of which a solver sees only those that have come near to binding."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices
from convexmc.problem.box import Limits
from convexmc.problem.forms import Problem
from convexmc.problem.operator import Cells
from convexmc.proof.certificate import Candidate, dual_norm_bound
from convexmc.solvers.estimate import estimate_gap
from convexmc.solvers.protocol import Iterate, Settings, Solver
from convexmc.solvers.standard import Standard

_NEAR = 0.25  # of the values' spread: a bound that is this near joins with those that are broken
_ROUGH = 3e-2  # the gap from which an iterate shows which bounds the optimum would break
_ITERATIONS = 6  # or this many of a first-order solver, which loses little by starting again


class WorkingSet:
    """Acts as `Standard` does. `problem` is the standard form of the present relaxation.

    When an iterate breaks other bounds, they join the working set, and the solver starts again from
    there. The set takes in bounds from twice as far each time, so that soon ends.
    """

    def __init__(self, given: Problem, start: Candidate) -> None:
        self._given, self._near = given, _NEAR * given.fit.deviation
        #: The cells whose lower bound is kept, and those whose upper bound is, in X.ravel().
        self._kept: list[Indices] = [np.zeros(0, int)] * 2
        self._relax(start)

    def iterates(self, solver: Solver, start: Candidate, settings: Settings) -> Iterator[Iterate]:
        """The solver's iterates, as candidates for the given problem."""
        broken = True
        if start.left.size:
            self._widen(start)
        while broken:
            standard, broken = self._standard, False
            for count, inner in enumerate(standard.iterates(solver, self._joined(start), settings)):
                start = self._parted(standard.lift(inner.candidate))
                broken = any(map(len, self._others(start, 0.0)))
                yield Iterate(start, math.inf if broken else inner.estimate, inner.work)
                if broken and ((inner.work and count >= _ITERATIONS) or self._gap(inner) <= _ROUGH):
                    break
            if broken:
                self._widen(start)

    def lift(self, candidate: Candidate) -> Candidate:
        """An iterate's candidate, which is for the given problem already."""
        return candidate

    def _gap(self, inner: Iterate) -> float:
        if not math.isnan(inner.estimate):
            return inner.estimate
        problem, own = self.problem, inner.candidate
        x, d = (
            problem.entries(own.left, own.right, own.effects),
            dual_norm_bound(problem, own).value,
        )
        norm, z = problem.norm.of_factors(own.left, own.right), problem.fit.feasible_dual(own.dual)
        return estimate_gap(problem, x, norm, z, d, own.effects)

    def _others(self, candidate: Candidate, margin: float) -> list[Indices]:
        """The cells outside the working set that are within `margin` of each of their bounds."""
        given = self._given
        predicted = given.predicted(candidate.left, candidate.right, candidate.effects)
        found = given.bounds.overshoots(*predicted, margin, rounding=0)
        flat = (Cells(own.row, own.col, given.shape).flat for own in found)
        return [np.setdiff1d(own, kept, True) for own, kept in zip(flat, self._kept, strict=True)]

    def _widen(self, candidate: Candidate) -> None:
        more, self._near = self._others(candidate, self._near), 2 * self._near
        self._kept = [np.append(*pair) for pair in zip(self._kept, more, strict=True)]
        self._relax(candidate)

    def _relax(self, candidate: Candidate) -> None:
        given = self._given
        unseen = np.setdiff1d(np.concatenate(self._kept), given.data.cells.flat)
        self._unseen = Cells(*np.divmod(unseen, given.shape[1]), given.shape)
        relaxed = given.relaxed(self._unseen)
        ends = zip(self._kept, relaxed.bounds, (-np.inf, np.inf), strict=True)
        flat = relaxed.data.cells.flat
        limits = Limits(*(np.where(np.isin(flat, kept), end, none) for kept, end, none in ends))
        relaxed = replace(relaxed, bounds=limits if any(map(len, self._kept)) else None)
        self._standard = Standard(relaxed, candidate.effects)
        self.problem = self._standard.problem

    def _joined(self, candidate: Candidate) -> Candidate:
        """The candidate for the relaxation, with one dual number for each of its unseen cells."""
        unseen, more = self._unseen, np.zeros(len(self._unseen.rows))
        if candidate.binding is not None and len(more):
            more = candidate.binding.tocsr()[unseen.rows, unseen.cols]
        weights: Any = candidate.weights
        if weights is not None:  # a row that has just come into use has none
            weights = tuple(np.where(own > 0, own, own.mean()) for own in weights)
        return replace(candidate, dual=np.append(candidate.dual, more), weights=weights)

    def _parted(self, candidate: Candidate) -> Candidate:
        dual, more = np.split(candidate.dual, [len(self._given.data)])
        binding: sp.coo_array = self._unseen.adjoint(more)
        binding.eliminate_zeros()
        return replace(candidate, dual=dual, binding=binding)
