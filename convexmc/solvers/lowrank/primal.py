"""The variables of the low-rank solvers."""

from __future__ import annotations

from typing import NamedTuple

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.solvers.lowrank.kernel import Kernel


class Primal(NamedTuple):
    """The factor W and the effects θ, with the entries x that they give.

    W stacks U on V. With X = UVᵀ, the entries are x = A(X) + Cθ, as in `convexmc.program`.
    """

    factors: Matrix
    theta: Vector
    x: Vector

    @classmethod
    def of(cls, kernel: Kernel, factors: Matrix, theta: Vector) -> Primal:
        """W and θ, with their entries computed."""
        return cls(factors, theta, kernel.entries(factors, theta))
