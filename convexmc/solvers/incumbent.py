"""The best certificate of a solve so far, which every proven iterate may improve."""

from __future__ import annotations

import math
from dataclasses import replace

from convexmc.linalg.arrays import Vector
from convexmc.program.candidate import Candidate
from convexmc.program.functions import Ranges
from convexmc.program.program import Program
from convexmc.proof.certificate import Certificate, certify, combine, joined, with_bounds_at_risk
from convexmc.solvers import tuning
from convexmc.solvers.divergence import Divergence
from convexmc.solvers.effects import at_no_cost
from convexmc.solvers.estimate import may_be_restored_to_zero, rounding_floor, unrounded_answer
from convexmc.solvers.restoration import restorations


class Incumbent:
    """The best bounds on a program's optimum, beginning with those of X = 0 and the effects θ.

    No answer is restored after the `deadline`.
    """

    def __init__(self, program: Program, theta: Vector | None, tol: float, deadline: float) -> None:
        self._program, self._tol, self._deadline = program, tol, deadline
        effects_alone = replace(program.zero(), effects=theta)
        self.best = self._first = certify(program, effects_alone)
        #: The present solver's own best, whose factors and dual suit each other, as a start needs.
        self.best_of_solver = self._first
        #: `_narrowest` is the least gap that one iterate has proven alone, and `floor` is the part
        #: of that gap that only allows for rounding. Further iterations are unlikely to remove it.
        self.floor, self._narrowest = 0.0, math.inf
        self.divergence = Divergence(program)
        self._try_no_cost(effects_alone)

    @property
    def certified(self) -> bool:
        """Whether the gap is at most `tol`."""
        return self.best.gap <= self._tol

    def change_solver(self) -> None:
        """Begin `best_of_solver` afresh."""
        self.best_of_solver = self._first

    def offer(self, candidate: Candidate, find_floor: bool) -> None:
        """Prove a candidate's two bounds, and keep each if it improves on the best so far.

        With `find_floor`, a candidate whose own gap is the narrowest yet also updates `floor`.
        """
        proof = certify(self._program, candidate, self._tol)
        if proof.gap > self._tol:
            proof = self._inside(proof)
        self.best = combine(self.best, proof)
        self.best_of_solver = combine(self.best_of_solver, proof)
        if self.best.upper == math.inf:
            self.divergence.note(candidate)
        if not self.certified and not self.best.lower:  # the optimum may be 0
            self._try_no_cost(candidate)
        if not self.certified and find_floor and proof.gap <= self._narrowest:
            self.floor, self._narrowest = rounding_floor(self._program, proof), proof.gap
        if self.certified:
            self._trim()

    def _inside(self, proof: Certificate) -> Certificate:
        """The certificate, with any better upper bound from taking its answer inside the domain.

        That is tried if some constraint has no repair, or only one that the proof bounds roughly.
        """
        listed = with_bounds_at_risk(self._program, proof.candidate)
        if not (listed.limited & ~listed.sharply_corrected).any():
            return proof
        return self._restored(proof, listed, proof.candidate, listed.domain)

    def _restored(
        self, proof: Certificate, listed: Program, candidate: Candidate, goal: Ranges
    ) -> Certificate:
        """The certificate, with any better upper bound from `restorations` of the candidate."""
        for inside in restorations(listed, candidate, goal, self._deadline):
            proof = combine(proof, self._upper_bound_only(inside))
            if combine(self.best, proof).gap <= self._tol:
                break
        return proof

    def _try_no_cost(self, candidate: Candidate) -> None:
        """Keep any answer near the candidate that proves an optimum of 0."""
        program = self._program
        for simple in at_no_cost(program, candidate):
            self.best = combine(self.best, self._upper_bound_only(simple))
        listed = with_bounds_at_risk(program, candidate)
        if may_be_restored_to_zero(listed, unrounded_answer(listed, candidate)):
            self.best = self._restored(self.best, listed, candidate, listed.minimisers.ranges)

    def _trim(self) -> None:
        """Drop any spare columns from the factors of a certified answer, if it stays certified."""
        candidate = self.best.candidate
        for cut in tuning.TRIM_CUTS:
            left, right = self._program.norm.trimmed(candidate.left, candidate.right, cut)
            left, right = self._program.operator.trimmed(left, right, cut)
            if left.shape == candidate.left.shape:
                return
            trimmed = self._upper_bound_only(replace(candidate, left=left, right=right))
            if (proof := joined(trimmed, self.best)).gap <= self._tol:
                self.best = proof
                return

    def _upper_bound_only(self, candidate: Candidate) -> Certificate:
        """The certificate with a dual of 0, which costs no bound on a dual norm."""
        return certify(self._program, replace(candidate, dual=0 * candidate.dual, binding=None))
