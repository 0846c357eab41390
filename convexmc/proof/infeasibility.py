"""Proofs that no X and θ meet a program's constraints.

Keep of f only what is constrained: its boxes, and the loss if that has a budget. A feasible answer
then has f ≤ budget, which is 0 if there is none. So for any z with Cᵀz = 0, and Z = A*(z),
Fenchel's inequality gives

    ⟨Z, X⟩ ≤ budget + f*(z).

The *excess* of z is −f*(z) − budget. If it is positive then ⟨Z, X⟩ must be negative, and z is a
*ray* if ⟨Z, X⟩ cannot be so low. That is Farkas's lemma, and there are three ways to show it:

- In a ball, ⟨Z, X⟩ ≥ −radius·d for the dual norm d of Z. The usual certificate does that.
- For a semidefinite X, ⟨Z, X⟩ ≥ 0 if Z + Zᵀ is semidefinite too: `leaves_cone`.
- Otherwise ⟨Z, X⟩ must be exactly 0 for every X that has the structure: `System`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.accurate import Enclosure
from convexmc.linalg.arrays import EPS, UNDERFLOW, Vector, as_dense
from convexmc.linalg.cholesky import least_eigenvalue
from convexmc.linalg.rational import SparseVector, dependency
from convexmc.linalg.rounding import SMALLEST_COEFFICIENT, raised
from convexmc.program.forms import ExactFit
from convexmc.program.functions import Box
from convexmc.program.operators import Combined, DenseCells, Entries, Projected
from convexmc.program.program import Program
from convexmc.proof.dual import feasible_dual
from convexmc.proof.spectral import MAX_GRAM_SIDE


def constraints_only(program: Program) -> Program:
    """The program that seeks the least norm under the same constraints, other than a ball."""
    if program.form.budget < math.inf:
        return program
    terms = [
        term
        if isinstance(f := term.function, Box)
        else term._replace(function=Box.between(*f.domain))
        for term in program.terms
        if len(term.operator)  # a ridge sees no cell of X
    ]
    return replace(program, terms=terms, form=ExactFit())


def leaves_cone(program: Program, claim: Vector) -> bool:
    """Whether a z near the claim has an excess, and a Z + Zᵀ that is definite where it is not 0."""
    operator = program.operator
    dual = feasible_dual(program, claim)
    if not _has_excess(program, dual):
        return False
    z, radius = (part[: len(operator)] for part in dual)
    seen = as_dense(operator.absolute.adjoint(1.0 * ((z != 0) | (radius > 0))))
    radius = radius + (operator.roundings + 2) * EPS * raised(z, UNDERFLOW)
    matrix, errors = as_dense(operator.adjoint(z)), operator.absolute.adjoint(radius)
    used = np.flatnonzero((seen + seen.T).any(axis=0))
    # The sum of the errors is at least their spectral norm. It counts twice, and a 2 is to spare.
    error = 4 * errors.sum() + UNDERFLOW
    return not used.size or least_eigenvalue((matrix + matrix.T)[np.ix_(used, used)]) > error


class System:
    """The matrix M that takes the *unknowns* to a program's entries. A ray has Mᵀz = 0.

    The unknowns are θ, and the cells of X, or its classes if it has a structure. So a projection
    onto the structure changes nothing, and the deviations from it are rows of zeros.
    """

    def __init__(self, program: Program) -> None:
        self._program, blocks, exact = program, [], []
        for function, operator, _ in program.terms:
            inner: Any = operator.inner if isinstance(operator, Projected) else operator
            parts = [inner.matrix(), inner.absolute.matrix()]
            if isinstance(operator, Projected) and operator.own:
                parts = [sp.csr_array(parts[0].shape)] * 2
            for part in parts:
                part.resize(len(function), part.shape[1])  # a ridge's entries see no X
            blocks.append(parts)
            stores_coefficients = Entries | DenseCells | Combined  # others multiply theirs out
            is_exact = isinstance(getattr(inner, "inner", inner), stores_coefficients)
            exact.append(np.full(len(function), is_exact))
        values, sizes = zip(*blocks, strict=True)
        #: Each coefficient of M is the sum of the `terms` that are stored for it.
        self.terms = self._in_unknowns(values, program.design.matrix)
        #: The rows whose terms have no rounding.
        self.exact = np.concatenate(exact)
        self._sizes = self._in_unknowns(sizes, program.design.absolute).tocsr()

    def has_exact_ray(self, guess: Vector) -> bool:
        """Whether the rows in which the guess is not 0 cancel exactly, in a way that is a ray."""
        rows: dict[int, SparseVector] = {
            int(t): defaultdict(Fraction) for t in np.flatnonzero((guess != 0) & self.exact)
        }
        terms, wanted = self.terms, np.isin(self.terms.row, list(rows))
        for t, k, term in zip(*(own[wanted] for own in (*terms.coords, terms.data)), strict=True):
            rows[t][k] += Fraction(term)
        weights, z = dependency(rows), np.zeros(len(guess))
        largest = max(map(abs, weights.values()), default=0)
        z[list(weights)] = [float(weight / largest) for weight in weights.values()]
        radius = EPS * np.abs(z)
        radius[list(weights)] += UNDERFLOW
        return any(_has_excess(self._program, Enclosure(sign * z, radius)) for sign in (1, -1))

    def has_ray_near(self, z: Vector) -> bool:
        """Whether z is next to a ray, as can be shown if its rows of M have full column rank.

        Projecting z onto Mᵀz = 0 moves it by at most |Mᵀz|/σ, for the least singular value σ.
        """
        rows = np.flatnonzero(z)
        sizes = self._sizes[rows]
        used = np.unique(sizes.indices)
        if not 0 < len(used) < min(len(rows), MAX_GRAM_SIDE):
            return False
        matrix = self.terms.tocsr()[rows][:, used].toarray()
        size = float(np.linalg.norm(raised(sizes.data, SMALLEST_COEFFICIENT)))  # at least ‖M‖_F
        # This share covers the rounding of M, of its terms' sums, and of each product with it.
        share = (
            4 * (self._program.operator.roundings + math.prod(self._program.shape) + len(z)) * EPS
        )
        least_square = least_eigenvalue(matrix.T @ matrix) - share * size**2
        if not least_square > 0:
            return False
        residual = np.abs(z[rows] @ matrix).sum() + share * size * np.abs(z).sum() + UNDERFLOW
        radius = 2 * residual / math.sqrt(least_square) * (z != 0)
        return _has_excess(self._program, Enclosure(z, radius))

    def _in_unknowns(self, blocks: Any, design: Any) -> sp.coo_array:
        """The coefficients of the cells and those of θ, with a column for each unknown in use."""
        cells, effects, program = sp.vstack(blocks, "coo"), design.tocoo(), self._program
        i, j = np.divmod(cells.col.astype(np.int64), program.shape[1])
        if not program.norm.rectangular:  # a cell and its mirror image are one unknown
            i, j = np.minimum(i, j), np.maximum(i, j)
        first = program.terms[0].operator
        number = (
            first.classes.number[i, j] if isinstance(first, Projected) else i * program.shape[1] + j
        )
        used, number = np.unique(number, return_inverse=True)
        places = np.append(cells.row, effects.row), np.append(number, len(used) + effects.col)
        shape = cells.shape[0], len(used) + effects.shape[1]
        return sp.coo_array((np.append(cells.data, effects.data), places), shape)


def _has_excess(program: Program, dual: Enclosure) -> bool:
    """Whether the excess is positive for every z within the enclosure."""
    function = program.function
    ends = dual.midpoint - dual.radius, dual.midpoint + dual.radius
    in_domain = all(np.array_equal(function.feasible_dual(end), end) for end in ends)
    return in_domain and -function.conjugate_bound(*dual) > program.form.budget
