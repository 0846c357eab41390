"""What the norms have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from numpy.typing import ArrayLike

from convexmc.interface.checks import nonnegative
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Matrix, Shape, Vector
from convexmc.linalg.rounding import Interval
from convexmc.program.norm import BlockNorm
from convexmc.program.weights import Weights

#: The relative accuracy of a norm or a dual norm, unless the caller asks for another.
TOL = 1e-8


class Norm(ABC):
    """‖X‖ = the largest trace norm of diag(p)^½ X diag(q)^½, over the p and q of `weight_set`.

    p has a weight for each row, and q one for each column. If each set is one point, this is a
    weighted trace norm. If each holds all probability vectors, it is the max norm.
    """

    #: The norm's key in `NORMS`.
    name: ClassVar[str]
    #: Whether each set of weights is one point, so that this is a weighted trace norm.
    fixed: bool

    @abstractmethod
    def weight_set(self, shape: Shape) -> tuple[Weights, Weights]:
        """The sets of row weights and of column weights, which define the norm."""

    @abstractmethod
    def __call__(self, matrix: ArrayLike) -> float:
        """‖X‖."""

    @abstractmethod
    def dual(self, matrix: ArrayLike, *, tol: float = TOL) -> float:
        """The dual norm of Z, the largest ⟨Z, X⟩ with ‖X‖ ≤ 1, to a relative error of `tol`.

        A sparse Z stays sparse. A value that cannot be proven to `tol` raises a ValueError.
        """

    def of_factors(self, left: Matrix, right: Matrix) -> float:
        """An upper bound on ‖left @ right.T‖, attained by the best factorisation."""
        return self.block_norm((len(left), len(right))).of_factors(left, right)

    @abstractmethod
    def enclose(self, left: Matrix, right: Matrix, tol: float, deadline: float) -> Interval:
        """Bounds on ‖left @ right.T‖, to a relative `tol` if that is reached by `deadline`."""

    def block_norm(self, shape: Shape) -> BlockNorm:
        """The norm as solvers and proofs see it."""
        return BlockNorm(*self.weight_set(shape))

    def weights(self, shape: Shape) -> tuple[Vector, Vector]:
        """Row and column weights (p, q) whose weighted trace norm is at most this norm."""
        rows, cols = self.weight_set(shape)
        return rows.centre, cols.centre

    def validate(self, shape: Shape) -> None:
        """Refuse a subclass that could mean another norm than the one that solvers would see.

        Solvers and proofs know a norm by its weight sets. A subclass may choose other fixed
        weights, but a method of its own could disagree with them, and nothing could tell.
        """
        kind = type(self)
        # These methods must be the package's own. So must `weight_set`, unless weights are fixed.
        defining = [
            *sorted(Norm.__abstractmethods__ - {"weight_set"}),
            "weights",
            "of_factors",
            "block_norm",
        ]
        for method in defining if self.fixed else [*defining, "weight_set"]:
            if not getattr(kind, method).__module__.startswith("convexmc."):
                raise ValueError(
                    f"the norm {kind.__name__} has its own {method}, which no proof can rest on; "
                    "use WeightedTraceNorm or LocalMaxNorm, with weights or caps of your own"
                )
        if self.block_norm(shape).fixed != self.fixed:
            raise ValueError(f"the weight sets of {kind.__name__} do not suit its base class")


def check_tol(tol: float) -> None:
    """Refuse a relative tolerance that is not strictly between 0 and 1."""
    if not 0 < nonnegative("tol", tol) < 1:
        raise ValueError(f"tol must be above 0 and below 1, got {tol}")


def check_share(name: str, value: float) -> None:
    """Refuse a parameter that is not from 0 to 1."""
    if nonnegative(name, value) > 1:
        raise OptionError("{" + name + "} must be between 0 and 1, got {}", value)


def check_lengths(name: str, p: Vector, q: Vector, shape: Shape) -> None:
    """Refuse a matrix that does not have a row for each of p and a column for each of q."""
    if shape != (len(p), len(q)):
        raise ValueError(
            f"the norm's {name} have lengths {len(p)} and {len(q)}, "
            f"but the matrix has shape {shape}"
        )
