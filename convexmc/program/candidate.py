"""A candidate for the optimum of a program: what a solver yields, and a proof judges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.interface.display import brief
from convexmc.linalg.arrays import Matrix, Vector


@dataclass(frozen=True, eq=False)
class Candidate:
    """A claim to be judged: X = left @ right.T, and one dual number z_t for each entry of A(X).

    At an optimum z is a subgradient of the loss. `weights` are for a norm whose weights are not
    fixed: any row and column weights (p, q) of its sets bound its dual norm, and the right ones do
    so tightly. `effects` are θ: the mean, the row effects, the column effects and the coefficients
    of the covariates, in one vector. `binding` is a sparse matrix with the multipliers of the
    bounds on the prediction.
    """

    left: Matrix
    right: Matrix
    dual: Vector
    weights: tuple[Vector, Vector] | None = None
    effects: Vector | None = None
    binding: sp.coo_array | None = None

    def __repr__(self) -> str:
        return brief(self, "left", "right", "dual")


def check_shapes(program: Any, candidate: Candidate) -> None:
    """Refuse a candidate whose arrays do not suit a `Program`."""
    (n, m), rank = program.shape, np.atleast_1d(candidate.left).shape[-1]
    optional: dict[str, tuple[Any, tuple[int, ...]]]
    optional = {"effects": (candidate.effects, (program.design.size,))}
    for k, weights in enumerate(candidate.weights or ()):
        optional[f"weights[{k}]"] = weights, (program.shape[k],)
    if (binding := candidate.binding) is not None:
        if not isinstance(binding, sp.coo_array) or binding.shape != program.bounds.shape:
            raise ValueError(
                "the candidate's binding must be a coo_array like the data, for bounds"
            )
        optional["binding"] = binding.data, (binding.nnz,)
    parts = {
        "left": (candidate.left, (n, rank)),
        "right": (candidate.right, (m, rank)),
        "dual": (candidate.dual, (len(program.operator),)),
    } | {name: part for name, part in optional.items() if part[0] is not None}
    for name, (array, shape) in parts.items():
        # A subclass, such as a masked array, has an arithmetic of its own.
        kind = str(array.dtype) if type(array) in (np.ndarray, np.memmap) else type(array).__name__
        if kind != "float64" or array.shape != shape:
            raise ValueError(
                f"the candidate's {name} must be a float64 array of shape {shape}, "
                f"got {kind} of shape {np.shape(array)}"
            )
    if not program.norm.rectangular and not np.array_equal(
        candidate.left, candidate.right, equal_nan=True
    ):
        raise ValueError("the two factors of a semidefinite candidate must be the same")
