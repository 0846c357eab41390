"""What to do when a solver finds no feasible answer, and its dual grows without end.

Any dual proves a *least norm* that every feasible X must have. If there is no feasible X, the dual
runs off along a ray, and the least norm grows with it. This module then looks for a ray that
`proof.infeasibility` can confirm. If it finds none, the solve is given up as hopeless.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy  # which loads its optimize only when that is first used
import scipy.sparse as sp

from convexmc.linalg.arrays import Vector
from convexmc.linalg.rounding import normalized, ratio
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.proof.certificate import certify
from convexmc.proof.infeasibility import System, constraints_only, leaves_cone
from convexmc.proof.spectral import MAX_GRAM_SIDE
from convexmc.solvers import tuning


class Divergence:
    """How far the duals of a solve have run off."""

    def __init__(self, program: Program) -> None:
        self._program, self._next_search = program, tuning.RAY_GROWTH
        #: Whether it is proven that there is no feasible answer.
        self.infeasible = False
        self._growth = 0.0

    @property
    def hopeless(self) -> bool:
        """Whether there is no feasible X, or only one whose rounding would swamp the data."""
        return self.infeasible or self._growth > tuning.HOPELESS_GROWTH

    def note(self, candidate: Candidate) -> None:
        """Examine the dual of an answer that is not feasible."""
        least_norm = certify(self._constraints, candidate).lower
        program, z = self._constraints.relaxation(candidate)
        self._growth = ratio(least_norm, _natural_norm(program))
        self.infeasible |= least_norm > self._program.form.radius
        if self._growth > self._next_search and not self.infeasible:
            self._next_search = self._growth * tuning.RAY_GROWTH
            z = program.function.feasible_dual(program.design.completed(z))
            self.infeasible = _finds_ray(program, z)

    @cached_property
    def _constraints(self) -> Program:
        return constraints_only(self._program)


def _natural_norm(program: Program) -> float:
    """About the norm that X would need if its entries could be set one by one."""
    function, count = program.function, len(program.operator)
    sizes = np.abs(program.domain.nearest(function.targets * (function.weights > 0)))
    return program.operator.move_size(sizes[:count], program.norm).upper


def _finds_ray(program: Program, z: Vector) -> bool:
    """Whether a ray is proven: near the dual z, or else by linear programming."""
    if not program.separable:
        return False
    is_small_cone = not program.norm.rectangular and program.norm.size <= MAX_GRAM_SIDE
    if is_small_cone and any(leaves_cone(program, own) for own in _inside_cone(program, z)):
        return True
    stored = (getattr(own, "inner", own).coefficient_count for _, own, _ in program.terms)
    if sum(stored) > tuning.MAX_RAY_COEFFICIENTS:
        return False
    system = System(program)
    return system.has_ray_near(z) or system.has_exact_ray(_vertex_ray(program, system))


def _inside_cone(program: Program, z: Vector) -> Iterator[Vector]:
    """Duals near z whose Z + Zᵀ may be definite. A solver's own is on the edge of the cone.

    Adding a little of A(I) moves it inside, if the entries that it changes are diagonal cells, or
    are otherwise never negative on the cone.
    """
    operator = program.operator
    lengths = np.where(operator.row_lengths > 0, operator.row_lengths, 1.0)
    scaled = z[: len(operator)] * lengths
    inwards = operator.of_matrix(np.eye(program.norm.size)) / lengths
    for share in tuning.RAY_NOISE:
        noise = share * np.abs(scaled).max()
        kept = np.abs(scaled) > noise
        lift = tuning.RAY_LIFT * noise * normalized(inwards * kept)[0]
        yield (scaled * kept + lift) / lengths


def _vertex_ray(program: Program, system: System) -> Vector:
    """A ray of the boxes with as few rows as can cancel, by HiGHS, or 0 if it finds none.

    A row has a weight for each finite end, and z is that of the upper less that of the lower.
    """
    low, high = program.function.domain
    above, below = (np.flatnonzero(np.isfinite(end) & system.exact) for end in (high, low))
    rows, signs = np.append(above, below), np.repeat([1.0, -1.0], [len(above), len(below)])
    if not rows.size:
        return np.zeros(len(low))
    matrix = system.terms.tocsr()[rows]
    lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    factors = signs / np.where(lengths > 0, lengths, 1.0)
    ends = normalized(factors * np.append(high[above], low[below]))[0]
    # The weights cancel every unknown, and combine the ends into −1.
    equations = sp.vstack([(sp.diags_array(factors) @ matrix).T, ends[None, :]])
    wanted = np.append(np.zeros(matrix.shape[1]), -1.0)
    options = {"time_limit": tuning.RAY_SECONDS}
    found = scipy.optimize.linprog(np.ones(len(rows)), A_eq=equations, b_eq=wanted, options=options)
    weights = factors * (found.x if found.success else 0.0)
    return np.bincount(rows, weights, len(low)).astype(float)
