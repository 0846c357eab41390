"""What is proven about every optimum, by the theorem and by strong convexity together."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import cast

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Mask, Vector
from convexmc.linalg.lanczos import digest
from convexmc.program.candidate import Candidate
from convexmc.program.operators import Entries
from convexmc.program.operators.complex_parts import as_complex
from convexmc.program.program import Program
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.block import weighted_block
from convexmc.proof.entries.convexity import determination, held_entries
from convexmc.proof.entries.distances import Optima, entries_distance
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.theorem import steps_to_optima
from convexmc.proof.entries.verified import (
    SAFETY,
    Spectra,
    UnprovenError,
    null_vectors,
    singular_values,
)


@np.errstate(all="ignore")  # overflow and NaN fail the checks
def locate(program: Program, proof: Certificate) -> Optima:
    """Prove what can be proven about every optimum, from a certificate of `program`.

    Its bounds are believed. Its candidate is not: a wrong one only gives weak findings.
    """
    candidate, optima = proof.candidate, _nothing(program, proof.candidate)
    try:
        optima = _by_theorem(program, proof)
    except UnprovenError as failure:
        optima = replace(optima, reason=str(failure))
    has_curvatures = program.separable and not program.function.unverified
    if has_curvatures and proof.upper < math.inf and not optima.unique:
        optima = _by_convexity(program, proof, optima)

    # By Weyl's inequality, a singular value moves by no more than the matrix does.
    left, right = candidate.left, candidate.right
    if program.norm.copies == 2:
        left, right = as_complex(left), as_complex(right).conj()
    values, error = singular_values(left, right)
    least, most = int((values > optima.distance + error).sum()), optima.rank[1]
    fit_distance = min(optima.fit_distance, _fit_distance(program, optima, candidate, candidate))
    reason = optima.reason
    if optima.unique:
        reason = "the rank is open: the dual has no margin that rules out a tiny singular value"
        reason *= least < most
    return replace(optima, rank=(least, most), fit_distance=fit_distance, reason=reason)


def _nothing(program: Program, candidate: Candidate) -> Optima:
    """The findings that need no proof."""
    theta, radii = program.effects_of(candidate), np.full(len(program.function), math.inf)
    unknown = np.full(len(theta), math.inf), sp.csc_array((len(theta), 0))
    return Optima((0, min(program.shape) // program.norm.copies), theta, *unknown, radii)


def _observed(program: Program) -> Mask:
    """Which entries of A(X) belong to observations of positive weight."""
    return np.asarray(program.function.weights[: len(program.operator)] > 0)


def _fit_distance(program: Program, optima: Optima, own: Candidate, other: Candidate) -> float:
    """How far the `other` candidate's observed entries can be, given the findings about `own`."""
    answer, design = (other.left, other.right, optima.theta), program.design.matrix
    entries = program.operator, design[: len(program.operator)], _observed(program)
    return entries_distance(optima, own, answer, *entries).upper


def _by_theorem(program: Program, proof: Certificate, optimal: bool = True) -> Optima:
    """The findings of `theorem`, in the program's own units.

    Unless `optimal`, they hold for every point whose objective is at most the proof's upper bound.
    """
    candidate, nothing = proof.candidate, _nothing(program, proof.candidate)
    is_zero = not (candidate.left.any() or candidate.right.any())
    if program.form.largest_norm(proof.upper) == 0 and is_zero and program.norm.high.all():
        # Every optimum has a norm of 0, and the norm weighs every cell.
        unique, reason = not program.design.size or None, "the effects are not proven unique"
        return replace(nothing, rank=(0, 0), distance=0.0, unique=unique, reason=reason)
    if proof.scale and program.form.radius < math.inf:
        raise UnprovenError("no margin in the dual: the ball holds a fit that has no loss")
    lifted, point = lift(program, proof)
    matrix, units, function = lifted.matrix, lifted.units, program.function
    described = matrix.data, matrix.indices, matrix.indptr, lifted.cells.flat, lifted.breakpoint
    spectra = Spectra(digest(*point, *described, function.weights, function.targets))
    steps = steps_to_optima(lifted, point, spectra, optimal)

    # The unit of X_ij is the product of those of two rows of W, and this is the largest.
    x_unit = math.prod(float(side.max()) for side in program.norm.split(units.w))
    design, basic = lifted.program.design, lifted.basic
    return replace(
        nothing,
        rank=(0, min(steps.rank, nothing.rank[1])),
        theta_radii=(SAFETY * steps.theta * units.theta)[: design.size],
        null_space=null_vectors(design.matrix[design.counted], basic[basic < design.size]),
        distance=SAFETY * steps.x * x_unit if steps.rank else 0.0,
        unique=steps.unique or None,
        reason="the dual is not proven unique with a margin, so X may not be either",
        # Under a budget, the radius of the lifted ball comes from the lower bound.
        probabilistic=spectra.probabilistic
        or (proof.probabilistic and program.form.budget < math.inf),
    )


def _by_convexity(program: Program, proof: Certificate, optima: Optima) -> Optima:
    """The findings, with what `convexity` adds to them."""
    held = held_entries(program, proof)
    is_held = held.radii < math.inf
    omega, is_random = determination(program, is_held)
    is_random |= optima.probabilistic or held.probabilistic
    fit_distance = held.length
    if (open_entries := _observed(program) & ~is_held[: len(program.operator)]).any():
        try:
            block, ceiling, given = weighted_block(program, proof, open_entries)
            found = _by_theorem(block, ceiling, optimal=False)
            fit_distance = SAFETY * (
                held.length + _fit_distance(block, found, ceiling.candidate, given)
            )
            is_random |= found.probabilistic
        except UnprovenError:
            fit_distance = math.inf
    optima = replace(
        optima, entry_radii=held.radii, fit_distance=fit_distance, probabilistic=is_random
    )
    if _falls_apart(program, proof, held.radii):
        reason = "the observations fall into parts, whose signs are unrelated"
        optima = replace(optima, unique=False, reason=reason)
    elif omega:  # (25). No effect can now trade off with another.
        optima = replace(optima, unique=held.shared or None)
        if (distance := SAFETY * held.length / omega) < optima.distance:
            optima = replace(
                optima, distance=distance, theta_radii=np.full_like(optima.theta, distance)
            )
    return optima


def _falls_apart(program: Program, proof: Certificate, radii: Vector) -> bool:
    """Whether two optima are proven, since two unconnected parts of the data each have X ≠ 0.

    The rows of W in one part can then be rotated. That changes neither the entries nor the norm,
    but it does change the cells between the parts.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import

    if not (program.plain and program.norm.high.all()):
        return False
    cells, candidate = cast(Entries, program.operator), proof.candidate
    part = connected_components(cells.graph(), directed=False)[1][cells.rows]
    error = cells.error_bound(candidate.left, candidate.right)
    is_nonzero = abs(cells.apply(candidate.left, candidate.right)) > SAFETY * (radii + error)
    return len(np.unique(part[is_nonzero])) > 1
