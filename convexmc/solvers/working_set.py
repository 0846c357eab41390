"""Constraint generation for bounds on every cell of the prediction.

There are too many such bounds to give to a solver. It gets a *relaxation* instead, which lists as
terms only the bounds in the *working set*: those that some iterate has broken or come near.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import Indices
from convexmc.program.candidate import Candidate
from convexmc.program.cell_bounds import flat_cells
from convexmc.program.functions import Ranges
from convexmc.program.program import Program
from convexmc.program.shared_bounds import shared_bounds
from convexmc.proof.spectral import dual_norm_bound
from convexmc.solvers import tuning
from convexmc.solvers.estimate import estimate_gap, unrounded_answer
from convexmc.solvers.presolve import Presolve
from convexmc.solvers.protocol import Iterate, Settings, Solver


class WorkingSet:
    """What the driver uses in place of a `Presolve`, if the program has bounds on every cell.

    `program` is the present relaxation, presolved. When an iterate breaks bounds that it leaves
    out, they join the working set, and the solver starts again from that iterate. So do the bounds
    that the iterate is near. What counts as near doubles each time, so there are few such restarts.
    """

    expected_starts = tuning.WORKING_SET_STARTS

    def __init__(self, given: Program, start: Candidate) -> None:
        self._given, self._bounds = given, given.bounds
        #: A bound joins the working set if its cell is beyond it, or within this distance of it.
        self._near = tuning.NEAR_BOUND * min(
            given.scale.deviation, np.abs(given.function.targets).max() or 1.0
        )
        # Whether cells can be corrected depends on bounds that a relaxation may leave out.
        self._reach = given.with_bounds_on(given.operator.correctable_cells).reach
        #: The working set: the flat positions of the cells with a lower bound in it, and of those
        #: with an upper bound in it.
        self._kept: list[Indices] = [np.zeros(0, int)] * 2
        self._relax(start)

    def iterates(self, solver: Solver, start: Candidate, settings: Settings) -> Iterator[Iterate]:
        """The solver's iterates, as candidates for the given program."""
        broken = True
        if start.left.size:
            self._widen(start)
        while broken:
            presolve, broken = self._presolve, False
            inner_start = self._to_relaxation(start)
            for count, inner in enumerate(presolve.iterates(solver, inner_start, settings)):
                # `inner` is for the presolved relaxation. The latest iterate is the next start.
                start = self._from_relaxation(presolve.postsolved(inner.candidate))
                broken = any(map(len, self._missing_bounds(start, 0.0)))
                yield Iterate(start, math.inf if broken else inner.estimate, inner.work)
                # An early iterate breaks bounds that the optimum would not, so a restart waits for
                # a rough solution. Only the low-rank solvers count their work.
                if broken and (
                    (inner.work and count >= tuning.ROUGH_ITERATIONS)
                    or self._relaxed_gap(inner) <= tuning.ROUGH_GAP
                ):
                    break
            if broken:
                self._widen(start)

    def postsolved(self, candidate: Candidate) -> Candidate:
        """An iterate's candidate, which is for the given program already."""
        return candidate

    def _relaxed_gap(self, inner: Iterate) -> float:
        """The iterate's estimated gap in the relaxation."""
        if not math.isnan(inner.estimate):
            return inner.estimate
        program, own = self.program, inner.candidate
        d = dual_norm_bound(program, own, Enclosure(own.dual, np.zeros(len(own.dual)))).value
        return estimate_gap(
            program, unrounded_answer(program, own), own.dual, d, program.effects_of(own)
        )

    def _missing_bounds(self, candidate: Candidate, margin: float) -> list[Indices]:
        """The bounds outside the working set that the candidate breaks, or is within `margin` of.

        They come as two arrays of cells, for the lower and the upper bounds, like `_kept`.
        """
        theta = self._given.effects_of(candidate)
        found = self._bounds.overshoots(
            candidate.left, candidate.right, theta, margin, error_sign=0
        )
        pairs = zip(found, self._kept, strict=True)
        return [np.setdiff1d(flat_cells(own), kept, assume_unique=True) for own, kept in pairs]

    def _widen(self, candidate: Candidate) -> None:
        """Add the bounds that the candidate breaks or is near, and make the new relaxation."""
        more = self._missing_bounds(candidate, self._near)
        self._near = 2 * self._near
        self._kept = [np.append(*pair) for pair in zip(self._kept, more, strict=True)]
        self._relax(candidate)

    def _relax(self, candidate: Candidate) -> None:
        """Make the working set's relaxation, and presolve it about the candidate's effects."""
        flat = np.union1d(*self._kept)
        self._cells = self._bounds.prediction.cells(flat)
        # A cell may have only one of its bounds in the working set. The other is then infinite.
        ends = zip(self._kept, self._bounds.ranges(self._cells), (-np.inf, np.inf), strict=True)
        ranges = Ranges(*(np.where(np.isin(flat, kept), end, none) for kept, end, none in ends))
        relaxation = replace(self._given.with_bounds_on(flat, ranges), most_reach=self._reach)
        self._shared = shared_bounds(relaxation)
        self._presolve = Presolve(relaxation, relaxation.effects_of(candidate))
        self.program = self._presolve.program

    def _to_relaxation(self, candidate: Candidate) -> Candidate:
        """The candidate for the relaxation, whose first dual numbers are for the working set."""
        multipliers = self._given.multipliers_of(candidate, self._cells.flat)
        weights: Any = candidate.weights
        if weights is not None:  # a row that a new bound brings into use has the weight 0 so far
            weights = tuple(np.where(own > 0, own, own.mean()) for own in weights)
        return replace(candidate, dual=np.append(multipliers, candidate.dual), weights=weights)

    def _from_relaxation(self, candidate: Candidate) -> Candidate:
        """A candidate for the relaxation, as one for the given program."""
        multipliers, dual = np.split(self._shared.apart(candidate.dual), [len(self._cells)])
        binding = self._bounds.binding(self._cells.flat, multipliers)
        return replace(candidate, dual=dual, binding=binding)
