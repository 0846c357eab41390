"""What is proven about every optimum, by the theorem and by strong convexity together."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Mask, Vector
from convexmc.linalg.lanczos import digest
from convexmc.program.candidate import Candidate
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries
from convexmc.program.operators.complex_parts import as_complex
from convexmc.program.program import Program, Term
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.convexity import determination, held_entries
from convexmc.proof.entries.distances import Optima, entries_distance
from convexmc.proof.entries.lifting import lift, require_curvatures
from convexmc.proof.entries.theorem import steps_to_optima
from convexmc.proof.entries.verified import (
    SAFETY,
    Spectra,
    UnprovenError,
    null_vectors,
    singular_values,
)

_NO_WEIGHT = 1e-9  # a smaller share of the norm's weights, or of the length of W, counts as none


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
    if not optima.unique:
        with suppress(UnprovenError):
            optima = _by_convexity(program, proof, optima)

    # By Weyl's inequality, a singular value moves by no more than the matrix does.
    left, right = candidate.left, candidate.right
    if program.norm.sides[0].copies == 2:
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
    return Optima((0, min(program.shape) // program.norm.sides[0].copies), theta, *unknown, radii)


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
    require_curvatures(program)
    held = held_entries(program, proof)
    is_held = held.radii < math.inf
    if not (is_held.any() and proof.upper < math.inf):
        return optima
    omega, is_random = 0.0, False
    with suppress(UnprovenError):
        omega, is_random = determination(program, is_held)
    optima = replace(optima, entry_radii=held.radii)
    is_random |= optima.probabilistic or held.probabilistic
    open_entries = _observed(program) & ~is_held[: len(program.operator)]
    if not open_entries.any():
        optima = replace(optima, fit_distance=held.length)
    elif optima.distance == math.inf:
        with suppress(UnprovenError):
            block = _in_weighted_block(program, proof, open_entries)
            optima = replace(optima, fit_distance=SAFETY * (held.length + block.fit_distance))
            is_random |= block.probabilistic
    if _falls_apart(program, proof, held.radii):
        reason = "the observations fall into parts, whose signs are unrelated"
        optima = replace(optima, unique=False, reason=reason)
    elif omega:  # (25). No effect can now trade off with another.
        optima = replace(optima, unique=held.shared or None)
        if (distance := SAFETY * held.length / omega) < optima.distance:
            optima = replace(
                optima, distance=distance, theta_radii=np.full_like(optima.theta, distance)
            )
    return replace(optima, probabilistic=is_random)


def _in_weighted_block(program: Program, proof: Certificate, wanted: Mask) -> Optima:
    """The findings on the block of X whose rows and columns have a weight in the candidate's norm.

    In a max norm the other rows are seldom unique, but the block often is. Dropping them, with
    their terms, raises neither f nor the norm. So the block of every optimum is still below the
    ceiling.
    """
    whole, norm = proof.candidate, program.norm
    weighs: Any = norm.feasible(whole.weights) > _NO_WEIGHT * norm.centre
    (rows, cols), cells = (
        (weighs[side] for side in (norm.slices[0], norm.slices[-1])),
        cast(Entries, program.operator),
    )
    if not program.samples_cells or weighs.all():
        raise UnprovenError("no row can be dropped")
    inside = rows[cells.rows] & cols[cells.cols]
    if (wanted & ~inside).any():
        raise UnprovenError("an entry is outside the block")
    kept = np.flatnonzero(
        np.pad(inside, (0, len(program.function) - len(cells)), constant_values=True)
    )
    i, j = np.cumsum(rows)[cells.rows[inside]] - 1, np.cumsum(cols)[cells.cols[inside]] - 1
    norm = BlockNorm(
        *(
            side.restricted(np.flatnonzero(own))
            for side, own in zip(norm.sides, (rows, cols), strict=True)
        )
    )
    term = Term(
        program.function.subset(kept), Entries(i, j, norm.shape), program.design.matrix[kept]
    )
    form, ceiling = program.form.with_loss_in_objective(proof.upper)
    block = Program([term], norm, form, effect_blocks=program.effect_blocks)

    weights = whole.weights and (whole.weights[0][rows], whole.weights[1][cols])
    given = Candidate(
        whole.left[rows], whole.right[cols], whole.dual[inside], weights, whole.effects
    )
    # The theorem takes orthogonal columns, and the block needs fewer of them than X does.
    u, values, _ = np.linalg.svd(norm.stack(given.left, given.right), full_matrices=False)
    left, right = norm.split((u * values)[:, values**2 > _NO_WEIGHT * values.max(initial=0) ** 2])
    own = replace(given, left=left, right=right)
    found = _by_theorem(block, replace(proof, candidate=own, lower=0.0, upper=ceiling), False)
    return replace(found, fit_distance=_fit_distance(block, found, own, given))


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
