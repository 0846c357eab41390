"""Bounds on every cell, of which a solver sees only those that have come near to being active."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import Indices
from convexmc.program.cell_bounds import flat_cells
from convexmc.program.functions import Ranges
from convexmc.program.program import Candidate, Program
from convexmc.program.shared_bounds import SharedBounds
from convexmc.proof.spectral import dual_norm_bound
from convexmc.solvers import tuning
from convexmc.solvers.estimate import estimate_gap, unrounded_answer
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Iterate, Settings, Solver


class WorkingSet:
    """A `Presolve` for a program with lazy bounds. `program` is that of the present relaxation.

    When an iterate breaks other bounds, they join the working set, and the solver starts again from
    there. The set takes in bounds from twice as far each time, so that soon ends.
    """

    expected_starts = tuning.WORKING_SET_STARTS

    def __init__(self, given: Program, start: Candidate) -> None:
        self._given, self._bounds = given, given.bounds
        self._near = tuning.NEAR_BOUND * min(
            given.scale.deviation, np.abs(given.function.targets).max() or 1.0
        )
        self._correctable = given.with_bounds_on(given.operator.correctable_cells).corrects_cells
        #: The cells whose lower bound is kept, and those whose upper bound is, as flat positions.
        self._kept: list[Indices] = [np.zeros(0, int)] * 2
        self._relax(start)

    def iterates(self, solver: Solver, start: Candidate, settings: Settings) -> Iterator[Iterate]:
        """The solver's iterates, as candidates for the given program."""
        broken = True
        if start.left.size:
            self._widen(start)
        while broken:
            presolve, broken = self._presolve, False
            for count, inner in enumerate(presolve.iterates(solver, self._listed(start), settings)):
                start = self._unlisted(presolve.lift(inner.candidate))
                broken = any(map(len, self._others(start, 0.0)))
                yield Iterate(start, math.inf if broken else inner.estimate, inner.work)
                if broken and (
                    (inner.work and count >= tuning.ROUGH_ITERATIONS)
                    or self._gap(inner) <= tuning.ROUGH_GAP
                ):
                    break
            if broken:
                self._widen(start)

    def lift(self, candidate: Candidate) -> Candidate:
        """An iterate's candidate, which is for the given program already."""
        return candidate

    def _gap(self, inner: Iterate) -> float:
        """The iterate's estimated gap in the relaxation."""
        if not math.isnan(inner.estimate):
            return inner.estimate
        program, own = self.program, inner.candidate
        d = dual_norm_bound(program, own, Enclosure(own.dual, np.zeros(len(own.dual)))).value
        return estimate_gap(program, unrounded_answer(program, own), own.dual, d, own.effects)

    def _others(self, candidate: Candidate, margin: float) -> list[Indices]:
        """The cells outside the working set that are within `margin` of each of their bounds."""
        theta = self._given.effects_of(candidate)
        found = self._bounds.overshoots(candidate.left, candidate.right, theta, margin, rounding=0)
        pairs = zip(found, self._kept, strict=True)
        return [np.setdiff1d(flat_cells(own), kept, assume_unique=True) for own, kept in pairs]

    def _widen(self, candidate: Candidate) -> None:
        more, self._near = self._others(candidate, self._near), 2 * self._near
        self._kept = [np.append(*pair) for pair in zip(self._kept, more, strict=True)]
        self._relax(candidate)

    def _relax(self, candidate: Candidate) -> None:
        flat = np.union1d(*self._kept)
        self._cells = self._bounds.prediction.cells(flat)
        ends = zip(self._kept, self._bounds.ranges(self._cells), (-np.inf, np.inf), strict=True)
        ranges = Ranges(*(np.where(np.isin(flat, kept), end, none) for kept, end, none in ends))
        relaxation = replace(
            self._given.with_bounds_on(flat, ranges), correctable=self._correctable
        )
        self._shared = SharedBounds(relaxation)
        self._presolve = Presolve(relaxation, candidate.effects)
        self.program = self._presolve.program

    def _listed(self, candidate: Candidate) -> Candidate:
        """The candidate for the relaxation, whose first dual numbers are for the working set."""
        cells, multipliers = self._cells, np.zeros(len(self._cells))
        if candidate.binding is not None and len(cells):
            multipliers = candidate.binding.tocsr()[cells.rows, cells.cols]
        weights: Any = candidate.weights
        if weights is not None:  # a row that has just come into use has none
            weights = tuple(np.where(own > 0, own, own.mean()) for own in weights)
        return replace(candidate, dual=np.append(multipliers, candidate.dual), weights=weights)

    def _unlisted(self, candidate: Candidate) -> Candidate:
        """A candidate for the relaxation, as one for the given program."""
        multipliers, dual = np.split(self._shared.apart(candidate.dual), [len(self._cells)])
        binding = self._bounds.binding(self._cells.flat, multipliers)
        return replace(candidate, dual=dual, binding=binding)
